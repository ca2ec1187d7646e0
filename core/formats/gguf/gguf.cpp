#include "core/formats/gguf/gguf.h"

#include "core/formats/gguf/types.h"
#include "shardwright/base/byte_reader.h"
#include "shardwright/base/limits.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/formats/damage.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

namespace shardwright::gguf {
namespace {

/// `bits` is a value of any type but a string or an array.
std::string scalarText(const ValueType& type, std::uint64_t bits)
{
    if (type.name == "bool") {
        return bits != 0 ? "true" : "false";
    }
    if (type.name == "f64") {
        return fmt::format("{}", std::bit_cast<double>(bits));
    }
    if (type.name == "f32") {
        return fmt::format("{}", std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    }
    if (type.name.starts_with('i')) {
        return std::to_string(signExtended(bits, type.bytes));
    }
    return std::to_string(bits);
}

/// A short array is shown whole, and a long one by its length.
std::string arraySummary(const std::vector<std::string>& items)
{
    constexpr std::size_t mostShown = 8;
    constexpr std::size_t longestSummary = 200;
    if (items.size() > mostShown) {
        return countOf(items.size(), "item");
    }
    return "[" + abbreviated(join(items, ", "), longestSummary) + "]";
}

/// Reads the header from front to back: the counts, the metadata, and a record for each tensor.
class GgufReader {
public:
    GgufReader(const SourcePtr& source, std::uint64_t start)
        : m_source(source), m_start(start), m_end(source->size()), m_input({source, start, source->size() - start})
    {
    }

    std::uint64_t end() const { return m_end; }
    std::uint64_t paddedEnd() const { return m_start + padded(m_end - m_start); }

    FileContents read()
    {
        m_input.skip(magic.size());
        // Versions are small, so a large one is the only sign of the other byte order.
        constexpr std::uint64_t largestVersion = 0xFFFF;
        const std::string stored(m_input.take(4));
        m_bigEndian = decodeNumber(stored) > largestVersion;
        if (const std::uint64_t version = decodeNumber(stored, m_bigEndian); version != 2 && version != 3) {
            return {.findings = {
                        {.id = "not-weights",
                         .message = fmt::format(
                             "It is GGUF version {}. Shardwright, like llama.cpp, reads versions 2 and 3.", version),
                         .remedy = "Convert the model again with a current llama.cpp."}}};
        }

        const std::uint64_t tensors = count();
        for (std::uint64_t entries = count(); entries > 0; --entries) {
            readEntry();
        }
        std::vector<std::uint64_t> offsets;
        while (offsets.size() < tensors) {
            offsets.push_back(readTensorRecord());
        }
        placeTensors(offsets);
        return std::move(m_contents);
    }

private:
    std::uint64_t number(std::size_t bytes) { return m_input.number(bytes, m_bigEndian); }

    /// A number of things that the header goes on to hold.
    std::uint64_t count()
    {
        const std::uint64_t value = number(8);
        m_items += value;
        if (value > limits::ggufItems || m_items > limits::ggufItems) {
            throwCorrupt(*m_source,
                         fmt::format("Its header claims {}, more than any model has.", countOf(value, "item")));
        }
        return value;
    }

    std::string text()
    {
        const std::uint64_t length = number(8);
        if (length > limits::headerBytes || m_input.position() > limits::textBytes) {
            throwCorrupt(*m_source, fmt::format("Its header claims a string of {}.", formatBytes(length)));
        }
        return std::string(m_input.take(length));
    }

    const ValueType& valueType()
    {
        const std::uint64_t id = number(4);
        if (id >= valueTypes.size()) {
            throwCorrupt(*m_source, fmt::format("Its metadata has the unknown type {}.", id));
        }
        return valueTypes[id];
    }

    void readValue(const ValueType& type, MetadataEntry& entry, std::size_t depth)
    {
        entry.type = type.name;
        if (type.name == "array") {
            readArray(entry, depth);
        } else if (type.name == "string") {
            entry.value = text();
        } else {
            entry.value = scalarText(type, number(type.bytes));
        }
    }

    void readArray(MetadataEntry& entry, std::size_t depth)
    {
        if (depth > limits::nesting) {
            throwCorrupt(*m_source, "Its metadata nests arrays too deep.");
        }
        const ValueType& type = valueType();
        auto items = std::make_shared<std::vector<std::string>>();
        MetadataEntry item;
        for (std::uint64_t left = count(); left > 0; --left) {
            readValue(type, item, depth + 1);
            items->push_back(std::move(item.value));
        }
        entry.type = "array of " + std::string(type.name);
        entry.value = arraySummary(*items);
        entry.items = std::move(items);
    }

    void readEntry()
    {
        MetadataEntry entry{.key = text()};
        readValue(valueType(), entry, 0);
        if (entry.key == alignmentKey) {
            m_alignment = parseUnsigned(entry.value).value_or(0);
            if (m_alignment == 0 || entry.type != "u32") {
                throwCorrupt(*m_source, "Its general.alignment is not a positive u32.");
            }
        }
        m_contents.metadata.push_back(std::move(entry));
    }

    /// Returns the tensor's offset in the data.
    std::uint64_t readTensorRecord()
    {
        Tensor tensor{.name = text()};
        const std::uint64_t rank = number(4);
        if (rank > limits::rank) {
            throwCorrupt(*m_source,
                         fmt::format("Its tensor {} claims {} dimensions.", abbreviated(tensor.name, 64), rank));
        }
        Shape shape(rank);
        for (std::size_t axis = shape.size(); axis > 0; --axis) { // GGUF lists the innermost axis first.
            shape[axis - 1] = number(8);
        }
        tensor.shape = std::move(shape);
        const std::uint64_t type = number(4);
        if (type < tensorTypes.size()) {
            tensor.dtype = DType::find(tensorTypes[type]);
        }
        m_contents.tensors.push_back(std::move(tensor));
        return number(8);
    }

    std::uint64_t padded(std::uint64_t bytes) const { return (bytes + m_alignment - 1) / m_alignment * m_alignment; }

    void placeTensors(std::span<const std::uint64_t> offsets)
    {
        const std::uint64_t dataStart = m_start + padded(m_input.position());
        std::vector<std::string> malformed;
        std::vector<std::string> unread;
        std::uint64_t end = 0;
        std::map<std::uint64_t, std::uint64_t> startsByEnd; // The ranges that are taken so far.
        for (std::size_t i = 0; i < offsets.size(); ++i) {
            Tensor& tensor = m_contents.tensors[i];
            const bool hasSwappedBlocks = m_bigEndian && tensor.dtype && tensor.dtype->kind() == DType::Kind::Block;
            if (!tensor.dtype || !tensor.shape || hasSwappedBlocks) {
                unread.push_back(tensor.name);
                continue;
            }

            const DType dtype = *tensor.dtype;
            const Shape& shape = *tensor.shape;
            const MaybeSize last = checkedAdd(checkedAdd(dataStart, offsets[i]), tensor.bytes());
            const std::uint64_t first = dataStart + offsets[i];
            const auto next = startsByEnd.upper_bound(first);
            const bool overlaps = last && next != startsByEnd.end() && next->second < *last;
            const bool fillsBlocks = shape.empty() || shape.back() % dtype.blockElements() == 0;
            if (!last || overlaps || !fillsBlocks) {
                malformed.push_back(tensor.name);
                continue;
            }

            startsByEnd.emplace(*last, first);
            end = std::max(end, *last);
            if (*last <= m_source->size() || !m_bigEndian) {
                tensor.data = stridedData(dtype, shape, m_source, {first, rowMajorStrides(dtype, shape), m_bigEndian});
            }
        }

        if (!malformed.empty()) {
            m_contents.findings.push_back(corruptFinding(
                "These tensors overlap others, or their shapes do not fit their types: " + listSome(malformed) + ".",
                malformed));
        }
        if (end > m_source->size()) {
            markTruncated(m_contents, m_source->size(), end);
        } else if (malformed.empty() && unread.empty()) {
            m_end = std::max(end, dataStart);
        }
        if (!unread.empty()) {
            m_contents.findings.push_back(unreadTensorsFinding(
                "of a ggml type that is retired or newer than this release, or quantized and big-endian", unread));
        }
    }

    const SourcePtr& m_source;
    std::uint64_t m_start;
    std::uint64_t m_end;
    ByteReader m_input;
    FileContents m_contents;
    bool m_bigEndian = false;
    std::uint64_t m_alignment = defaultAlignment;
    std::uint64_t m_items = 0;
};

} // namespace

bool probe(std::string_view head)
{
    return head.starts_with(magic) && !looksLikeText(head);
}

Part readPartAt(const SourcePtr& source, std::uint64_t start)
{
    GgufReader reader(source, start);
    FileContents contents = reader.read();
    return {std::move(contents), reader.end(), reader.paddedEnd()};
}

} // namespace shardwright::gguf
