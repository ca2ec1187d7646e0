#include "core/explain/other_library.h"

#include "core/compare/naming_change.h"
#include "core/explain/cause_edits.h"
#include "core/explain/judgement.h"
#include "core/explain/log_messages.h"
#include "core/model/key_signs.h"
#include "shardwright/base/text.h"

#include <unordered_set>

namespace shardwright::logs {
namespace {

/// The model's keys, by the names that the file must have for them.
std::unordered_set<std::string> keysOfModel(const LoaderLog& log, const Sides& sides)
{
    std::unordered_set<std::string> keys;
    // transformers also takes a key without the body's prefix, but only while no other key has that.
    if (sides.model && log.loader.name == transformersLoaderName) {
        for (const Parameter& parameter : sides.model->parameters()) {
            keys.insert(sides.scope + parameter.name);
        }
        return keys;
    }
    for (const std::string& name : sides.wanted) {
        keys.insert(sides.scope + name);
    }
    for (const StoredKey& key : sides.stored) {
        if (key.fate == StoredKey::Fate::Accepted) {
            keys.insert(sides.scope + key.name);
        }
    }
    return keys;
}

Leftovers leftoversOf(const Checkpoint& result, const std::unordered_set<std::string>& ofModel, const LoaderLog& log,
                      const Sides& sides)
{
    Leftovers left{.log = log, .sides = sides, .mismatches = log.mismatches};
    std::unordered_set<std::string> supplied;
    for (const TensorPtr& tensor : result.tensors) {
        const std::string& name = tensor->name;
        supplied.insert(name);
        // torch does not miss this counter.
        const bool hasPlace = ofModel.contains(name) || key_signs::isBatchCounter(name);
        if (!hasPlace && name.starts_with(sides.scope)) {
            left.extra.push_back(name.substr(sides.scope.size()));
        }
    }
    for (const std::string& name : sides.wanted) {
        if (!supplied.contains(sides.scope + name) && !followsSuppliedWeight(name, supplied, left)) {
            left.absent.push_back(name);
        }
    }
    return left;
}

} // namespace

bool explainOtherLibrary(Explanation& answer, const Sides& sides, const Monitor& monitor)
{
    const LoaderLog& log = answer.log;
    const bool knowsAllStored = sides.checkpoint || log.unexpected.extent == LoggedKeys::Extent::Whole;
    if (sides.wanted.empty() || log.missing.extent != LoggedKeys::Extent::Whole || !knowsAllStored) {
        return false;
    }
    const std::unordered_set<std::string> ofModel = keysOfModel(log, sides);
    std::vector<KeyFacts> wanted;
    wanted.reserve(ofModel.size());
    for (const std::string& name : ofModel) {
        wanted.push_back({name});
    }
    std::optional<NamingChange> change = findNamingChange(checkpointIn(sides), wanted, monitor);
    if (!change) {
        return false;
    }

    Cause cause{.id = cause_ids::renamed,
                .message = change->summary,
                .remedy = std::string(trimmed("Save a converted copy. " + change->note)),
                .fixes = {change->fix}};
    addPairs(cause, change->reshapes);
    addPairs(cause, change->renames);
    answer.causes.push_back(std::move(cause));
    answer.rules = std::move(change->rules);
    answer.renames = std::move(change->renames);
    addCausesAfterRenaming(answer, causesOf(leftoversOf(*change->result, ofModel, log, sides)), sides, monitor);
    return true;
}

} // namespace shardwright::logs
