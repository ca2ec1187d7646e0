#include "shardwright/edit/rename.h"

#include "shardwright/base/limits.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/internal/consistency.h"
#include "shardwright/edit/internal/no_match.h"
#include "shardwright/edit/internal/step_fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace shardwright {
namespace {

void markCollisions(const Checkpoint& checkpoint, std::vector<KeyChange>& changes)
{
    std::unordered_map<std::string_view, KeyChange*> owners;
    owners.reserve(checkpoint.tensors.size());
    auto change = changes.begin();
    for (const TensorPtr& tensor : checkpoint.tensors) {
        KeyChange* mine = change != changes.end() && change->tensor == tensor ? &*change++ : nullptr;
        const auto [owner, isNew] = owners.try_emplace(mine && mine->newName ? *mine->newName : tensor->name, mine);
        for (KeyChange* party : {mine, owner->second}) {
            if (party && !isNew) {
                party->collides = true;
            }
        }
    }
}

void refuseCollisions(const Checkpoint& checkpoint, std::span<const KeyChange> changes)
{
    const auto first = std::ranges::find_if(changes, &KeyChange::collides);
    if (first == changes.end()) {
        return;
    }
    const std::string name = first->newName.value_or("");
    const auto other = std::find_if(first + 1, changes.end(), [&](const KeyChange& c) { return c.newName == name; });
    const auto count = static_cast<std::size_t>(std::ranges::count_if(changes, &KeyChange::collides));
    throw Error({.code = ErrorCode::Collision,
                 .cause = fmt::format("It would be called {}, {}. In all, {} would collide.", name,
                                      other != changes.end() ? "and so would " + other->tensor->name : "which is taken",
                                      countOf(count, "renamed tensor")),
                 .file = checkpoint.origin.string(),
                 .tensor = first->tensor->name,
                 .remedy = "Narrow the rule, or first drop the tensors that you do not want."});
}

OrderedJson ruleJson(const RenameRule& rule)
{
    OrderedJson json{{"from", rule.from}, {"to", rule.to}};
    if (rule.regex) {
        json["regex"] = true;
    }
    if (rule.all) {
        json["all"] = true;
    }
    return json;
}

class RenameStep final : public Step {
public:
    RenameStep(std::vector<RenameRule> rules, bool optional)
        : m_rules(std::move(rules)), m_renamers(m_rules.begin(), m_rules.end()), m_optional(optional)
    {
        if (m_rules.empty()) {
            throw Error(
                {.code = ErrorCode::BadRecipe, .cause = "It has no rules.", .remedy = "Add one, or remove the step."});
        }
    }

    std::optional<RenameRule> soleRule() const
    {
        return m_rules.size() == 1 && !m_optional ? std::optional(m_rules.front()) : std::nullopt;
    }

    std::string describe() const override
    {
        const std::string more = m_rules.size() > 1 ? ", and " + countOf(m_rules.size() - 1, "more rule") : "";
        return fmt::format("Rename {} → {}{}", m_rules.front().from, m_rules.front().to, more);
    }

    std::string toJson() const override
    {
        OrderedJson json{{"op", "rename"}};
        if (m_rules.size() == 1) {
            json.update(ruleJson(m_rules.front()));
        } else {
            std::ranges::transform(m_rules, std::back_inserter(json["rules"]), ruleJson);
        }
        return stepJson(std::move(json), m_optional);
    }

    std::vector<KeyChange> preview(const Checkpoint& checkpoint, const Monitor& monitor) const override
    {
        std::vector<KeyChange> changes;
        std::vector<bool> used(m_rules.size());
        for (const TensorPtr& tensor : checkpoint.tensors) {
            monitor.throwIfCancelled();
            if (std::string name = rename(tensor->name, &used); name != tensor->name) {
                changes.push_back({tensor, std::move(name)});
            }
        }
        for (std::size_t rule = 0; rule < m_rules.size() && !m_optional; ++rule) {
            const auto matches = [&](const TensorPtr& tensor) { return m_renamers[rule](tensor->name).has_value(); };
            if (!used[rule] && std::ranges::none_of(checkpoint.tensors, matches)) {
                throwNoMatch(checkpoint, m_rules[rule].from, m_rules[rule].regex);
            }
        }
        requireWholeWeights(checkpoint, changes);
        markCollisions(checkpoint, changes);
        return changes;
    }

    StepResult apply(const Checkpoint& checkpoint, const Monitor& monitor) const override
    {
        const std::vector<KeyChange> changes = preview(checkpoint, monitor);
        refuseCollisions(checkpoint, changes);
        Checkpoint renamed = withChanges(checkpoint, changes);
        const NameMap newName = [this](const std::string& name) { return rename(name); };
        renameTies(renamed, newName);
        std::vector<std::string> notes = renameModulesInConfigs(renamed, checkpoint, {&newName, 1});
        return {std::make_shared<Checkpoint>(std::move(renamed)), changes.size(), std::move(notes)};
    }

private:
    std::string rename(const std::string& key, std::vector<bool>* used = nullptr) const
    {
        for (std::size_t rule = 0; rule < m_renamers.size(); ++rule) {
            auto name = m_renamers[rule](key);
            if (!name) {
                continue;
            }
            if (name->size() > limits::keyBytes) {
                throw Error({.code = ErrorCode::TooLarge,
                             .cause = fmt::format("Its new name would be longer than {} bytes.", limits::keyBytes),
                             .tensor = abbreviated(key, 60),
                             .remedy = "Choose a shorter one."});
            }
            if (used) {
                (*used)[rule] = true;
            }
            return std::move(*name);
        }
        return key;
    }

    std::vector<RenameRule> m_rules;
    std::vector<Renamer> m_renamers;
    bool m_optional;
};

RenameRule readRule(StepFields& fields)
{
    RenameRule rule{fields.text("from"), fields.text("to"), fields.flag("regex"), fields.flag("all")};
    if (rule.all && !rule.regex) {
        throw Error({.code = ErrorCode::BadRecipe,
                     .cause = "\"all\" applies only to regular expressions.",
                     .remedy = "Add \"regex\": true, or remove it."});
    }
    return rule;
}

} // namespace

StepPtr renameStep(std::vector<RenameRule> rules, bool optional)
{
    return std::make_shared<RenameStep>(std::move(rules), optional);
}

std::optional<RenameRule> soleRule(const Step& step)
{
    const auto* rename = dynamic_cast<const RenameStep*>(&step);
    return rename ? rename->soleRule() : std::nullopt;
}

StepPtr readRenameStep(StepFields& fields)
{
    std::vector<RenameRule> rules;
    if (fields.has("rules")) {
        fields.forEachObject("rules", [&](StepFields& rule) { rules.push_back(readRule(rule)); });
    } else {
        rules.push_back(readRule(fields));
    }
    return renameStep(std::move(rules), fields.flag("optional"));
}

} // namespace shardwright
