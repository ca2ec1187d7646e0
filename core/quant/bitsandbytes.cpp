#include "core/quant/bitsandbytes.h"

#include "core/quant/groups.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/dtype_names.h"

#include <algorithm>

namespace shardwright::quant {
namespace {

/// A code is an index into a book of values: one for each nibble, or for each byte of a nested peak.
constexpr std::uint64_t nibbleBookSize = 16;
constexpr std::uint64_t byteBookSize = 256;

/// The state is JSON, stored as a tensor of bytes.
Config stateIn(const TensorData& tensor)
{
    const auto bytes = readStored<char>(tensor, wholeTile(tensor.shape()));
    return {{}, std::string(bytes.begin(), bytes.end())};
}

/// Elements of a tensor of one axis, or of one column.
Tile flatRange(const TensorData& data, std::uint64_t first, std::uint64_t end)
{
    Tile tile = wholeTile(data.shape());
    tile.start[0] = first;
    tile.extent[0] = end - first;
    return tile;
}

/// The data of a weight's parts. Its values lie in blocks, which run on from one row into the next.
struct FourBitParts {
    DataPtr codes;
    /// The largest magnitude in each block.
    DataPtr peaks;
    DataPtr book;
    std::uint64_t blockSize = 0;

    /// Null unless the peaks are quantized too, in blocks of their own.
    DataPtr nestedPeaks;
    DataPtr nestedBook;
    std::uint64_t nestedBlockSize = 0;
    float nestedOffset = 0;
};

Buffer<float> readPeaks(const FourBitParts& parts, std::uint64_t firstBlock, std::uint64_t endBlock)
{
    Buffer<float> peaks = readFloats(*parts.peaks, flatRange(*parts.peaks, firstBlock, endBlock));
    if (!parts.nestedPeaks) {
        return peaks;
    }

    const std::uint64_t firstOuter = firstBlock / parts.nestedBlockSize;
    const std::uint64_t endOuter = dividedUp(endBlock, parts.nestedBlockSize);
    const Buffer<float> book = readFloats(*parts.nestedBook, wholeTile({byteBookSize}));
    const Buffer<float> outerPeaks =
        readFloats(*parts.nestedPeaks, flatRange(*parts.nestedPeaks, firstOuter, endOuter));
    for (std::uint64_t block = firstBlock; block < endBlock; ++block) {
        float& peak = peaks[block - firstBlock];
        const float outerPeak = outerPeaks[block / parts.nestedBlockSize - firstOuter];
        peak = book[static_cast<std::size_t>(peak)] * outerPeak + parts.nestedOffset;
    }
    return peaks;
}

/// The values from `first` to before `end`, counted through the whole weight.
Buffer<float> decodeFourBitRange(const FourBitParts& parts, std::uint64_t first, std::uint64_t end)
{
    const std::uint64_t firstBlock = first / parts.blockSize;
    const std::uint64_t endBlock = dividedUp(end, parts.blockSize);
    const Buffer<float> peaks = readPeaks(parts, firstBlock, endBlock);

    // The codes may be stored in a dtype that is wider than a byte.
    const std::uint64_t codesInElement = std::uint64_t{2} * parts.codes->dtype().blockBytes();
    const std::uint64_t firstElement = first / codesInElement;
    const std::uint64_t firstByte = firstElement * codesInElement / 2;
    const auto bytes =
        readStored<std::uint8_t>(*parts.codes, flatRange(*parts.codes, firstElement, dividedUp(end, codesInElement)));
    const Buffer<float> book = readFloats(*parts.book, wholeTile({nibbleBookSize}));

    Buffer<float> values(end - first);
    for (std::uint64_t block = firstBlock; block < endBlock; ++block) {
        const std::uint64_t from = std::max(first, block * parts.blockSize);
        const std::uint64_t to = std::min(end, (block + 1) * parts.blockSize);
        const float peak = peaks[block - firstBlock];
        for (std::uint64_t i = from; i < to; ++i) {
            const int shift = i % 2 == 0 ? 4 : 0; // The high nibble comes first.
            const int code = bytes[i / 2 - firstByte] >> shift & 15;
            values[i - first] = book[code] * peak;
        }
    }
    return values;
}

DataPtr decodeFourBits(const QuantizedWeight& weight)
{
    const Config state = stateIn(*weight.parts[3]->data);
    const FourBitParts parts{.codes = weight.parts[0]->data,
                             .peaks = weight.parts[1]->data,
                             .book = weight.parts[2]->data,
                             .blockSize = weight.layout.group,
                             .nestedPeaks = weight.part("weight.nested_absmax"),
                             .nestedBook = weight.part("weight.nested_quant_map"),
                             .nestedBlockSize = weight.layout.groupRows,
                             .nestedOffset = static_cast<float>(state.number("nested_offset").value_or(0))};
    const Shape shape = weight.shape.value_or(Shape());
    const std::uint64_t width = shape[1];
    return decodedData(shape, width, [parts, width](const Tile& tile) {
        const std::uint64_t first = tile.start[0] * width;
        return decodeFourBitRange(parts, first, first + elementsIn(tile));
    });
}

/// Whether the codes are one column, and each block of the `count` values has a peak.
bool fourBitPartsFit(const Module& module, const QuantizedWeight::Layout& layout, std::uint64_t count, bool isNested)
{
    const Shape& codes = module.shapeOf("weight");
    if (codes.empty() || elementCount(codes) != codes[0]) {
        return false;
    }
    const std::uint64_t blocks = dividedUp(count, layout.group);
    if (module.shapeOf("weight.absmax") != Shape{blocks} ||
        module.shapeOf("weight.quant_map") != Shape{nibbleBookSize}) {
        return false;
    }
    if (!isNested) {
        return true;
    }
    return module.dtypeOf("weight.absmax") == "U8" &&
           module.shapeOf("weight.nested_quant_map") == Shape{byteBookSize} &&
           module.shapeOf("weight.nested_absmax") == Shape{dividedUp(blocks, layout.groupRows)};
}

/// Takes the shape and the block sizes from the state, and checks the parts against them.
QuantizedWeight withState(QuantizedWeight weight, const Module& module, const Config& state, bool isNested)
{
    const auto size = [&](const char* key, std::int64_t usual) {
        constexpr std::int64_t largest = 1 << 30;
        return static_cast<std::uint64_t>(std::clamp<std::int64_t>(state.integer(key).value_or(usual), 1, largest));
    };
    const Shape shape = state.sizes("shape");
    const std::uint64_t count = elementCount(shape).value_or(0);
    if (shape.empty() || count == 0 || weight.parts[0]->bytes() != dividedUp(count, 2)) {
        return undecoded(std::move(weight),
                         "Its quant_state cannot be read, or gives a shape that its codes do not fill.");
    }

    weight.shape = shape;
    weight.layout = {.bits = 4, .groupRows = size("nested_blocksize", 256), .group = size("blocksize", 64)};
    for (const std::string& key : state.keys("")) {
        constexpr auto known = std::to_array<std::string_view>(
            {"quant_type", "blocksize", "dtype", "shape", "nested_blocksize", "nested_dtype", "nested_offset"});
        if (std::ranges::count(known, key) == 0) {
            return undecoded(std::move(weight),
                             "Its quant_state has the unknown setting " + abbreviated(key, 40) + ".");
        }
    }

    if (shape.size() != 2 || !fourBitPartsFit(module, weight.layout, count, isNested)) {
        return undecoded(std::move(weight), partsDoNotFit);
    }
    weight.decode = decodeFourBits;
    return weight;
}

std::optional<QuantizedWeight> recogniseBitsAndBytes(const Module& module)
{
    constexpr std::string_view fp4State = "weight.quant_state.bitsandbytes__fp4";
    constexpr std::string_view nf4State = "weight.quant_state.bitsandbytes__nf4";
    const bool isFp4 = module.find(fp4State) != nullptr;
    const std::string_view stateName = isFp4 ? fp4State : nf4State;
    if (!module.find("weight.absmax") && !module.find(stateName)) {
        return std::nullopt;
    }

    const std::string_view scheme = isFp4 ? "bnb-fp4" : "bnb-nf4";
    const bool isNested = module.dtypeOf("weight.absmax") == "U8" || module.find("weight.nested_absmax");
    QuantizedWeight weight = module.gather(scheme, {"weight", "weight.absmax", "weight.quant_map", stateName});
    if (isNested) {
        weight = module.gather(scheme, {"weight", "weight.absmax", "weight.quant_map", stateName,
                                        "weight.nested_absmax", "weight.nested_quant_map"});
    }
    if (weight.missing.empty()) {
        const Config state({}, module.bytesOf(stateName).value_or(""));
        weight = withState(std::move(weight), module, state, isNested);
    }
    module.requireMethod(weight, {"bitsandbytes", "bitsandbytes_4bit"});
    return weight;
}

} // namespace

bool holdsFourBitCodes(const Checkpoint& checkpoint, const Tensor& tensor)
{
    return checkpoint.find(tensor.name + ".absmax") != nullptr;
}

OrderedJson bitsAndBytesBlock(const QuantizedWeight& weight, const std::vector<std::string>& plainLinears)
{
    const bool hasFourBits = weight.layout.bits == 4;
    OrderedJson block{{"quant_method", "bitsandbytes"},
                      {"load_in_4bit", hasFourBits},
                      {"load_in_8bit", !hasFourBits},
                      {"llm_int8_skip_modules", plainLinears}};
    if (hasFourBits) {
        block["bnb_4bit_quant_type"] = weight.scheme == "bnb-fp4" ? "fp4" : "nf4";
        block["bnb_4bit_use_double_quant"] = weight.part("weight.nested_absmax") != nullptr;
        block["bnb_4bit_quant_storage"] = pythonNameOf(weight.parts.front()->dtype.value_or(DType::named("U8")));
    }
    return block;
}

const Family& bitsAndBytesFamily()
{
    static const Family family({.recognise = recogniseBitsAndBytes,
                                .tellingEndings = {"SCB"},
                                .listsOfPlainModules = {{"bitsandbytes", "llm_int8_skip_modules"}}});
    return family;
}

} // namespace shardwright::quant
