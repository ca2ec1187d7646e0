#pragma once

#include "core/base/json.h"
#include "core/checkpoint/draft.h"
#include "core/model/model.h"
#include "core/quant/module.h"

#include <map>

namespace shardwright::quant {

/// What a step has just quantized, for the family to write down.
struct Declaration {
    /// The model as it was before the step.
    const Model& model;
    const Scheme& scheme;
    /// Zero for a scheme without groups.
    std::uint64_t group;
    /// The modules whose weights the step has quantized.
    const std::vector<std::string>& modules;
    /// The weights that were quantized already.
    std::span<const QuantizedWeight> earlier;

    /// `modules`, under their stored and their loaded names.
    std::vector<std::string> namesOfModules() const;
    /// The Linears that stay plain, which a loader would otherwise expect to find quantized. Likewise under both names.
    std::vector<std::string> plainLinears() const;
};

/// The Linears that are neither among the modules which a step has just quantized, nor among the earlier weights.
std::vector<std::string> plainLinearsOf(const Model& model, std::span<const std::string> newModules,
                                        std::span<const QuantizedWeight> earlier);

/// A plan of mixed precision, which takes the place of a scheme's name.
struct Preset {
    /// The weights that get another scheme, by that scheme's name. Those under the empty name stay plain.
    using Exceptions = std::map<std::string, std::vector<std::string_view>>;

    std::string_view name;
    std::string_view summary;
    std::string_view baseScheme;
    std::function<Exceptions(std::span<const TensorPtr> weights)> findExceptions;
};

/// A step that has to come before a scheme can be applied.
struct Conversion {
    std::string_view op;
    /// The step's scheme that leaves the weights plain, ready to be quantized.
    std::string_view plainScheme;
};

/// Schemes that share a layout, a block in the config, and its loader. Each family is listed in families.cpp.
/// One that is only read needs nothing but its traits.
class Family {
public:
    struct Traits {
        /// Gives the module's weight if it is this family's. Null if another family reads the same layout.
        std::optional<QuantizedWeight> (*recognise)(const Module&) = nullptr;
        /// The endings that only its parts have, by which a module is suspected.
        std::vector<std::string_view> tellingEndings;
        /// For each `quant_method` that it reads, the lists in which that config block names plain modules.
        std::multimap<std::string, std::string> listsOfPlainModules;
        /// The schemes that it can write.
        std::vector<Scheme> schemes;
        std::vector<Preset> presets;
        Runtime runtime = Runtime::Python;
        /// Its loader has its own version of the model, which also takes quantized embeddings and stacked experts.
        bool rebuildsModel = false;
        /// A tied head follows its quantized embedding, and so must not be stored.
        bool needsTiesResolved = false;
        /// Its loader expects every weight that it can quantize to be quantized.
        bool takesNoExceptions = false;
        /// Rows need not be whole groups.
        bool padsRows = false;
        /// A weight's number of rows must be a multiple of it.
        std::uint64_t rowsMultiple = 1;
        /// A weight's one tensor says all about it, whatever lies beside it.
        bool isSelfContained = false;
    };

    explicit Family(Traits traits) : m_traits(std::move(traits)) {}
    Family(const Family&) = delete;
    Family& operator=(const Family&) = delete;
    virtual ~Family() = default;

    const Traits& traits() const { return m_traits; }

    /// Nothing if the scheme can be applied to the checkpoint as it is.
    virtual std::optional<Conversion> conversionFor(const Checkpoint& /*checkpoint*/, const Scheme& /*scheme*/) const
    {
        return std::nullopt;
    }

    /// Why the scheme's own tool would not pick this weight. Empty if it would.
    virtual std::string whyUnusual(const Tensor& weight, Reading reading) const;

    /// Why one of the scheme's loaders would fail on this weight, though another takes it. Empty if none would.
    virtual std::string whySomeLoaderFails(const Model& /*model*/, std::string_view /*name*/, const Shape& /*shape*/,
                                           const Scheme& /*scheme*/) const
    {
        return {};
    }

    /// Whether its loader reads this weight of another scheme or group size beside new ones.
    virtual bool mixesWith(const QuantizedWeight& /*other*/) const { return false; }

    /// Writes what the loader needs to know into the configs or the metadata.
    virtual void declare(Draft& /*draft*/, const Declaration& /*declaration*/) const {}

    /// The least config.json with which one weight can be read back. Empty if its parts tell all.
    virtual std::string configToRead(const Scheme& /*scheme*/, std::uint64_t /*group*/) const { return {}; }

    /// Tells the loader of a config block, if it is this family's, that the module is plain again.
    virtual void declarePlain(OrderedJson& block, const std::string& module) const;

    /// Removes its marks outside the config block, once no weight is quantized.
    virtual void declareAllPlain(Draft& /*draft*/, DType /*dtype*/) const {}

    /// For newly quantized weights, of any family, that some loader would accept and then misread.
    virtual std::vector<std::string> loaderWarnings(const Model& /*model*/,
                                                    std::span<const QuantizedWeight> /*weights*/) const
    {
        return {};
    }

private:
    Traits m_traits;
};

/// In the order in which they get to recognise a module.
std::span<const Family* const> families();

const Family& familyOf(const Scheme& scheme);

/// Null if the weight is in a scheme that is only read.
const Scheme* writtenSchemeOf(const QuantizedWeight& weight);

/// The weights that steps have quantized since the checkpoint was opened.
std::vector<QuantizedWeight> quantizedSinceOpening(const Checkpoint& checkpoint);

/// Null if it is no preset's name.
const Preset* findPreset(std::string_view name);

/// Whether the scheme's loader reads checkpoints like this one, if need be after a conversion.
bool suitsCheckpoint(const Scheme& scheme, const Checkpoint& checkpoint);

} // namespace shardwright::quant
