#pragma once

#include "shardwright/formats/format.h"

namespace shardwright::numpy {

bool probeNpy(std::string_view head);
/// The tensor is named by the file's stem.
FileContents readNpy(const SourcePtr& source);

bool probeNpz(std::string_view head);
FileContents readNpz(const SourcePtr& source);

} // namespace shardwright::numpy
