#include "core/explain/judgement.h"

#include "core/explain/causes.h"
#include "core/explain/log_messages.h"
#include "core/model/adapter_keys.h"
#include "core/model/key_roles.h"
#include "core/model/key_signs.h"

#include <algorithm>
#include <array>
#include <unordered_set>

namespace shardwright::logs {
namespace {

constexpr std::array searchesForCauses{findNesting,           findCopiesOfModel,  findAbsentAverage,
                                       findComputedWeights,   findLoneAdapter,    findIdleTargets,
                                       findEarlyLora,         findEmptyShards,    findQuantizationMismatch,
                                       findFusions,           findOtherAxisOrder, findUnitAxes,
                                       findResizedVocabulary, findRecordedTies,   findTiedHead,
                                       findStaleBuffers,      findStoredTiedHead, findSecondNames,
                                       findRunningStatistics, findFoldedNorms,    findWeightsOfLoss,
                                       findOtherHead,         findSpareParts,     findSameOrder,
                                       findOtherArchitecture};

/// The names that the model would take, as far as the log shows them. It points into the sides.
class ModelPlaces {
public:
    ModelPlaces(const LoaderLog& log, const Sides& sides)
        : m_known(sides.wanted.begin(), sides.wanted.end()), m_knowsAll(log.missing.extent == LoggedKeys::Extent::Whole)
    {
        for (const StoredKey& key : sides.stored) {
            if (key.isLoaded()) {
                m_known.insert(key.name);
            }
        }
    }

    bool has(const std::string& name) const
    {
        if (m_known.contains(name)) {
            return true;
        }
        // torch does not miss this counter, but refuses it under a wrong name.
        if (key_signs::isBatchCounter(name)) {
            return !m_knowsAll || m_known.contains(key_signs::runningMeanBeside(name));
        }
        return !m_knowsAll && !roles::isComputedBuffer(name);
    }

private:
    std::unordered_set<std::string_view> m_known;
    bool m_knowsAll;
};

std::string afterRenames(std::string name, std::span<const Renamer> renamers)
{
    for (const Renamer& renamer : renamers) {
        if (std::optional<std::string> renamed = renamer(name)) {
            name = std::move(*renamed);
        }
    }
    return name;
}

/// False for a key that is only implied, and for one that the log names and the checkpoint does not have.
bool isKnownToBeStored(const StoredKey& key, const Sides& sides)
{
    if (key.fate == StoredKey::Fate::Implied) {
        return false;
    }
    return !sides.checkpoint || sides.checkpoint->find(sides.scope + key.name) != nullptr;
}

} // namespace

bool followsSuppliedWeight(const std::string& name, const std::unordered_set<std::string>& supplied,
                           const Leftovers& left)
{
    const KnownClassPtr& model = left.sides.model;
    const Parameter* parameter = model ? model->parameter(name) : nullptr;
    if (!parameter || left.log.loader.name != transformersLoaderName) {
        return false;
    }
    const auto tie = model->ties().find(model->positionOf(*parameter));
    return tie != model->ties().end() && supplied.contains(model->parameters()[tie->second].name);
}

bool Judgement::blamesArchitecture() const
{
    return std::ranges::count(causes, cause_ids::differentArchitecture, &Cause::id) > 0;
}

bool Judgement::leavesUnmergedAdapter() const
{
    if (std::ranges::count(causes, cause_ids::adapterOnly, &Cause::id) == 0) {
        return false;
    }
    for (const auto& [oldName, newName] : renames) {
        if (adapter_keys::isInBaseLayer(oldName) && !adapter_keys::isInBaseLayer(newName)) {
            return true;
        }
    }
    return false;
}

Judgement judge(const LoaderLog& log, const Sides& sides, std::span<const InferredRule> rules)
{
    std::vector<Renamer> renamers;
    for (const InferredRule& inferred : rules) {
        renamers.emplace_back(inferred.rule);
    }
    const ModelPlaces places(log, sides);

    Judgement judgement;
    Leftovers left{log, sides};
    std::unordered_set<std::string> supplied;
    for (const StoredKey& key : sides.stored) {
        std::string name = afterRenames(key.name, renamers);
        if (name != key.name && (places.has(name) || key.fate == StoredKey::Fate::Respelt)) {
            if (isKnownToBeStored(key, sides)) {
                judgement.renames.emplace_back(sides.scope + key.name, sides.scope + name);
            }
            supplied.insert(std::move(name));
        } else if (key.fate == StoredKey::Fate::Refused) {
            left.extra.push_back(std::move(name));
        } else if (key.modelShape) {
            left.mismatches.push_back({std::move(name), *key.shape, *key.modelShape});
        }
    }

    // If the list of refused keys is cut, the rules may make any wanted name from the rest of it.
    const bool knowsAllRefused = sides.checkpoint || log.unexpected.extent == LoggedKeys::Extent::Whole;
    if (rules.empty() || knowsAllRefused) {
        for (const std::string& name : sides.wanted) {
            if (!supplied.contains(name) && !followsSuppliedWeight(name, supplied, left)) {
                left.absent.push_back(name);
            }
        }
    }

    judgement.causes = causesOf(std::move(left));
    return judgement;
}

std::vector<Cause> causesOf(Leftovers left)
{
    for (const auto search : searchesForCauses) {
        search(left);
    }
    return std::move(left.causes);
}

} // namespace shardwright::logs
