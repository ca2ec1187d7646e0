#include "core/edit/adapter_folder.h"

#include "core/model/tokenizer.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::lora {
namespace {

/// Files that only hold the vocabulary. They are overruled by the others, and some converters need them.
bool isVocabularySource(std::string_view file)
{
    return holdsVocabulary(file) && file != "tokenizer.json";
}

/// Whether the files make a tokenizer without any of the base's.
bool isWholeTokenizer(const std::vector<std::string>& files)
{
    const bool hasSettings = std::ranges::count(files, "tokenizer_config.json") > 0;
    return hasSettings && std::ranges::any_of(files, holdsVocabulary);
}

/// The save no longer copies or writes the checkpoint's own file of this name.
void forgetFile(Checkpoint& checkpoint, const std::string& file)
{
    const std::size_t erased = std::erase(checkpoint.sideFiles, file);
    if (erased > 0) {
        checkpoint.adoptedFiles.push_back(file);
    }
    std::erase_if(checkpoint.configs, [&](const Config& config) { return config.file() == file; });
}

} // namespace

void leaveOutAdapterFiles(Surgery& surgery)
{
    Checkpoint& after = surgery.after();
    std::vector<std::string> files;
    std::ranges::copy_if(after.sideFiles, std::back_inserter(files), isAdapterFile);
    if (files.empty()) {
        return;
    }
    std::erase_if(after.sideFiles, isAdapterFile);
    after.otherWeights.insert(after.otherWeights.end(), files.begin(), files.end());
    surgery.note("The adapter in the model's own folder is left out, or transformers would apply it on top.");
}

void saveAsAdapterFile(Checkpoint& checkpoint, std::string_view stem)
{
    auto extras = std::make_shared<CheckpointExtras>(*checkpoint.extras);
    extras->adapterFileStem = stem;
    checkpoint.extras = std::move(extras);
}

void takeTokenizer(Surgery& surgery, const Checkpoint& adapter)
{
    std::vector<std::string> files;
    std::ranges::copy_if(adapter.sideFiles, std::back_inserter(files), isTokenizerFile);
    Checkpoint& after = surgery.after();
    if (files.empty() || adapter.folder == after.folder || !after.components.empty()) {
        return;
    }

    // Left beside a whole tokenizer, the base's added tokens or chat template would win over it.
    const bool isWhole = isWholeTokenizer(files);
    const auto isReplaced = [&](const std::string& file) {
        return std::ranges::count(files, file) > 0 || (isWhole && isTokenizerFile(file) && !isVocabularySource(file));
    };
    auto extras = std::make_shared<CheckpointExtras>(*after.extras);
    std::erase_if(extras->borrowedFiles, [&](const BorrowedFile& file) { return isReplaced(file.name); });
    std::vector<std::string> present = after.sideFiles;
    for (const Config& config : after.configs) {
        present.push_back(config.file());
    }
    for (const std::string& file : present) {
        if (isReplaced(file)) {
            forgetFile(after, file);
        }
    }

    for (const std::string& file : files) {
        extras->borrowedFiles.push_back({file, openSource(adapter.folder / file)});
    }
    after.extras = std::move(extras);
    surgery.note(fmt::format("The tokenizer is the adapter's: {}.", listSome(files)));
}

} // namespace shardwright::lora
