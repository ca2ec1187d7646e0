// r and rank_pattern, against the ranks that the factors have.

#include "core/check/adapter_config.h"
#include "core/model/peft.h"
#include "core/model/peft_modules.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

namespace shardwright::checks::adapter_config {
namespace {

using Ranks = std::map<std::string, double>;

Ranks storedRanks(const Factors& factors, const Config& config)
{
    Ranks ranks;
    for (const auto& [module, factor] : factors) {
        const bool isMatrix = factor->shape && factor->shape->size() == 2 && factor->elements() != 0U;
        if (isMatrix && !isStackOfExperts(module) && !goesByOtherRules(config, module)) {
            ranks.emplace(module, factor->shape->front());
        }
    }
    return ranks;
}

/// The rank that would be right for r, if the modules that go by it have one and the table is right about the others.
std::optional<double> rankOutsideTable(const Ranks& ranks, const peft::NumberPattern& table)
{
    std::set<double> outside;
    for (const auto& [module, rank] : ranks) {
        const peft::NumberPattern::Entry* entry = table.entryOf(module);
        if (!entry) {
            outside.insert(rank);
        } else if (entry->number != rank) {
            return std::nullopt;
        }
    }
    if (outside.size() != 1) {
        return std::nullopt;
    }
    return *outside.begin();
}

/// It names each module that has another rank than `usual`, and keeps the entries that are for other modules.
Json mendedTable(const Ranks& ranks, const peft::NumberPattern& table, double usual)
{
    Json mended = Json::object();
    for (const peft::NumberPattern::Entry& entry : table.entries()) {
        mended[entry.key] = std::llround(entry.number);
    }
    for (const auto& [module, rank] : ranks) {
        if (const peft::NumberPattern::Entry* entry = table.entryOf(module)) {
            mended.erase(entry->key);
        }
    }
    for (const auto& [module, rank] : ranks) {
        if (rank != usual) {
            mended[module] = std::llround(rank);
        }
    }
    return mended;
}

} // namespace

void checkRanks(const Factors& factors, const Config& config, Diagnoses& found)
{
    constexpr std::size_t mostExpressions = 100;
    const peft::NumberPattern table(config, "rank_pattern");
    std::optional<double> usual = config.number("r");
    const bool takesDefault = !config.has("r") && config.has("peft_type");
    if (takesDefault) {
        usual = peft::defaultRankAndAlpha;
    }
    // With enable_lora, early versions of PEFT stacked the factors of a fused layer's parts.
    if (!usual || table.unreadEntry() || table.expressionCount() > mostExpressions || config.has("enable_lora")) {
        return;
    }
    const Ranks ranks = storedRanks(factors, config);
    std::vector<std::string> modules;
    std::vector<std::string> names;
    for (const auto& [module, rank] : ranks) {
        if (table.numberOf(module, *usual) != rank) {
            modules.push_back(module);
            names.push_back(factors.at(module)->name);
        }
    }
    if (modules.empty()) {
        return;
    }

    std::string declared = fmt::format("It has r = {}", *usual);
    if (const peft::NumberPattern::Entry* entry = table.entryOf(modules.front())) {
        declared = fmt::format("Its rank_pattern gives the rank {}", entry->number);
    } else if (takesDefault) {
        declared = fmt::format("It has no r, so PEFT takes {}", peft::defaultRankAndAlpha);
    }
    std::string message = fmt::format("{}, and {} has the rank {}. Loaders report a size mismatch.", declared,
                                      names.front(), ranks.at(modules.front()));
    Diagnosis diagnosis = mismatchOf(std::move(names), std::move(message),
                                     "Use the config that was saved with these weights, or take the ranks from the "
                                     "tensors. The strength is lora_alpha / r, so check lora_alpha too.");
    if (const std::optional<double> rank = rankOutsideTable(ranks, table)) {
        diagnosis.fix = {setField("r", std::llround(*rank))};
    } else {
        diagnosis.fix = {setField("rank_pattern", mendedTable(ranks, table, *usual))};
    }
    found.push_back(std::move(diagnosis));
}

} // namespace shardwright::checks::adapter_config
