#include "core/quant/family.h"

#include "core/model/key_roles.h"
#include "shardwright/keys/key.h"

#include <unordered_set>

namespace shardwright::quant {

std::vector<std::string> Declaration::namesOfModules() const
{
    std::vector<std::string> names;
    std::unordered_set<std::string> listed;
    for (const std::string& module : modules) {
        for (std::string& name : model.namesOfModule(roles::weightOf(module))) {
            if (listed.insert(name).second) {
                names.push_back(std::move(name));
            }
        }
    }
    return names;
}

std::vector<std::string> Declaration::plainLinears() const
{
    return plainLinearsOf(model, namesOfModules(), earlier);
}

std::vector<std::string> plainLinearsOf(const Model& model, std::span<const std::string> newModules,
                                        std::span<const QuantizedWeight> earlier)
{
    std::unordered_set<std::string> quantized(newModules.begin(), newModules.end());
    for (const QuantizedWeight& weight : earlier) {
        for (std::string& name : model.namesOfModule(weight.name())) {
            quantized.insert(std::move(name));
        }
    }
    std::vector<std::string> plain = model.linearModules(
        [&](const Tensor& weight) { return !quantized.contains(std::string(parentKey(weight.name))); });
    // Several stored weights can be loaded into one module.
    std::erase_if(plain, [&](const std::string& name) { return quantized.contains(name); });
    return plain;
}

std::string Family::whyUnusual(const Tensor& /*weight*/, Reading reading) const
{
    if (reading.role == Role::Head) {
        return "the output head";
    }
    if (reading.role == Role::Router && !m_traits.rebuildsModel) {
        return "a router";
    }
    return {};
}

void Family::declarePlain(OrderedJson& block, const std::string& module) const
{
    const OrderedJson method = block.value("quant_method", OrderedJson());
    for (const auto& [owner, list] : m_traits.listsOfPlainModules) {
        if (method != owner) {
            continue;
        }
        if (!block[list].is_array()) {
            // Once there is a list, transformers no longer leaves the head out by itself.
            block[list] = OrderedJson::array({"lm_head"});
        }
        block[list].push_back(module);
    }
}

} // namespace shardwright::quant
