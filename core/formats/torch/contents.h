#pragma once

#include "shardwright/formats/format.h"
#include "shardwright/formats/torch/rebuild.h"

namespace shardwright::torch {

/// Where a file keeps the bytes that its pickle refers to.
struct Storages {
    const ByteSource& source;
    std::function<std::optional<ByteRange>(const StorageId&)> find;
    bool bigEndian = false;
    /// False if the file is known to be cut off, so that a missing storage is no news.
    bool reportsAbsence = true;
};

/// Walks a pickled value. Tensors are named by their keys and indexes, joined with dots; the rest is metadata.
FileContents collectContents(const pickle::Value& root, const pickle::Reader& reader, const Storages& storages);

} // namespace shardwright::torch
