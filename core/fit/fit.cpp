#include "core/fit/fit.h"

#include "core/fit/filler_biases.h"
#include "core/fit/logical_weights.h"
#include "core/model/key_roles.h"
#include "shardwright/keys/key.h"

#include <algorithm>
#include <set>

namespace shardwright {
namespace {

std::string_view firstSegmentOf(std::string_view name)
{
    return name.substr(0, name.find('.'));
}

class Fitting {
public:
    explicit Fitting(const KnownClass& known)
        : m_known(known), m_bodyPrefix(known.bodyPrefix() + "."), m_isFilled(known.parameters().size()),
          m_seenMembers(known.slots().size())
    {
        m_hasHead = std::ranges::any_of(known.parameters(), [&](const Parameter& each) { return isInBody(each.name); });
    }

    void add(const LogicalWeight& weight)
    {
        const Place place = m_known.placeOf(weight.name);
        const bool isOneExpertTooMany = place.slot && place.member >= place.slot->tensorCount();
        if (!place || isOneExpertTooMany) {
            addStranger(weight);
            return;
        }
        ++m_fit.placed;
        if (m_mayBeBodyAlone) {
            const bool hasPrefix = isInBody(weight.name) || isInBody(m_known.loadedNameOf(weight.name));
            const bool isNamedAsSaved = place.slot && place.slot->nameOf(place.member) == weight.name;
            m_mayBeBodyAlone = isInBody(place.parameter->name) && !hasPrefix && !isNamedAsSaved;
        }
        if (place.slot) {
            see(*place.slot, place.member);
        } else {
            m_isFilled[m_known.positionOf(*place.parameter)] = true;
        }

        if (!weight.shape) {
            m_fit.withoutShape += weight.isQuantized ? 0 : 1;
        } else if (!place.shape) {
            m_fit.ofUnknownShape.emplace_back(weight.name);
        } else if (!place.accepts(*weight.shape)) {
            m_fit.misshapen.push_back({std::string(weight.name), *weight.shape, *place.shape});
        }
    }

    Fit finish()
    {
        findFilled();
        findMissing();
        sortStrangers();
        std::ranges::sort(m_fit.missing, naturalLess, &NamedShape::name);
        return std::move(m_fit);
    }

private:
    bool isInBody(std::string_view name) const { return name.starts_with(m_bodyPrefix); }

    /// The module at the top of the model, or at the top of its body, that a name lies in.
    std::string_view topModuleOf(std::string_view name) const
    {
        if (isInBody(name)) {
            name.remove_prefix(m_bodyPrefix.size());
        }
        return firstSegmentOf(name);
    }

    void see(const Slot& slot, std::uint64_t member)
    {
        std::vector<bool>& seen = m_seenMembers[&slot - m_known.slots().data()];
        seen.resize(slot.tensorCount());
        seen[member] = true;
    }

    void addStranger(const LogicalWeight& weight)
    {
        if (roles::isComputedBuffer(weight.name) || m_known.ignoresIfUnexpected(weight.name)) {
            return;
        }
        NamedShape& stranger = m_strangers.emplace_back(NamedShape{std::string(weight.name)});
        if (weight.shape) {
            stranger.shape = *weight.shape;
        }
    }

    void findFilled()
    {
        const auto isComplete = [&](std::size_t slot) {
            const std::vector<bool>& seen = m_seenMembers[slot];
            return !seen.empty() && std::find(seen.begin(), seen.end(), false) == seen.end();
        };
        for (const Parameter& parameter : m_known.parameters()) {
            if (std::ranges::all_of(m_known.slotsOf(parameter), isComplete)) {
                m_isFilled[m_known.positionOf(parameter)] = true;
            }
        }
        // Any one of a tie's names will do.
        for (const auto& [target, source] : m_known.ties()) {
            if (m_isFilled[target]) {
                m_isFilled[rootOfTie(source)] = true;
            }
        }
    }

    std::size_t rootOfTie(std::size_t parameter) const
    {
        for (std::size_t steps = 0; steps < m_known.ties().size() && m_known.ties().contains(parameter); ++steps) {
            parameter = m_known.ties().at(parameter);
        }
        return parameter;
    }

    bool isWanted(std::size_t position) const
    {
        const Parameter& parameter = m_known.parameters()[position];
        if (m_isFilled[position] || m_known.ties().contains(position) || m_known.ignoresIfMissing(parameter)) {
            return false;
        }
        if (m_known.computesPositions() && parameter.name.ends_with("embed_positions.weight")) {
            return false;
        }
        return !(parameter.isBuffer && roles::isComputedBuffer(parameter.name));
    }

    void findMissing()
    {
        const bool mayBeBodyAlone = m_hasHead && m_fit.placed > 0 && m_mayBeBodyAlone;
        for (std::size_t position = 0; position < m_known.slots().size(); ++position) {
            const Slot& slot = m_known.slots()[position];
            if (std::ranges::none_of(slot.parameters, [&](std::size_t each) { return isWanted(each); })) {
                continue;
            }
            const std::string& loadedName = m_known.parameters()[slot.parameters.front()].name;
            const bool isUnusedPooler = (!m_hasHead || mayBeBodyAlone) && roles::isInPooler(loadedName);
            if (mayBeBodyAlone && !isInBody(loadedName)) {
                m_fit.isBodyAlone = true;
            } else if (isUnusedPooler || roles::isOnlyForTraining(loadedName)) {
                m_fit.harmlesslyMissing.push_back(slot.name);
            } else {
                addMissingMembers(slot, m_seenMembers[position]);
            }
        }
    }

    void addMissingMembers(const Slot& slot, const std::vector<bool>& seen)
    {
        for (std::uint64_t member = 0; member < slot.tensorCount(); ++member) {
            if (seen.empty() || !seen[member]) {
                m_fit.missing.push_back({slot.nameOf(member), slot.shape});
            }
        }
    }

    /// While weights are missing, any stranger may be one of them under another name.
    void sortStrangers()
    {
        if (m_strangers.empty()) {
            return;
        }
        std::set<std::string_view> ownModules;
        for (const Parameter& parameter : m_known.parameters()) {
            ownModules.insert(topModuleOf(parameter.name));
        }
        std::set<std::string, std::less<>> predictors;
        for (const NamedShape& stranger : m_strangers) {
            if (roles::marksExtraTokenPredictor(stranger.name)) {
                predictors.emplace(roles::layerOf(stranger.name));
            }
        }

        for (NamedShape& stranger : m_strangers) {
            const std::string& name = stranger.name;
            const bool isOfAnotherUse =
                roles::isInPooler(name) || roles::isOnlyForTraining(name) || predictors.contains(roles::layerOf(name));
            const bool isOfOwnModule = ownModules.contains(topModuleOf(m_known.loadedNameOf(name)));
            const bool isSpare = isOfAnotherUse || !isOfOwnModule || roles::isTaskHead(name);
            if (isSpare && m_fit.missing.empty()) {
                m_fit.spare.push_back(std::move(stranger));
            } else {
                m_fit.unexpected.push_back(std::move(stranger));
            }
        }
    }

    const KnownClass& m_known;
    std::string m_bodyPrefix;
    bool m_hasHead = false;
    /// Every key so far is one of the body's, without the body's prefix.
    bool m_mayBeBodyAlone = true;
    std::vector<bool> m_isFilled;
    /// For each slot. It is empty until one of the slot's tensors is met.
    std::vector<std::vector<bool>> m_seenMembers;
    std::vector<NamedShape> m_strangers;
    Fit m_fit;
};

} // namespace

Fit fitOf(const Checkpoint& checkpoint, const KnownClass& known)
{
    const auto fillers = fillerBiasesOf(checkpoint, known, BiasReading::OneOfEachKind);
    Fitting fitting(known);
    forEachLogicalWeight(checkpoint, [&](const LogicalWeight& weight) {
        if (!fillers.contains(weight.name)) {
            fitting.add(weight);
        }
    });
    return fitting.finish();
}

} // namespace shardwright
