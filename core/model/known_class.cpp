#include "core/model/known_class.h"

#include "core/model/catalogue/evaluator.h"
#include "core/model/key_roles.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

namespace shardwright {
namespace {

using catalogue::Value;

/// A class that is one part of a larger model also takes that model's config.
const Json& fieldsForClass(const Json& fields, const catalogue::Entry::ModelClass& model, std::string_view modelType)
{
    if (fields.contains(model.configField)) {
        return fields[model.configField];
    }
    const auto isOfThisType = [&](const Json& object) {
        return object.is_object() && object.value("model_type", Json()) == modelType;
    };
    const auto inner = std::find_if(fields.begin(), fields.end(), isOfThisType);
    if (isOfThisType(fields) || inner == fields.end()) {
        return fields;
    }
    return *inner;
}

std::string_view modelTypeOfClass(const catalogue::Entry& entry, const std::string& configClass)
{
    const auto root = entry.roots.find(configClass);
    for (const auto& [name, node] : entry.roots) {
        if (root != entry.roots.end() && node == root->second && name != configClass) {
            return name;
        }
    }
    return {};
}

/// The last segment of a name that is a number.
std::string_view lastIndexOf(std::string_view name)
{
    while (!name.empty()) {
        const std::size_t start = name.rfind('.') + 1;
        if (start < name.size() && isDigit(name[start])) {
            return name.substr(start);
        }
        name = name.substr(0, start == 0 ? 0 : start - 1);
    }
    return {};
}

std::string underPath(const std::string& path, std::string_view name)
{
    return path.empty() ? std::string(name) : path + "." + std::string(name);
}

/// Each step of a recipe asks for the class again, mostly with the same config.
class RecentClasses {
public:
    KnownClassPtr get(const std::string& className, const Config& config)
    {
        const std::scoped_lock lock(m_mutex);
        for (const Recent& recent : m_recent) {
            if (recent.className == className && recent.config.bytes() == config.bytes()) {
                return recent.known;
            }
        }
        constexpr std::size_t mostKept = 8;
        if (m_recent.size() == mostKept) {
            m_recent.pop_front();
        }
        const Json fields = parseJson(config.text(), config.file());
        KnownClassPtr known = KnownClass::evaluate(catalogue::Catalogue::builtIn(), className, fields);
        return m_recent.emplace_back(Recent{className, config, std::move(known)}).known;
    }

private:
    struct Recent {
        std::string className;
        Config config;
        KnownClassPtr known;
    };

    std::mutex m_mutex;
    std::deque<Recent> m_recent;
};

} // namespace

std::string Slot::nameOf(std::uint64_t member) const
{
    if (members == 0) {
        return name;
    }
    return std::string(name).replace(name.find('*'), 1, std::to_string(member));
}

bool Place::accepts(const Shape& stored) const
{
    if (!shape || stored == *shape) {
        return true;
    }
    if (!slot || !slot->converter) {
        return false;
    }
    const auto isLenient = [](const catalogue::Reshaping& step) {
        return step.kind == catalogue::Reshaping::Kind::TransposeIfNeeded;
    };
    return std::ranges::any_of(slot->converter->reshapings, isLenient) && std::ranges::is_permutation(stored, *shape);
}

KnownClassPtr KnownClass::of(const std::string& className, const Config& config)
{
    static RecentClasses recent;
    if (!config.fault().empty()) {
        return nullptr;
    }
    KnownClassPtr known = recent.get(className, config);
    if (!known || !known->blueprint().unknownModules.empty()) {
        return nullptr;
    }
    return known;
}

KnownClassPtr KnownClass::evaluate(const catalogue::Catalogue& catalogue, const std::string& className,
                                   const Json& fields)
{
    const catalogue::Entry* entry = catalogue.entryOf(className);
    if (!entry || !entry->models.contains(className)) {
        return nullptr;
    }
    const catalogue::Entry::ModelClass& model = entry->models.at(className);
    catalogue::Evaluator evaluator(catalogue);
    Value settings;
    const auto type = fields.find("model_type");
    if (type != fields.end() && type->is_string() && catalogue.borrows(*type, className)) {
        settings = evaluator.configure(type->get<std::string>(), Value::fromJson(fields));
    } else {
        const Json& ownFields = fieldsForClass(fields, model, modelTypeOfClass(*entry, model.configClass));
        settings = evaluator.configure(model.configClass, Value::fromJson(ownFields));
    }
    std::optional<catalogue::Blueprint> blueprint = catalogue::flatten(evaluator.build(className, settings));
    if (!blueprint || blueprint->submodels.empty()) {
        return nullptr;
    }
    return std::make_shared<const KnownClass>(catalogue, std::move(settings), std::move(*blueprint));
}

KnownClass::KnownClass(const catalogue::Catalogue& catalogue, Value settings, catalogue::Blueprint blueprint)
    : m_settings(std::move(settings)), m_blueprint(std::move(blueprint)), m_conversions(catalogue, m_blueprint),
      m_loader(catalogue.versionOf(isOfTransformers() ? "transformers" : "diffusers")),
      m_bodyPrefix(m_blueprint.submodels.front().facts.find("prefix").asText()),
      m_ignoredIfUnexpected(factOfAllSubmodels("unexpected")), m_ignoredIfMissing(factOfAllSubmodels("missing")),
      m_keptInF32(factOfAllSubmodels("f32"))
{
    if (!m_conversions.areKnown()) {
        m_blueprint.unknownModules.emplace_back("its renamings");
    }
    for (const Parameter& each : parameters()) {
        m_parameterByName[each.name] = positionOf(each);
    }
    readTies();
    makeSlots();
    constexpr std::uint64_t mostTensors = 4'000'000;
    if (m_tensorCount > mostTensors) {
        m_blueprint.unknownModules.emplace_back("its millions of tensors");
    }
}

std::string KnownClass::name() const
{
    return std::string(m_blueprint.submodels.front().facts.find("class").asText());
}

bool KnownClass::isOfTransformers() const
{
    return m_blueprint.submodels.front().facts.find("type").isKnown();
}

bool KnownClass::computesPositions() const
{
    const Value type = m_blueprint.submodels.front().facts.find("type");
    return vocabulary::isListed("models_that_compute_positions", type.asText());
}

catalogue::Expression KnownClass::factOfAllSubmodels(std::string_view fact) const
{
    std::vector<std::string> patterns;
    for (const catalogue::Submodel& submodel : m_blueprint.submodels) {
        const Value list = submodel.facts.find(fact);
        for (const Value& pattern : list.items()) {
            if (!pattern.asText().empty()) {
                patterns.emplace_back(pattern.asText());
            }
        }
    }
    return catalogue::Expression::anyOf(patterns);
}

const Parameter* KnownClass::parameter(std::string_view loadedName) const
{
    const auto found = m_parameterByName.find(loadedName);
    return found == m_parameterByName.end() ? nullptr : &parameters()[found->second];
}

std::span<const std::size_t> KnownClass::slotsOf(const Parameter& parameter) const
{
    return m_slotsOfParameter[positionOf(parameter)];
}

void KnownClass::readTies()
{
    // Inner models come last, and so have the last word.
    for (const catalogue::Submodel& submodel : m_blueprint.submodels) {
        const Value ties = submodel.facts.find("ties");
        if (ties.is(Value::Kind::Unknown)) {
            m_blueprint.unknownModules.emplace_back("its ties");
        }
        for (std::size_t position = 0; position < ties.keys().size(); ++position) {
            tie(submodel.path, std::string(ties.keys()[position].asText()),
                std::string(ties.items()[position].asText()));
        }
    }
}

void KnownClass::tie(const std::string& scope, const std::string& targetPattern, const std::string& sourcePattern)
{
    const auto matching = [&](const std::string& pattern) {
        if (const Parameter* named = parameter(underPath(scope, pattern))) {
            return std::vector{positionOf(*named)};
        }
        const std::string start = underPath(scope, "");
        const catalogue::Expression expression("^" + pattern);
        std::vector<std::size_t> found;
        for (const Parameter& each : parameters()) {
            if (each.name.starts_with(start) && expression.isIn(std::string_view(each.name).substr(start.size()))) {
                found.push_back(positionOf(each));
            }
        }
        std::ranges::sort(found, {},
                          [&](std::size_t position) { return std::string_view(parameters()[position].name); });
        return found;
    };

    const std::vector<std::size_t> targets = matching(targetPattern);
    const std::vector<std::size_t> sources = matching(sourcePattern);
    for (std::size_t position = 0; position < targets.size() && !sources.empty(); ++position) {
        const std::size_t source = sources[position % sources.size()];
        m_ties[targets[position]] = source;
        m_blueprint.parameters[targets[position]].shape = parameters()[source].shape;
    }
}

void KnownClass::makeSlots()
{
    m_slotsOfParameter.resize(parameters().size());
    // A converter may join several parameters, which then have the same first name.
    struct Group {
        catalogue::Converted converted;
        /// By their order in the converter.
        std::multimap<std::size_t, std::size_t> parameters;
    };
    std::map<std::string, Group> groups;
    for (const Parameter& each : parameters()) {
        catalogue::Converted converted = m_conversions.forSaving(each.name);
        // ESM's rule for saving its rotary buffer gives a name with a star that stands for nothing.
        if (each.isBuffer && roles::isComputedBuffer(each.name) && contains(converted.names.front(), "*")) {
            converted.names = {each.name};
        }
        if (converted.converter) {
            Group& group = groups[converted.names.front()];
            group.parameters.emplace(converted.source, positionOf(each));
            group.converted = std::move(converted);
        } else {
            addSlots(converted, {positionOf(each)});
        }
    }
    for (const auto& [name, group] : groups) {
        const auto inOrder = group.parameters | std::views::values;
        addSlots(group.converted, {inOrder.begin(), inOrder.end()});
    }

    std::set<std::string> unsaved;
    for (const catalogue::Submodel& submodel : m_blueprint.submodels) {
        const Value names = submodel.facts.find("unsaved");
        for (const Value& name : names.items()) {
            unsaved.insert(underPath(submodel.path, name.asText()));
        }
    }
    for (std::size_t position = 0; position < m_slots.size(); ++position) {
        Slot& slot = m_slots[position];
        const std::size_t first = slot.parameters.front();
        slot.isSaved = !m_ties.contains(first) && !unsaved.contains(parameters()[first].name);
        m_slotByName[slot.name] = position;
        m_tensorCount += slot.tensorCount();
    }
}

void KnownClass::addSlots(const catalogue::Converted& converted, const std::vector<std::size_t>& parameters)
{
    std::vector<Shape> shapes;
    for (const std::size_t position : parameters) {
        if (const std::optional<Shape>& shape = m_blueprint.parameters[position].shape) {
            shapes.push_back(*shape);
        }
    }
    std::optional<catalogue::StoredShapes> stored;
    if (shapes.size() == parameters.size() && converted.converter) {
        stored = catalogue::storedShapes(*converted.converter, std::move(shapes));
    } else if (shapes.size() == parameters.size()) {
        stored = catalogue::StoredShapes{.shapes = std::move(shapes)};
    }

    for (std::size_t part = 0; part < converted.names.size(); ++part) {
        Slot slot{
            .name = converted.names[part], .parameters = parameters, .converter = converted.converter, .part = part};
        if (stored) {
            slot.shape = stored->shapes[part];
            slot.members = stored->members;
        }
        const bool isCounted = contains(slot.name, "*") == (slot.members > 0);
        if (!isCounted || slot.members > static_cast<std::uint64_t>(catalogue::longestList)) {
            m_blueprint.unknownModules.push_back(slot.name);
            continue;
        }
        for (const std::size_t position : parameters) {
            m_slotsOfParameter[position].push_back(m_slots.size());
        }
        m_slots.push_back(std::move(slot));
    }
}

Place KnownClass::placeBySavedName(std::string_view storedName) const
{
    std::uint64_t member = 0;
    auto found = m_slotByName.find(storedName);
    if (found != m_slotByName.end() && m_slots[found->second].members > 0) {
        return {};
    }
    if (found == m_slotByName.end()) {
        const std::string_view index = lastIndexOf(storedName);
        const std::optional<std::uint64_t> number = indexValue(index);
        if (!number) {
            return {};
        }
        thread_local std::string pattern;
        pattern.assign(storedName).replace(index.data() - storedName.data(), index.size(), 1, '*');
        found = m_slotByName.find(pattern);
        member = *number;
    }
    if (found == m_slotByName.end()) {
        return {};
    }
    const Slot& slot = m_slots[found->second];
    return {&parameters()[slot.parameters.front()], &slot, member, slot.shape ? &*slot.shape : nullptr};
}

/// The loader removes or adds the body's prefix, key by key, if that gives a name that it wants.
const Parameter* KnownClass::parameterWithAnyPrefix(std::string_view loadedName) const
{
    if (m_bodyPrefix.empty()) {
        return parameter(loadedName);
    }
    const std::string prefix = m_bodyPrefix + ".";
    if (loadedName.starts_with(prefix)) {
        if (const Parameter* shorter = parameter(loadedName.substr(prefix.size()))) {
            return shorter;
        }
    }
    if (const Parameter* longer = parameter(prefix + std::string(loadedName))) {
        return longer;
    }
    return parameter(loadedName);
}

Place KnownClass::placeAsItIs(const Parameter& parameter) const
{
    Place place{.parameter = &parameter, .shape = parameter.shape ? &*parameter.shape : nullptr};
    for (const std::size_t position : slotsOf(parameter)) {
        if (!m_slots[position].converter) {
            place.slot = &m_slots[position];
        }
    }
    return place;
}

Place KnownClass::placeOf(std::string_view storedName) const
{
    // This spares nearly every key the loader's regular expressions.
    if (const Place place = placeBySavedName(storedName)) {
        return place;
    }

    const catalogue::Converted converted = m_conversions.forLoading(storedName);
    const Parameter* found = parameterWithAnyPrefix(converted.names.front());
    if (!found) {
        if (!parameter(storedName)) {
            return {};
        }
        return placeAsItIs(*parameterWithAnyPrefix(storedName));
    }
    if (!converted.converter) {
        return placeAsItIs(*found);
    }
    for (const std::size_t position : slotsOf(*found)) {
        const Slot& slot = m_slots[position];
        if (slot.converter == converted.converter && slot.part == converted.source) {
            const std::uint64_t member = slot.members > 0 ? indexValue(lastIndexOf(storedName)).value_or(0) : 0;
            return {found, &slot, member, slot.shape ? &*slot.shape : nullptr};
        }
    }
    return {.parameter = found};
}

std::string KnownClass::loadedNameOf(std::string_view storedName) const
{
    return m_conversions.forLoading(storedName).names.front();
}

bool KnownClass::ignoresIfUnexpected(std::string_view storedName) const
{
    // Older versions stored these two, which models now compute.
    if (contains(storedName, "rotary_emb.inv_freq") || lastSegment(storedName) == "position_ids") {
        return true;
    }
    return m_ignoredIfUnexpected.isIn(loadedNameOf(storedName));
}

} // namespace shardwright
