#pragma once

#include <cerrno>
#include <string>
#include <string_view>

namespace shardwright {

[[noreturn]] void throwSystemError(std::string_view action, const std::string& file, int number = errno);

/// Closes the descriptors that sources keep for later. They open their files again when they are next read.
void closeIdleFiles();

} // namespace shardwright
