#include "core/edit/foreign_adapters.h"

#include "core/edit/adapter_folder.h"
#include "core/formats/container.h"
#include "core/model/adapter_keys.h"
#include "core/model/key_roles.h"
#include "core/model/llama_cpp.h"
#include "core/model/mlx_adapter.h"
#include "core/model/peft.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

namespace shardwright::lora {
namespace {

[[noreturn]] void refuse(const Checkpoint& adapter, std::string cause, std::string remedy)
{
    throw Error({.code = ErrorCode::Unsupported,
                 .cause = std::move(cause),
                 .file = adapter.origin.string(),
                 .remedy = std::move(remedy)});
}

/// Both runtimes also apply an embedding's update otherwise than PEFT, or to a tied head too.
void requireFactorOfLinear(const Tensor& factor, std::string_view module, const char* remedy)
{
    if (knownShape(factor).size() != 2 || isTokenEmbedding(roles::weightOf(module))) {
        throwUnfit(factor, "It is for a stack of experts or for an embedding, and only those for a Linear are read.",
                   remedy);
    }
}

double scaleOfMlx(const Checkpoint& adapter)
{
    const Config* config = adapter.config(peft::configFile);
    const std::optional<double> scale = config ? config->number(mlx_adapter::scaleKey) : std::nullopt;
    if (!scale) {
        refuse(adapter,
               fmt::format("It is mlx-lm's adapter, whose strength is {} in {}, and that is absent.",
                           mlx_adapter::scaleKey, peft::configFile),
               "Put it in a folder as adapters.safetensors, beside the config of its run.");
    }
    return *scale;
}

void respellMlx(Surgery& surgery)
{
    const double scale = scaleOfMlx(surgery.before());
    std::map<std::string, peft::Target> targets;
    bool isDora = false;
    for (const TensorPtr& tensor : surgery.before().tensors) {
        const std::string module(parentKey(tensor->name));
        const std::string_view segment = lastSegment(tensor->name);
        if (segment == mlx_adapter::magnitudeSegment) {
            isDora = true;
            surgery.change(tensor,
                           reshaped(*tensor, peft::magnitudeKey(module), tensor->shape, [&] { return tensor->data; }));
            continue;
        }

        requireFactorOfLinear(*tensor, module, "Merge it with mlx_lm.fuse.");
        const Shape transposed{tensor->shape->back(), tensor->shape->front()};
        std::string name = peft::upKey(module);
        if (segment == mlx_adapter::downSegment) {
            name = peft::downKey(module);
            const auto rank = static_cast<double>(transposed.front());
            targets[module] = {.rank = rank, .alpha = scale * rank};
        }
        surgery.change(tensor, reshaped(*tensor, name, transposed, [&] { return transposedData(tensor->data); }));
    }

    surgery.putConfig(peft::makeConfig(targets, /*areTransposed=*/false, {.hasMagnitudes = isDora}).config);
    saveAsAdapterFile(surgery.after(), adapter_keys::fileStem);
}

void respellGguf(Surgery& surgery)
{
    const double alpha =
        llama_cpp::numberIn(llama_cpp::Metadata(surgery.before()).text("adapter.lora.alpha")).value_or(0);
    std::map<std::string, peft::Target> targets;
    for (const TensorPtr& tensor : surgery.before().tensors) {
        const std::string_view weight = parentKey(tensor->name);
        const std::string_view segment = lastSegment(tensor->name);
        constexpr const char* remedy = "Merge it with llama-export-lora.";
        if (!roles::isWeight(weight) || (segment != "lora_a" && segment != "lora_b")) {
            throwUnfit(*tensor, "It is no factor of a LoRA, so its effect is unknown.", remedy);
        }
        const std::string module(parentKey(weight));
        requireFactorOfLinear(*tensor, module, remedy);

        std::string name = peft::upKey(module);
        if (segment == "lora_a") {
            name = peft::downKey(module);
            // Without an alpha, llama.cpp takes the strength to be one.
            const auto rank = static_cast<double>(tensor->shape->front());
            targets[module] = {.rank = rank, .alpha = alpha == 0 ? rank : alpha};
        }
        surgery.change(tensor, reshaped(*tensor, name, tensor->shape, [&] { return tensor->data; }));
    }
    if (!targets.empty()) {
        surgery.putConfig(peft::makeConfig(targets, /*areTransposed=*/false).config);
    }
}

StepPtr asStep(void (*respell)(Surgery&))
{
    const StepType& type = stepTypeNamed("lora-to-peft");
    return surgeryStep(StepFields(type, {{"op", type.op}}), {}, respell);
}

} // namespace

void respellIfOfMlx(Surgery& surgery)
{
    if (mlx_adapter::isOne(surgery.before())) {
        surgery.runFirst(*asStep(respellMlx));
    }
}

Checkpoint inPeftLayout(const Checkpoint& adapter, const Checkpoint& base, const Monitor& monitor)
{
    if (mlx_adapter::isOne(adapter)) {
        return *asStep(respellMlx)->apply(adapter, monitor).checkpoint;
    }
    const llama_cpp::Metadata metadata(adapter);
    if (metadata.text("adapter.type") != "lora") {
        return adapter;
    }
    if (containerOf(base).runtime != Runtime::LlamaCpp) {
        refuse(adapter, "It is llama.cpp's adapter, which fits only the names and the rows of a GGUF.",
               "Use the base model's GGUF, or the adapter that this one was converted from.");
    }
    if (metadata.find("adapter.alora.invocation_tokens")) {
        refuse(adapter, "It is an aLoRA, which acts only after certain tokens, and so is no plain sum of weights.",
               "Give it to llama.cpp beside the model.");
    }
    if (const llama_cpp::Metadata ofBase(base); ofBase.architecture() != metadata.architecture()) {
        refuse(adapter,
               fmt::format("It is for the architecture {}, and the model's is {}.", metadata.architecture(),
                           ofBase.architecture()),
               "Use the model that it was trained on.");
    }
    return *asStep(respellGguf)->apply(adapter, monitor).checkpoint;
}

} // namespace shardwright::lora
