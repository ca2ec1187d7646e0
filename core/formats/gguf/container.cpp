#include "core/formats/gguf/gguf.h"
#include "core/formats/gguf/split.h"
#include "core/formats/gguf/types.h"
#include "core/formats/writer.h"
#include "shardwright/base/text.h"

#include <algorithm>
#include <map>

namespace shardwright::gguf {
namespace {

/// Of the parts of a split model, only the first has the model's metadata.
std::vector<MetadataEntry> metadataOfPart(const Checkpoint& saved, std::uint32_t shard, bool wasSplit)
{
    const bool isSplit = saved.shards.size() > 1;
    std::vector<MetadataEntry> metadata = saved.metadata;
    if (shard > 0) {
        std::erase_if(metadata, [](const MetadataEntry& entry) { return entry.key != alignmentKey; });
    }
    if (isSplit || wasSplit) {
        std::erase_if(metadata, [](const MetadataEntry& entry) { return entry.key.starts_with("split."); });
    }
    if (isSplit) {
        metadata.push_back({partNumberKey, std::to_string(shard), "u16"});
        metadata.push_back({partCountKey, std::to_string(saved.shards.size()), "u16"});
        metadata.push_back({allTensorsKey, std::to_string(saved.tensors.size()), "i32"});
    }
    return metadata;
}

/// The type that a new entry gets if the user names none.
std::string typeOfValue(const OrderedJson& value)
{
    if (value.is_array()) {
        if (value.empty() || value.front().is_array()) {
            return "array of string";
        }
        return "array of " + typeOfValue(value.front());
    }
    if (value.is_number_integer()) {
        return value.is_number_unsigned() ? "u32" : "i32";
    }
    if (value.is_boolean()) {
        return "bool";
    }
    return value.is_number() ? "f32" : "string";
}

class GgufWriter final : public Writer {
public:
    GgufWriter()
        : Writer({.extensions = {".gguf"},
                  .shardExtension = ".gguf",
                  .hasTypedMetadata = true,
                  .whyNotFromOthers = {.cause = "llama.cpp needs its own tensor names and the tokenizer inside, so "
                                                "a model has to be converted for GGUF.",
                                       .remedy = "Put a to-gguf step before the save."},
                  .conversionOp = "to-gguf",
                  .convertsOwnFiles = true})
    {
    }

    FileLayout layOutShard(const ShardToWrite& shard) const override
    {
        const Checkpoint& source = shard.saving.source;
        const bool wasSplit = source.shards.size() > 1 || declaredParts(source.metadata) > 1;
        return layOut(shard.tensors, metadataOfPart(shard.saving.arrangement.checkpoint, shard.number, wasSplit));
    }

    bool wasReadFromOwnFiles(const Checkpoint& source) const override
    {
        // Ollama's files have no extension, so only that of another container tells.
        if (source.shards.empty()) {
            return false;
        }
        const Container* other = containerForExtension(Path(source.shards.front().file).extension().string());
        return !other || other == &container();
    }

    /// As llama-gguf-split does, it keeps the tensors in their order, and starts a new part when one is full.
    TensorGroups cutIntoShards(const Checkpoint& source, const std::vector<TensorPtr>& tensors,
                               MaybeSize limit) const override
    {
        if (!limit && wasReadFromOwnFiles(source)) {
            return Writer::cutIntoShards(source, tensors, limit);
        }
        TensorGroups parts(1);
        std::uint64_t filled = 0;
        for (TensorPtr& tensor : inStoredOrder(tensors)) {
            const std::uint64_t bytes =
                (tensor->bytes().value_or(0) + defaultAlignment - 1) / defaultAlignment * defaultAlignment;
            if (limit && !parts.back().empty() && filled + bytes > *limit) {
                parts.emplace_back();
                filled = 0;
            }
            filled += bytes;
            parts.back().push_back(std::move(tensor));
        }
        return parts;
    }

    WeightsName nameFiles(const Checkpoint& source, const std::optional<WeightsName>& old,
                          bool /*isInPlace*/) const override
    {
        if (old && wasReadFromOwnFiles(source)) {
            return {.stem = old->stem, .variant = old->variant, .extension = ".gguf"};
        }
        return {.stem = "model", .extension = ".gguf"};
    }

    bool displaces(const WeightsName& fresh, const std::string& oldFile) const override
    {
        const auto old = WeightsName::parse(oldFile);
        return old && old->extension == fresh.extension && old->stem == fresh.stem;
    }

    void placeMetadata(Arrangement& arrangement, const Checkpoint& /*source*/) const override
    {
        leaveMetadataBehind(arrangement, [](const MetadataEntry&) { return true; });
    }

    MetadataEntry makeEntry(const std::string& key, const OrderedJson& value, const std::string& type) const override
    {
        MetadataEntry entry{key, metadataText(value), type};
        if (type.empty()) {
            entry.type = typeOfValue(value);
        }
        if (value.is_array()) {
            auto items = std::make_shared<std::vector<std::string>>();
            for (const OrderedJson& item : value) {
                items->push_back(metadataText(item));
            }
            entry.items = std::move(items);
            constexpr std::size_t longestSummary = 200;
            entry.value = abbreviated(entry.value, longestSummary);
        }
        encodeEntry(entry); // It throws if the value is not of the type.
        return entry;
    }

    void declareType(std::vector<MetadataEntry>& metadata, DType dtype) const override
    {
        // These are the numbers of llama.cpp's llama_ftype.
        static const std::map<std::string_view, const char*> fileTypes{{"F32", "0"}, {"F16", "1"}, {"BF16", "32"}};
        const auto fileType = fileTypes.find(dtype.name());
        if (fileType == fileTypes.end()) {
            return;
        }
        // A plain file loads without this entry, so it gets none if it had none.
        const auto entry = std::ranges::find(metadata, "general.file_type", &MetadataEntry::key);
        if (entry != metadata.end()) {
            entry->value = fileType->second;
        }
    }
};

} // namespace

const Container& container()
{
    static const GgufWriter writer;
    static const Container described{
        .id = "gguf",
        .title = "GGUF",
        .file = {.extensions = {".gguf"},
                 .probe = probe,
                 .read = read,
                 .isLoadedByName = true,
                 .holdsOnlyModels = true,
                 .checkParts = checkParts},
        .runtime = Runtime::LlamaCpp,
        .hasBlockTypes = true,
        .writer = &writer,
    };
    return described;
}

} // namespace shardwright::gguf
