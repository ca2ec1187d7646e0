#include "core/edit/adapter_folder.h"
#include "core/edit/surgery.h"
#include "core/model/mlx_adapter.h"
#include "core/model/peft.h"
#include "shardwright/checkpoint/views.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <set>

namespace shardwright {
namespace {

constexpr const char* mergeInstead = "Merge the adapter into its base, and give mlx-lm the result.";

/// The module's name inside its layer. Throws unless it is a projection that mlx-lm names as transformers does.
std::string nameInLayer(const std::string& name, const lora::Module& module)
{
    static const RE2 projection(
        R"(model\.layers\.\d+\.((?:self_attn|mlp)\.(?:q|k|v|o|qkv|gate|up|down|gate_up)_proj))");
    if (const TensorPtr other = module.beyondPair()) {
        throwUnfit(*other, "It is more than a plain LoRA pair, and mlx-lm has no place for it.", mergeInstead);
    }
    std::string inLayer;
    if (!RE2::FullMatch(name, projection, &inLayer) || knownShape(*module.down).size() != 2) {
        throwUnfit(*module.down, "It is not known what mlx-lm calls its module.", mergeInstead);
    }
    return inLayer;
}

void storeTransposed(Surgery& surgery, const TensorPtr& factor, const std::string& module, std::string_view segment)
{
    const Shape shape{factor->shape->back(), factor->shape->front()};
    surgery.change(factor, reshaped(*factor, fmt::format("{}.{}", module, segment), shape,
                                    [&] { return transposedData(factor->data); }));
}

void convertForMlx(Surgery& surgery)
{
    if (mlx_adapter::isOne(surgery.before())) {
        throwNothingToDo("It is in mlx-lm's dialect already.", "There is no need for this step.");
    }
    const peft::MergeSettings settings(surgery.before());
    const std::map<std::string, lora::Module> modules = lora::modulesOf(surgery.before());

    std::optional<mlx_adapter::Settings> shared;
    for (const auto& [name, module] : modules) {
        std::string inLayer = nameInLayer(name, module);
        const double scale = settings.scaleOf(name, module);
        if (!shared) {
            shared = {.rank = module.rank(), .scale = scale};
        }
        if (module.rank() != shared->rank || scale != shared->scale) {
            throwUnfit(*module.down, "It has another rank or alpha than other modules, and mlx-lm has one for all.",
                       mergeInstead);
        }
        shared->modules.insert(std::move(inLayer));

        storeTransposed(surgery, module.down, name, mlx_adapter::downSegment);
        storeTransposed(surgery, module.up, name, mlx_adapter::upSegment);
        if (module.alpha) {
            surgery.replace({&module.alpha, 1}, {});
        }
    }
    if (!settings.hasConfig()) {
        surgery.warn(
            fmt::format("It has no {}, so its strength is taken to be {:g}.", peft::configFile, shared->scale));
    }
    surgery.putConfig(mlx_adapter::makeConfig(*shared));
    lora::saveAsAdapterFile(surgery.after(), mlx_adapter::fileStem);
}

} // namespace

const StepType& loraToMlxType()
{
    static const StepType type{
        .op = "lora-to-mlx",
        .title = "Convert a LoRA for &mlx-lm",
        .remark = "The open checkpoint is a language model's adapter, and it keeps its strength. Save it to a folder, "
                  "and give that to mlx-lm as the adapter's path.",
        .group = StepGroup::Adapters,
        .make =
            [](const StepFields& fields) { return surgeryStep(fields, "Convert to an mlx-lm adapter", convertForMlx); },
    };
    return type;
}

} // namespace shardwright
