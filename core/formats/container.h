#pragma once

#include "core/formats/folder_listing.h"
#include "shardwright/base/error.h"
#include "shardwright/base/monitor.h"
#include "shardwright/formats/format.h"

namespace shardwright {

class Writer;

/// The kind of program whose tensor names and layout a checkpoint follows.
enum class Runtime : std::uint8_t {
    Python, ///< transformers, diffusers, vLLM, MLX and plain PyTorch.
    LlamaCpp,
    Mlc,
    Onnx,
};

/// A way to keep a checkpoint in files. Each is listed in containers.cpp, and fills in only the parts that apply.
struct Container {
    /// For a container whose files each hold whole tensors.
    struct File {
        /// The usual one first. They find candidates in a folder, but only the content decides what a file is.
        std::vector<std::string_view> extensions;
        /// Looks at the first `probeBytes` of a file.
        bool (*probe)(std::string_view head) = nullptr;
        /// Reads headers only. Reports what it can as findings, and throws if it can make nothing of the file.
        FileContents (*read)(const SourcePtr& source) = nullptr;
        /// Its loader is given one file, under any name, and finds the other shards by their numbers.
        bool isLoadedByName = false;
        /// People keep nothing but models under its extensions, whereas a .bin can be anything.
        bool holdsOnlyModels = false;
        /// A file is a single array, and so hardly a model.
        bool holdsOneTensor = false;
        /// The metadata entry whose items name the files beside it that hold some of its tensors' bytes.
        std::string_view dataFilesEntry;
        /// Holds the files that were found by their names against what they say of their set. Null if they say nothing.
        void (*checkParts)(Checkpoint& opened) = nullptr;
    };

    using OpenFolder = std::function<Checkpoint(const Path&)>;

    /// For a container that is a folder, with a manifest that describes the other files.
    struct Folder {
        bool (*isManifest)(std::string_view file) = nullptr;
        /// The manifest that a loader would take. Empty if there is none.
        std::string (*findManifest)(const FolderListing& listing) = nullptr;
        /// Null if the manifest is read as text. `openFolder` opens a subfolder as a checkpoint of its own.
        Checkpoint (*read)(const Path& manifest, const OpenFolder& openFolder) = nullptr;
        /// Whether the file is one of those that mean nothing without the manifest.
        bool (*isRawShard)(std::string_view file) = nullptr;
        /// The error for a folder that has such files and no manifest.
        Problem lostManifest;
        /// Its weights are other containers' files, in subfolders.
        bool holdsComponents = false;
        /// The other files in the folder belong to the checkpoint, even if the user opens only the manifest.
        bool hasCompanions = false;
        /// Each process of a training run wrote some of its files.
        bool isOfRanks = false;
    };

    /// For the files that the processes of a training run each save for themselves.
    struct Ranks {
        bool (*isRankFile)(std::string_view file) = nullptr;
        /// Joins all such files in the folder. Gives nothing if there is one, and it is a whole model. Throws
        /// `Unsupported` if it is not known how they fit together.
        std::optional<Checkpoint> (*join)(const FolderListing& listing, const Monitor& monitor) = nullptr;
    };

    /// For a container that is read from decoded text.
    struct Text {
        bool (*probe)(std::string_view text) = nullptr;
        Checkpoint (*read)(const std::string& text, const Path& path) = nullptr;
        /// The text itself holds the configs and the list of shards, so those are no files to look for.
        bool isSelfContained = false;
    };

    /// As in `Checkpoint::format`.
    std::string_view id;
    std::string_view title;
    File file;
    Folder folder;
    Ranks ranks;
    Text text;
    Runtime runtime = Runtime::Python;
    /// Loading it in Python can run code.
    bool canRunCode = false;
    /// A quantized weight is one tensor, whose dtype says all about it.
    bool hasBlockTypes = false;
    /// Null if it is only read.
    const Writer* writer = nullptr;

    /// Whether a save can take the place of its files.
    bool isReplaceable() const { return writer || folder.holdsComponents; }
};

std::span<const Container* const> containers();

/// One without any abilities if the id is unknown.
const Container& containerNamed(std::string_view id);
const Container& containerOf(const Checkpoint& checkpoint);

/// The one that a save chooses when nothing speaks for another.
const Container& usualContainer();

/// The format of a copy that is meant to mend the checkpoint: the usual one in place of any that can run code.
/// Empty if the checkpoint's own will do.
std::string saferFormatFor(const Checkpoint& checkpoint);

/// The files that hold bytes of the checkpoint's tensors and are no shards, as ONNX's external data does.
std::vector<std::string> dataFilesOf(const Checkpoint& checkpoint);

/// Each of these gives null if no container fits.
const Container* containerForContent(std::string_view head);
const Container* containerForExtension(std::string_view extension);
const Container* containerForManifest(std::string_view file);
const Container* containerForRawShard(std::string_view file);
const Container* containerForRank(std::string_view file);

} // namespace shardwright
