#include "core/quant/config_block.h"

#include "core/formats/mlc/mlc.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

namespace shardwright::quant {
namespace {

constexpr const char* nestedBlock = "text_config.quantization_config";

bool isBlockInOwnFile(const Config& config)
{
    return isQuantizationConfig(Path(config.file()).filename().string());
}

/// Whether it has settings that `declareSomePlain` does not bring up to date.
bool hasOtherBlock(const Config& config)
{
    if (config.has(nestedBlock)) {
        return true;
    }
    if (config.file() == "config.json") {
        return false;
    }
    return isBlockInOwnFile(config) || config.has(usualBlock) || config.file() == mlc::chatConfigFile;
}

} // namespace

OrderedJson readBlock(const Draft& draft, std::string_view key)
{
    const Config* config = draft.config();
    if (!config || config->keys(key).empty()) {
        return OrderedJson::object();
    }
    return parseOrderedJson(config->json(key), config->file());
}

void writeBlock(Draft& draft, std::string_view key, const OrderedJson& block)
{
    draft.putConfig(draft.configOrNew().with(key, dumpJson(block)));
}

OrderedJson blockToExtend(const Draft& draft, const Declaration& declaration)
{
    if (declaration.earlier.empty()) {
        return OrderedJson::object();
    }
    return readBlock(draft, usualBlock);
}

void declareBlock(Draft& draft, const Declaration& declaration, const OrderedJson& block)
{
    writeBlock(draft, usualBlock, block);
    draft.noteRoutine(fmt::format("config.json has the settings for {}.", declaration.scheme.name));
}

void declareSomePlain(Draft& draft, const std::vector<std::string>& modules)
{
    for (const Config& config : draft.after().configs) {
        if (hasOtherBlock(config)) {
            draft.warn(fmt::format("{} still says that {} are quantized. Update it with set-config.", config.file(),
                                   listSome(modules)));
        }
    }

    for (const char* key : {mlxBlock, usualBlock}) {
        OrderedJson block = readBlock(draft, key);
        if (block.empty()) {
            continue;
        }
        for (const std::string& module : modules) {
            for (const Family* family : families()) {
                family->declarePlain(block, module);
            }
        }
        writeBlock(draft, key, block);
    }
}

void declareAllPlain(Draft& draft, DType dtype)
{
    std::erase_if(draft.after().configs, isBlockInOwnFile);
    const std::vector<Config> configs = draft.after().configs;
    for (const Config& old : configs) {
        if (old.file().ends_with(mlc::chatConfigFile) || !old.fault().empty()) {
            continue;
        }
        Config plain = old;
        for (const char* key : {mlxBlock, usualBlock, nestedBlock, "compression_config"}) {
            plain = plain.without(key);
        }
        if (plain.bytes() != old.bytes()) {
            draft.putConfig(plain);
            draft.note(old.file() + " no longer has quantization settings.");
        }
    }

    for (const Family* family : families()) {
        family->declareAllPlain(draft, dtype);
    }
}

std::vector<std::string> keysThatNameModules(const Config& config)
{
    std::vector<std::string> keys;
    for (const std::string block : {"", "quantization_config.", "text_config.quantization_config."}) {
        for (const char* list :
             {"ignored_layers", "ignore", "modules_to_not_convert", "llm_int8_skip_modules", "exclude_modules"}) {
            keys.push_back(block + list);
        }
        for (const std::string& group : config.keys(block + "config_groups")) {
            keys.push_back(fmt::format("{}config_groups.{}.targets", block, group));
        }
    }
    if (config.has("quantization.bits")) { // MLX keeps its per-module overrides as keys of these objects.
        keys.insert(keys.end(), {mlxBlock, usualBlock});
    }
    return keys;
}

bool declaresMlx(const Config& config)
{
    return !config.keys(mlxBlock).empty();
}

bool isCacheScale(std::string_view name)
{
    const std::string_view ending = lastSegment(name);
    return ending == "k_scale" || ending == "v_scale" || ending == "kv_scale";
}

bool hasNoPlaceInPlainModel(std::string_view name)
{
    return isCacheScale(name) || lastSegment(name) == "scaled_fp8";
}

bool isNeededPart(const QuantizedWeight& weight, const Tensor& part)
{
    const std::string_view ending = lastSegment(part.name);
    if (ending == "g_idx") {
        return weight.layout.mayHaveActOrder;
    }
    return !vocabulary::isListed("activation_scales", ending) && ending != "weight_format";
}

} // namespace shardwright::quant
