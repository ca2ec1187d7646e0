// bitsandbytes' loader packs every Linear that llm_int8_skip_modules does not list.

#include "core/fit/misstatements.h"
#include "core/model/key_roles.h"
#include "core/quant/config_block.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

// transformers 4 and 5 match an entry in different ways, so there is a fault only where all of those agree.

bool surelyMatches(const std::string& entry, std::string_view module)
{
    return entry == module || entry == lastSegment(module) || module.starts_with(entry + ".");
}

bool mayMatch(const std::string& entry, std::string_view module)
{
    const bool isExpression = entry.find_first_of("*+?[(|\\") != std::string::npos;
    return isExpression || contains(module, entry);
}

/// The list is for the modules as they are loaded, whatever they are called in the file.
bool isListed(const Model& model, std::span<const std::string> entries, const std::string& weight,
              bool (*matches)(const std::string&, std::string_view))
{
    const std::string module = model.namesOfModule(weight).back();
    return std::ranges::any_of(entries, [&](const std::string& entry) { return matches(entry, module); });
}

std::vector<std::string> unlistedPlainWeights(const Model& model, std::span<const std::string> entries)
{
    std::vector<std::string> names;
    for (const TensorPtr& tensor : model.checkpoint().tensors) {
        // transformers 5 makes no Linear of an expert or a router, and so never packs them.
        if (!isPlainLinear(*tensor, model) || roles::isInExpert(tensor->name) || roles::isRouter(tensor->name)) {
            continue;
        }
        const bool isHeadSkipped = entries.empty() && model.read(*tensor).role == Role::Head;
        if (!isHeadSkipped && !model.isKeptInF32(*tensor) && !isListed(model, entries, tensor->name, mayMatch)) {
            names.push_back(tensor->name);
        }
    }
    return names;
}

} // namespace

std::optional<Misstatement> findWrongSkipList(const Model& model, std::span<const QuantizedWeight> weights)
{
    // Other classes have modules that are left plain by rules of their own.
    if (!model.classOf() || !model.classOf()->name().ends_with("ForCausalLM")) {
        return std::nullopt;
    }
    const std::string key = fmt::format("{}.llm_int8_skip_modules", quant::usualBlock);
    const std::vector<std::string> entries = model.checkpoint().config()->strings(key);
    const auto misstated = [&](const char* fault, const std::vector<std::string>& names) {
        return Misstatement{.fault = fmt::format("Its llm_int8_skip_modules {} {}.", fault, listSome(names)),
                            .tensors = names,
                            .corrections = {{key, dumpJson(plainModulesForBitsAndBytes(model, weights))}}};
    };

    std::vector<std::string> listed;
    for (const QuantizedWeight& weight : weights) {
        if (isListed(model, entries, weight.name(), surelyMatches)) {
            listed.push_back(weight.name());
        }
    }
    if (!listed.empty()) {
        return misstated("covers the packed", listed);
    }
    if (weights.front().layout.bits != 4) {
        return std::nullopt; // A plain weight is packed to 8 bits as it loads.
    }
    if (const std::vector<std::string> unlisted = unlistedPlainWeights(model, entries); !unlisted.empty()) {
        return misstated("lacks the plain", unlisted);
    }
    return std::nullopt;
}

} // namespace shardwright
