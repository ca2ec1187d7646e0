#pragma once

#include "core/model/known_class.h"
#include "shardwright/analysis/explain.h"

namespace shardwright::logs {

/// A key of the checkpoint, and what the loader made of it.
struct StoredKey {
    enum class Fate : std::uint8_t {
        Refused,
        Accepted,
        Undecided, ///< The log does not tell.
        Respelt,   ///< It was refused, and the log has it under the name that the loader gave it.
        Implied,   ///< Neither the log nor a file names it, but it lies between layers that the log does name.
    };

    std::string name;
    Fate fate = Fate::Undecided;
    /// Its shape in the file. Null if that is not known.
    const Shape* shape = nullptr;
    /// Set if the loader found another shape in the model.
    const Shape* modelShape = nullptr;

    /// Whether the model has a place of this name.
    bool isLoaded() const { return fate == Fate::Accepted || fate == Fate::Implied; }
};

/// The checkpoint and the model, as far as a log and the file together show them. It points into both.
struct Sides {
    /// The inner dictionary that was handed to the loader, as in "state_dict.". The names below are without it.
    std::string scope;
    std::vector<StoredKey> stored;
    /// The keys that the model missed, by the names that a file must have for them.
    std::vector<std::string> wanted;
    /// Refused names that stand for dictionaries and counters, and not for tensors.
    std::vector<std::string> containers;
    /// Null if there is none, or if it is not the one that the log speaks of.
    const Checkpoint* checkpoint = nullptr;
    /// The class that the checkpoint's config describes. Null unless all that the log tells of the model agrees with
    /// it.
    KnownClassPtr model;

    /// The shape that a wanted key must have. Null if it is not known.
    const Shape* shapeWantedFor(std::string_view name) const;
};

/// The checkpoint as the loader saw it, or else as much of it as the log shows.
CheckpointPtr checkpointIn(const Sides& sides);

/// Sets what the log says against the checkpoint, which may be null.
Sides sidesOf(const LoaderLog& log, const Checkpoint* checkpoint);

} // namespace shardwright::logs
