#pragma once

#include "shardwright/checkpoint/tensor_data.h"

/// Tensors that rearrange others, and read nothing until they are read.
namespace shardwright {

DataPtr slicedData(DataPtr data, Tile part);

/// One index of the first axis, without that axis.
DataPtr indexedData(DataPtr data, std::uint64_t index);

/// The same values in a shape that differs only by axes of size 1.
DataPtr dataWithUnitAxes(DataPtr data, Shape shape);

/// Tensors of one dtype and shape, along a new first axis.
DataPtr stackedData(std::vector<DataPtr> parts);

/// With the last two axes exchanged. The dtype has blocks of one element.
DataPtr transposedData(DataPtr data);

/// The same tensor, for a reader that walks down a few columns at a time. It reads wide bands and keeps the last few,
/// since a call to the system for each row of each tile would take ten times as long.
DataPtr columnBandedData(DataPtr data);

/// A tensor whose tiles `read` fills. It is never called for an empty tile.
DataPtr generatedData(DType dtype, Shape shape, std::function<void(const Tile&, std::span<std::byte>)> read);

} // namespace shardwright
