#include "core/explain/silent_faults.h"

#include "core/explain/causes.h"
#include "core/model/chat_tokens.h"
#include "core/model/key_roles.h"
#include "core/model/tied_weights.h"
#include "core/storage/storages.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/edit/ties.h"
#include "shardwright/numeric/values.h"
#include "shardwright/open/open.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace shardwright::logs {
namespace {

/// Nothing if the matrix has no such row. It must have data.
std::optional<Tile> rowOf(const Tensor& matrix, std::uint64_t row)
{
    const Shape& shape = matrix.data->shape();
    if (shape.size() != 2 || row >= shape.front() || shape.back() == 0) {
        return std::nullopt;
    }
    return Tile{.start = {row, 0}, .extent = {1, shape.back()}};
}

/// Goes by its first row, which must be there.
bool looksTrained(const Tensor& matrix)
{
    if (!matrix.holdsWideFloats()) {
        return true;
    }
    const Buffer<float> row = readFloats(*matrix.data, *rowOf(matrix, 0));
    return std::ranges::all_of(row, [](float value) { return std::isfinite(value); }) &&
           std::ranges::any_of(row, [](float value) { return value != 0; });
}

/// The config ties the head to the embedding, and the stored head has other values.
std::optional<Cause> findDiscardedHead(const Checkpoint& checkpoint, std::span<const Token> markers)
{
    const std::optional<tied::StoredHead> stored = tied::findStoredHead(checkpoint);
    if (!stored) {
        return std::nullopt;
    }
    const Tensor* embedding = stored->embedding;
    const Tensor* head = stored->head;
    if (!embedding->data || !head->data || !rowOf(*head, 0)) {
        return std::nullopt;
    }
    std::vector<std::uint64_t> rows{0};
    std::ranges::transform(markers, std::back_inserter(rows), &Token::id);
    const auto isSameInBoth = [&](std::uint64_t row) {
        const std::optional<Tile> tile = rowOf(*head, row);
        return !tile || readTile(*embedding->data, *tile) == readTile(*head->data, *tile);
    };
    if (std::ranges::all_of(rows, isSameInBoth) || !looksTrained(*head)) {
        return std::nullopt;
    }

    Cause cause{.id = cause_ids::tied,
                .message = "The head was trained on its own, but the config ties it to the embedding.",
                .remedy = "Set tie_word_embeddings to false. As it is, transformers 4 discards the stored head.",
                .fixes = {{.kind = Suggestion::Kind::Fix,
                           .title = "Use the stored head",
                           .reason = "No tensor changes.",
                           .steps = {untieStep()}}}};
    addEvidenceLine(cause, "differ", fmt::format("{} and {}", head->name, embedding->name));
    return cause;
}

std::optional<Cause> findUntrainedMarkers(const Checkpoint& checkpoint, std::span<const Token> markers)
{
    const Tensor* embedding = checkpoint.find(roles::weightOf(tied::findEmbeddingAndHead(checkpoint).embedding));
    if (!embedding || !embedding->data || !embedding->holdsWideFloats()) {
        return std::nullopt;
    }
    // Weight decay leaves the rows of tokens that never occurred a little above zero, as in Llama 3's base model.
    const auto isNearZero = [](float value) { return std::abs(value) < 1e-16F; };
    std::vector<std::string> untrained;
    for (const Token& marker : markers) {
        const std::optional<Tile> row = rowOf(*embedding, marker.id);
        if (row && std::ranges::all_of(readFloats(*embedding->data, *row), isNearZero)) {
            untrained.emplace_back(marker.text);
        }
    }
    if (untrained.empty()) {
        return std::nullopt;
    }
    Cause cause{.id = cause_ids::tokenizerMismatch,
                .message =
                    fmt::format("The chat template uses {}, which the model has never learned.", listSome(untrained)),
                .remedy = "Start from the instruct model, or train the embedding and the head too, as with "
                          "modules_to_save. No edit makes up those rows."};
    addEvidenceLine(cause, "zero rows", embedding->name);
    return cause;
}

/// Goes by the first row of each matrix. Null if none differs.
const Tensor* findOtherValues(const Checkpoint& one, const Checkpoint& other, const Monitor& monitor)
{
    for (const TensorPtr& tensor : one.tensors) {
        monitor.throwIfCancelled();
        const Tensor* twin = other.find(tensor->name);
        if (!twin || !twin->data || !tensor->data || twin->dtype != tensor->dtype || twin->shape != tensor->shape) {
            continue;
        }
        if (const std::optional<Tile> row = rowOf(*tensor, 0);
            row && readTile(*tensor->data, *row) != readTile(*twin->data, *row)) {
            return tensor.get();
        }
    }
    return nullptr;
}

} // namespace

std::vector<Cause> faultsInTokenRows(const Checkpoint& checkpoint)
{
    Tokenizer tokenizer;
    try {
        tokenizer = readTokenizer(checkpoint);
    } catch (const Error& error) {
        rethrowUnlessDamage(error); // A finding reports that.
    }
    const std::vector<Token> markers = chat_tokens::markersOf(tokenizer);

    std::vector<Cause> causes;
    for (const auto find : {findDiscardedHead, findUntrainedMarkers}) {
        if (std::optional<Cause> cause = find(checkpoint, markers)) {
            causes.push_back(std::move(*cause));
        }
    }
    return causes;
}

std::optional<Cause> findHiddenSave(const Checkpoint& checkpoint, const Monitor& monitor)
{
    if (!checkpoint.entryFile.starts_with("model.safetensors") || !isLocal(checkpoint.folder)) {
        return std::nullopt;
    }
    for (const char* file : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
        if (std::ranges::count(checkpoint.otherWeights, file) == 0) {
            continue;
        }
        try {
            const CheckpointPtr hidden = openCheckpoint(checkpoint.folder / file, monitor);
            if (const Tensor* differing = findOtherValues(checkpoint, *hidden, monitor)) {
                Cause cause{
                    .id = cause_ids::script,
                    .message = fmt::format("The folder has two saves with other values, and loaders take {} before {}.",
                                           checkpoint.entryFile, file),
                    .remedy = "Move the files of the older save out of the folder."};
                addEvidenceLine(cause, "differs", differing->name);
                return cause;
            }
        } catch (const Error& error) {
            rethrowUnlessDamage(error);
        }
    }
    return std::nullopt;
}

} // namespace shardwright::logs
