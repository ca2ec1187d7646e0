#pragma once

#include "shardwright/base/error.h"
#include "shardwright/base/monitor.h"
#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright::lora {

/// Whether an adapter's modules have a place in a base model. It is what merging the adapter would find.
struct AdapterFit {
    struct Misfit {
        /// As the adapter calls it.
        std::string module;
        /// One of its tensors in the adapter.
        std::string tensor;
        /// A sentence.
        std::string cause;
    };

    std::size_t modules = 0;
    std::vector<Misfit> misfits;
    /// False if the base has only names.
    bool hasComparedShapes = true;

    /// As in "All 224 modules of the adapter fit llama."
    std::string headline(const Checkpoint& base) const;
};

/// Reads no weights. Throws for an adapter of a kind whose modules are not known.
AdapterFit fitOf(const Checkpoint& adapter, const Checkpoint& base, const Monitor& monitor);

/// The same for an adapter that is still to be opened. It also throws if that is damaged.
AdapterFit fitOfFile(const Path& adapter, const Checkpoint& base);

} // namespace shardwright::lora
