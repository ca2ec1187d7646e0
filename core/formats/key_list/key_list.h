#pragma once

#include "shardwright/formats/format.h"

namespace shardwright {

/// Reads decoded text with one key a line, as scripts print them: perhaps quoted, perhaps with a shape and a dtype
/// after each, perhaps as a Python or JSON list. Throws, naming the line, if it is something else.
FileContents readKeyList(std::string_view text, const std::string& file);

} // namespace shardwright
