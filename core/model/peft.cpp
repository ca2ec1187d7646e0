#include "core/model/peft.h"

#include "core/base/json.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace shardwright::peft {
namespace {

bool isLoraConfig(const Config& config)
{
    return config.string("peft_type").value_or("LORA") == "LORA";
}

/// Rank-stabilised LoRA divides by the root of the rank, and plain LoRA by the rank.
double strengthOf(double alpha, double rank, bool isRankStabilised)
{
    if (isRankStabilised) {
        return alpha / std::sqrt(rank);
    }
    return alpha / rank;
}

/// `json` is a value as text, or empty.
bool isSwitchedOn(const std::string& json)
{
    constexpr auto switchedOff = std::to_array<std::string_view>({"", "false", "{}", "[]", "\"\""});
    return std::ranges::count(switchedOff, json) == 0;
}

/// PEFT expects 8, and not 8.0.
OrderedJson wholeIfPossible(double value)
{
    constexpr double tooLarge = 1e9;
    if (value == std::floor(value) && std::abs(value) < tooLarge) {
        return static_cast<std::int64_t>(value);
    }
    return value;
}

/// Writes the commonest value under `key`, and the others under `patternKey`. Returns the commonest.
double putUsualAndPattern(OrderedJson& config, const char* key, const char* patternKey,
                          const std::map<std::string, Target>& targets, double Target::* setting)
{
    std::map<double, std::size_t> counts;
    for (const auto& [module, target] : targets) {
        ++counts[target.*setting];
    }
    const double usual = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;

    config[key] = wholeIfPossible(usual);
    config[patternKey] = OrderedJson::object();
    for (const auto& [module, target] : targets) {
        if (target.*setting != usual) {
            config[patternKey][module] = wholeIfPossible(target.*setting);
        }
    }
    return usual;
}

} // namespace

bool isOwnKey(std::string_view key)
{
    const bool hasOtherDialect = contains(key, "lora_down") || contains(key, "lora_up") || contains(key, ".lora.");
    return key.starts_with(rootPrefix) && !hasOtherDialect;
}

std::string_view baseModuleOf(std::string_view key)
{
    if (key.starts_with(rootPrefix)) {
        key.remove_prefix(rootPrefix.size());
    }
    const std::string_view module = parentKey(key);
    return module.substr(0, module.rfind(".lora_"));
}

std::string downKey(std::string_view module)
{
    return fmt::format("{}{}.lora_A.weight", rootPrefix, module);
}

std::string upKey(std::string_view module)
{
    return fmt::format("{}{}.lora_B.weight", rootPrefix, module);
}

std::string magnitudeKey(std::string_view module)
{
    return fmt::format("{}{}.lora_magnitude_vector", rootPrefix, module);
}

std::string wholeKey(std::string_view module, std::string_view ending)
{
    return fmt::format("{}{}.{}", rootPrefix, module, ending);
}

std::string baseLayerKey(std::string_view module, std::string_view ending)
{
    return fmt::format("{}{}.base_layer.{}", rootPrefix, module, ending);
}

std::vector<std::string> keysThatNameModules()
{
    return {"target_modules", "exclude_modules", "modules_to_save", "rank_pattern", "alpha_pattern"};
}

std::vector<std::string_view> targetsThatName(std::string_view module)
{
    std::vector<std::string_view> targets{module};
    for (std::size_t dot = module.find('.'); dot != std::string_view::npos; dot = module.find('.', dot + 1)) {
        targets.push_back(module.substr(dot + 1));
    }
    return targets;
}

bool hasDoubledPrefix(std::string_view key)
{
    const std::string_view prefix = rootPrefix;
    return key.starts_with(prefix) && key.substr(prefix.size()).starts_with(prefix);
}

bool hasModule(const Checkpoint& checkpoint, const std::string& module)
{
    const std::string inside = "." + module + ".";
    return std::ranges::any_of(checkpoint.tensors,
                               [&](const TensorPtr& tensor) { return contains("." + tensor->name, inside); });
}

std::vector<std::string> savedModules(const Config& config)
{
    return config.strings("modules_to_save");
}

std::vector<std::string> differencesInStrength(const Config& one, const Config& other)
{
    std::vector<std::string> keys{"lora_alpha", "r", "use_rslora", "alpha_pattern", "rank_pattern"};
    std::erase_if(keys, [&](const std::string& key) { return one.json(key) == other.json(key); });
    return keys;
}

std::string describeStrength(const Checkpoint& adapter)
{
    const Config* config = adapter.config(configFile);
    const auto isAlpha = [](const TensorPtr& tensor) { return lastSegment(tensor->name) == "alpha"; };
    if (!config || !isLoraConfig(*config) || std::ranges::any_of(adapter.tensors, isAlpha)) {
        return {};
    }
    if (!config->keys("alpha_pattern").empty() || !config->keys("rank_pattern").empty()) {
        return "an alpha or a rank for each module";
    }

    const double rank = config->number("r").value_or(defaultRankAndAlpha);
    const double alpha = config->number("lora_alpha").value_or(defaultRankAndAlpha);
    const bool isRankStabilised = config->boolean("use_rslora").value_or(false);
    const double strength = strengthOf(alpha, rank, isRankStabilised);
    if (strength == 1) {
        return {};
    }
    return fmt::format("alpha {:g} at rank {:g}, a strength of {:g}", alpha, rank, strength);
}

NewConfig makeConfig(const std::map<std::string, Target>& targets, bool areTransposed, const WholeParts& wholes)
{
    OrderedJson config{{"peft_type", "LORA"},  {"base_model_name_or_path", nullptr},
                       {"task_type", nullptr}, {"inference_mode", true},
                       {"bias", "none"},       {"fan_in_fan_out", areTransposed}};
    Target usual;
    usual.rank = putUsualAndPattern(config, "r", "rank_pattern", targets, &Target::rank);
    usual.alpha = putUsualAndPattern(config, "lora_alpha", "alpha_pattern", targets, &Target::alpha);
    for (const auto& [module, target] : targets) {
        config["target_modules"].push_back(module);
    }
    if (wholes.hasBiases) {
        config["bias"] = "lora_only";
    }
    if (wholes.hasMagnitudes) {
        config["use_dora"] = true;
    }
    if (!wholes.modules.empty()) {
        config["modules_to_save"] = wholes.modules;
    }
    return {{configFile, dumpJson(config, 2) + "\n"}, usual};
}

std::string makeHeaderEntry(const std::map<std::string, std::map<std::string, Target>>& targetsByComponent)
{
    OrderedJson entry = OrderedJson::object();
    for (const auto& [component, targets] : targetsByComponent) {
        const Config config = makeConfig(targets, false).config;
        for (const std::string& key : config.keys("")) {
            if (config.has(key)) {
                entry[fmt::format("{}.{}", component, key)] = parseJsonValue(config.json(key));
            }
        }
    }
    return dumpJson(entry);
}

std::vector<MergeSettings::Part> MergeSettings::partsInHeader(const OrderedJson& entry)
{
    std::map<std::string, OrderedJson> byPrefix;
    for (const auto& item : entry.items()) {
        const std::size_t prefixLength = item.key().find('.') + 1; // Zero for a model that was saved alone.
        byPrefix[item.key().substr(0, prefixLength)][item.key().substr(prefixLength)] = item.value();
    }
    std::vector<Part> parts;
    for (const auto& [prefix, config] : byPrefix) {
        parts.push_back({prefix, {headerEntry, dumpJson(config)}});
    }
    return parts;
}

MergeSettings::MergeSettings(const Checkpoint& adapter)
{
    const auto refuse = [&](std::string cause) {
        return Error({.code = ErrorCode::Unsupported,
                      .cause = std::move(cause),
                      .file = adapter.origin.string(),
                      .remedy = "Merge it with the library that made it."});
    };
    const auto inHeader = std::ranges::find(adapter.metadata, headerEntry, &MetadataEntry::key);
    if (const Config* config = adapter.config(configFile)) {
        m_parts.push_back({.config = *config});
    } else if (inHeader != adapter.metadata.end()) {
        const OrderedJson entry = OrderedJson::parse(inHeader->value, nullptr, false);
        if (!entry.is_object()) {
            throw refuse(fmt::format("Its scales are in the metadata {}, which is no JSON object.", headerEntry));
        }
        m_parts = partsInHeader(entry);
    }
    for (Part& part : m_parts) {
        if (std::string cause = part.whyNotPlain(); !cause.empty()) {
            throw refuse(std::move(cause));
        }
        part.alphas = NumberPattern(part.config, "alpha_pattern");
        if (const std::optional<std::string>& entry = part.alphas.unreadEntry()) {
            throw refuse(fmt::format("The entry {} of its alpha_pattern cannot be read.", *entry));
        }
    }
}

std::string MergeSettings::Part::whyNotPlain() const
{
    if (!config.fault().empty()) {
        return config.file() + ": " + config.fault();
    }
    if (!isLoraConfig(config)) {
        return "It is of the type " + config.json("peft_type") + ", and no LoRA.";
    }

    const std::string start = asciiLower(config.string("init_lora_weights").value_or("true"));
    if (!vocabulary::isListed("lora_starts_that_keep_the_base", start)) {
        return fmt::format("It was initialised with {}, which changes the base weights too, or may.",
                           abbreviated(start, 40));
    }

    for (const std::string& key : config.keys("")) {
        if (isSwitchedOn(config.json(key)) && !vocabulary::isListed("plain_lora_settings", key)) {
            return fmt::format("It uses {}, which is not known to be a plain sum of weights.", abbreviated(key, 40));
        }
    }
    return {};
}

double MergeSettings::scaleOf(const std::string& name, const lora::Module& module, std::uint64_t experts) const
{
    // The tensors' own rank is what a rank pattern has given them.
    const auto rank = static_cast<double>(module.rank()) / static_cast<double>(experts);
    const auto part = std::ranges::find_if(m_parts, [&](const Part& each) { return name.starts_with(each.prefix); });
    const std::optional<double> stored = module.storedAlpha();
    if (part == m_parts.end()) {
        return stored.value_or(rank) / rank;
    }

    const std::string inPart = name.substr(part->prefix.size());
    const double usualAlpha = part->config.number("lora_alpha").value_or(defaultRankAndAlpha);
    const double alpha = part->alphas.numberOf(inPart, usualAlpha);
    return strengthOf(stored.value_or(alpha), rank, part->config.boolean("use_rslora").value_or(false));
}

bool MergeSettings::targetsParameter(std::string_view name) const
{
    if (!hasConfig()) {
        return false;
    }
    const std::vector<std::string> targets = m_parts.front().config.strings("target_parameters");
    return std::ranges::find_first_of(targets, targetsThatName(name)) != targets.end();
}

bool MergeSettings::flag(std::string_view key) const
{
    return std::ranges::any_of(m_parts, [&](const Part& part) { return part.config.boolean(key).value_or(false); });
}

} // namespace shardwright::peft
