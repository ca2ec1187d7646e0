#pragma once

#include "shardwright/analysis/explain.h"

/// llama.cpp's converter and Ollama turn a model into a GGUF, which Shardwright can do in their place.
namespace shardwright::logs {

/// Whether the log is about a GGUF that was made from this checkpoint, and so has other names than it.
bool isAboutConvertedCopy(const LoaderLog& log, const Checkpoint& checkpoint);

/// Adds Shardwright's own conversion to the first cause, if the other converter failed on a model that it takes.
void offerOwnConversion(Explanation& answer, const Checkpoint& checkpoint, const Monitor& monitor);

} // namespace shardwright::logs
