#include "core/model/lora_file.h"

#include "core/checkpoint/tensor_errors.h"
#include "core/model/key_roles.h"
#include "core/model/peft.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"
#include "shardwright/numeric/values.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>

namespace shardwright::lora {
namespace {

/// The key without the segments that PEFT's wrappers put into it.
std::string withoutWrappers(std::string name)
{
    // A state dict that was saved from DDP or torch.compile has their segments before PEFT's.
    static const RE2 root(R"(^(?:(?:module|_orig_mod)\.)*)" + RE2::QuoteMeta(std::string(peft::rootPrefix)));
    if (contains(name, peft::rootPrefix)) {
        RE2::Replace(&name, root, "");
    }
    for (const std::string segment : {".default", ".base_layer", ".modules_to_save"}) {
        std::size_t at = (name + ".").find(segment + ".");
        while (at != std::string::npos) {
            name.erase(at, segment.size());
            at = (name + ".").find(segment + ".");
        }
    }
    return name;
}

/// PEFT wraps a module once for each of its parameters that it targets, and only `base_layer` tells those apart.
std::string innerWrappersOf(std::string_view key)
{
    std::string wrappers;
    for (const std::string_view segment : splitSegments(key)) {
        if (segment == "base_layer") {
            wrappers += ".base_layer";
        }
    }
    return wrappers;
}

/// Early diffusers and XLabs' trainer keep the factors in an attention's processor, under names of their own.
std::string withoutProcessor(std::string name)
{
    static const RE2 ofTextEncoder(R"((self_attn\.)to_(q|k|v|out)_lora\.(down|up)\.weight$)");
    static const RE2 ofOutput(R"((\.processor)?\.to_out_lora\.(down|up)\.weight$)");
    static const RE2 ofOthers(R"((\.processor)?\.(to_[qkv]|add_[kv]_proj)_lora\.(down|up)\.weight$)");
    if (contains(name, "_lora.")) {
        RE2::Replace(&name, ofTextEncoder, R"(\1\2_proj.lora.\3.weight)");
        RE2::Replace(&name, ofOutput, R"(.to_out.0.lora.\2.weight)");
        RE2::Replace(&name, ofOthers, R"(.\2.lora.\3.weight)");
    }
    static const RE2 ofImage(R"((double_blocks\.\d+)\.processor\.(qkv|proj)_lora1\.(down|up)\.weight$)");
    static const RE2 ofText(R"((double_blocks\.\d+)\.processor\.(qkv|proj)_lora2\.(down|up)\.weight$)");
    if (contains(name, ".processor.")) {
        RE2::Replace(&name, ofImage, R"(\1.img_attn.\2.lora.\3.weight)");
        RE2::Replace(&name, ofText, R"(\1.txt_attn.\2.lora.\3.weight)");
    }
    return name;
}

void addTensor(std::map<std::string, Module>& modules, const TensorPtr& tensor)
{
    if (const std::optional<KeyReading> reading = readKey(tensor->name)) {
        Module& module = modules[reading->module];
        if (module.*reading->part) {
            throwUnfit(*tensor, fmt::format("{} is the same part of the same module.", (module.*reading->part)->name),
                       "Drop one of the two.");
        }
        module.*reading->part = tensor;
        if (contains(tensor->name, ".lora_embedding_")) {
            module.isEmbedding = true;
        }
        return;
    }

    const std::string name = withoutWrappers(tensor->name);
    if (const std::string_view ending = lastSegment(name); ending == "diff" || ending == "diff_b") {
        const char* changed = ending == "diff" ? roles::weightEnding : roles::biasEnding;
        modules[std::string(parentKey(name))].differences.emplace(changed, tensor);
        return;
    }

    const bool isOfOtherKind =
        contains(name, "lora") || contains(name, "trainable_tokens") || contains(name, "original_module");
    const bool isWhole = tensor->name.starts_with(peft::rootPrefix) && !isOfOtherKind;
    if (!isWhole) {
        throwUnfit(*tensor, "It is no part of a plain LoRA or of PEFT's DoRA, so its effect is unknown.",
                   "Check that this is the adapter, and merge other kinds with the tool that trained them.");
    }
    modules[std::string(parentKey(name))].replacements.emplace(lastSegment(name), tensor);
}

/// Once the vocabulary has grown, PEFT also saves the untrained original of a module that it saves whole.
bool isFrozenTwin(const Tensor& tensor, const Checkpoint& adapter)
{
    const std::string_view owner = parentKey(tensor.name);
    return lastSegment(owner) == "original_module" &&
           adapter.find(fmt::format("{}.{}", parentKey(owner), lastSegment(tensor.name)));
}

/// Whether `up` is a matrix, perhaps with more axes of length one, that can multiply `down`.
bool halvesFit(const Module& module)
{
    if (knownShape(*module.down).size() < 2) {
        return false;
    }
    const Shape& up = knownShape(*module.up);
    return up.size() >= 2 && up[1] == module.rank() && module.up->elements() == up[0] * module.rank();
}

void requireWholePair(const Module& module)
{
    const bool hasPair = module.down && module.up;
    for (const TensorPtr& part : {module.down, module.up, module.upBias, module.alpha, module.magnitude}) {
        if (part && !hasPair) {
            throwUnfit(*part, "Half of its LoRA pair is absent.", "Save the adapter again, whole.");
        }
    }
    if (hasPair && !halvesFit(module)) {
        throwUnfit(*module.up,
                   fmt::format("It is {}, which does not fit its other half, {}.", describeForm(*module.up),
                               describeForm(*module.down)),
                   "Save the adapter again, whole.");
    }
}

} // namespace

std::optional<KeyReading> readKey(const std::string& key)
{
    static constexpr auto endings = std::to_array<std::pair<std::string_view, TensorPtr Module::*>>({
        {".lora_A.weight", &Module::down},
        {".lora_B.weight", &Module::up},
        {".lora_down.weight", &Module::down},
        {".lora_up.weight", &Module::up},
        {".lora.down.weight", &Module::down},
        {".lora.up.weight", &Module::up},
        {".lora_linear_layer.down.weight", &Module::down},
        {".lora_linear_layer.up.weight", &Module::up},
        {".lora_embedding_A", &Module::down},
        {".lora_embedding_B", &Module::up},
        {".lora_B.bias", &Module::upBias},
        {".alpha", &Module::alpha},
        {".lora_magnitude_vector", &Module::magnitude},
        {".lora_magnitude_vector.weight", &Module::magnitude},
    });

    const std::string name = withoutProcessor(withoutWrappers(key));
    for (const auto& [ending, part] : endings) {
        if (name.ends_with(ending)) {
            return KeyReading{name.substr(0, name.size() - ending.size()) + innerWrappersOf(key), part};
        }
    }
    return std::nullopt;
}

const TensorPtr& Module::anyTensor() const
{
    if (down) {
        return down;
    }
    return (replacements.empty() ? differences : replacements).begin()->second;
}

TensorPtr Module::beyondPair() const
{
    if (!replacements.empty()) {
        return replacements.begin()->second;
    }
    if (!differences.empty()) {
        return differences.begin()->second;
    }
    return magnitude ? magnitude : upBias;
}

std::uint64_t Module::rank() const
{
    return knownShape(*down).front();
}

std::optional<double> Module::storedAlpha() const
{
    if (!alpha) {
        return std::nullopt;
    }
    if (!alpha->data || alpha->elements() != 1U) {
        throwUnfit(*alpha, "It is not one number that can be read.", "Open the adapter's own weights.");
    }
    return readDoubles(*alpha->data, wholeTile(alpha->data->shape()))[0];
}

std::map<std::string, Module> modulesOf(const Checkpoint& adapter)
{
    std::map<std::string, Module> modules;
    for (const TensorPtr& tensor : adapter.tensors) {
        if (isFrozenTwin(*tensor, adapter)) {
            continue;
        }
        addTensor(modules, tensor);
        if (tensor->elements() == 0U) {
            throwUnfit(*tensor, "It is empty: the adapter was saved without gathering its weights.",
                       "Save the adapter again, with its weights in memory.");
        }
    }

    for (const auto& [name, module] : modules) {
        requireWholePair(module);
    }
    if (modules.empty()) {
        throw Error({.code = ErrorCode::NoData,
                     .cause = "The adapter holds no tensors, so merging it would change nothing.",
                     .file = adapter.origin.string(),
                     .remedy = "Use an earlier checkpoint of the run, or save the adapter again."});
    }
    return modules;
}

} // namespace shardwright::lora
