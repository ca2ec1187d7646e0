// bitsandbytes' loader packs every Linear that llm_int8_skip_modules does not list.

#include "core/fit/misstatements.h"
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

} // namespace

std::optional<Misstatement> findWrongSkipList(const Model& model, std::span<const QuantizedWeight> weights)
{
    // Other classes have modules that are left plain by rules of their own.
    if (!model.classOf() || !model.classOf()->name().ends_with("ForCausalLM")) {
        return std::nullopt;
    }
    const Config& config = *model.checkpoint().config();
    const std::string key = fmt::format("{}.llm_int8_skip_modules", quant::usualBlock);
    const std::vector<std::string> entries = config.strings(key);
    const auto isListed = [&](const std::string& name, const auto& matches) {
        const std::vector<std::string> modules = model.namesOfModule(name);
        return std::ranges::any_of(entries, [&](const std::string& entry) { return matches(entry, modules.back()); });
    };

    Misstatement found;
    for (const QuantizedWeight& weight : weights) {
        if (isListed(weight.name(), surelyMatches)) {
            found.tensors.push_back(weight.name());
        }
    }
    if (!found.tensors.empty()) {
        found.fault = fmt::format("Its llm_int8_skip_modules covers {}, which is packed.", listSome(found.tensors));
    } else if (weights.front().layout.bits == 4) { // A plain weight is packed to 8 bits as it loads.
        for (const TensorPtr& tensor : model.checkpoint().tensors) {
            // Without a list, the head is skipped.
            const bool isSkippedAnyway = entries.empty() && model.read(*tensor).role == Role::Head;
            if (isPlainLinear(*tensor, model) && !isSkippedAnyway && !model.isKeptInF32(*tensor) &&
                !isListed(tensor->name, mayMatch)) {
                found.tensors.push_back(tensor->name);
            }
        }
        found.fault = fmt::format("Its llm_int8_skip_modules lacks {}, which is plain.", listSome(found.tensors));
    }
    if (found.tensors.empty()) {
        return std::nullopt;
    }
    found.corrections.emplace_back(key, dumpJson(plainModulesForBitsAndBytes(model, weights)));
    return found;
}

} // namespace shardwright
