#include "core/edit/lora_targets.h"

#include "core/model/identity.h"
#include "shardwright/checkpoint/architecture.h"

#include <fmt/format.h>

namespace shardwright::lora {
namespace {

Shape productShape(const Module& module)
{
    Shape product = knownShape(*module.down);
    product.front() = knownShape(*module.up).front();
    return product;
}

bool fitsAsIs(const Tensor& weight, const Module& module)
{
    return knownShape(weight) == productShape(module) && !module.isEmbedding;
}

bool fitsTransposed(const Tensor& weight, const Module& module)
{
    const Shape product = productShape(module);
    return product.size() == 2 && knownShape(weight) == Shape{product[1], product[0]};
}

} // namespace

Targets::Targets(Surgery& surgery, const peft::MergeSettings& settings)
    : m_surgery(surgery), m_settings(settings), m_finder(surgery.before())
{
    if (KnownClassPtr known = identify(surgery.before()).known) {
        m_loaded.emplace(surgery, std::move(known), settings);
    }
}

std::string Targets::find(const std::string& name, const Module& module) const
{
    if (m_loaded) {
        if (std::string target = m_loaded->storedModuleOf(name, module); !target.empty()) {
            return target;
        }
    }
    return m_finder.find(name);
}

std::optional<std::string> Targets::place(const std::string& name, const std::map<std::string, Module>& modules,
                                          double scale)
{
    const Module& module = modules.at(name);
    if (m_loaded && module.differences.empty() && m_loaded->take(name, modules, scale)) {
        return std::nullopt;
    }
    if (module.down && !m_loaded && m_settings.targetsParameters()) {
        throwUnfit(*module.down,
                   "The adapter uses target_parameters, which only a known class tells apart. " +
                       identify(m_surgery.before()).whyUnknown,
                   "Merge it with PEFT.");
    }
    if (std::string target = find(name, module); !target.empty()) {
        return target;
    }
    if (module.down || !module.differences.empty()) {
        throwUnfit(*module.anyTensor(), fmt::format("The model has no module {} for it.", name),
                   "Merge the adapter into the model that it was trained on, or rename its keys to fit.");
    }
    return name; // Whole tensors may be for a module that the model does not have yet, such as a classifier.
}

void Targets::finish()
{
    if (m_loaded) {
        m_loaded->finish();
    }
}

const Tensor& tensorFor(const Tensor& update, const Checkpoint& base, const std::string& name)
{
    const Tensor* own = base.find(name);
    if (!own) {
        throwUnfit(update, fmt::format("The model has no {} to add it to.", name), useTrainedModel);
    }
    return *own;
}

void requireSameShape(const Tensor& tensor, const Tensor& update)
{
    if (tensor.shape != update.shape) {
        throwUnfit(update, fmt::format("It does not have the shape of the model's {}.", tensor.name), useTrainedModel);
    }
}

void requireFittingFactors(const Tensor& weight, const Module& module)
{
    const Shape product = productShape(module);
    const bool magnitudeFits = !module.magnitude || module.magnitude->elements() == product.front();
    if (!magnitudeFits || (!fitsAsIs(weight, module) && !fitsTransposed(weight, module))) {
        throwUnfit(weight,
                   fmt::format("It is {}, and the adapter's update for it is {}.", formatShape(knownShape(weight)),
                               formatShape(product)),
                   "Merge the adapter into the model that it was trained on, at the vocabulary size that it was "
                   "trained with.");
    }
}

bool isStoredTransposed(const Checkpoint& base, const Tensor& weight, const Module& module,
                        const peft::MergeSettings& settings)
{
    // PEFT goes by the layer's class, whatever the adapter's config says. The shapes show it, unless they are square.
    if (fitsAsIs(weight, module) != fitsTransposed(weight, module)) {
        return fitsTransposed(weight, module);
    }
    if (modelTypeOf(base).empty()) {
        return settings.saysTransposed();
    }
    return isConv1d(base, weight.name);
}

} // namespace shardwright::lora
