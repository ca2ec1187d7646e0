#include "shardwright/analysis/summary.h"

#include "shardwright/base/text.h"
#include "shardwright/formats/format.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

namespace shardwright {
namespace {

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> words)
{
    return std::ranges::find(words, word) != words.end();
}

/// A scale, a zero point or another helper of a quantized weight.
bool isCompanion(std::string_view name)
{
    return isOneOf(lastSegment(name), {"weight_scale", "weight_scale_inv", "weight_scale_2", "weight_zero_point",
                                       "weight_shape", "weight_g_idx", "input_scale", "input_zero_point", "k_scale",
                                       "v_scale", "kv_scale", "SCB", "weight_format"});
}

/// A sign that weights are stored several to an element, so that their shapes do not give their number.
bool showsPacking(const Checkpoint& checkpoint, const Tensor& tensor)
{
    const std::string_view role = lastSegment(tensor.name);
    if (role == "scales") {
        const Tensor* weight = checkpoint.find(std::string(parentKey(tensor.name)) + ".weight");
        return weight && weight->dtype && weight->dtype->kind() == DType::Kind::Integer;
    }
    return isOneOf(role, {"qweight", "q_weight", "weight_packed", "absmax"}) ||
           (role.ends_with("_blocks") && tensor.dtype == DType::named("U8"));
}

std::string architectureOf(const Checkpoint& checkpoint)
{
    for (const Config& config : checkpoint.configs) {
        for (const std::string_view key : {"architectures", "_class_name", "architecture", "model_type"}) {
            if (const auto names = config.keys(key).empty() ? config.strings(key) : std::vector<std::string>();
                !names.empty()) {
                return names.front();
            }
        }
    }
    const auto entry = std::ranges::find(checkpoint.metadata, "general.architecture", &MetadataEntry::key);
    return entry == checkpoint.metadata.end() ? "" : entry->value;
}

std::vector<std::string> quantizationOf(const Checkpoint& checkpoint, std::span<const DTypeShare> dtypes)
{
    std::vector<std::string> names;
    for (const Config& config : checkpoint.configs) {
        auto name = config.string("quantization_config.quant_method");
        name = name ? name : config.string("quantization");
        if (config.has("quantization.bits")) {
            name = "mlx-" + std::to_string(config.integer("quantization.bits").value_or(0)) + "bit";
        }
        if (name && !name->starts_with("q0") && std::ranges::count(names, *name) == 0) {
            names.push_back(*name);
        }
    }
    for (const DTypeShare& share : dtypes) {
        if (share.dtype.kind() == DType::Kind::Block) {
            names.push_back(asciiLower(share.dtype.name()));
        }
    }
    return names;
}

std::optional<AdapterSummary> adapterOf(const Checkpoint& checkpoint)
{
    const Config* config = checkpoint.config("adapter_config.json");
    if (!config || !checkpoint.entryFile.starts_with("adapter_model")) {
        return std::nullopt;
    }
    AdapterSummary adapter{config->string("peft_type").value_or("PEFT"), config->integer("r"),
                           config->number("lora_alpha"), config->strings("target_modules"),
                           config->string("base_model_name_or_path").value_or("")};
    sortNaturally(adapter.targetModules); // PEFT writes them from a set, in any order.
    return adapter;
}

} // namespace

std::string AdapterSummary::describe() const
{
    return (type == "LORA" ? "LoRA" : type) + (rank ? fmt::format(", rank {}", *rank) : "") +
           (alpha ? fmt::format(", alpha {:g}", *alpha) : "");
}

std::vector<MaybeSize> parameterCounts(const Checkpoint& checkpoint)
{
    std::unordered_set<const Tensor*> repeats;
    for (const Tie& tie : checkpoint.ties) {
        for (const std::string& name : std::span(tie).subspan(1)) {
            repeats.insert(checkpoint.find(name));
        }
    }
    std::vector<MaybeSize> counts;
    counts.reserve(checkpoint.tensors.size());
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (isCompanion(tensor->name) || repeats.contains(tensor.get())) {
            counts.emplace_back(0);
        } else {
            counts.push_back(showsPacking(checkpoint, *tensor) ? MaybeSize() : tensor->elements());
        }
    }
    return counts;
}

Summary summarize(const Checkpoint& checkpoint)
{
    Summary summary{.format = std::string(formatTitle(checkpoint.format)),
                    .architecture = architectureOf(checkpoint),
                    .parameters = 0,
                    .bytes = 0,
                    .adapter = adapterOf(checkpoint),
                    .shards = std::vector<ShardSummary>(checkpoint.shards.size())};
    for (const MaybeSize count : parameterCounts(checkpoint)) {
        summary.parameters = checkedAdd(summary.parameters, count);
    }
    for (const TensorPtr& pointer : checkpoint.tensors) {
        const Tensor& tensor = *pointer;
        const MaybeSize bytes = tensor.bytes();
        summary.bytes = checkedAdd(summary.bytes, bytes);
        if (tensor.shard) {
            ShardSummary& shard = summary.shards[*tensor.shard];
            shard = {shard.tensors + 1, checkedAdd(shard.bytes, bytes)};
        }
        if (tensor.dtype) {
            const auto found = std::ranges::find(summary.dtypes, *tensor.dtype, &DTypeShare::dtype);
            DTypeShare& share =
                found != summary.dtypes.end() ? *found : summary.dtypes.emplace_back(DTypeShare{*tensor.dtype});
            share.bytes += bytes.value_or(0);
            ++share.tensors;
        }
    }
    if (!std::ranges::all_of(checkpoint.shards, &Shard::isListed)) {
        summary.parameters = summary.bytes = std::nullopt;
    }
    summary.bytes = summary.bytes ? summary.bytes : checkpoint.declaredBytes;
    std::ranges::stable_sort(summary.dtypes, std::greater(), &DTypeShare::bytes);
    summary.quantization = quantizationOf(checkpoint, summary.dtypes);
    return summary;
}

} // namespace shardwright
