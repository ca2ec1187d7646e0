#pragma once

#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

/// One weight of a model, stored as codes and scales. It points into its checkpoint.
struct QuantizedWeight {
    /// The names of the parts start with it.
    std::string_view module;
    /// "awq", "mlx-4bit", or only the family where the names are all that is known.
    std::string_view scheme;
    /// The codes come first, unless they are missing.
    std::vector<TensorPtr> parts;
    /// The endings of the parts that it needs and does not have.
    std::vector<std::string_view> missing;
    /// The shape of the decoded values. Empty if it is not known.
    std::optional<Shape> shape;
    /// Every part has one row for each row of the weight, so they can be cut and joined together.
    bool isRowWise = false;
    /// Its plain form is called as the module is, with no `.weight`.
    bool isBare = false;

    /// What the scheme's decoder needs to know.
    struct Layout {
        unsigned bits = 0;
        std::uint64_t groupRows = 1;
        std::uint64_t group = 0;
        int zeroOffset = 0;
        bool isTransposed = false;
        /// The config does not rule out that columns belong to groups out of turn.
        bool mayHaveActOrder = false;
    } layout;
    /// Null if the values cannot be read.
    DataPtr (*decode)(const QuantizedWeight&) = nullptr;

    /// Where one of the parts lies in the checkpoint's tensors.
    std::size_t positionOf(const TensorPtr& part, const Checkpoint& checkpoint) const;
    /// Where the part by which the weight was found lies in the checkpoint's tensors. The others are near it.
    std::size_t position = 0;

    /// The name that the weight would have if it were plain.
    std::string name() const;
    /// The data of the part whose name ends so. Null if there is none.
    DataPtr part(std::string_view ending) const;
    /// As F32. Null if a part or its data is absent, or the scheme is one that we only recognise.
    DataPtr values() const;

    /// If there is no decoder, a sentence that says which of its settings or parts is not understood.
    std::string whyUndecoded;
    /// If there is one, a sentence that says what it takes for granted because no file tells. Usually empty.
    std::string assumption;
    /// The parts are those of a Linear, which its quantizer has put in the place of GPT-2's Conv1D. `shape` and
    /// `values` are the Conv1D's, and so transposed.
    bool isOfConv1d = false;
};

/// In the order of the checkpoint. Each module is judged by itself, since checkpoints mix schemes.
std::vector<QuantizedWeight> findQuantized(const Checkpoint& checkpoint);

/// A tensor as the model sees it: a stored one, or a quantized weight.
struct LogicalTensor {
    std::string name;
    std::optional<Shape> shape;
    /// The tensor itself, or the first part.
    TensorPtr stored;
    /// Empty if it is plain.
    std::string_view scheme;
    /// Null if they cannot be read.
    DataPtr values;
    /// It is a part of a quantized weight that is not decoded, so its numbers are not the model's.
    bool isUndecodedPart = false;
};

/// Warnings that name the weights which are not decoded, and those that are decoded on an assumption.
std::vector<std::string> doubtsAbout(std::span<const QuantizedWeight> weights);

/// In natural order.
std::vector<LogicalTensor> logicalTensors(const Checkpoint& checkpoint);

} // namespace shardwright
