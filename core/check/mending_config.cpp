#include "core/check/mending.h"
#include "core/model/model_facts.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <utility>

namespace shardwright::checks {
namespace {

using catalogue::Value;

/// A number or a flag in the config, or one that the class would take by default.
struct Setting {
    std::string key;
    Value value;
};

void collectSettings(const Value& settings, const std::string& scope, std::vector<Setting>& found)
{
    for (std::size_t position = 0; position < settings.keys().size(); ++position) {
        const std::string key = scope + std::string(settings.keys()[position].asText());
        const Value& value = settings.items()[position];
        if (value.isInteger() && !key.ends_with("_id")) {
            found.push_back({key, value});
        } else if (value.find("__class__").isKnown()) {
            collectSettings(value, key + ".", found);
        }
    }
}

std::vector<Setting> settingsOf(const KnownClass& known)
{
    std::vector<Setting> found;
    collectSettings(known.settings(), {}, found);
    return found;
}

/// For the config or the inner config that has this key. Zero if it has no heads, or they cannot be grouped.
std::uint64_t headSizeBeside(std::string_view key, std::span<const Setting> settings)
{
    const std::string scope(key.substr(0, key.size() - lastSegment(key).size()));
    const auto sizeOf = [&](const char* field) -> std::int64_t {
        const auto found = std::ranges::find(settings, scope + field, &Setting::key);
        return found == settings.end() ? 0 : found->value.asInteger();
    };
    const std::int64_t heads = sizeOf("num_attention_heads");
    const std::int64_t groups = sizeOf("num_key_value_heads");
    if (heads <= 0 || (groups > 0 && heads % groups != 0)) {
        return 0;
    }
    for (const char* field : {"head_dim", "attention_head_dim"}) {
        if (const std::int64_t stated = sizeOf(field); stated > 0) {
            return static_cast<std::uint64_t>(stated);
        }
    }
    return static_cast<std::uint64_t>(sizeOf("hidden_size") / heads);
}

/// An image has a position for each patch of its square, and up to two more for tokens of the whole.
std::set<std::int64_t> sidesOfImage(std::int64_t side, std::int64_t storedPositions, std::int64_t wantedPositions)
{
    std::set<std::int64_t> sides;
    for (std::int64_t more = 0; more <= 2 && more < std::min(storedPositions, wantedPositions); ++more) {
        const double areaRatio =
            static_cast<double>(storedPositions - more) / static_cast<double>(wantedPositions - more);
        const double scaled = static_cast<double>(side) * std::sqrt(areaRatio);
        if (std::abs(scaled - std::round(scaled)) < 1e-6) {
            sides.insert(std::llround(scaled));
        }
    }
    return sides;
}

/// What a size may have to be, if the axis is a multiple of it, a fraction of it, or it and something more.
std::set<std::int64_t> sizesThatWouldDo(const Setting& setting, const Misshapen& tensor)
{
    const std::int64_t size = setting.value.asInteger();
    const auto [stored, wanted] = std::ranges::mismatch(tensor.stored, tensor.wanted);
    constexpr std::uint64_t largest = std::uint64_t{1} << 30;
    if (tensor.stored.size() != tensor.wanted.size() || *stored == 0 || *wanted == 0 ||
        std::max(*stored, *wanted) > largest || std::cmp_greater(size, largest)) {
        return {};
    }
    const auto is = static_cast<std::int64_t>(*stored);
    const auto shouldBe = static_cast<std::int64_t>(*wanted);
    if (size <= 0) { // It is switched off, and another setting sizes the axis in its place.
        return {is, is / 2};
    }
    std::set<std::int64_t> sizes{size + is - shouldBe};
    if (lastSegment(setting.key) == "image_size") {
        sizes = sidesOfImage(size, is, shouldBe);
    }
    if (size * is % shouldBe == 0) {
        sizes.insert(size * is / shouldBe);
    }
    if (size * shouldBe % is == 0) {
        sizes.insert(size * shouldBe / is);
    }
    // A fused tensor adds up several kinds of head, so its size is no multiple of the count or the size of any.
    if (contains(setting.key, "head")) {
        sizes.insert({size / 4, size / 2, size * 2, size * 4});
    }
    return sizes;
}

/// One more than the highest number at each place in the names.
std::set<std::int64_t> countsIn(std::span<const NamedShape> tensors)
{
    std::map<std::size_t, std::int64_t> countAt;
    for (const NamedShape& tensor : tensors) {
        const std::vector<std::string_view> segments = splitSegments(tensor.name);
        for (std::size_t place = 0; place < segments.size(); ++place) {
            const std::uint64_t index = indexValue(segments[place]).value_or(catalogue::longestList);
            if (index < catalogue::longestList) {
                countAt[place] = std::max(countAt[place], static_cast<std::int64_t>(index) + 1);
            }
        }
    }
    std::set<std::int64_t> counts;
    for (const auto& [place, count] : countAt) {
        counts.insert(count);
    }
    return counts;
}

class FieldSearch {
public:
    FieldSearch(const Checkpoint& checkpoint, const KnownClass& known, const Fit& fit, const Monitor& monitor)
        : m_checkpoint(checkpoint), m_config(*checkpoint.config()), m_known(known), m_fit(fit), m_monitor(monitor),
          m_settings(settingsOf(known)), m_storedCounts(countsIn(fit.unexpected))
    {
    }

    std::vector<StaleField> run()
    {
        for (const Setting& setting : m_settings) {
            for (const std::string& value : valuesToTry(setting)) {
                tryField(setting, value);
            }
        }
        if (m_solutions.empty()) {
            return classesThatFit();
        }
        const Solution best = std::ranges::min(m_solutions, {}, &Solution::rank);
        std::vector<StaleField> likeliest;
        std::vector<std::string> rivals;
        bool hasCloseRival = false;
        for (const Solution& solution : m_solutions) {
            if (solution.rank() == best.rank()) {
                likeliest.push_back(solution.field);
                continue;
            }
            rivals.push_back(solution.field.key + " = " + solution.field.rightValue);
            const bool hasOtherUsualHeads = isUsualHeadSize(solution.headSize) && solution.headSize != best.headSize;
            const bool changesNoMore = solution.changedSettings <= best.changedSettings;
            if (hasOtherUsualHeads || changesNoMore) {
                hasCloseRival = true;
            }
        }
        likeliest.front().rivals = std::move(rivals);
        likeliest.front().isGuess = hasCloseRival;
        return likeliest;
    }

private:
    struct Solution {
        StaleField field;
        /// With those that the class derives from it.
        std::size_t changedSettings = 0;
        bool isAbsentFromFile = false;
        std::uint64_t headSize = 0;

        /// Fewer heads and narrower heads can give the same shapes. The likelier cause has the lower rank.
        std::tuple<bool, std::size_t, bool> rank() const
        {
            return {!isUsualHeadSize(headSize), changedSettings, isAbsentFromFile};
        }
    };

    std::vector<std::string> valuesToTry(const Setting& setting) const
    {
        const std::int64_t old = setting.value.asInteger();
        if (setting.value.is(Value::Kind::Boolean)) {
            // A flag that is cleared to excuse a missing tensor would hide a loss.
            if (!m_fit.missing.empty() && m_fit.unexpected.empty()) {
                return {};
            }
            return {old != 0 ? "false" : "true"};
        }

        std::set<std::int64_t> values;
        if (!m_fit.misshapen.empty()) {
            values = sizesThatWouldDo(setting, m_fit.misshapen.front());
        } else if (m_fit.missing.empty()) {
            values.insert(m_storedCounts.upper_bound(old), m_storedCounts.end());
        } else if (!m_fit.unexpected.empty() &&
                   vocabulary::isListed("settings_that_place_experts", lastSegment(setting.key))) {
            values = {1, 2, 3, 4};
        }
        std::vector<std::string> texts;
        for (const std::int64_t value : values) {
            if (value > 0 && value != old) {
                texts.push_back(std::to_string(value));
            }
        }
        return texts;
    }

    /// A quick test, which nearly every wrong guess fails.
    bool mendsFirstFault(const KnownClass& candidate) const
    {
        if (m_fit.misshapen.empty()) {
            return static_cast<bool>(candidate.placeOf(m_fit.unexpected.front().name));
        }
        const Place place = candidate.placeOf(m_fit.misshapen.front().name);
        return place && place.accepts(m_fit.misshapen.front().stored);
    }

    /// Null unless every tensor fits.
    KnownClassPtr classThatFits(const std::string& className, const Config& config) const
    {
        m_monitor.throwIfCancelled();
        const Json fields = parseJson(config.text(), config.file());
        KnownClassPtr candidate = KnownClass::evaluate(catalogue::Catalogue::builtIn(), className, fields);
        if (!candidate || !candidate->blueprint().unknownModules.empty() || !mendsFirstFault(*candidate)) {
            return nullptr;
        }
        const Fit fit = fitOf(m_checkpoint, *candidate);
        // A class that merely tolerates the strangers would only excuse the missing tensors.
        const bool excusesMissing = !m_fit.missing.empty() && m_fit.misshapen.empty() && fit.placed == m_fit.placed;
        if (fit.faultCount() > 0 || fit.isBodyAlone || fit.placed < m_fit.placed || excusesMissing) {
            return nullptr;
        }
        return candidate;
    }

    /// Any number of heads that divides the width may fit, and 1 always divides it. Then the shapes tell no value.
    bool fitsWithAnyCount(const Setting& setting, const std::string& fittingValue) const
    {
        if (setting.value.is(Value::Kind::Boolean)) {
            return false;
        }
        const char* otherValue = fittingValue == "1" ? "2" : "1";
        return classThatFits(m_known.name(), m_config.with(setting.key, otherValue)) != nullptr;
    }

    void tryField(const Setting& setting, const std::string& value)
    {
        const std::string& key = setting.key;
        // An inner config that the file lacks has all its defaults, which one field in it would end.
        const std::string_view scope = parentKey(key);
        if (!scope.empty() && !m_config.has(scope)) {
            return;
        }
        const KnownClassPtr candidate = classThatFits(m_known.name(), m_config.with(key, value));
        if (!candidate || fitsWithAnyCount(setting, value)) {
            return;
        }
        const std::vector<Setting> after = settingsOf(*candidate);
        const auto isChanged = [&](const Setting& before) {
            const auto same = std::ranges::find(after, before.key, &Setting::key);
            return same == after.end() || same->value.equals(before.value) != true;
        };
        m_solutions.push_back(
            {.field = {key, m_config.json(key), value},
             .changedSettings = static_cast<std::size_t>(std::ranges::count_if(m_settings, isChanged)),
             .isAbsentFromFile = !m_config.has(key),
             .headSize = headSizeBeside(key, after)});
    }

    /// The same body under the head that the checkpoint has.
    std::vector<StaleField> classesThatFit() const
    {
        std::vector<StaleField> fields;
        for (const std::string& sibling : siblingClassesOf(m_known.name())) {
            if (classThatFits(sibling, m_config)) {
                fields.push_back({"architectures", m_config.json("architectures"), Json::array({sibling}).dump()});
            }
        }
        return fields;
    }

    const Checkpoint& m_checkpoint;
    const Config& m_config;
    const KnownClass& m_known;
    const Fit& m_fit;
    const Monitor& m_monitor;
    std::vector<Setting> m_settings;
    std::set<std::int64_t> m_storedCounts;
    std::vector<Solution> m_solutions;
};

} // namespace

std::vector<StaleField> findStaleFields(const Checkpoint& checkpoint, const KnownClass& known, const Fit& fit,
                                        const Monitor& monitor)
{
    if (fit.misshapen.empty() && fit.unexpected.empty()) {
        return {};
    }
    return FieldSearch(checkpoint, known, fit, monitor).run();
}

} // namespace shardwright::checks
