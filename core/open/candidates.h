#pragma once

#include "core/formats/container.h"
#include "shardwright/checkpoint/checkpoint.h"
#include "shardwright/formats/file_names.h"

/// Which of the things in a folder are checkpoints, and which of those a loader would take.
namespace shardwright {

/// One of the things in a folder that are checkpoints.
struct Candidate {
    enum class Kind : std::uint8_t {
        File,
        Index,    ///< Or a manifest that is read as text.
        Manifest, ///< Its container reads the folder.
        Shards,   ///< Numbered shards that have no index. `file` is the first that exists.
        Folder,
        Ranks, ///< The files of a training run's processes. `file` is the first that exists.
    };

    Kind kind = Kind::File;
    std::string file;
};

/// Best first, in the order that transformers tries them.
std::vector<Candidate> findCandidates(const FolderListing& listing);
/// Only those that are files, going by nothing but their names. The folder need not exist.
std::vector<Candidate> candidatesByName(const FolderListing& listing);

/// Says what the folder holds instead.
[[noreturn]] void throwNoWeights(const FolderListing& listing);

/// Whether a trainer gives this name to what it saves on the way.
bool isStepFolder(const std::string& name);

/// Whether the name is that of a single array, such as an .npy file, and so hardly a model's.
bool namesOneTensor(const WeightsName& name);

/// Reports it if the subfolder that was opened for the folder is less than the user will think.
void checkChoiceOfSubfolder(Checkpoint& checkpoint, const FolderListing& listing, const std::string& chosen);

} // namespace shardwright
