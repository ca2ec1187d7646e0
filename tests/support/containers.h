#pragma once

#include "support/fixtures.h"

/// Zip archives and pickles, written by hand from their specifications.
namespace shardwright::test {

using Members = std::vector<std::pair<std::string, std::string>>;

enum class ZipStyle : std::uint8_t { Stored, Deflated, Zip64 };

std::string zipOf(const Members& members, ZipStyle style = ZipStyle::Stored);

/// Each returns the opcodes that push one value.
namespace py {

std::string text(std::string_view value);
std::string integer(std::uint64_t value);
std::string tuple(const Names& items);
std::string sizes(const Shape& shape);
std::string list(const Names& items);
/// The keys are strings.
std::string dict(const Members& entries);
std::string global(std::string_view module, std::string_view name);
std::string call(std::string_view module, std::string_view name, const Names& arguments);
std::string object(std::string_view module, std::string_view name, const Members& attributes);
/// A view of F32 elements in a storage of `count`.
std::string tensor(std::string_view key, std::uint64_t count, const Shape& shape, const Shape& strides,
                   std::uint64_t offset = 0);
/// A whole pickle of protocol 2.
std::string dump(const std::string& value);

} // namespace py

/// As `torch.save` writes it.
std::string torchArchive(const std::string& value, const Members& storages, ZipStyle style = ZipStyle::Stored);

} // namespace shardwright::test
