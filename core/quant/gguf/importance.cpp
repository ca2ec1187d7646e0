#include "core/quant/gguf/importance.h"

#include "core/formats/gguf/gguf.h"
#include "core/formats/gguf/split.h"
#include "shardwright/base/byte_reader.h"
#include "shardwright/base/error.h"
#include "shardwright/base/limits.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/numeric/values.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::quant {
namespace {

constexpr std::string_view howToMakeImatrix = "Make one with llama-imatrix, from a GGUF of this model.";

} // namespace

ImportanceMatrix::ImportanceMatrix(const SourcePtr& source) : m_file(source->name())
{
    if (source->readHead(4) == "GGUF") {
        readGguf(source);
    } else {
        readOlderFormat(source);
    }
    if (m_entries.empty()) {
        refuse("It is no importance matrix, or it is empty.");
    }
}

void ImportanceMatrix::refuse(const std::string& cause) const
{
    throw Error({.cause = cause, .file = m_file, .remedy = std::string(howToMakeImatrix)});
}

void ImportanceMatrix::readGguf(const SourcePtr& source)
{
    const FileContents contents = gguf::read(source);
    if (!contents.findings.empty()) {
        refuse(contents.findings.front().message);
    }
    std::map<std::string_view, DataPtr> byName;
    for (const Tensor& tensor : contents.tensors) {
        byName[tensor.name] = tensor.data;
    }
    constexpr std::string_view ending = ".in_sum2";
    const auto isFloats = [](const DataPtr& data) {
        return data && data->dtype().name() == "F32" && data->plainRange();
    };
    for (const Tensor& sums : contents.tensors) {
        if (!sums.name.ends_with(ending)) {
            continue;
        }
        const std::string name = sums.name.substr(0, sums.name.size() - ending.size());
        const auto counts = byName.find(name + ".counts");
        if (counts == byName.end() || !isFloats(sums.data) || !isFloats(counts->second)) {
            refuse(fmt::format("It lacks the F32 sums or counts of {}.", name));
        }
        m_entries[name] = {sums.data->plainRange().value_or(ByteRange()), counts->second};
    }
    for (const MetadataEntry& entry : contents.metadata) {
        if (entry.key == "imatrix.datasets" && entry.items && !entry.items->empty()) {
            m_records.push_back({"quantize.imatrix.dataset", entry.items->front(), "string"});
        } else if (entry.key == "imatrix.chunk_count" && entry.type == "u32") {
            m_records.push_back({"quantize.imatrix.chunks_count", entry.value, "u32"});
        }
    }
}

/// A count of entries. Each is a name with its length, a count of calls, and floats with their count.
void ImportanceMatrix::readOlderFormat(const SourcePtr& source)
{
    constexpr std::uint64_t mostEntries = 1'000'000;
    ByteReader input(wholeOf(source));
    const auto takeCount = [&](std::uint64_t most, std::uint64_t bytesOfEach) {
        const bool isThere = input.remaining() >= 4;
        const std::uint64_t count = isThere ? input.number(4) : 0;
        if (!isThere || count > most || count * bytesOfEach > input.remaining()) {
            refuse("It is no importance matrix, or it is cut off.");
        }
        return count;
    };
    for (std::uint64_t left = takeCount(mostEntries, 12); left > 0; --left) {
        const std::string name(input.take(takeCount(limits::keyBytes, 1)));
        const std::uint64_t calls = std::max<std::uint64_t>(takeCount(INT32_MAX, 0), 1);
        const std::uint64_t bytes = takeCount(INT32_MAX, sizeof(float)) * sizeof(float);
        m_entries[name] = {.sums = {source, input.position(), bytes}, .count = static_cast<float>(calls)};
        input.skip(bytes);
    }
}

DataPtr ImportanceMatrix::of(const std::string& name, const Shape& shape) const
{
    const auto found = m_entries.find(name);
    if (found == m_entries.end() || shape.size() < 2 || shape.size() > 3) {
        return nullptr;
    }
    const Entry& entry = found->second;
    const DType floats = DType::named("F32");
    const Shape wanted{shape.size() == 3 ? shape.front() : 1, shape.back()};
    const bool countsFit = !entry.counts || elementCount(entry.counts->shape()) == wanted.front();
    if (byteCount(floats, wanted) != entry.sums.size || !countsFit) {
        throw Error({.cause = fmt::format("It has {} figures for this weight of {}, so it is of another model.",
                                          entry.sums.size / sizeof(float), formatShape(shape)),
                     .file = m_file,
                     .tensor = name,
                     .remedy = std::string(howToMakeImatrix)});
    }

    const DataPtr sums = plainData(floats, wanted, entry.sums.source, entry.sums.offset);
    return computedData(floats, wanted, [sums, entry, name, file = m_file](const Tile& tile) {
        Buffer<float> figures = readFloats(*sums, tile);
        std::vector<float> counts(sums->shape().front(), entry.count);
        if (entry.counts) {
            std::ranges::copy(readFloats(*entry.counts, wholeTile(entry.counts->shape())), counts.begin());
        }
        for (std::uint64_t row = 0; row < tile.extent.front(); ++row) {
            const float count = counts[tile.start.front() + row];
            for (float& figure : std::span(&figures[row * tile.extent.back()], tile.extent.back())) {
                figure = count > 0 ? figure / count : 1; // An expert may have seen no input.
            }
        }
        if (!std::ranges::all_of(figures, [](float figure) { return figure >= 0 && std::isfinite(figure); })) {
            throw Error({.cause = "Its importance is negative or not finite.",
                         .file = file,
                         .tensor = name,
                         .remedy = std::string(howToMakeImatrix)});
        }
        return figures;
    });
}

std::vector<MetadataEntry> ImportanceMatrix::records() const
{
    std::vector<MetadataEntry> all{{"quantize.imatrix.file", Path(m_file).filename().string(), "string"},
                                   {"quantize.imatrix.entries_count", std::to_string(m_entries.size()), "u32"}};
    all.insert(all.end(), m_records.begin(), m_records.end());
    return all;
}

} // namespace shardwright::quant
