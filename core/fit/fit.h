#pragma once

#include "core/model/identity.h"

namespace shardwright {

struct NamedShape {
    std::string name;
    /// Empty if it is not known.
    std::optional<Shape> shape;
};

struct Misshapen {
    std::string name;
    Shape stored;
    Shape wanted;
};

/// What a class's loader would make of a checkpoint's tensors. A quantized weight counts as the plain one that it
/// stands for.
struct Fit {
    /// The loader would make these up.
    std::vector<NamedShape> missing;
    /// It would drop these, though they belong to modules that the model has.
    std::vector<NamedShape> unexpected;
    /// It would raise for these.
    std::vector<Misshapen> misshapen;
    /// It would make these up, and the model's outputs do not depend on them.
    std::vector<std::string> harmlesslyMissing;
    /// It would drop these, which belong to another head or another part.
    std::vector<NamedShape> spare;
    /// The checkpoint is the body alone, without its prefix. The head is not counted as missing then.
    bool isBodyAlone = false;
    /// How many tensors have a place, and how many of those have no shape to compare.
    std::size_t placed = 0;
    std::size_t withoutShape = 0;
    /// These have a place, and the catalogue does not know which shape it takes.
    std::vector<std::string> ofUnknownShape;

    std::size_t faultCount() const { return missing.size() + unexpected.size() + misshapen.size(); }
};

Fit fitOf(const Checkpoint& checkpoint, const KnownClass& known);

} // namespace shardwright
