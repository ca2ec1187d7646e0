#include "core/edit/lost_fit.h"

#include "core/edit/step_type.h"
#include "core/fit/judgement.h"
#include "core/fit/mlx_layout.h"
#include "core/model/config_keys.h"
#include "core/model/key_roles.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

bool isConversion(const StepPtr& step)
{
    const std::string op = step->op();
    return std::ranges::any_of(
        stepTypes(), [&](const StepType* type) { return type->op == op && type->group == StepGroup::Conversions; });
}

/// A name without a place costs all of the loader's regular expressions, so a large checkpoint is sampled first.
/// Returns one such name if most are like it, and otherwise nothing.
std::string exampleOfManyStrangers(const Checkpoint& checkpoint, const KnownClass& known)
{
    constexpr std::size_t samples = 101;
    constexpr std::size_t worthSampling = 5000;
    if (checkpoint.tensors.size() < worthSampling) {
        return {};
    }
    std::size_t weights = 0;
    std::vector<std::string_view> strangers;
    for (std::size_t sample = 0; sample < samples; ++sample) {
        // The other parts of a quantized weight never have a place of their own.
        const std::string& name = checkpoint.tensors[sample * checkpoint.tensors.size() / samples]->name;
        if (!roles::isWeight(name)) {
            continue;
        }
        ++weights;
        if (!known.placeOf(name) && !known.ignoresIfUnexpected(name)) {
            strangers.emplace_back(name);
        }
    }
    if (strangers.size() <= weights / 2) {
        return {};
    }
    return std::string(strangers.front());
}

bool loads(const Checkpoint& checkpoint, const KnownClass& known)
{
    if (!exampleOfManyStrangers(checkpoint, known).empty() || !config_keys::whyListsMislead(known.settings()).empty()) {
        return false;
    }
    const Judgement judgement = judge(checkpoint);
    return judgement.fit && judgement.fit->faultCount() == 0;
}

/// Empty if it has no fault, or if that is not known.
std::string faultOf(const Checkpoint& checkpoint, const KnownClass& classBefore)
{
    const Identity identity = identify(checkpoint);
    if (!identity.known) {
        const Config* config = checkpoint.config();
        if (identity.className == classBefore.name() && !KnownClass::of(identity.className, *config)) {
            return "The result may not load. " + identity.whyUnknown;
        }
        return {};
    }

    const KnownClass& known = *identity.known;
    const std::string start = fmt::format("The result no longer loads as {}", known.name());
    if (const std::string fault = config_keys::whyListsMislead(known.settings()); !fault.empty()) {
        return fmt::format("{}. {}", start, fault);
    }
    if (const std::string stranger = exampleOfManyStrangers(checkpoint, known); !stranger.empty()) {
        return fmt::format("{}: {} has no place for most of its tensors, such as {}.", start, known.loader(), stranger);
    }
    const Judgement judgement = judge(checkpoint);
    if (!judgement.fit || judgement.fit->faultCount() == 0) {
        return {};
    }
    return fmt::format("{}: {} would {}.", start, known.loader(), describeFaults(*judgement.fit));
}

/// Dequantizing does not undo what mlx-lm has done to the names and the axes.
std::string whyOnlyForMlx(const Checkpoint& plain)
{
    const Judgement judgement = judge(plain);
    if (!judgement.fit || judgement.fit->faultCount() == 0) {
        return {};
    }
    return fmt::format("The result keeps the layout that mlx-lm gave the model, so {} would {}.",
                       judgement.identity.known->loader(), describeFaults(*judgement.fit));
}

} // namespace

std::string whyItNoLongerLoads(const Checkpoint& before, const Recipe& steps, const Checkpoint& after)
{
    if (steps.empty() || std::ranges::any_of(steps, isConversion)) {
        return {};
    }
    const KnownClassPtr known = identify(before).known;
    if (!known) {
        return {};
    }
    if (steps.size() == 1 && mlx_layout::isDeclared(before) && !mlx_layout::isDeclared(after)) {
        return whyOnlyForMlx(after);
    }
    std::string fault = faultOf(after, *known);
    if (fault.empty() || !loads(before, *known)) {
        return {};
    }
    return fault;
}

} // namespace shardwright
