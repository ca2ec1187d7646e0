#include "shardwright/base/byte_source.h"

#include "shardwright/base/error.h"
#include "shardwright/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace shardwright {
namespace {

class MemorySource final : public ByteSource {
public:
    MemorySource(std::string name, std::string bytes) : m_name(std::move(name)), m_bytes(std::move(bytes)) {}

    std::string name() const override { return m_name; }
    std::uint64_t size() const override { return m_bytes.size(); }

private:
    void readInside(std::uint64_t offset, std::span<std::byte> out) const override
    {
        std::memcpy(out.data(), m_bytes.data() + offset, out.size());
    }

    std::string m_name;
    std::string m_bytes;
};

} // namespace

void ByteSource::requireInside(std::uint64_t offset, std::uint64_t count) const
{
    if (offset > size() || count > size() - offset) {
        throw Error({.code = ErrorCode::NoData,
                     .cause = fmt::format("It ends at byte {}, but {} are needed at byte {}.", groupDigits(size()),
                                          countOf(count, "byte"), groupDigits(offset)),
                     .file = name(),
                     .remedy = "Download or copy the file again."});
    }
}

void ByteSource::read(std::uint64_t offset, std::span<std::byte> out) const
{
    requireInside(offset, out.size());
    if (!out.empty()) {
        readInside(offset, out);
    }
}

std::string ByteSource::readString(std::uint64_t offset, std::uint64_t count) const
{
    requireInside(offset, count);
    constexpr std::size_t parserPadding = 64; // Spare capacity lets simdjson parse the string without a copy.
    std::string bytes;
    bytes.reserve(count + parserPadding);
    bytes.resize(count);
    read(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
}

std::string ByteSource::readHead(std::uint64_t count) const
{
    return readString(0, std::min(count, size()));
}

std::string ByteSource::readAll(std::uint64_t limit) const
{
    if (size() > limit) {
        throw Error({.code = ErrorCode::TooLarge,
                     .cause = fmt::format("It is {}, and the limit for this kind of file is {}.", formatBytes(size()),
                                          formatBytes(limit)),
                     .file = name(),
                     .remedy = "Check that it is the file you meant."});
    }
    return readString(0, size());
}

SourcePtr memorySource(std::string name, std::string bytes)
{
    return std::make_shared<MemorySource>(std::move(name), std::move(bytes));
}

} // namespace shardwright
