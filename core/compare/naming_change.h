#pragma once

#include "shardwright/analysis/suggestions.h"

namespace shardwright {

/// The way from one library's names and layout for a model to another library's.
struct NamingChange {
    /// As in "This is ViT with the names of timm, and the model has those of transformers."
    std::string summary;
    /// What else has to agree for the same results. Empty if nothing has to.
    std::string note;
    Suggestion fix;
    /// Those of the fix's renames that leave the values as they are. At most one matches a key.
    std::vector<InferredRule> rules;
    /// The old and the new name of each tensor that the rules match.
    std::vector<std::pair<std::string, std::string>> renames;
    /// The same for the other tensors that change. One that is cut or joined has a pair for each part.
    std::vector<std::pair<std::string, std::string>> reshapes;
    /// The inner dictionary that the fix takes the tensors out of, with its dot. Usually empty.
    std::string leftSection;
    CheckpointPtr result;
};

/// Nothing unless both sides have known namings of one model, and the change gives the keys that are wanted. A
/// head may be left over on either side, and a further part in the checkpoint.
std::optional<NamingChange> findNamingChange(const CheckpointPtr& checkpoint, std::span<const KeyFacts> wanted,
                                             const Monitor& monitor);

} // namespace shardwright
