#include "shardwright/formats/file_names.h"

#include "shardwright/base/text.h"

#include <fmt/format.h>
#include <re2/re2.h>

namespace shardwright {
namespace {

bool nameMatches(std::string_view file, const RE2& expression)
{
    return RE2::FullMatch(re2::StringPiece(file.data(), file.size()), expression);
}

bool isStandardStem(std::string_view stem)
{
    static const RE2 standard("model|pytorch_model|adapter_model|diffusion_pytorch_model|consolidated");
    return nameMatches(stem, standard);
}

} // namespace

std::optional<WeightsName> WeightsName::parse(std::string_view file)
{
    static const RE2 weights(
        R"((?is)(.+?)(?:-(\d{1,6})-of-(\d{1,6}))?(\.(?:safetensors|sft|bin|pt|pth|pth\.tar|ckpt|gguf|npz|npy)))");
    static const RE2 index(R"((?s)(.+?)(\.(?:safetensors|bin))(?:\.([^.]+))?\.index(?:\.([^.]+))?\.json)");
    const re2::StringPiece text(file.data(), file.size());
    WeightsName name;
    std::string first;
    std::string second;
    if (RE2::FullMatch(text, index, &name.stem, &name.extension, &first, &second)) {
        name.isIndex = true;
        name.variant = first + second;
        return name;
    }
    if (!RE2::FullMatch(text, weights, &name.stem, &first, &second, &name.extension)) {
        return std::nullopt;
    }
    if (!first.empty()) {
        name.shard = static_cast<std::uint32_t>(parseUnsigned(first).value_or(0));
        name.shardCount = static_cast<std::uint32_t>(parseUnsigned(second).value_or(0));
        name.digits = static_cast<std::uint32_t>(first.size());
    }
    if (const std::size_t dot = name.stem.find('.');
        dot != std::string::npos && isStandardStem(name.stem.substr(0, dot))) {
        name.variant = name.stem.substr(dot + 1);
        name.stem.resize(dot);
    }
    return name;
}

bool WeightsName::isStandard() const
{
    return isStandardStem(stem) && (extension == ".safetensors" || extension == ".bin");
}

std::string WeightsName::family() const
{
    return stem + (variant.empty() ? "" : "." + variant) + extension;
}

std::string WeightsName::shardFile(std::uint32_t number) const
{
    return fmt::format("{}{}-{:0{}}-of-{:05}{}", stem, variant.empty() ? "" : "." + variant, number, digits, shardCount,
                       extension);
}

bool isTrainingState(std::string_view file)
{
    static const RE2 state(
        R"((training_args|optimizer|scheduler|scaler|rng_state|random_states)(_\d+)?\.(bin|pt|pth))");
    return nameMatches(file, state);
}

bool isZeroState(std::string_view file)
{
    return contains(file, "mp_rank_") && (file.ends_with("_optim_states.pt") || file.ends_with("_model_states.pt"));
}

bool isExportedModel(std::string_view file)
{
    static const RE2 exported(
        R"((?is).+\.(onnx|onnx_data|onnx\.data|h5|keras|msgpack|ot|tflite|mlmodel|pb)(\.index\.json)?)");
    return nameMatches(file, exported);
}

} // namespace shardwright
