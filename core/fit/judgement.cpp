#include "core/fit/judgement.h"

#include "core/fit/logical_weights.h"
#include "core/fit/mlx_layout.h"
#include "core/model/key_roles.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/pattern.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

/// A file of another name may be one part of the model, or the same model in another library's layout.
bool isNamedForLoader(const Checkpoint& checkpoint)
{
    const auto name = WeightsName::parse(checkpoint.entryFile);
    return name && name->isStandard();
}

/// Each quantizer replaces modules in its own way, and only the ways of known schemes can be seen through.
bool hasUnknownPacking(const Checkpoint& checkpoint, const Fit& fit)
{
    if (!declaresQuantization(checkpoint)) {
        return false;
    }
    const auto isPacked = [&](const Misshapen& each) {
        const Tensor* tensor = checkpoint.find(each.name);
        const bool isSeenThrough = tensor && tensor->shape != each.stored;
        return tensor && !isSeenThrough && tensor->dtype && tensor->dtype->kind() != DType::Kind::Float;
    };
    // Strangers beside tensors that have a place may be the parts of a scheme that is not known.
    const auto isNoUsualParameter = [](const NamedShape& each) {
        return !roles::isWeight(each.name) && !roles::isBias(each.name);
    };
    const bool hasStrangeParts = fit.placed > 0 && std::ranges::any_of(fit.unexpected, isNoUsualParameter);
    return hasStrangeParts || std::ranges::any_of(fit.misshapen, isPacked);
}

} // namespace

Judgement judge(const Checkpoint& checkpoint)
{
    return judge(checkpoint, identify(checkpoint));
}

Judgement judge(const Checkpoint& checkpoint, Identity identity)
{
    Judgement judgement{.identity = std::move(identity)};
    const KnownClassPtr& known = judgement.identity.known;
    if (!known) {
        judgement.whyNot = judgement.identity.whyUnknown;
        return judgement;
    }

    const bool isForMlx = mlx_layout::isDeclared(checkpoint);
    Fit fit = isForMlx ? fitOf(mlx_layout::asTransformers(checkpoint, *known), *known) : fitOf(checkpoint, *known);
    if (!isNamedForLoader(checkpoint) && fit.placed < fit.missing.size()) {
        judgement.whyNot = fmt::format("{} is not a file that {} reads by itself, and has few of the tensors of {}.",
                                       checkpoint.entryFile, known->loader(), known->name());
    } else if (isForMlx && !mlx_layout::followsTransformers(fit)) {
        judgement.whyNot = "It is laid out for MLX, whose own version of the class is not known.";
    } else if (hasUnknownPacking(checkpoint, fit)) {
        judgement.whyNot = "Some of its weights are quantized in a way that is not known.";
    } else {
        judgement.fit = std::move(fit);
    }
    return judgement;
}

std::vector<std::string> spareTensorsOf(const Checkpoint& checkpoint)
{
    const Judgement judgement = judge(checkpoint);
    std::vector<std::string> names;
    if (judgement.fit && judgement.fit->faultCount() == 0) {
        for (const NamedShape& tensor : judgement.fit->spare) {
            names.push_back(tensor.name);
        }
    }
    return names;
}

std::string listNames(std::span<const NamedShape> tensors)
{
    std::vector<std::string_view> names;
    for (const NamedShape& tensor : tensors) {
        names.emplace_back(tensor.name);
    }
    return listSome(foldKeys(names));
}

std::string describeFaults(const Fit& fit)
{
    std::vector<std::string> deeds;
    if (!fit.misshapen.empty()) {
        const Misshapen& first = fit.misshapen.front();
        deeds.push_back(fmt::format("raise for {}, which is {} and not {}", first.name, formatShape(first.stored),
                                    formatShape(first.wanted)));
    }
    if (!fit.missing.empty()) {
        deeds.push_back("make up " + listNames(fit.missing));
    }
    if (!fit.unexpected.empty()) {
        deeds.push_back("drop " + listNames(fit.unexpected));
    }
    return join(deeds, ", and ");
}

} // namespace shardwright
