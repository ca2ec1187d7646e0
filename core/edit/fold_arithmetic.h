#pragma once

#include "shardwright/checkpoint/tensor.h"

/// The weights that torch computes from a layer's parts. Each has the dtype and the shape of `values`, and reads
/// nothing until it is read.
namespace shardwright::folding {

/// The remedy for a layer whose weight cannot be worked out here.
inline constexpr const char* leaveLayerOut =
    "Leave this layer out, and compute its weight with the code that trained it.";

/// `lengths` has one element for each index of `axis`, or a single one for the whole tensor.
DataPtr weightNormed(const DataPtr& values, const DataPtr& lengths, std::size_t axis);

/// `left` runs along one of the `axes`, and `right` along all the other axes. Of several, it takes the one for which
/// the two are singular vectors. If there is none, reading it throws.
DataPtr spectralNormed(const Tensor& weight, const DataPtr& left, const DataPtr& right, std::vector<std::size_t> axes);

DataPtr masked(const DataPtr& values, const DataPtr& mask);

} // namespace shardwright::folding
