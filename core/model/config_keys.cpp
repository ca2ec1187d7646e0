#include "core/model/config_keys.h"

#include "core/base/json.h"
#include "core/model/catalogue/operations.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

namespace shardwright::config_keys {
namespace {

constexpr auto listsOfLayerTypes = std::to_array<std::string_view>({"layer_types", "mlp_layer_types"});

} // namespace

std::string textScope(const Config& config)
{
    if (config.has("text_config")) {
        return "text_config.";
    }
    return {};
}

std::vector<std::string> tieFlags(const Config& config)
{
    std::vector<std::string> keys{"tie_word_embeddings"};
    if (const std::string scope = textScope(config); !scope.empty()) {
        keys.push_back(scope + keys.front());
    }
    return keys;
}

std::vector<std::string> dtypes(const Config& config)
{
    std::vector<std::string> scopes{""};
    for (const std::string& nested : config.keys("")) {
        scopes.push_back(nested + '.');
    }

    std::vector<std::string> keys;
    for (const std::string& scope : scopes) {
        for (const char* key : {"dtype", "torch_dtype"}) {
            if (config.string(scope + key)) {
                keys.push_back(scope + key);
            }
        }
    }
    return keys;
}

std::vector<std::string> declaredDTypes(const Config& config)
{
    std::vector<std::string> names;
    for (const char* key : {"dtype", "torch_dtype", "text_config.dtype", "text_config.torch_dtype"}) {
        if (std::optional<std::string> name = config.string(key)) {
            names.push_back(std::move(*name));
        }
    }
    return names;
}

std::string vocabularySize(const Config& config)
{
    return textScope(config) + "vocab_size";
}

std::vector<std::string> vocabularySizes(const Config& config)
{
    std::vector<std::string> keys{"vocab_size", "text_config.vocab_size"};
    std::erase_if(keys, [&](const std::string& key) { return !config.integer(key); });
    return keys;
}

std::optional<double> ropeBase(const Config& config)
{
    const std::string scope = textScope(config);
    if (const std::optional<double> newer = config.number(scope + "rope_parameters.rope_theta")) {
        return newer;
    }
    return config.number(scope + "rope_theta");
}

std::vector<std::uint64_t> attentionRows(const Config& config)
{
    const auto sizeOr = [&](const char* key, std::uint64_t usual) {
        constexpr std::int64_t tooLarge = 1 << 30;
        const std::int64_t value = config.integer(textScope(config) + key).value_or(0);
        if (value <= 0 || value >= tooLarge) {
            return usual;
        }
        return static_cast<std::uint64_t>(value);
    };

    const std::uint64_t heads = sizeOr("num_attention_heads", 0);
    if (heads == 0) {
        return {};
    }
    const std::uint64_t headWidth = sizeOr("head_dim", sizeOr("hidden_size", 0) / heads);
    if (headWidth == 0) {
        return {};
    }

    const std::uint64_t keyRows = headWidth * sizeOr("num_key_value_heads", heads);
    return {heads * headWidth, keyRows, keyRows};
}

std::uint64_t highestId(const Config& config, const std::string& key)
{
    auto highest = static_cast<std::uint64_t>(std::max<std::int64_t>(config.integer(key).value_or(0), 0));
    for (const std::uint64_t id : config.sizes(key)) {
        highest = std::max(highest, id);
    }
    return highest;
}

std::string_view perLayerList(const Config& config)
{
    if (contains(config.text(), "\"layer_types\"")) {
        return "layer_types";
    }
    return {};
}

std::vector<std::string> onlyAtTop(const Config& config, const std::string& key)
{
    std::vector<std::string> names{"architectures", "quantization_config", "dtype", "torch_dtype",
                                   "tie_word_embeddings"};
    std::erase_if(names, [&](const std::string& name) { return !config.has(name) || config.has(key + "." + name); });
    return names;
}

std::string whyListsMislead(const catalogue::Value& settings)
{
    const catalogue::Value layers = settings.find("num_hidden_layers");
    for (const std::string_view field : listsOfLayerTypes) {
        const catalogue::Value list = settings.find(field);
        if (layers.isInteger() && list.is(catalogue::Value::Kind::List) &&
            std::ssize(list.items()) != layers.asInteger()) {
            return fmt::format("The config has {} layers, but its {} lists {}.", layers.asInteger(), field,
                               list.items().size());
        }
    }
    const catalogue::Value inner = settings.find("text_config");
    if (inner.is(catalogue::Value::Kind::Dict)) {
        return whyListsMislead(inner);
    }
    return {};
}

std::optional<std::map<std::string, std::string>> mendedLists(const Config& config)
{
    const std::string scope = textScope(config);
    const std::int64_t layers = config.integer(scope + "num_hidden_layers").value_or(0);
    std::map<std::string, std::string> lists;
    for (const std::string_view field : listsOfLayerTypes) {
        const std::string key = scope + std::string(field);
        std::vector<std::string> types = config.strings(key);
        if (types.empty() || std::ssize(types) == layers) {
            continue;
        }
        const bool areAlike = std::ranges::count(types, types.front()) == std::ssize(types);
        // A few layers do not show a pattern such as Gemma's, in which every sixth is another.
        const bool mayHavePattern = types.front() != "full_attention" || config.has(scope + "sliding_window");
        const bool wouldGuess = !areAlike || (layers > std::ssize(types) && mayHavePattern);
        if (wouldGuess || layers <= 0 || std::cmp_greater(layers, catalogue::longestList)) {
            return std::nullopt;
        }
        types.resize(static_cast<std::size_t>(layers), std::string(types.front()));
        lists[key] = dumpJson(OrderedJson(types));
    }
    return lists;
}

} // namespace shardwright::config_keys
