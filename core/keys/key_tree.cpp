#include "shardwright/keys/key_tree.h"

#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/pattern.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace shardwright {
namespace {

/// A node of the plain, unfolded trie.
struct Branch {
    std::string_view segment; ///< With its separator, unless it ends the key.
    KeyTree::KeyRange keys;
    std::uint32_t firstChild = 0;
    std::uint32_t childCount = 0;
    std::uint64_t signature = 0; ///< Of everything below, not of the segment itself.
};

/// A segment as `stem`, number, `ending`.
struct Numbered {
    std::string_view stem;
    std::uint64_t number = 0;
    std::string_view ending;
};

std::optional<Numbered> asNumbered(std::string_view segment)
{
    const std::size_t end = segment.size() - (!segment.empty() && isSeparator(segment.back()) ? 1 : 0);
    std::size_t begin = end;
    while (begin > 0 && isDigit(segment[begin - 1])) {
        --begin;
    }
    const auto number = indexValue(segment.substr(begin, end - begin));
    if (!number) {
        return std::nullopt;
    }
    return Numbered{segment.substr(0, begin), *number, segment.substr(end)};
}

/// Siblings, by their position under the parent, that are shown as one.
struct SiblingGroup {
    std::vector<std::uint32_t> positions;
    std::vector<std::uint64_t> numbers;
};

/// Groups siblings that differ only in their number. Runs keep the layers in order, so they are preferred; where kinds
/// of layer alternate, runs would fold nothing, and each kind becomes one group.
void groupFamily(const SiblingGroup& family, std::span<const Branch> siblings, std::size_t fewest,
                 std::vector<SiblingGroup>& groups)
{
    std::vector<SiblingGroup> runs;
    std::map<std::uint64_t, SiblingGroup> kinds;
    for (std::size_t i = 0; i < family.positions.size(); ++i) {
        const std::uint64_t signature = siblings[family.positions[i]].signature;
        if (i == 0 || signature != siblings[family.positions[i - 1]].signature ||
            family.numbers[i] != family.numbers[i - 1] + 1) {
            runs.emplace_back();
        }
        for (SiblingGroup* group : {&runs.back(), &kinds[signature]}) {
            group->positions.push_back(family.positions[i]);
            group->numbers.push_back(family.numbers[i]);
        }
    }
    if (runs.size() > 2 * kinds.size()) {
        runs.clear();
        for (auto& kind : kinds) {
            runs.push_back(std::move(kind.second));
        }
    }
    for (SiblingGroup& run : runs) {
        if (run.positions.size() >= fewest) {
            groups.push_back(std::move(run));
            continue;
        }
        for (const std::uint32_t position : run.positions) {
            groups.push_back({.positions = {position}});
        }
    }
}

std::vector<SiblingGroup> groupSiblings(std::span<const Branch> siblings, bool fold)
{
    std::vector<SiblingGroup> groups;
    std::map<std::pair<std::string_view, std::string_view>, SiblingGroup> families;
    for (std::uint32_t position = 0; position < siblings.size(); ++position) {
        if (const auto numbered = fold ? asNumbered(siblings[position].segment) : std::nullopt) {
            SiblingGroup& family = families[{numbered->stem, numbered->ending}];
            family.positions.push_back(position);
            family.numbers.push_back(numbered->number);
        } else {
            groups.push_back({.positions = {position}});
        }
    }
    for (const auto& [name, family] : families) {
        // fc1 and fc2, or w1 to w3, are different parts of one layer rather than repeats.
        groupFamily(family, siblings, name.first.empty() ? 2 : 4, groups);
    }
    std::ranges::sort(groups, {}, [](const SiblingGroup& group) { return group.positions.front(); });
    return groups;
}

} // namespace

class KeyTree::Builder {
public:
    Builder(KeyTree& tree, std::span<const std::string_view> keys, std::span<const std::uint64_t> signatures,
            TreeLayout layout)
        : m_tree(tree), m_keys(keys), m_signatures(signatures), m_layout(layout)
    {
    }

    void build()
    {
        m_branches.push_back({.keys = {0, static_cast<std::uint32_t>(m_keys.size())}});
        grow(0, 0, 0);
        m_tree.m_leaves.resize(m_keys.size());
        const std::vector<std::uint32_t> top{0};
        setMembers(root, top);
        addChildren(root, top, groupsUnder(0));
    }

private:
    void grow(std::uint32_t branch, std::size_t offset, std::size_t depth)
    {
        constexpr std::size_t deepest = 64; // Bounds the recursion. What lies deeper shows as one segment.
        const bool mayNest = m_layout != TreeLayout::Flat && depth < deepest;
        const auto first = static_cast<std::uint32_t>(m_branches.size());
        const KeyRange range = m_branches[branch].keys;
        for (std::uint32_t key = range.begin; key < range.end;) {
            const std::string_view rest = m_keys[key].substr(offset);
            const auto length = static_cast<std::size_t>(std::ranges::find_if(rest, isSeparator) - rest.begin());
            const bool isGroup = mayNest && length < rest.size();
            Branch child{.segment = isGroup ? rest.substr(0, length + 1) : rest, .keys = {key, key + 1}};
            while (isGroup && child.keys.end < range.end &&
                   m_keys[child.keys.end].substr(offset).starts_with(child.segment)) {
                ++child.keys.end;
            }
            child.childCount = isGroup ? 1 : 0; // Marks it for growing.
            child.signature = isGroup ? 0 : m_signatures[key];
            key = child.keys.end;
            m_branches.push_back(child);
        }
        const auto end = static_cast<std::uint32_t>(m_branches.size());
        std::uint64_t signature = 0;
        for (std::uint32_t child = first; child < end; ++child) {
            if (m_branches[child].childCount > 0) {
                grow(child, offset + m_branches[child].segment.size(), depth + 1);
            }
            signature = mixSignature(signature, std::hash<std::string_view>()(m_branches[child].segment));
            signature = mixSignature(signature, m_branches[child].signature);
        }
        m_branches[branch].firstChild = first;
        m_branches[branch].childCount = end - first;
        m_branches[branch].signature = signature;
    }

    std::span<const Branch> childrenOf(std::uint32_t branch) const
    {
        return std::span(m_branches).subspan(m_branches[branch].firstChild, m_branches[branch].childCount);
    }

    std::vector<SiblingGroup> groupsUnder(std::uint32_t branch) const
    {
        return groupSiblings(childrenOf(branch), m_layout == TreeLayout::Folded);
    }

    bool isAlsoKey(const Branch& group) const
    {
        const std::string_view name(m_keys[group.keys.begin].data(), &group.segment.back());
        return group.segment.back() == '.' ? group.keys.begin > 0 && m_keys[group.keys.begin - 1] == name
                                           : std::ranges::binary_search(m_keys, name, naturalLess);
    }

    void setMembers(NodeId node, std::span<const std::uint32_t> branches)
    {
        m_tree.m_nodes[node].firstMember = static_cast<std::uint32_t>(m_tree.m_members.size());
        m_tree.m_nodes[node].memberCount = static_cast<std::uint32_t>(branches.size());
        for (const std::uint32_t branch : branches) {
            m_tree.m_members.push_back(m_branches[branch].keys);
            if (node != root && m_branches[branch].childCount == 0) {
                m_tree.m_leaves[m_branches[branch].keys.begin] = node;
            } else if (node != root && isAlsoKey(m_branches[branch])) {
                m_tree.m_nodes[node].isAlsoKey = true;
            }
        }
    }

    /// `parents` have equal subtrees, so the first one's `groups` hold for them all.
    void addChildren(NodeId parent, std::span<const std::uint32_t> parents, const std::vector<SiblingGroup>& groups)
    {
        const auto first = static_cast<NodeId>(m_tree.m_nodes.size());
        m_tree.m_nodes[parent].firstChild = first;
        m_tree.m_nodes[parent].childCount = static_cast<std::uint32_t>(groups.size());
        m_tree.m_nodes.resize(first + groups.size(), {.parent = parent});
        for (std::uint32_t row = 0; row < groups.size(); ++row) {
            const NodeId node = first + row;
            m_tree.m_nodes[node].row = row;
            m_tree.m_nodes[node].labelBegin = m_tree.m_labels.size();
            std::vector<std::uint32_t> branches = descend(node, parents, groups[row]);
            std::vector<SiblingGroup> below = groupsUnder(branches.front());
            while (below.size() == 1) {
                branches = descend(node, branches, below.front());
                below = groupsUnder(branches.front());
            }
            setMembers(node, branches);
            addChildren(node, branches, below);
        }
    }

    /// Adds the group's segment to the node's label, and returns the group's branches under all of `parents`.
    std::vector<std::uint32_t> descend(NodeId node, std::span<const std::uint32_t> parents, const SiblingGroup& group)
    {
        const std::string_view segment = childrenOf(parents.front())[group.positions.front()].segment;
        const auto numbered = group.positions.size() > 1 ? asNumbered(segment) : std::nullopt;
        const std::string label = numbered ? Pattern::escape(numbered->stem) + "{" + formatIndexes(group.numbers) +
                                                 "}" + std::string(numbered->ending)
                                           : Pattern::escape(segment);
        m_tree.m_labels += label;
        m_tree.m_nodes[node].labelSize += static_cast<std::uint32_t>(label.size());
        m_tree.m_nodes[node].repeat *= static_cast<std::uint32_t>(group.positions.size());
        std::vector<std::uint32_t> branches;
        branches.reserve(parents.size() * group.positions.size());
        for (const std::uint32_t parent : parents) {
            for (const std::uint32_t position : group.positions) {
                branches.push_back(m_branches[parent].firstChild + position);
            }
        }
        return branches;
    }

    KeyTree& m_tree;
    std::span<const std::string_view> m_keys;
    std::span<const std::uint64_t> m_signatures;
    TreeLayout m_layout;
    std::vector<Branch> m_branches;
};

KeyTree::KeyTree() : KeyTree({}, {}, TreeLayout::Flat) {}

KeyTree::KeyTree(std::span<const std::string_view> keys, std::span<const std::uint64_t> signatures, TreeLayout layout)
    : m_nodes(1)
{
    Builder(*this, keys, signatures, layout).build();
    m_order.resize(m_nodes.size());
    std::iota(m_order.begin(), m_order.end(), root);
}

std::string_view KeyTree::labelWithSeparator(NodeId node) const
{
    return std::string_view(m_labels).substr(m_nodes[node].labelBegin, m_nodes[node].labelSize);
}

std::string_view KeyTree::label(NodeId node) const
{
    const std::string_view text = labelWithSeparator(node);
    return text.substr(0, text.size() - (!isLeaf(node) && text.ends_with('.') ? 1 : 0));
}

std::string KeyTree::pathWithSeparator(NodeId node) const
{
    return node == root ? std::string() : pathWithSeparator(parent(node)).append(labelWithSeparator(node));
}

std::string KeyTree::path(NodeId node) const
{
    return pathWithSeparator(parent(node)).append(label(node));
}

std::string KeyTree::pattern(NodeId node) const
{
    if (isLeaf(node)) {
        return path(node);
    }
    // `a.**` also matches a tensor called `a`, which is this node's sibling and not its child.
    return pathWithSeparator(node) + (m_nodes[node].isAlsoKey ? "**.*" : "**");
}

RenameRule KeyTree::identityRule(NodeId node) const
{
    const std::string text = pattern(node);
    RenameRule rule;
    std::size_t folds = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '{') {
            const std::string name = folds < 3 ? std::string(1, "ijk"[folds]) : "i" + std::to_string(folds);
            const std::size_t close = text.find('}', at);
            rule.from += "{" + name + ":" + text.substr(at + 1, close - at);
            rule.to += "{" + name + "}";
            at = close;
            ++folds;
        } else {
            const std::size_t length = text[at] == '\\' ? 2 : 1;
            rule.from.append(text, at, length);
            rule.to.append(text, at, length);
            at += length - 1;
        }
    }
    return rule;
}

std::span<const KeyTree::KeyRange> KeyTree::members(NodeId node) const
{
    return std::span(m_members).subspan(m_nodes[node].firstMember, m_nodes[node].memberCount);
}

std::vector<std::uint32_t> KeyTree::keysUnder(NodeId node) const
{
    std::vector<std::uint32_t> keys;
    for (const KeyRange& range : members(node)) {
        for (std::uint32_t key = range.begin; key < range.end; ++key) {
            keys.push_back(key);
        }
    }
    return keys;
}

void KeyTree::sortSiblings(const std::function<bool(NodeId, NodeId)>& less)
{
    for (const Node& node : m_nodes) {
        const auto siblings = std::span(m_order).subspan(node.firstChild, node.childCount);
        std::ranges::stable_sort(siblings, less);
        for (std::uint32_t row = 0; row < siblings.size(); ++row) {
            m_nodes[siblings[row]].row = row;
        }
    }
}

std::vector<std::string> foldKeys(std::vector<std::string_view> keys)
{
    std::ranges::sort(keys, naturalLess);
    const KeyTree tree(keys, std::vector<std::uint64_t>(keys.size()), TreeLayout::Folded);
    std::vector<std::string> patterns;
    for (std::uint32_t key = 0; key < keys.size(); ++key) {
        if (const KeyTree::NodeId leaf = tree.leafOf(key); tree.members(leaf).front().begin == key) {
            patterns.push_back(tree.path(leaf));
        }
    }
    return patterns;
}

} // namespace shardwright
