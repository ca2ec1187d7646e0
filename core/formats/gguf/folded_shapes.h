#pragma once

#include "shardwright/checkpoint/checkpoint.h"

#include <map>

namespace shardwright::gguf {

/// ComfyUI's converter folds a weight into rows of 256, so that it can be quantized, and keeps its true shape in the
/// metadata. No other format has a place for that.
class FoldedShapes {
public:
    explicit FoldedShapes(const Checkpoint& checkpoint);

    /// Nothing unless the tensor was folded in its file, and still has that shape.
    std::optional<Shape> trueShapeOf(const Tensor& tensor) const;

private:
    /// By the tensors' names in the file.
    std::map<std::string, Shape> m_shapes;
};

/// The values of a folded matrix in its true shape. Each element has bytes of its own.
DataPtr unfoldedData(DataPtr folded, Shape shape);

} // namespace shardwright::gguf
