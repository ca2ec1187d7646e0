#pragma once

#include "core/edit/merge_by_class.h"
#include "core/model/module_finder.h"

/// Where an adapter's modules go in a model. Merging it and trying whether it fits both ask here.
namespace shardwright::lora {

inline constexpr const char* useTrainedModel = "Merge the adapter into the model that it was trained on.";

/// Of the model as the surgery has it now, so it is made anew once a step has been run first.
class Targets {
public:
    Targets(Surgery& surgery, const peft::MergeSettings& settings);

    /// The model's name for the module. Empty if it has none.
    std::string find(const std::string& name, const Module& module) const;

    /// The same, but it throws if there is none. Nothing for a module that only the model's class can place, which is
    /// then kept for `finish`.
    std::optional<std::string> place(const std::string& name, const std::map<std::string, Module>& modules,
                                     double scale);

    /// Records the changes for the modules that were kept.
    void finish();

private:
    Surgery& m_surgery;
    const peft::MergeSettings& m_settings;
    ModuleFinder m_finder;
    std::optional<LoadedModel> m_loaded;
};

/// The model's tensor that `update` is added to. Throws if there is none.
const Tensor& tensorFor(const Tensor& update, const Checkpoint& base, const std::string& name);

/// Throws if an update that is added whole has another shape.
void requireSameShape(const Tensor& tensor, const Tensor& update);

/// Throws if the product of the module's factors fits the weight neither as it is nor transposed.
void requireFittingFactors(const Tensor& weight, const Module& module);

/// For a weight that the factors fit.
bool isStoredTransposed(const Checkpoint& base, const Tensor& weight, const Module& module,
                        const peft::MergeSettings& settings);

} // namespace shardwright::lora
