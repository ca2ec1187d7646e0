#include "support/containers.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>

namespace shardwright::test {
namespace {

/// Qt wraps deflate in a length, zlib's header and a checksum.
std::string rawDeflate(const std::string& bytes)
{
    return qCompress(QByteArray::fromStdString(bytes)).mid(6).chopped(4).toStdString();
}

} // namespace

std::string zipOf(const Members& members, ZipStyle style)
{
    const bool is64 = style == ZipStyle::Zip64;
    const auto le = littleEndian;
    std::string body;
    std::string directory;
    for (const auto& [name, bytes] : members) {
        const std::string stored = style == ZipStyle::Deflated ? rawDeflate(bytes) : bytes;
        const std::string method = le(20, 2) + le(0, 2) + le(style == ZipStyle::Deflated ? 8 : 0, 2) + le(0, 4);
        const std::string extra =
            is64 ? le(1, 2) + le(24, 2) + le(bytes.size(), 8) + le(stored.size(), 8) + le(body.size(), 8) : "";
        const auto size = [&](std::uint64_t value) { return le(is64 ? 0xFFFFFFFF : value, 4); };
        directory += "PK\1\2" + le(20, 2) + method +
                     le(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()), 4) +
                     size(stored.size()) + size(bytes.size()) + le(name.size(), 2) + le(extra.size(), 2) + le(0, 10) +
                     size(body.size()) + name + extra;
        // As in torch's files, the local header has no sizes, and padding that the directory does not know of.
        body += "PK\3\4" + method + le(0, 12) + le(name.size(), 2) + le(7, 2) + name + "FB" + le(3, 2) + "ZZZ" + stored;
    }
    std::string end;
    if (is64) {
        end = "PK\6\6" + le(44, 8) + le(0, 12) + le(members.size(), 8) + le(members.size(), 8) +
              le(directory.size(), 8) + le(body.size(), 8) + "PK\6\7" + le(0, 4) +
              le(body.size() + directory.size(), 8) + le(1, 4);
    }
    return body + directory + end + "PK\5\6" + le(0, 4) + le(members.size(), 2) + le(members.size(), 2) +
           le(directory.size(), 4) + le(is64 ? 0xFFFFFFFF : body.size(), 4) + le(0, 2);
}

std::string py::text(std::string_view value)
{
    return "X" + littleEndian(value.size(), 4) + std::string(value);
}

std::string py::integer(std::uint64_t value)
{
    return "\x8a\x08" + littleEndian(value, 8);
}

std::string py::tuple(const Names& items)
{
    return "(" + join(items, "") + "t";
}

std::string py::sizes(const Shape& shape)
{
    Names items;
    std::ranges::transform(shape, std::back_inserter(items), integer);
    return tuple(items);
}

std::string py::list(const Names& items)
{
    return "](" + join(items, "") + "e";
}

std::string py::dict(const Members& entries)
{
    std::string opcodes = "}(";
    for (const auto& [key, value] : entries) {
        opcodes += text(key) + value;
    }
    return opcodes + "u";
}

std::string py::global(std::string_view module, std::string_view name)
{
    return fmt::format("c{}\n{}\n", module, name);
}

std::string py::call(std::string_view module, std::string_view name, const Names& arguments)
{
    return global(module, name) + tuple(arguments) + "R";
}

std::string py::object(std::string_view module, std::string_view name, const Members& attributes)
{
    return global(module, name) + ")\x81" + dict(attributes) + "b";
}

std::string py::tensor(std::string_view key, std::uint64_t count, const Shape& shape, const Shape& strides,
                       std::uint64_t offset)
{
    const std::string storage =
        tuple({text("storage"), global("torch", "FloatStorage"), text(key), text("cuda:0"), integer(count)}) + "Q";
    return call(
        "torch._utils", "_rebuild_tensor_v2",
        {storage, integer(offset), sizes(shape), sizes(strides), "\x89", call("collections", "OrderedDict", {})});
}

std::string py::dump(const std::string& value)
{
    return "\x80\x02" + value + ".";
}

std::string torchArchive(const std::string& value, const Members& storages, ZipStyle style)
{
    Members members{{"old-name/data.pkl", py::dump(value)}, {"old-name/version", "3\n"}};
    for (const auto& [key, bytes] : storages) {
        members.emplace_back("old-name/data/" + key, bytes);
    }
    return zipOf(members, style);
}

} // namespace shardwright::test
