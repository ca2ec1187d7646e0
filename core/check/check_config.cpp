#include "core/base/json.h"
#include "core/check/checks.h"
#include "core/fit/judgement.h"
#include "core/fit/mlx_layout.h"
#include "core/formats/container.h"
#include "core/model/config_keys.h"
#include "core/model/declared_sizes.h"
#include "core/model/identity.h"
#include "core/model/key_roles.h"
#include "core/model/key_signs.h"
#include "core/model/model_classes.h"
#include "core/quant/bitsandbytes.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/edit/rename.h"
#include "shardwright/edit/set_values.h"
#include "shardwright/edit/ties.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace shardwright::checks {
namespace {

/// Null unless the tensor is a matrix whose shape is that of its values, as a packed one's is not.
const Shape* plainMatrixShape(const Checkpoint& checkpoint, const Tensor& tensor)
{
    const bool holdsFloats = tensor.dtype && tensor.dtype->kind() == DType::Kind::Float;
    if (!holdsFloats || !tensor.shape) {
        return nullptr;
    }
    if (tensor.shape->size() != 2 || tensor.elements() == 0U || quant::holdsFourBitCodes(checkpoint, tensor)) {
        return nullptr;
    }
    return &*tensor.shape;
}

/// Adds a finding unless at least one of the matrices has the declared size. With several, some may belong to another
/// part of the model, which has sizes of its own.
void compareSize(const Checkpoint& checkpoint, const declared_sizes::MatrixSize& declared, Diagnoses& found)
{
    const bool countsRows = declared.axis == declared_sizes::Axis::Rows;
    const std::size_t axis = countsRows ? 0 : 1;

    std::vector<std::string> names;
    const Shape* firstShape = nullptr;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (!declared.appliesTo(tensor->name)) {
            continue;
        }
        const Shape* shape = plainMatrixShape(checkpoint, *tensor);
        if (!shape) {
            continue;
        }
        if ((*shape)[axis] == static_cast<std::uint64_t>(declared.size)) {
            return;
        }
        names.push_back(tensor->name);
        if (!firstShape) {
            firstShape = shape;
        }
    }
    if (!firstShape) {
        return;
    }

    const std::string_view unit = countsRows ? "rows" : "columns";
    std::string message = fmt::format("By its {}, {} should have {} {}, but it is {}. Loaders report a size mismatch.",
                                      declared.source, names.front(), declared.size, unit, formatShape(*firstShape));
    found.push_back(
        {{.id = "config-mismatch",
          .message = std::move(message),
          .remedy = "Use the config that was saved with these weights, or correct the number. Adding tokens "
                    "changes vocab_size.",
          .file = "config.json",
          .tensors = std::move(names)}});
}

/// The names of the stored tensors that a config's flag would tie.
struct TieCandidates {
    std::vector<std::string> embeddings;
    std::vector<std::string> heads;
};

/// A finding about the flag, which has yet to be worded.
Finding tieMismatch(const TieCandidates& stored)
{
    Finding finding{.id = "tie-mismatch", .file = "config.json", .tensors = stored.heads};
    if (stored.heads.empty()) {
        finding.tensors = stored.embeddings;
    }
    return finding;
}

/// A head that the config does not tie has to be stored.
void checkUntiedHead(const Checkpoint& checkpoint, const TieCandidates& stored, Diagnoses& found)
{
    if (stored.embeddings.empty()) {
        return;
    }
    const Tensor* embedding = checkpoint.find(stored.embeddings.front());
    const auto couldBeHead = [&](const TensorPtr& tensor) { return key_signs::couldBeHead(*tensor, *embedding); };
    if (!embedding || std::ranges::any_of(checkpoint.tensors, couldBeHead)) {
        return;
    }
    // The class knows better whether it needs a head. If it knows none of the names, the head may have another too.
    if (const std::optional<Fit> fit = judge(checkpoint).fit; fit && (fit->missing.empty() || fit->placed == 0)) {
        return;
    }

    Finding finding = tieMismatch(stored);
    finding.message = "It does not tie the output head to the embedding, and no head is stored. transformers makes "
                      "a random one, so the model writes nonsense.";
    finding.remedy = "If the model was trained with tied embeddings, set tie_word_embeddings to true. Otherwise "
                     "get a checkpoint that has lm_head.weight.";
    found.push_back({std::move(finding)});
}

/// Only where the class has one embedding, so that it is plain which the head stands for.
void offerNameOfEmbedding(const Checkpoint& checkpoint, const std::string& head, Diagnosis& diagnosis)
{
    const KnownClassPtr known = identify(checkpoint).known;
    if (!known) {
        return;
    }
    std::vector<std::string> embeddings;
    for (const Slot& slot : known->slots()) {
        if (isTokenEmbedding(slot.name)) {
            embeddings.push_back(slot.name);
        }
    }
    if (embeddings.size() != 1) {
        return;
    }
    diagnosis.finding.remedy = fmt::format("Rename {} to {}.", head, embeddings.front());
    diagnosis.fixLabel = "Store it as the embedding…";
    if (checkpoint.tieOf(embeddings.front())) {
        diagnosis.fix = {untieStep(), tieStep()}; // save_model has recorded the name, so it is taken.
    } else {
        diagnosis.fix = {renameStep({{Pattern::escape(head), Pattern::escape(embeddings.front())}})};
    }
    diagnosis.isFixLossless = true;
}

/// mlx-lm drops only the weight of a tied head. Some of its models, such as Gemma 3, use a stored head instead.
bool isRefusedByMlx(const Checkpoint& checkpoint, const std::string& head)
{
    return checkpoint.find(fmt::format("{}.scales", parentKey(head))) && mlx_layout::isDeclared(checkpoint) &&
           vocabulary::isListed("mlx_drops_tied_head", modelTypeOf(checkpoint));
}

/// Where the config ties the two, loaders expect the embedding alone to be stored.
void checkTiedHead(const Checkpoint& checkpoint, const TieCandidates& stored, Diagnoses& found)
{
    if (stored.heads.empty()) {
        return;
    }
    const std::string& head = stored.heads.front();
    const bool hasEmbedding = !stored.embeddings.empty() && checkpoint.find(stored.embeddings.front());

    if (!hasEmbedding && !hasNameLike(checkpoint, key_signs::mayBeLearnedEmbedding)) {
        Finding finding = tieMismatch(stored);
        finding.message = "It ties the output head to the embedding, but only the head is stored. transformers 4 "
                          "leaves both without data, and reports nothing.";
        finding.remedy = "Rename " + head + " to the embedding's name, such as model.embed_tokens.weight.";
        found.push_back({std::move(finding)});
        offerNameOfEmbedding(checkpoint, head, found.back());
    } else if (isRefusedByMlx(checkpoint, head)) {
        Finding finding = tieMismatch(stored);
        finding.severity = Severity::Warning;
        finding.message =
            "It ties the output head to the embedding, and a quantized head is stored too. mlx-lm refuses its scales.";
        finding.remedy = "Set tie_word_embeddings to false, so that the loader uses the stored head.";
        found.push_back({std::move(finding), "Use the stored head…", {setConfigStep("tie_word_embeddings", "false")}});
    } else if (hasEmbedding && !checkpoint.tieOf(head)) {
        Finding finding = tieMismatch(stored);
        finding.severity = Severity::Note;
        finding.message = "It ties the output head to the embedding, and both are stored. That is harmless if they are "
                          "equal; if not, transformers 4 discards the stored head.";
        finding.remedy = "If the head was trained on its own, set tie_word_embeddings to false.";
        found.push_back({std::move(finding)});
    }
}

/// Whether some heads share exactly this width among them, whatever else the config says of their size.
bool hasSquareQueries(const Checkpoint& checkpoint, std::uint64_t width)
{
    return std::ranges::any_of(checkpoint.tensors, [width](const TensorPtr& tensor) {
        return tensor->shape == Shape{width, width} && !roles::isVisionOrAudio(tensor->name) &&
               vocabulary::means(lastSegment(parentKey(tensor->name)), "query");
    });
}

} // namespace

void headCounts(const Checkpoint& checkpoint, Diagnoses& found, Verdict& verdict)
{
    const Config* config = checkpoint.config();
    if (!config || model_classes::hasCustomCode(*config)) {
        return;
    }
    constexpr auto widthsAndHeads =
        std::to_array<std::pair<const char*, const char*>>({{"hidden_size", "num_attention_heads"},
                                                            {"d_model", "encoder_attention_heads"},
                                                            {"d_model", "decoder_attention_heads"},
                                                            {"dim", "n_heads"}});
    const std::string scope = config_keys::textScope(*config);
    if (config->has(scope + "head_dim")) {
        return;
    }
    for (const auto& [widthKey, headsKey] : widthsAndHeads) {
        const std::int64_t width = config->integer(scope + widthKey).value_or(0);
        const std::int64_t heads = config->integer(scope + headsKey).value_or(0);
        if (width <= 0 || heads <= 0 || width % heads == 0 ||
            !hasSquareQueries(checkpoint, static_cast<std::uint64_t>(width))) {
            continue;
        }
        const std::string fault = fmt::format(
            "It has {}{} = {}, and the width {} does not divide among that many heads.", scope, headsKey, heads, width);
        found.push_back({{.id = "config-mismatch",
                          .message = fault + " The model fails when it is built, or on its first input.",
                          .remedy = "Take the number from the original's config, since the shapes do not tell it.",
                          .file = config->file()}});
        if (verdict.answer != Verdict::Answer::WillNotLoad) {
            verdict = {Verdict::Answer::WillNotLoad, "The config's heads do not divide the model's width."};
        }
        return;
    }
}

void tiedHead(const Checkpoint& checkpoint, Diagnoses& found)
{
    const Config* config = checkpoint.config();
    if (!config || !model_classes::predictsTokens(*config) || !listsWholeModel(checkpoint)) {
        return;
    }
    const std::optional<bool> isTied = tiesEmbeddings(*config);
    if (!isTied.has_value()) {
        return;
    }

    const TieCandidates stored{.embeddings = namesLike(checkpoint, isTokenEmbedding),
                               .heads = namesLike(checkpoint, isOutputHead)};
    if (*isTied) {
        checkTiedHead(checkpoint, stored, found);
        return;
    }
    // Where two flags disagree, only the class knows which counts.
    const bool mayBeTied = config->boolean("tie_word_embeddings") == true && !identify(*config).known;
    if (!mayBeTied) {
        checkUntiedHead(checkpoint, stored, found);
    }
}

void configSizes(const Checkpoint& checkpoint, Diagnoses& found)
{
    const Config* config = checkpoint.config();
    if (!config || isAdapter(checkpoint)) {
        return;
    }
    for (const declared_sizes::MatrixSize& declared : declared_sizes::ofModel(*config)) {
        compareSize(checkpoint, declared, found);
    }
}

void configEncoding(const Checkpoint& checkpoint, Diagnoses& found)
{
    for (const Config& config : checkpoint.configs) {
        if (containerOf(checkpoint).text.isSelfContained || !config.fault().empty() || config.isPlainJson()) {
            continue;
        }
        Finding finding{.id = "not-plain-json", .file = config.file()};
        if (hasSecondJsonObject(config.text())) {
            finding.severity = Severity::Warning;
            finding.message = "It holds two JSON objects, as when two saves write to one file. Python fails on it with "
                              "\"Extra data\". Shardwright read only the first.";
            finding.remedy = "Delete the one that is out of date.";
        } else {
            finding.severity = Severity::Note;
            finding.message = "It is not plain JSON in UTF-8: it has another encoding, a byte-order mark, comments or "
                              "stray text. Shardwright reads it, but Python's json module does not.";
            finding.remedy = "If a loader fails on it, save it from an editor as UTF-8 without a byte-order mark.";
        }
        found.push_back({std::move(finding)});
    }
}

} // namespace shardwright::checks
