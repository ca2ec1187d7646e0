#pragma once

#include "shardwright/formats/format.h"

namespace shardwright::gguf {

bool probe(std::string_view head);
FileContents read(const SourcePtr& source);

} // namespace shardwright::gguf
