#include "core/tasks/in_memory.h"

#include "core/checkpoint/files_beside.h"
#include "core/formats/numpy/numpy.h"
#include "shardwright/base/parallel.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/edit/rename.h"
#include "shardwright/formats/dtype_names.h"
#include "shardwright/quant/quantized.h"

#include <algorithm>

namespace shardwright {
namespace {

std::vector<Tie> tiesOfHeld(std::span<const HeldTensor> tensors)
{
    std::map<std::uint64_t, Tie> byIdentity;
    for (const HeldTensor& tensor : tensors) {
        if (tensor.identity != 0) {
            byIdentity[tensor.identity].push_back(tensor.name);
        }
    }
    std::vector<Tie> ties;
    for (auto& [identity, names] : byIdentity) {
        if (names.size() > 1) {
            ties.push_back(std::move(names));
        }
    }
    std::ranges::sort(ties);
    return ties;
}

[[noreturn]] void throwNoValues(std::string_view name, std::string cause)
{
    throw Error({.code = ErrorCode::NoData,
                 .cause = std::move(cause),
                 .tensor = std::string(name),
                 .remedy = "Open the weights themselves, and check them."});
}

} // namespace

CheckpointPtr checkpointOfHeld(std::string name, std::span<const HeldTensor> tensors)
{
    if (tensors.empty()) {
        throw Error({.cause = "It holds no tensors.", .file = name, .remedy = "Give a model or its state dict."});
    }
    Checkpoint checkpoint{.name = std::move(name), .format = "outline", .ties = tiesOfHeld(tensors)};
    for (const HeldTensor& held : tensors) {
        checkpoint.tensors.push_back(std::make_shared<const Tensor>(
            Tensor{.name = held.name, .dtype = dtypeFromPythonName(held.dtype), .shape = held.shape}));
    }
    sortTensors(checkpoint.tensors);

    const auto twice = std::ranges::adjacent_find(checkpoint.tensors, {}, &Tensor::name);
    if (twice != checkpoint.tensors.end()) {
        throw Error({.code = ErrorCode::Collision,
                     .cause = "Two entries have this name once the nested keys are joined with dots.",
                     .tensor = (*twice)->name,
                     .remedy = "Give only the inner dictionary that holds the weights."});
    }
    return std::make_shared<const Checkpoint>(std::move(checkpoint));
}

void requireSomeValues(const Checkpoint& checkpoint)
{
    if (!hasOwnBytes(checkpoint) && checkpoint.findings.empty()) {
        throwNoValues({}, "Only its names and shapes are known, so no value can be checked.");
    }
}

HeldRenames renameHeld(const Recipe& recipe, const CheckpointPtr& held, const Monitor& monitor)
{
    HeldRenames result;
    Recipe renames;
    for (const StepPtr& step : recipe) {
        if (renameRulesOf(*step).empty()) {
            result.warnings.push_back("This step does more than rename, so only a save applies it: " +
                                      step->describe());
        } else {
            renames.push_back(step);
        }
    }

    const CheckpointPtr renamed = applyRecipe(renames, held, monitor).checkpoint;
    for (const TensorPtr& tensor : renamed->tensors) {
        if (tensor->original && tensor->original->name != tensor->name) {
            result.names[tensor->original->name] = tensor->name;
        }
    }
    return result;
}

NumpyValues numpyValuesOf(const Checkpoint& checkpoint, std::string_view name, bool dequantizes)
{
    NumpyValues values;
    const Tensor* stored = checkpoint.find(name);
    if (dequantizes || !stored) {
        for (const QuantizedWeight& weight : findQuantized(checkpoint)) {
            if (weight.name() != name) {
                continue;
            }
            values.warnings = doubtsAbout({&weight, 1});
            values.data = weight.values();
            if (!values.data) {
                throwNoValues(name, "It is quantized, and cannot be decoded. " + weight.whyUndecoded);
            }
        }
    }
    if (!values.data && !stored) {
        throw Error({.code = ErrorCode::NoMatch,
                     .cause = "There is no tensor of this name.",
                     .tensor = std::string(name),
                     .remedy = "List the tensors, and copy its name from there."});
    }
    if (!values.data) {
        values.data = stored->data;
    }
    if (!values.data) {
        throwNoValues(name, "Its values are absent or damaged.");
    }

    values.data = numpy::inNumpyType(std::move(values.data));
    values.descriptor = numpy::descriptorOf(values.data->dtype());
    return values;
}

void readWhole(const TensorData& data, std::span<std::byte> out, const Monitor& monitor)
{
    constexpr std::uint64_t tileElements = 16 * Tiling::usualElements;
    const Tiling tiles(data.shape(), tileElements);
    const Tile whole = wholeTile(data.shape());
    parallelFor(tiles.size(), [&](std::size_t index) {
        monitor.throwIfCancelled();
        const std::vector<std::byte> bytes = readTile(data, tiles[index]);
        forEachRun(data.dtype(), tiles[index], whole, [&](auto from, auto to, auto size) {
            std::ranges::copy(std::span(bytes).subspan(from, size), out.subspan(to).begin());
        });
    });
}

} // namespace shardwright
