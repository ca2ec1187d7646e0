#include "shardwright/formats/file_names.h"

#include "core/formats/container.h"
#include "shardwright/base/files.h"
#include "shardwright/base/text.h"

#include <fmt/format.h>
#include <re2/re2.h>

namespace shardwright {
namespace {

/// A file's name is any bytes. As UTF-8, RE2 would match nothing in a name from an old archive.
RE2::Options anyBytes()
{
    return RE2::Latin1;
}

bool nameMatches(std::string_view file, const RE2& expression)
{
    return RE2::FullMatch(re2::StringPiece(file.data(), file.size()), expression);
}

/// The extensions of all containers, as the alternatives of a regular expression.
std::string anyExtension()
{
    std::vector<std::string> quoted;
    for (const Container* container : containers()) {
        for (const std::string_view extension : container->file.extensions) {
            quoted.push_back(RE2::QuoteMeta(std::string(extension)));
        }
    }
    return join(quoted, "|");
}

std::string withVariant(std::string start, const std::string& variant)
{
    if (!variant.empty()) {
        start += "." + variant;
    }
    return start;
}

bool isStandardStem(std::string_view stem)
{
    static const RE2 standard("model|pytorch_model|adapter_model|adapters|diffusion_pytorch_model|consolidated");
    return nameMatches(stem, standard);
}

} // namespace

std::optional<WeightsName> WeightsName::parse(std::string_view file)
{
    static const RE2 weights(R"((?is)(.+?)(?:-(\d{1,6})-of-(\d{1,6}))?()" + anyExtension() + ")", anyBytes());
    static const RE2 index(R"((?s)(.+?)(\.(?:safetensors|bin))(?:\.([^.]+))?\.index(?:\.([^.]+))?\.json)", anyBytes());
    const re2::StringPiece text(file.data(), file.size());
    WeightsName name;

    // An index has its variant on either side of ".index".
    std::string variantBefore;
    std::string variantAfter;
    if (RE2::FullMatch(text, index, &name.stem, &name.extension, &variantBefore, &variantAfter)) {
        name.isIndex = true;
        name.variant = variantBefore + variantAfter;
        return name;
    }

    std::string number;
    std::string count;
    if (!RE2::FullMatch(text, weights, &name.stem, &number, &count, &name.extension)) {
        return std::nullopt;
    }
    if (!number.empty()) {
        name.shard = static_cast<std::uint32_t>(parseUnsigned(number).value_or(0));
        name.shardCount = static_cast<std::uint32_t>(parseUnsigned(count).value_or(0));
        name.digits = static_cast<std::uint32_t>(number.size());
    }

    const std::size_t dot = name.stem.find('.');
    if (dot != std::string::npos && isStandardStem(name.stem.substr(0, dot))) {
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
    return withVariant(stem, variant) + extension;
}

std::string WeightsName::shardFile(std::uint32_t number) const
{
    return fmt::format("{}-{:0{}}-of-{:05}{}", withVariant(stem, variant), number, digits, shardCount, extension);
}

std::string WeightsName::indexFile() const
{
    return withVariant(stem + extension + ".index", variant) + ".json";
}

bool WeightsName::isRivalOf(const WeightsName& other) const
{
    // transformers takes "model" and "pytorch_model" for the same thing.
    const auto withoutFramework = [](std::string_view name) { return name == "pytorch_model" ? "model" : name; };
    return isStandard() && other.isStandard() && variant == other.variant &&
           withoutFramework(stem) == withoutFramework(other.stem);
}

std::string withoutExtension(std::string_view file)
{
    const Path stem = Path(file).stem();
    if (asciiLower(file).ends_with(".pth.tar")) {
        return stem.stem().string();
    }
    return stem.string();
}

bool isTrainingState(std::string_view file)
{
    static const RE2 state(R"((training_args|optimizer|scheduler|scaler|rng_state|random_states)(_\d+)?\.(bin|pt|pth))"
                           R"(|(optim|extra_state)_world_size_\d+_rank_\d+\.pt)");
    return nameMatches(file, state);
}

std::vector<RankName> RankName::readingsOf(std::string_view name)
{
    // Each has three groups: what is before the number, the number, and what of the rest all ranks share.
    static const RE2 meta(R"((consolidated\.)(\d\d)((?:-of-\d+\.model)?\.(?:pth|safetensors)))");
    static const RE2 distributed(R"((shard-)(\d{5})(-model)-\d+-of-\d+\.safetensors)");
    static const RE2 parallel(R"((model)(\d+)(-mp\d+\.safetensors))");
    static const RE2 stage(R"((layer_)(\d+)(-model_\d+-model_states\.pt))");
    static const RE2 megatronStage(R"((mp_rank_\d\d_)(\d{3})(.*))");
    static const RE2 wordRank(R"((?i)(?:^|[^a-z])(?:(?:[dtpem]p|local|global)?rank|[tp]p)[-_]?(\d{1,6}))", anyBytes());
    static const RE2 statedCount(R"((?:world_size_|-mp|^consolidated\.\d\d-of-)(\d{1,6}))", anyBytes());

    const re2::StringPiece text(name.data(), name.size());
    std::string countText;
    RE2::PartialMatch(text, statedCount, &countText);
    const std::uint64_t count = parseUnsigned(countText).value_or(0);

    std::vector<RankName> readings;
    for (const RE2* expression : {&meta, &distributed, &parallel, &stage, &megatronStage}) {
        std::string before;
        std::uint64_t number = 0;
        std::string after;
        if (RE2::FullMatch(text, *expression, &before, &number, &after)) {
            if (expression == &distributed && number > 0) { // These count from 1.
                --number;
            }
            readings.push_back({before.append("*").append(after), number, count, true});
        }
    }

    re2::StringPiece rest = text;
    std::string digits;
    while (RE2::FindAndConsume(&rest, wordRank, &digits)) {
        const std::size_t start = name.size() - rest.size() - digits.size();
        const std::string series = std::string(name).replace(start, digits.size(), "*");
        readings.push_back({series, parseUnsigned(digits).value_or(0), count, isZeroState(name)});
    }
    return readings;
}

bool isAdapterWeights(std::string_view file)
{
    const auto name = WeightsName::parse(file);
    return name && (name->stem == "adapter_model" || name->stem == "adapters");
}

bool isAdapterFile(std::string_view file)
{
    return file == "adapter_config.json" || isAdapterWeights(file);
}

bool isTokenizerFile(std::string_view file)
{
    static const RE2 tokenizer(
        R"(tokenizer\.(json|model)|tokenizer_config\.json|special_tokens_map\.json|added_tokens\.json)"
        R"(|vocab\.(json|txt)|merges\.txt|(spiece|sentencepiece\.bpe)\.model|chat_template\.(jinja|json))");
    return nameMatches(file, tokenizer);
}

bool isQuantizationConfig(std::string_view file)
{
    static const RE2 config(R"((quantize|quant|quantization|hf_quant)_config\.json)");
    return nameMatches(file, config);
}

bool isDistributedMetadata(std::string_view file)
{
    static const RE2 metadata(R"((__\d+)?\.metadata)");
    return nameMatches(file, metadata);
}

bool isZeroState(std::string_view file)
{
    return contains(file, "mp_rank_") && (file.ends_with("_optim_states.pt") || file.ends_with("_model_states.pt"));
}

bool isExportedModel(std::string_view file)
{
    static const RE2 exported(
        R"((?is).+\.(onnx|onnx_data|onnx\.data|h5|keras|msgpack|ot|tflite|mlmodel|pb)(\.index\.json)?)", anyBytes());
    return nameMatches(file, exported);
}

} // namespace shardwright
