#pragma once

#include "core/explain/log_sides.h"

#include <algorithm>
#include <functional>

namespace shardwright::logs {

/// The ids of the causes that later stages look for. docs/explain.md lists all ids.
namespace cause_ids {

inline constexpr const char* adapterOnly = "adapter-only";
inline constexpr const char* configMismatch = "config-mismatch";
inline constexpr const char* damagedFile = "damaged-file";
inline constexpr const char* differentArchitecture = "different-architecture";
inline constexpr const char* differentHead = "different-head";
inline constexpr const char* emptyShards = "empty-shards";
inline constexpr const char* environment = "environment";
inline constexpr const char* fused = "fused";
inline constexpr const char* layout = "layout";
inline constexpr const char* loaderTooOld = "loader-too-old";
inline constexpr const char* nested = "nested";
inline constexpr const char* offloaded = "offloaded";
inline constexpr const char* pickledObjects = "pickled-objects";
inline constexpr const char* quantizationMismatch = "quantization-mismatch";
inline constexpr const char* renamed = "renamed";
inline constexpr const char* resized = "resized";
inline constexpr const char* script = "script";
inline constexpr const char* staleBuffers = "stale-buffers";
inline constexpr const char* tied = "tied";
inline constexpr const char* tokenizerMismatch = "tokenizer-mismatch";
inline constexpr const char* wrongComponent = "wrong-component";
inline constexpr const char* wrongFormat = "wrong-format";
} // namespace cause_ids

/// What the renames leave unexplained. Each search for a cause takes the keys that it accounts for.
struct Leftovers {
    const LoaderLog& log;
    const Sides& sides;
    /// The keys that the model refused, under their new names.
    std::vector<std::string> extra;
    /// The keys that the model wants, and that no rename supplies.
    std::vector<std::string> absent;
    std::vector<ShapeMismatch> mismatches;
    /// The causes that have been found so far.
    std::vector<Cause> causes;
};

/// Adds the cause with every extra and absent key as its evidence, and takes those keys.
void accountForAllNames(Leftovers& left, Cause cause);

/// The searches, in the order in which they are tried.
void findNesting(Leftovers& left);
void findCopiesOfModel(Leftovers& left);
void findComputedWeights(Leftovers& left);
void findLoneAdapter(Leftovers& left);
void findIdleTargets(Leftovers& left);
void findEarlyLora(Leftovers& left);
void findEmptyShards(Leftovers& left);
void findQuantizationMismatch(Leftovers& left);
void findFusions(Leftovers& left);
void findOtherAxisOrder(Leftovers& left);
void findUnitAxes(Leftovers& left);
void findResizedVocabulary(Leftovers& left);
void findRecordedTies(Leftovers& left);
void findTiedHead(Leftovers& left);
void findStoredTiedHead(Leftovers& left);
void findSecondNames(Leftovers& left);
void findStaleBuffers(Leftovers& left);
void findAbsentAverage(Leftovers& left);
void findRunningStatistics(Leftovers& left);
void findFoldedNorms(Leftovers& left);
void findWeightsOfLoss(Leftovers& left);
void findOtherHead(Leftovers& left);
void findSpareParts(Leftovers& left);
void findSameOrder(Leftovers& left);
/// Accounts for all the rest.
void findOtherArchitecture(Leftovers& left);

/// For keys that are all down to the depth, the positions or the input channels. The cause has no evidence yet.
std::optional<Cause> findOneOtherSize(const Leftovers& left);

/// `keys` are as the loader saw them.
Suggestion suggestDropping(const Leftovers& left, std::span<const std::string> keys, std::string title,
                           std::string reason);
/// For tensors as the checkpoint names them. The title counts them by the noun.
Suggestion suggestDroppingStored(std::span<const std::string> names, std::string_view noun, std::string reason);

/// Trainer needs no untying. And an untied T5 has a factor in its head, which a model that the script builds as tied
/// would take for its embedding too.
bool canBeUntiedFor(const LoaderLog& log, const Sides& sides);

/// For a loader that got the dictionary in which the weights are this entry.
Cause nestingIn(std::string_view entry);

/// Two vocabularies are long, and close to each other, as no other two sizes of a model are.
bool looksLikeTwoVocabularies(const ShapeMismatch& shapes);

/// Whether these causes of a log's keys are what transformers and its Trainer report of sound checkpoints, and go on.
bool isRoutineReport(const LoaderLog& log, std::span<const Cause> causes);

/// Why a save took tensors for shared ones.
std::vector<Cause> explainSharing(const LoaderLog& log);

/// Removes the items that pass the test, and returns them.
template <class Item, class Test>
std::vector<Item> takeIf(std::vector<Item>& items, const Test& test)
{
    const auto taken = std::ranges::stable_partition(items, std::not_fn(test));
    std::vector<Item> result(std::make_move_iterator(taken.begin()), std::make_move_iterator(taken.end()));
    items.erase(taken.begin(), taken.end());
    return result;
}

inline std::vector<std::string_view> viewsOf(std::span<const std::string> keys)
{
    return {keys.begin(), keys.end()};
}

/// Folds the keys into patterns, and adds a line for each that starts with the label.
void addEvidence(Cause& cause, std::string_view label, std::span<const std::string> keys);
/// The same for keys of the wrong shape. Each line gives both shapes.
void addEvidence(Cause& cause, std::span<const ShapeMismatch> mismatches);

/// One line that starts with the label. The labels are padded, so that what follows them lines up.
std::string evidenceLine(std::string_view label, std::string_view text);
void addEvidenceLine(Cause& cause, std::string_view label, std::string_view text);

/// Folds old and new names alike, and adds them as pairs and as evidence.
void addPairs(Cause& cause, std::span<const std::pair<std::string, std::string>> renames);

/// The schemes of the checkpoint's quantized weights, as in "awq and fp8". Empty if it has none, or is null.
std::string schemesOf(const Checkpoint* checkpoint);
/// Whether its config names classes of its own, which need trust_remote_code.
bool bringsOwnCode(const Checkpoint& checkpoint);

} // namespace shardwright::logs
