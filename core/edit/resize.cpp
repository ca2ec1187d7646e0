#include "core/edit/resize_by_class.h"
#include "core/edit/surgery.h"
#include "core/edit/typed_fields.h"
#include "core/model/config_keys.h"
#include "core/model/identity.h"
#include "core/model/settings.h"
#include "core/model/token_rows.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/edit/reshape.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/numeric/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <unordered_set>
#include <utility>

namespace shardwright {
namespace {

/// The sum over all rows of each of the columns, which are given as a tile of the first row.
std::vector<double> sumOverRows(const TensorData& data, const Tile& columns)
{
    const std::uint64_t rows = data.shape().front();
    const std::size_t width = elementsIn(columns);
    std::vector<double> sums(width);
    Tile band = columns;
    while (band.start.front() < rows) {
        band.extent.front() = std::clamp<std::uint64_t>(Tiling::usualElements / width, 1, rows - band.start.front());
        const Buffer<float> values = readFloats(data, band);
        for (const float* row = values.begin(); row < values.end(); row += width) {
            for (std::size_t column = 0; column < width; ++column) {
                sums[column] += static_cast<double>(row[column]);
            }
        }
        band.start.front() += band.extent.front();
    }
    return sums;
}

/// `count` copies of the mean row, which is computed for the columns that are asked for.
DataPtr meanRows(const DataPtr& data, std::uint64_t count)
{
    // The next tile usually asks for the same columns as the last.
    struct LastSums {
        std::mutex mutex;
        std::optional<Tile> columns;
        std::vector<double> sums;
    };
    Shape shape = data->shape();
    shape.front() = count;
    return computedData(data->dtype(), shape, [data, last = std::make_shared<LastSums>()](const Tile& tile) {
        Tile columns = tile;
        columns.start.front() = 0;
        columns.extent.front() = 1;

        const std::scoped_lock lock(last->mutex);
        const bool isKnown =
            last->columns && last->columns->start == columns.start && last->columns->extent == columns.extent;
        if (!isKnown) {
            last->sums = sumOverRows(*data, columns);
            last->columns = columns;
        }

        const auto rows = static_cast<double>(data->shape().front());
        const std::size_t width = last->sums.size();
        Buffer<float> values(elementsIn(tile));
        for (std::size_t i = 0; i < values.size(); ++i) {
            values[i] = static_cast<float>(last->sums[i % width] / rows);
        }
        return values;
    });
}

DataPtr resizedData(const DataPtr& data, const Shape& shape)
{
    const std::uint64_t old = data->shape().front();
    if (shape.front() <= old) {
        return slicedData(data, wholeTile(shape));
    }
    Shape start(shape.size());
    start.front() = old;
    return joinedData(data->dtype(), shape,
                      {{Shape(shape.size()), data}, {start, meanRows(data, shape.front() - old)}});
}

constexpr const char* tokenizerNote = "The tokenizer is not changed.";

void noteLeftBehind(Surgery& surgery, const Tensor& tensor)
{
    surgery.note(fmt::format("{} still has {}. Resize it too, or loaders report a size mismatch.", tensor.name,
                             countOf(knownShape(tensor).front(), "row")));
}

/// If the embedding or the head was resized, sets the config's size and names the tensors that should follow.
void declareVocabulary(Surgery& surgery, const std::unordered_set<TensorPtr>& resized, std::uint64_t rows)
{
    const auto matrix = std::ranges::find_if(resized, token_rows::isMatrix, &Tensor::name);
    if (matrix == resized.end()) {
        return;
    }
    for (const std::string& key : config_keys::vocabularySizes(surgery.configOrNew())) {
        surgery.setConfig(key, std::to_string(rows));
    }

    const std::uint64_t oldRows = knownShape(**matrix).front();
    for (const TensorPtr& tensor : surgery.before().tensors) {
        const bool hasOldRows = tensor->shape && !tensor->shape->empty() && tensor->shape->front() == oldRows;
        const bool isLeftBehind = oldRows != rows && hasOldRows && !resized.contains(tensor);
        if (isLeftBehind && token_rows::mayFollowVocabulary(tensor->name)) {
            noteLeftBehind(surgery, *tensor);
        }
    }
    surgery.note(tokenizerNote);
}

/// The tensors, and after them those that are tied to one of them.
std::vector<TensorPtr> withTiedTensors(const Checkpoint& checkpoint, const std::vector<TensorPtr>& tensors)
{
    std::vector<TensorPtr> all = tensors;
    std::unordered_set<TensorPtr> seen(tensors.begin(), tensors.end());
    for (const TensorPtr& tensor : tensors) {
        const Tie* tie = checkpoint.tieOf(tensor->name);
        if (!tie) {
            continue;
        }
        for (const std::string& name : *tie) {
            if (!checkpoint.find(name)) {
                continue;
            }
            const TensorPtr& partner = checkpoint.under(name).front();
            const bool isNew = seen.insert(partner).second;
            if (isNew) {
                all.push_back(partner);
            }
        }
    }
    return all;
}

/// For a matrix that has a column for each token, and not a row.
void resizeColumns(Surgery& surgery, const TensorPtr& tensor, std::uint64_t columns)
{
    const std::uint64_t rows = knownShape(*tensor)[0];
    const auto makeData = [&] { return transposedData(resizedData(transposedData(tensor->data), {columns, rows})); };
    surgery.change(tensor, reshaped(*tensor, tensor->name, Shape{rows, columns}, makeData));
}

void resizeRows(Surgery& surgery, const TensorPtr& tensor, std::uint64_t rows)
{
    Shape shape = knownShape(*tensor);
    if (shape.empty() || shape.front() == 0) {
        throwUnfit(*tensor, "It has no rows.", "Narrow the pattern.");
    }
    if (rows > shape.front()) {
        surgery.requirePlain({&tensor, 1}, "given more rows");
        if (std::ranges::count(castTargets(), tensor->dtype) == 0) {
            throwUnfit(*tensor, "It is not a floating tensor, so it has no mean row.", "Narrow the pattern.");
        }
    }
    shape.front() = rows;
    surgery.change(tensor, reshaped(*tensor, tensor->name, shape, [&] { return resizedData(tensor->data, shape); }));
}

/// Sets the fields that size the resized tensors. Another tensor that those fields size is named if the same number of
/// rows would suit it, and is resized as the class wants it otherwise. False if the class does not tell.
bool followClass(Surgery& surgery, std::span<const TensorPtr> resized, std::uint64_t rows)
{
    const Checkpoint& before = surgery.before();
    const KnownClassPtr known = identify(before).known;
    if (!known) {
        return false;
    }
    const std::optional<ResizedClass> after = findResizedClass(*before.config(), known, resized, rows);
    if (!after) {
        return false;
    }
    for (const auto& [key, value] : settings::changesBetween(*before.config(), after->config)) {
        surgery.setConfig(key, value);
    }

    const std::unordered_set<TensorPtr> done(resized.begin(), resized.end());
    for (const TensorPtr& tensor : before.tensors) {
        const Place place = after->known->placeOf(tensor->name);
        if (!place || !tensor->shape || place.accepts(*tensor->shape) || done.contains(tensor)) {
            continue;
        }
        const Shape& shape = *tensor->shape;
        const Shape& wanted = *place.shape;
        const Place old = known->placeOf(tensor->name);
        if (!old || !old.accepts(shape) || shape.size() != wanted.size()) {
            continue;
        }
        if (wanted.front() == rows) {
            noteLeftBehind(surgery, *tensor);
            continue;
        }

        surgery.requirePlain({&tensor, 1}, "resized");
        if (std::equal(shape.begin() + 1, shape.end(), wanted.begin() + 1)) {
            resizeRows(surgery, tensor, wanted.front());
        } else if (shape.size() == 2 && shape.front() == wanted.front()) {
            resizeColumns(surgery, tensor, wanted.back());
        } else {
            continue;
        }
        surgery.note(fmt::format("{} follows, and is now {}.", tensor->name, formatShape(wanted)));
    }
    surgery.note(tokenizerNote);
    return true;
}

void warnOfCutTokens(Surgery& surgery, std::span<const TensorPtr> resized, std::uint64_t rows)
{
    const Config* config = surgery.before().config();
    const auto matrix = std::ranges::find_if(resized, token_rows::isMatrix, &Tensor::name);
    if (!config || matrix == resized.end()) {
        return;
    }
    std::vector<std::string> cut;
    for (const char* field : {"pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"}) {
        const std::string key = config_keys::textScope(*config) + field;
        const std::uint64_t id = config_keys::highestId(*config, key);
        if (id >= rows && id < knownShape(**matrix).front()) {
            cut.push_back(fmt::format("{} {}", key, id));
        }
    }
    if (!cut.empty()) {
        surgery.warn(fmt::format("No row is left for the config's {}. The model may not load, start or stop until "
                                 "that is set to another token.",
                                 listSome(cut)));
    }
}

/// A digit too many makes a file that is mostly made-up rows.
void warnOfGreatGrowth(Surgery& surgery, const Tensor& resized, std::uint64_t rows)
{
    constexpr std::uint64_t fewestRowsOfVocabulary = 1000;
    constexpr std::uint64_t unlikelyFactor = 8;
    const std::uint64_t before = knownShape(resized).front();
    if (before >= fewestRowsOfVocabulary && rows / before >= unlikelyFactor) {
        surgery.warn(fmt::format("{} grows from {} to {}, so nearly all of it is made up. Check the number.",
                                 resized.name, groupDigits(before), countOf(rows, "row")));
    }
}

void resize(Surgery& surgery, std::span<const std::string> match, std::uint64_t rows)
{
    std::vector<TensorPtr> selected = withTiedTensors(surgery.before(), surgery.select(match));
    const std::unordered_set<TensorPtr> all(selected.begin(), selected.end());

    // It has a column for each token, so naming it is as good as leaving it to follow.
    const TensorPtr bias = token_rows::findBiasRow(surgery.before());
    const bool hasBiasRow = bias && knownShape(*bias).size() == 2;
    if (hasBiasRow) {
        std::erase(selected, bias);
    }
    surgery.requireRowWise(selected, "resized");
    for (const TensorPtr& tensor : selected) {
        resizeRows(surgery, tensor, rows);
        warnOfGreatGrowth(surgery, *tensor, rows);
    }
    warnOfCutTokens(surgery, selected, rows);
    if (followClass(surgery, selected, rows)) {
        return;
    }

    if (hasBiasRow && (all.contains(bias) || std::ranges::any_of(selected, isTokenEmbedding, &Tensor::name))) {
        resizeColumns(surgery, bias, rows);
    }
    declareVocabulary(surgery, all, rows);
    std::vector<std::string> warnings;
    warnOfGuess(surgery.before(), "The fields that follow these rows", warnings);
    surgery.takeRemarks({}, std::move(warnings));
}

StepPtr makeResize(const StepFields& fields)
{
    const std::vector<std::string> match = fields.texts("match");
    const std::uint64_t rows = fields.size("rows");
    requirePatterns(match);
    if (rows == 0) {
        throw Error({.code = ErrorCode::BadRecipe,
                     .cause = "It would leave no rows.",
                     .remedy = "Give a number above 0, or drop the tensors."});
    }
    return surgeryStep(fields, fmt::format("{} to {}", withPatterns("Resize", match), countOf(rows, "row")),
                       [=](Surgery& surgery) { resize(surgery, match, rows); });
}

/// The dialog starts with the vocabulary as it is.
std::vector<StepPreset> resizePresets(const Checkpoint& checkpoint)
{
    std::vector<std::string> patterns;
    std::string rows;
    for (const TensorPtr& matrix : token_rows::findMatrices(checkpoint)) {
        patterns.push_back(Pattern::escape(matrix->name));
        if (matrix->shape && !matrix->shape->empty()) {
            rows = std::to_string(matrix->shape->front());
        }
    }
    return {{.values = {{"match", joinPatterns(patterns)}, {"rows", rows}}, .fits = true}};
}

} // namespace

const StepType& resizeType()
{
    static const StepType type{
        .op = "resize",
        .title = "Resi&ze",
        .remark = "Rows are cut off the end, or copies of the mean row are added. vocab_size follows.",
        .group = StepGroup::Shapes,
        .isInTreeMenu = true,
        .runsOnEachComponent = true,
        .fields =
            {
                {.key = "rows", .label = "&Rows", .kind = FieldKind::Size, .isRequired = true, .example = "32064"},
                {.key = "match",
                 .label = "&Tensors",
                 .kind = FieldKind::Patterns,
                 .isRequired = true,
                 .example = "**.embed_tokens.weight  lm_head.weight",
                 .takesSelection = true},
            },
        .make = makeResize,
        .presetsFor = resizePresets,
    };
    return type;
}

StepPtr resizeStep(std::vector<std::string> match, std::uint64_t rows, bool optional)
{
    return makeStep(resizeType(), {{"rows", rows}, {"match", std::move(match)}}, optional);
}

} // namespace shardwright
