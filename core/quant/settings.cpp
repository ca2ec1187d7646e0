#include "core/quant/settings.h"

#include "core/base/json.h"
#include "core/formats/container.h"
#include "core/quant/comfy.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::quant {
namespace {

// A config may hold anything. These readers give an empty value for whatever is absent or of the wrong type.

Json objectIn(std::string_view text)
{
    Json parsed = Json::parse(strictJson(text), nullptr, false);
    if (!parsed.is_object()) {
        return Json::object();
    }
    return parsed;
}

const Json& memberOf(const Json& object, const char* key)
{
    static const Json none;
    const auto found = object.find(key);
    if (found == object.end()) {
        return none;
    }
    return *found;
}

std::uint64_t sizeIn(const Json& value)
{
    constexpr std::uint64_t largest = 1 << 30;
    if (!value.is_number_unsigned()) {
        return 0;
    }
    return std::min(value.get<std::uint64_t>(), largest);
}

std::string wordIn(const Json& value)
{
    if (!value.is_string()) {
        return {};
    }
    return asciiLower(value.get<std::string>());
}

/// False for null, false and an empty list, object or string.
bool isSet(const Json& value)
{
    if (value.is_boolean()) {
        return value.get<bool>();
    }
    if (value.is_string()) {
        return !value.get_ref<const std::string&>().empty();
    }
    return !value.empty();
}

Shape blockIn(const Json& value)
{
    if (!value.is_array() || value.size() != 2) {
        return {};
    }
    return {sizeIn(value[0]), sizeIn(value[1])};
}

void refuseSetting(Settings& settings, std::string_view key, const Json& value)
{
    settings.whyUndecoded = fmt::format("Its config sets {} to {}, which Shardwright does not decode.", key,
                                        abbreviated(value.dump(-1, ' ', false, Json::error_handler_t::replace), 60));
}

/// Refuses the setting if it is there and is none of the known words.
void requireWord(Settings& settings, const Json& block, const char* key, std::initializer_list<std::string_view> known)
{
    const Json& value = memberOf(block, key);
    if (!value.is_null() && std::ranges::count(known, wordIn(value)) == 0) {
        refuseSetting(settings, key, value);
    }
}

void readGptqFormat(Settings& settings, const Json& block)
{
    std::optional<bool> isV2;
    for (const char* key : {"format", "checkpoint_format"}) {
        requireWord(settings, block, key, {"gptq", "gptq_v2"});
        if (const std::string word = wordIn(memberOf(block, key)); !word.empty()) {
            isV2 = isV2.value_or(false) || word == "gptq_v2";
        }
    }
    if (!isV2) {
        return;
    }
    if (settings.isGptqV2 && settings.isGptqV2 != isV2) {
        settings.whyUndecoded = "One of its configs says gptq and another gptq_v2, whose zero points differ by one.";
    }
    settings.isGptqV2 = isV2;
}

void readAwqOrGptq(Settings& settings, const Json& block)
{
    if (settings.method == "awq") {
        for (const char* key : {"version", "format", "checkpoint_format"}) {
            requireWord(settings, block, key, {"gemm"});
        }
        if (memberOf(block, "zero_point") == false) {
            refuseSetting(settings, "zero_point", false);
        }
    } else {
        readGptqFormat(settings, block);
    }

    if (isSet(memberOf(block, "desc_act"))) {
        settings.hasActOrder = true;
    }
    const bool differsByModule = isSet(memberOf(block, "dynamic")) || isSet(memberOf(block, "extra_config"));
    if (!differsByModule) {
        settings.bits = static_cast<unsigned>(sizeIn(memberOf(block, "bits")));
    }
    settings.group = sizeIn(memberOf(block, "group_size"));
}

void readCompressedTensors(Settings& settings, const Json& block)
{
    const auto requireFormat = [&](const Json& holder) {
        requireWord(settings, holder, "format",
                    {"dense", "int-quantized", "float-quantized", "naive-quantized", "pack-quantized",
                     "mixed-precision", "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized"});
    };
    requireFormat(block);
    requireWord(settings, memberOf(block, "sparsity_config"), "format", {"dense"});

    for (const Json& group : memberOf(block, "config_groups")) {
        requireFormat(group);
        const Json& weights = memberOf(group, "weights");
        if (!weights.is_object()) {
            continue;
        }
        requireWord(settings, weights, "type", {"int", "float"});
        if (isSet(memberOf(weights, "sub_block_structure"))) {
            refuseSetting(settings, "sub_block_structure", memberOf(weights, "sub_block_structure"));
        }

        Settings::CompressedGroup read{.bits = static_cast<unsigned>(sizeIn(weights.value("num_bits", Json(8U)))),
                                       .isFloat = wordIn(memberOf(weights, "type")) == "float",
                                       .isSymmetric = memberOf(weights, "symmetric") != false,
                                       .block = blockIn(memberOf(weights, "block_structure"))};
        if (const std::uint64_t groupSize = sizeIn(memberOf(weights, "group_size")); groupSize > 0) {
            read.block = {1, groupSize};
        }
        settings.compressedGroups.push_back(std::move(read));
    }
}

/// The method that a block stands for, also in the files that older tools wrote without naming one.
std::string methodOf(const Json& block, std::string_view file)
{
    std::string method = wordIn(memberOf(block, "quant_method"));
    const std::string packing = wordIn(memberOf(block, "packing_format"));
    if (method == "auto-round" && packing.ends_with("auto_gptq")) {
        return "gptq";
    }
    if (method == "auto-round" && packing.ends_with("auto_awq")) {
        return "awq";
    }
    if (!method.empty()) {
        return method;
    }

    if (file == "quantize_config.json") {
        return "gptq";
    }
    if (file == "quant_config.json") {
        return "awq";
    }
    if (wordIn(memberOf(memberOf(block, "producer"), "name")) == "modelopt") {
        return "modelopt";
    }
    if (block.contains("load_in_8bit") || block.contains("load_in_4bit")) {
        return "bitsandbytes";
    }
    return "unknown";
}

void readSettingsBlock(Settings& settings, const Json& block, std::string_view file)
{
    if (settings.method.empty()) {
        settings.method = methodOf(block, file);
    }

    std::vector<std::string> unknown;
    for (const auto& item : block.items()) {
        if (!isSet(item.value())) {
            continue;
        }
        if (vocabulary::isListed("undecoded_quantization_settings", item.key())) {
            refuseSetting(settings, item.key(), item.value());
        } else if (!vocabulary::isListed("known_quantization_settings", item.key())) {
            unknown.push_back(item.key());
        }
    }
    if (!unknown.empty()) {
        settings.assumption = fmt::format("Its config sets {}, which Shardwright does not know and takes to have no "
                                          "effect on the stored weights.",
                                          listSome(unknown));
    }

    if (settings.method == "awq" || settings.method == "gptq") {
        readAwqOrGptq(settings, block);
    } else if (settings.method == "compressed-tensors") {
        readCompressedTensors(settings, block);
    } else if (block.contains("weight_block_size")) {
        settings.block = blockIn(memberOf(block, "weight_block_size"));
    }
}

Settings::Mlx mlxSettingsIn(const Json& object)
{
    return {static_cast<unsigned>(sizeIn(memberOf(object, "bits"))), sizeIn(memberOf(object, "group_size")),
            wordIn(memberOf(object, "mode"))};
}

void readMlx(Settings& settings, const Json& block, const std::string& prefix)
{
    settings.method = "mlx";
    settings.mlx = mlxSettingsIn(block);
    for (const auto& item : block.items()) {
        if (item.value().is_object()) {
            settings.mlxOverrides[prefix + item.key()] = mlxSettingsIn(item.value());
        }
    }
}

void readMlc(Settings& settings, const Config& chat)
{
    settings.mlcScheme = chat.string("quantization").value_or("");
    const Json model = objectIn(chat.json("model_config"));
    settings.mlcWidths = {sizeIn(memberOf(model, "hidden_size")), sizeIn(memberOf(model, "intermediate_size")),
                          sizeIn(memberOf(model, "num_attention_heads")) * sizeIn(memberOf(model, "head_dim"))};
}

void readComfyLayers(Settings& settings, const Json& description, const std::string& prefix)
{
    const Json& layers = memberOf(description, "layers");
    if (!layers.is_object()) {
        settings.whyUndecoded = fmt::format("The file's {} cannot be read.", comfyMetadataKey);
        return;
    }
    for (const auto& layer : layers.items()) {
        Json value = layer.value();
        if (!value.is_object()) { // A layer may be described by the name of its format alone.
            value = Json{{"format", layer.value()}};
        }
        settings.comfyLayers[prefix + layer.key()] = value.dump();
    }
}

void readModelConfig(Settings& settings, const Config& config, const std::string& prefix)
{
    if (config.has("quantization.bits")) {
        readMlx(settings, objectIn(config.json("quantization")), prefix);
        return;
    }
    for (const char* key : {"quantization_config", "text_config.quantization_config", "compression_config"}) {
        if (!config.keys(key).empty()) {
            readSettingsBlock(settings, objectIn(config.json(key)), "config.json");
            return;
        }
    }
}

void readMetadata(Settings& settings, const Checkpoint& checkpoint, const std::string& prefix)
{
    for (const MetadataEntry& entry : checkpoint.metadata) {
        if (entry.shard && !checkpoint.shards[*entry.shard].file.starts_with(prefix)) {
            continue;
        }
        if (entry.key == comfyMetadataKey) {
            readComfyLayers(settings, objectIn(entry.value), prefix);
        } else if (entry.key == "quantization_config" && settings.method.empty()) {
            readSettingsBlock(settings, objectIn(entry.value), {});
        }
    }
}

} // namespace

Settings::Settings(const Checkpoint& checkpoint, const std::string& prefix)
{
    if (containerOf(checkpoint).runtime == Runtime::Mlc) {
        method = "mlc";
    }
    for (const Config& config : checkpoint.configs) {
        if (!config.file().starts_with(prefix)) {
            continue;
        }
        const std::string file = config.file().substr(prefix.size());
        const bool couldDeclare = file == "config.json" || isQuantizationConfig(file);
        if (couldDeclare && !config.fault().empty()) {
            whyUndecoded = fmt::format("{} cannot be read, and may say how it is quantized.", config.file());
        } else if (file == "mlc-chat-config.json") {
            readMlc(*this, config);
        } else if (isQuantizationConfig(file)) {
            readSettingsBlock(*this, objectIn(config.json("")), file);
        } else if (couldDeclare) {
            readModelConfig(*this, config, prefix);
        }
    }
    readMetadata(*this, checkpoint, prefix);
}

const Settings::Mlx& Settings::mlxOf(std::string_view module) const
{
    const auto own = mlxOverrides.find(module);
    if (own == mlxOverrides.end()) {
        return mlx;
    }
    return own->second;
}

} // namespace shardwright::quant
