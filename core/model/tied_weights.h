#pragma once

#include "core/model/known_class.h"
#include "shardwright/checkpoint/architecture.h"

/// Which weights a model ties, and what untying them takes.
namespace shardwright::tied {

/// Whether config.json ties the output head to the embedding, by its flag or by the class's default.
bool isHeadDeclared(const Checkpoint& checkpoint);

/// Whether a loader would make the head from the embedding. The base class ties unless it is told not to.
bool isHeadImplied(const Checkpoint& checkpoint);

/// Whether there is a config or a convention by which a head that is not stored can be known to be tied.
bool canImplyHead(const Checkpoint& checkpoint);

/// Either is empty if it is not stored.
struct Modules {
    std::string embedding;
    std::string head;
};
Modules findEmbeddingAndHead(const Checkpoint& checkpoint);

/// A head that is stored although the config ties it. transformers 4 discards it, so other values in it are lost.
struct StoredHead {
    const Tensor* embedding = nullptr;
    const Tensor* head = nullptr;
};
/// Nothing unless the two have one dtype and one shape. A model with code of its own may use the head.
std::optional<StoredHead> findStoredHead(const Checkpoint& checkpoint);

/// The ties that only the loader makes. Each has a stored tensor first, and then the names that are not stored.
std::vector<Tie> impliedTies(const Checkpoint& checkpoint);
/// T5 divides what goes into its head by the root of its width, as a rule only while that is tied.
bool scalesHead(const Config& config);

/// The config with each flag set that has a say in whether weights are tied. Some classes tie them regardless.
Config withTies(const Config& config, bool areTied);

/// Whether this tie of the class makes an output head of an embedding.
bool isOfHead(const KnownClass& known, std::size_t target, std::size_t source);

/// Whether the class ties more than its head and its embedding, in ways that are not known.
bool hasOtherTies(const Checkpoint& checkpoint);

/// Encoders each have their own name for the head.
bool isHeadNameKnown(const Checkpoint& checkpoint);

/// The segment that a body saved without its head has lost from its names. Empty if it has it, or if that is not known.
std::string lostBodyPrefix(const Checkpoint& checkpoint, const std::string& embedding);

/// An encoder and a decoder each have a module of their own for the embedding that they share.
std::vector<std::string> otherModulesOf(const Checkpoint& checkpoint, const std::string& embedding);

/// BERT's head shares its bias with the module around it. Null for any other head.
TensorPtr biasSharedWith(const Checkpoint& checkpoint, const std::string& head);

} // namespace shardwright::tied
