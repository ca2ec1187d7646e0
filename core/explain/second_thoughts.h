#pragma once

#include "shardwright/analysis/explain.h"
#include "shardwright/analysis/health.h"

namespace shardwright::logs {

/// The loader built its model from a config or metadata that the tensors are known to fit, and still differs from
/// them. Nothing if that is not known, or if a script may have built another class.
std::optional<Cause> faultOfLoader(const LoaderLog& log, const Checkpoint& checkpoint, const Examination& examination);

/// The checkpoint is another kind of file than the loader took it for: a projector, a shard or one part of a pipeline
/// in place of the whole, or a model in place of a LoRA.
std::optional<Cause> causeOfOtherComponent(const LoaderLog& log, const Checkpoint& checkpoint);

/// For tensors that are missed or refused in a file which shows no fault, and whose model is not known.
std::optional<Cause> likelyFaultOfLoader(const LoaderLog& log, const Checkpoint& checkpoint,
                                         const Examination& examination);

/// diffusers guesses the config of a single file from its tensors, and reports other shapes under its own names.
std::optional<Cause> findWronglyGuessedConfig(const LoaderLog& log, const Checkpoint& checkpoint);

/// For a sound model that was loaded into the class of another family, whose names happen to pair up with its own.
Cause causeOfOtherClass(const LoaderLog& log, const Checkpoint& checkpoint);

/// For a sound model that transformers loaded into the class of another task. Nothing if a part of the body is missed.
std::optional<Cause> findClassOfOtherTask(const LoaderLog& log, const Checkpoint& checkpoint);

/// Nothing unless the log refuses only biases that a GPTQ model's class does not have.
std::optional<Cause> findFillerBiases(const LoaderLog& log, const Checkpoint& checkpoint);

/// Nothing unless the log refuses only the parts of a quantized head, which the config ties to the embedding.
std::optional<Cause> findQuantizedTiedHead(const LoaderLog& log, const Checkpoint& checkpoint);

/// Nothing unless another weights file in the checkpoint's folder has every key that the model missed.
std::optional<Cause> findMissedKeysBeside(const LoaderLog& log, const Checkpoint& checkpoint, const Monitor& monitor);

} // namespace shardwright::logs
