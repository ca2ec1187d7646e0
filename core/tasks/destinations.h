#pragma once

#include "shardwright/edit/recipe.h"

/// The programs that a model can be made ready for.
namespace shardwright {

/// Those that read any of the schemes which suit the checkpoint, by the names that `Scheme::loaders` has.
std::vector<std::string> quantizedDestinationsOf(const Checkpoint& checkpoint);

/// What a scheme or a preset would do to a whole checkpoint.
struct SchemeOutcome {
    std::string scheme;
    MaybeSize bytes;
    /// The root mean square of the quantized weights' relative errors, each weighted by its size.
    std::optional<double> error;
    /// A sentence if it cannot be used, or has a warning.
    std::string remark;
};

SchemeOutcome tryScheme(const CheckpointPtr& checkpoint, const std::string& scheme, const Monitor& monitor);

/// The names of the programs that `planExport` knows.
std::vector<std::string> exportDestinations();

struct ExportPlan {
    /// Empty if nothing has to change.
    Recipe steps;
    /// What is left to do or to know.
    std::string remark;
    /// The format to save in, if no step is needed. Empty for the one that it has.
    std::string format;
};

/// The fixes that lose nothing, and then what the program needs.
ExportPlan planExport(const CheckpointPtr& checkpoint, std::string_view destination, const Monitor& monitor);

} // namespace shardwright
