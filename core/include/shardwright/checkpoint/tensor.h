#pragma once

#include "shardwright/checkpoint/tensor_data.h"

namespace shardwright {

struct Tensor;
using TensorPtr = std::shared_ptr<const Tensor>;

/// One stored tensor. What its source does not tell stays empty: a key list gives only names.
struct Tensor {
    std::string name;
    std::optional<DType> dtype;
    std::optional<Shape> shape;
    /// A position in `Checkpoint::shards`.
    std::optional<std::uint32_t> shard;
    /// Null if the values are absent or damaged.
    DataPtr data;
    /// The tensor as it was opened, if a step has changed it since.
    TensorPtr original;

    /// Floats of 16 bits or more, which are values as they stand and never codes.
    bool holdsWideFloats() const { return dtype && dtype->kind() == DType::Kind::Float && dtype->blockBytes() > 1; }

    MaybeSize elements() const
    {
        if (!shape) {
            return std::nullopt;
        }
        return elementCount(*shape);
    }

    MaybeSize bytes() const
    {
        if (!dtype || !shape) {
            return std::nullopt;
        }
        return byteCount(*dtype, *shape);
    }
};

/// A tensor whose dtype and shape are those of its data.
inline Tensor tensorOf(std::string name, const DataPtr& data)
{
    return {.name = std::move(name), .dtype = data->dtype(), .shape = data->shape(), .data = data};
}

} // namespace shardwright
