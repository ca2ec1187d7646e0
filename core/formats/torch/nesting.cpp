#include "shardwright/base/error.h"
#include "shardwright/formats/torch/pickler.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace shardwright::torch {
namespace {

using pickle::Value;

/// What becomes of the places that held tensors.
struct Refill {
    struct Entry {
        /// Empty if the key stays as it is, which may be a number.
        std::optional<std::string> key;
        TensorPtr tensor;
    };

    /// By a mapping and the position of a key in it. An entry with no tensor is removed.
    std::map<std::pair<const Value*, std::size_t>, Entry> entries;
    /// Tensors that are no value of a mapping.
    std::unordered_map<const Value*, TensorPtr> others;
    std::unordered_map<const Value*, std::vector<Entry>> appended;
};

/// The innermost dictionary that the name lies in, and its key there. Null if there is none.
std::pair<const Value*, std::string> dictionaryFor(const Places& places, const std::string& name, const Value* own)
{
    std::pair<const Value*, std::string> best;
    for (std::string_view path = parentKey(name);; path = parentKey(path)) {
        if (const auto found = places.dictionaries.find(path);
            found != places.dictionaries.end() && (!best.first || found->second == own)) {
            best = {found->second, name.substr(path.empty() ? 0 : path.size() + 1)};
        }
        if (path.empty()) {
            return best;
        }
    }
}

/// Whether any tensor is still in the inner dictionary that it came from.
bool staysNested(const FileContents& contents, std::span<const TensorPtr> tensors)
{
    return contents.sections.empty() || std::ranges::any_of(tensors, [&](const TensorPtr& tensor) {
               const std::string& old = tensor->original ? tensor->original->name : tensor->name;
               const auto section = std::ranges::find_if(
                   contents.sections, [&](const std::string& each) { return old.starts_with(each + "."); });
               return section == contents.sections.end() ||
                      (tensor->name.starts_with(*section + ".") && old != *section + "." + tensor->name);
           });
}

class RefillPlanner {
public:
    RefillPlanner(const Places& places, std::span<const Tie> ties) : m_places(places), m_ties(ties)
    {
        for (const Places::Slot& slot : places.slots) {
            m_slots.emplace(slot.name, &slot);
        }
    }

    std::optional<Refill> plan(std::span<const TensorPtr> tensors)
    {
        // A renamed tensor keeps its position, unless another now has its old name.
        std::vector<TensorPtr> renamed;
        for (const TensorPtr& tensor : tensors) {
            if (const Places::Slot* slot = slotNamed(tensor->name)) {
                m_filled[slot] = {std::nullopt, tensor};
            } else {
                renamed.push_back(tensor);
            }
        }
        for (const TensorPtr& tensor : renamed) {
            const Places::Slot* slot = tensor->original ? slotNamed(tensor->original->name) : nullptr;
            auto [dictionary, key] = dictionaryFor(m_places, tensor->name, slot ? slot->mapping : nullptr);

            if (!dictionary || (slot && slot->isInModule)) {
                return std::nullopt;
            }
            if (m_keysOf.try_emplace(dictionary).second) {
                for (std::size_t i = 0; i < dictionary->items.size(); i += 2) {
                    m_keysOf[dictionary].insert(dictionary->items[i]->text);
                }
            }
            if (m_keysOf[dictionary].contains(key)) {
                throw Error({.code = ErrorCode::Collision,
                             .cause = "The file has a value of that name which is not a tensor.",
                             .tensor = tensor->name,
                             .remedy = "Choose another name."});
            }
            if (slot && slot->mapping == dictionary && !m_filled.contains(slot)) {
                m_filled[slot] = {std::move(key), tensor};
            } else {
                m_refill.appended[dictionary].push_back({std::move(key), tensor});
            }
        }
        return std::ranges::all_of(m_places.slots, [this](const Places::Slot& slot) { return record(slot); })
                   ? std::optional(std::move(m_refill))
                   : std::nullopt;
    }

private:
    const Places::Slot* slotNamed(const std::string& name) const
    {
        const auto found = m_slots.find(name);
        return found == m_slots.end() ? nullptr : found->second;
    }

    /// False if one place is reached under two names, which now differ in what they hold.
    bool record(const Places::Slot& slot)
    {
        const Refill::Entry& entry = m_filled[&slot];
        const auto isAlike = [&](const TensorPtr& other) {
            const auto holdsBoth = [&](const Tie& tie) {
                return std::ranges::count(tie, entry.tensor->name) > 0 && std::ranges::count(tie, other->name) > 0;
            };
            return entry.tensor && other ? std::ranges::any_of(m_ties, holdsBoth) : entry.tensor == other;
        };
        if (slot.isInModule && !entry.tensor) {
            return false;
        }
        if (!slot.mapping) {
            const auto [known, isNew] = m_refill.others.emplace(slot.tensor, entry.tensor);
            return isNew || isAlike(known->second);
        }
        const auto [known, isNew] = m_refill.entries.emplace(std::pair(slot.mapping, slot.key), entry);
        return isNew || (known->second.key == entry.key && isAlike(known->second.tensor));
    }

    const Places& m_places;
    std::span<const Tie> m_ties;
    std::unordered_map<std::string_view, const Places::Slot*> m_slots;
    std::unordered_map<const Places::Slot*, Refill::Entry> m_filled;
    std::unordered_map<const Value*, std::unordered_set<std::string_view>> m_keysOf;
    Refill m_refill;
};

/// Writes values again with the opcodes that made them, so that nothing has to be understood to be kept.
class Recopier {
public:
    Recopier(const Pickled& pickled, const Refill& refill, Pickler& out)
        : m_pickled(pickled), m_refill(refill), m_out(out)
    {
    }

    void write(const Value& value)
    {
        constexpr std::size_t deepest = 1000;
        if (const auto known = m_memo.find(&value); known != m_memo.end()) {
            m_out.codeWithNumber('j', known->second);
            return;
        }
        if (++m_depth > deepest) {
            refuse("nests too deep");
        }
        if (const auto recipe = tensorRecipe(value)) {
            const auto other = m_refill.others.find(&value);
            writeTensor(other == m_refill.others.end() ? unlisted(*recipe) : other->second, &value);
            remember(value);
        } else if (value.kind == Value::Kind::Global && !value.items.empty()) {
            writeAll(value.items);
            m_out.code("\x93");
        } else if (value.kind <= Value::Kind::Global) {
            writeScalar(value);
        } else if (value.kind != Value::Kind::Persistent) {
            writeContainer(value);
        } else if (value.argument(0).text == "module") { // The legacy layout names classes so.
            write(value.argument(1));
        } else {
            refuse("holds a bare storage");
        }
        --m_depth;
    }

private:
    [[noreturn]] void refuse(std::string_view what) const
    {
        throw Error({.code = ErrorCode::Unsupported,
                     .cause = fmt::format("Its pickle {}, so it cannot be written again.", what),
                     .file = m_pickled.storages.source.name(),
                     .remedy = "Save it as safetensors, which takes only the tensors."});
    }

    void remember(const Value& value)
    {
        const auto [entry, isNew] = m_memo.emplace(&value, m_memo.size());
        m_out.codeWithNumber('r', entry->second);
    }

    void writeAll(std::span<const Value* const> values)
    {
        std::ranges::for_each(values, [this](const Value* value) { write(*value); });
    }

    void writeScalar(const Value& value)
    {
        constexpr std::uint64_t worthRemembering = 16;
        if (value.opcode == 'i') {
            refuse("is of Python 2's oldest kind");
        }
        // An inflated pickle is slow to read backwards.
        if (m_code.size() < value.codeEnd) {
            m_code += m_pickled.bytes.source->readString(
                m_pickled.bytes.offset + m_code.size(),
                std::min<std::uint64_t>(value.codeEnd + (1 << 20), m_pickled.bytes.size) - m_code.size());
        }
        m_out.code(std::string_view(m_code).substr(value.codeBegin, value.codeEnd - value.codeBegin));
        if (value.codeEnd - value.codeBegin > worthRemembering) {
            remember(value);
        }
    }

    /// A tensor that is no part of the state dict, such as a module's transient buffer.
    TensorPtr unlisted(const TensorRecipe& recipe) const
    {
        const auto storage =
            recipe.kind == TensorRecipe::Kind::View ? m_pickled.storages.find(recipe.storage) : std::nullopt;
        if (!storage || !recipe.dtype || !recipe.shape ||
            checkedAdd(checkedMultiply(recipe.offset, recipe.dtype->blockBytes()),
                       spannedBytes(*recipe.dtype, *recipe.shape, recipe.strides))
                    .value_or(UINT64_MAX) > storage->size) {
            refuse("holds a tensor that cannot be read");
        }
        const StridedLayout layout{storage->offset + recipe.offset * recipe.dtype->blockBytes(), recipe.strides,
                                   m_pickled.storages.bigEndian};
        return std::make_shared<Tensor>(
            tensorOf({}, stridedData(*recipe.dtype, *recipe.shape, storage->source, layout)));
    }

    /// A parameter stays one.
    void writeTensor(const TensorPtr& tensor, const Value* old)
    {
        if (!tensor) {
            m_out.code("N");
        } else if (old && old->className().starts_with("torch._utils._rebuild_parameter") &&
                   tensor->data->dtype().blockBytes() > 1 && tensor->data->dtype().kind() == DType::Kind::Float) {
            write(*old->maker);
            m_out.code("(");
            m_out.tensor(tensor);
            writeAll(std::span(old->arguments->items).subspan(1));
            m_out.code("tR");
        } else {
            m_out.tensor(tensor);
        }
    }

    void writeEntries(const Value& mapping)
    {
        for (std::size_t i = 0; i < mapping.items.size(); i += 2) {
            const auto found = m_refill.entries.find({&mapping, i});
            if (found == m_refill.entries.end()) {
                writeAll(std::span(mapping.items).subspan(i, 2));
                m_out.code("s");
            } else if (found->second.tensor) {
                writeEntry(found->second, &mapping.items[i]);
            }
        }
        if (const auto added = m_refill.appended.find(&mapping); added != m_refill.appended.end()) {
            std::ranges::for_each(added->second, [this](const Refill::Entry& entry) { writeEntry(entry, nullptr); });
        }
    }

    /// `old` is the key and the value that were in its place, if any.
    void writeEntry(const Refill::Entry& entry, const Value* const* old)
    {
        if (entry.key || !old) {
            m_out.text(entry.key.value_or(""));
        } else {
            write(*old[0]);
        }
        // A module and its optimizer must get back the same parameter.
        const Value* value = old ? old[1] : nullptr;
        if (const auto first = m_firstUse.find(value);
            first != m_firstUse.end() && m_out.areTied(*first->second, *entry.tensor)) {
            write(*value);
        } else {
            writeTensor(entry.tensor, value);
            if (value && !m_memo.contains(value) && m_firstUse.emplace(value, entry.tensor).second) {
                remember(*value);
            }
        }
        m_out.code("s");
    }

    void writeContainer(const Value& value)
    {
        constexpr unsigned char frozenSet = 0x91;
        if (value.kind == Value::Kind::Tuple || value.opcode == frozenSet) {
            m_out.code("(");
            writeAll(value.items);
            m_out.code(value.kind == Value::Kind::Tuple ? "t" : "\x91");
            remember(value);
            return;
        }
        if (value.kind == Value::Kind::Object) {
            write(*value.maker);
            write(*value.arguments);
            if (value.keywords) {
                write(*value.keywords);
            }
            m_out.code(std::string(1, value.opcode == 'o' ? 'R' : static_cast<char>(value.opcode)));
        } else {
            m_out.code(value.kind == Value::Kind::Dict ? "}" : (value.kind == Value::Kind::List ? "]" : "\x8f"));
        }
        remember(value);
        if (value.isMapping) {
            writeEntries(value);
        } else if (!value.items.empty()) {
            m_out.code("(");
            writeAll(value.items);
            m_out.code(value.kind == Value::Kind::Set ? "\x90" : "e");
        }
        if (value.state) {
            write(*value.state);
            m_out.code("b");
        }
    }

    const Pickled& m_pickled;
    const Refill& m_refill;
    Pickler& m_out;
    std::string m_code;
    std::unordered_map<const Value*, std::uint64_t> m_memo;
    std::unordered_map<const Value*, TensorPtr> m_firstUse;
    std::size_t m_depth = 0;
};

} // namespace

std::optional<FileLayout> layOutNested(const Pickled& pickled, std::span<const TensorPtr> tensors,
                                       std::span<const Tie> ties)
{
    Places places;
    const FileContents contents = collectContents(pickled.root, pickled.reader, pickled.storages, &places);
    const bool isPlain =
        pickled.root.isMapping && contents.sections.empty() && contents.metadata.empty() && !pickled.root.state;
    const auto refill = isPlain || places.isScript || !staysNested(contents, tensors)
                            ? std::nullopt
                            : RefillPlanner(places, ties).plan(tensors);
    if (!refill) {
        return std::nullopt;
    }
    Pickler pickler(ties, pickled.reader.protocol());
    Recopier(pickled, *refill, pickler).write(pickled.root);
    return pickler.finish();
}

} // namespace shardwright::torch
