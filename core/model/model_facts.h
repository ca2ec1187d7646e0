#pragma once

#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

/// What a config says about a model. A number is empty where it does not tell. In a model that also sees or hears,
/// the sizes and counts are those of the language model.
struct ModelFacts {
    std::string className;
    /// Whether the catalogue has the class. The last three numbers need that.
    bool isKnown = false;
    MaybeSize layers;
    MaybeSize width;
    MaybeSize vocabulary;
    MaybeSize context;
    MaybeSize heads;
    MaybeSize keyValueHeads;
    MaybeSize experts;
    /// How many of the experts each token goes through.
    MaybeSize chosenExperts;
    MaybeSize parameters;
    /// Without the experts that a token does not go through.
    MaybeSize activeParameters;
    /// What the cache of keys and values grows by with each token, at 16 bits. It is an upper bound where layers have
    /// a sliding window.
    MaybeSize cacheBytesPerToken;
};

/// From config.json, or from a GGUF file's metadata. Nothing if there is neither.
std::optional<ModelFacts> modelFactsOf(const Checkpoint& checkpoint);

/// As in "32 layers, width 4,096, vocabulary 32,000, context 8,192". It has only what is known.
std::string dimensionsText(const ModelFacts& facts);
/// As in "46.7B parameters, 12.9B active". Empty if they are not known.
std::string parameterCountsText(const ModelFacts& facts);

/// Nearly every model that derives the size of its attention heads from its width has one of these.
constexpr bool isUsualHeadSize(std::uint64_t size)
{
    return size == 64 || size == 128;
}

/// The numbers of GPUs, up to 16, over which tensor parallelism can share out the heads evenly.
std::vector<unsigned> gpuCountsOf(const ModelFacts& facts);

} // namespace shardwright
