#include "shardwright/base/internal/json.h"
#include "shardwright/base/limits.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/safetensors/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace shardwright::safetensors {
namespace {

struct Placed {
    TensorPtr tensor;
    DType dtype;
    const Shape* shape;
    std::uint64_t bytes;
    std::uint64_t sourceOffset;
};

Placed place(TensorPtr tensor)
{
    const auto refuse = [&](std::string cause, std::string remedy) {
        return Error({.code = ErrorCode::Unsupported,
                      .cause = std::move(cause),
                      .tensor = tensor->name,
                      .remedy = std::move(remedy)});
    };
    const Tensor& stored = *tensor;
    const MaybeSize bytes = stored.bytes();
    if (!stored.dtype || !stored.shape || !bytes) {
        throw refuse("Its dtype or shape is unknown.", "Open the weights themselves.");
    }
    if (stored.dtype->kind() == DType::Kind::Block) {
        throw refuse(fmt::format("safetensors cannot hold the GGUF block type {}.", stored.dtype->name()),
                     "Start from an F16, BF16 or F32 file of the model, or drop the quantized tensors.");
    }
    if (stored.name == "__metadata__" || !isUtf8(stored.name)) {
        throw refuse("safetensors does not allow this name.", "Rename the tensor.");
    }
    const auto range = stored.data ? stored.data->plainRange() : std::nullopt;
    return {std::move(tensor), *stored.dtype, &*stored.shape, *bytes, range ? range->offset : 0};
}

std::string metadataJson(std::span<const MetadataEntry> metadata)
{
    // transformers refuses a file that has metadata without a format.
    const bool hasFormat = std::ranges::find(metadata, "format", &MetadataEntry::key) != metadata.end();
    std::string json = hasFormat ? "{" : R"({"format":"pt",)";
    for (const MetadataEntry& entry : metadata) {
        appendJsonString(json, entry.key);
        json += ':';
        appendJsonString(json, entry.value);
        json += ',';
    }
    json.back() = '}';
    return json;
}

/// File systems that share blocks between files can only do so for data that keeps its place within a block.
std::size_t paddingFor(std::size_t headerBytes, std::uint64_t dataBytes, std::uint64_t sourceOffset)
{
    constexpr std::uint64_t block = 4096;
    constexpr std::uint64_t worthSharing = 16ULL << 20;
    const bool keepsPlace = dataBytes >= worthSharing && sourceOffset % 8 == 0;
    return keepsPlace ? (sourceOffset - headerBytes) % block : (8 - headerBytes % 8) % 8;
}

} // namespace

Layout layOut(std::vector<TensorPtr> tensors, std::span<const MetadataEntry> metadata)
{
    std::vector<Placed> placed;
    placed.reserve(tensors.size());
    for (TensorPtr& tensor : tensors) {
        placed.push_back(place(std::move(tensor)));
    }
    // The widest elements go first, which keeps every tensor aligned. After that, the source's order lets neighbours
    // be copied as one range.
    std::ranges::stable_sort(placed, {}, [](const Placed& item) {
        return std::pair(-std::countr_zero(item.dtype.blockBytes()), item.sourceOffset);
    });

    Layout layout{.header = std::string(8, '\0') + R"({"__metadata__":)" + metadataJson(metadata)};
    std::uint64_t end = 0;
    for (const Placed& item : placed) {
        layout.header += ',';
        appendJsonString(layout.header, item.tensor->name);
        fmt::format_to(std::back_inserter(layout.header), R"(:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                       item.dtype.name(), fmt::join(*item.shape, ","), end, end + item.bytes);
        end += item.bytes;
        layout.tensors.push_back(item.tensor);
    }
    layout.header += '}';
    layout.header.append(paddingFor(layout.header.size(), end, placed.empty() ? 0 : placed.front().sourceOffset), ' ');

    const std::uint64_t length = layout.header.size() - 8;
    if (length > limits::headerBytes) {
        throw Error({.code = ErrorCode::TooLarge,
                     .cause = "One file would need a header of more than 100 MB, which loaders refuse.",
                     .remedy = "Save to a folder, with a smaller shard size."});
    }
    for (std::size_t i = 0; i < 8; ++i) {
        layout.header[i] = static_cast<char>(length >> (8 * i));
    }
    return layout;
}

} // namespace shardwright::safetensors
