#pragma once

#include "core/base/json.h"
#include "core/model/lora_file.h"
#include "core/model/peft_modules.h"

/// PEFT's dialect of adapters: its names, and its adapter_config.json.
namespace shardwright::peft {

inline constexpr const char* configFile = "adapter_config.json";

/// PEFT puts it before every key, and never in its config.
inline constexpr std::string_view rootPrefix = "base_model.model.";

/// What PEFT takes for a config that gives no rank, or no alpha.
inline constexpr double defaultRankAndAlpha = 8;

/// Whether the key is spelled as PEFT spells it, and not as kohya or diffusers do.
bool isOwnKey(std::string_view key);

/// The module of the base model that a key belongs to, as the config's expressions see it.
std::string_view baseModuleOf(std::string_view key);

/// PEFT's keys for the two factors of a module's update.
std::string downKey(std::string_view module);
std::string upKey(std::string_view module);
std::string magnitudeKey(std::string_view module);
/// Its keys for a tensor of a module that it saves whole, and for one of a module that has factors.
std::string wholeKey(std::string_view module, std::string_view ending);
std::string baseLayerKey(std::string_view module, std::string_view ending);

/// The config's lists and objects that hold names of modules.
std::vector<std::string> keysThatNameModules();

/// The entries by which a list such as `target_modules` can name this module: its name, and each end of that.
std::vector<std::string_view> targetsThatName(std::string_view module);

/// The modules that the adapter is said to hold whole.
std::vector<std::string> savedModules(const Config& config);
/// Whether the key is of a model that was wrapped in PEFT twice.
bool hasDoubledPrefix(std::string_view key);
/// Whether a tensor lies in a module of this name, at any depth.
bool hasModule(const Checkpoint& checkpoint, const std::string& module);

/// The settings that decide an adapter's strength, and in which the two configs differ.
std::vector<std::string> differencesInStrength(const Config& one, const Config& other);

/// What the config says about the adapter's strength, beyond what a loader assumes without it. Empty if nothing.
std::string describeStrength(const Checkpoint& adapter);

/// What a new config has to say about one module.
struct Target {
    double rank = 0;
    double alpha = 0;
};

/// What an adapter brings besides its factors.
struct WholeParts {
    std::vector<std::string> modules;
    /// Those of the modules that have factors.
    bool hasBiases = false;
    /// DoRA's.
    bool hasMagnitudes = false;
};

struct NewConfig {
    Config config;
    /// The rank and the alpha that most modules have.
    Target usual;
};

/// The config of a plain LoRA on these modules, of which there must be at least one.
NewConfig makeConfig(const std::map<std::string, Target>& targets, bool areTransposed, const WholeParts& wholes = {});

/// The entry of a safetensors header in which diffusers keeps a config for each component.
inline constexpr const char* headerEntry = "lora_adapter_metadata";

/// The value of that entry, for these targets of each component.
std::string makeHeaderEntry(const std::map<std::string, std::map<std::string, Target>>& targetsByComponent);

/// How an adapter is merged. Without a config or diffusers' header entry, only `.alpha` tensors give a scale.
class MergeSettings {
public:
    /// Throws for any adapter that is not known to be a plain sum of weights.
    explicit MergeSettings(const Checkpoint& adapter);

    bool hasConfig() const { return !m_parts.empty(); }
    /// The factor on the product of the module's two halves. Those of a stack hold the halves of all its `experts`.
    double scaleOf(const std::string& name, const lora::Module& module, std::uint64_t experts = 1) const;
    bool targetsParameters() const
    {
        return hasConfig() && !m_parts.front().config.strings("target_parameters").empty();
    }
    /// Whether `target_parameters` has the parameter of this loaded name.
    bool targetsParameter(std::string_view name) const;
    bool saysTransposed() const { return flag("fan_in_fan_out"); }
    /// A change to the embedding also applies to the head that is tied to it.
    bool keepsWeightsTied() const { return flag("ensure_weight_tying"); }

private:
    /// The config for the modules whose names start with `prefix`.
    struct Part {
        std::string prefix;
        Config config;
        NumberPattern alphas;

        /// The cause of a refusal, or nothing.
        std::string whyNotPlain() const;
    };

    static std::vector<Part> partsInHeader(const OrderedJson& entry);
    bool flag(std::string_view key) const;

    std::vector<Part> m_parts;
};

} // namespace shardwright::peft
