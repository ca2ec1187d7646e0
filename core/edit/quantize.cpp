#include "shardwright/edit/quantize.h"

#include "core/edit/float_types.h"
#include "core/edit/gguf_steps.h"
#include "core/edit/surgery.h"
#include "core/model/identity.h"
#include "core/model/key_roles.h"
#include "core/model/tied_weights.h"
#include "core/quant/family.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/edit/drop.h"
#include "shardwright/edit/ties.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/pattern.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace shardwright {
namespace {

/// Plain decoders all name their modules alike. Other models have heads, experts or towers that loaders treat apart.
void sayIfGuessed(Surgery& surgery, const Model& model, const QuantizeChoice& choice)
{
    if (model.classOf() || model.runtime() != Runtime::Python) {
        return;
    }
    const Identity identity = identify(surgery.before());
    const std::string guess = identity.whyUnknown + " So the Linears are guessed from their names.";
    const auto isRisky = [](const TensorPtr& weight) {
        return roles::isInExpert(weight->name) || roles::isVisionOrAudio(weight->name);
    };
    const std::string& name = identity.className;
    const bool isDecoder = name.ends_with("ForCausalLM") || name.ends_with("LMHeadModel");
    if (!name.empty() && (!isDecoder || std::ranges::any_of(choice.chosen, isRisky))) {
        surgery.warn(guess + " If transformers has other modules or other names, it misreads them. Try the result "
                             "before you rely on it.");
    } else {
        surgery.note(guess);
    }
}

/// A result that is mostly plain is far larger than the scheme's name suggests.
void warnOfUnfitWeights(Surgery& surgery, const QuantizeChoice& choice, const Scheme& scheme, std::uint64_t group)
{
    std::vector<Shape> unfit;
    for (const SkippedWeight& each : choice.skipped) {
        const Shape& shape = knownShape(*each.tensor);
        if (each.reason == whyUnfit(scheme, shape, group)) {
            unfit.push_back(shape);
        }
    }
    const std::size_t wanted = unfit.size() + choice.chosen.size();
    std::uint64_t unfitValues = 0;
    for (const Shape& shape : unfit) {
        unfitValues += elementCount(shape).value_or(0);
    }
    std::uint64_t wantedValues = unfitValues;
    for (const TensorPtr& tensor : choice.chosen) {
        wantedValues += tensor->elements().value_or(0);
    }
    if (unfit.empty() || unfitValues < wantedValues / 10) {
        return;
    }

    std::uint64_t largestFitting = 0;
    for (const std::uint64_t size : scheme.groups) {
        if (std::ranges::all_of(unfit, [&](const Shape& shape) { return whyUnfit(scheme, shape, size).empty(); })) {
            largestFitting = std::max(largestFitting, size);
        }
    }
    std::string remedy = "Another scheme may fit them.";
    if (largestFitting > 0) {
        remedy = fmt::format("A group size of {} fits them.", largestFitting);
    }
    surgery.warn(fmt::format("{} of {} stay plain, because their shapes do not fit {}. {}", groupDigits(unfit.size()),
                             countOf(wanted, "weight"), scheme.name, remedy));
}

/// MLX quantizes embeddings, and a tied head has to follow its embedding or have values of its own.
void resolveTiesForQuantizing(Surgery& surgery)
{
    const Checkpoint& before = surgery.before();
    std::vector<std::string> implied;
    for (const Tie& tie : before.ties) {
        if (!tied::isHeadDeclared(before) || std::ranges::none_of(tie, isTokenEmbedding)) {
            continue;
        }
        for (const std::string& name : tie) {
            if (isOutputHead(name) && before.find(name)) {
                implied.push_back(Pattern::escape(name));
            }
        }
    }
    if (!implied.empty()) {
        surgery.runFirst(*dropStep(implied));
    } else if (!before.ties.empty()) {
        surgery.runFirst(*untieStep());
    }
}

/// A container that has block types takes no other scheme.
void requireSuitable(const Checkpoint& checkpoint, const Scheme& scheme)
{
    const Container& container = containerOf(checkpoint);
    if (quant::familyOf(scheme).traits().isSelfContained || !container.hasBlockTypes) {
        return;
    }
    std::vector<std::string> suitable;
    for (const Scheme& other : schemes()) {
        if (quant::suitsCheckpoint(other, checkpoint)) {
            suitable.emplace_back(other.name);
        }
    }
    throw Error({.code = ErrorCode::Unsupported,
                 .cause = fmt::format("{} is not a type that {} has.", scheme.name, container.title),
                 .remedy = "Choose " + listChoices(suitable) + "."});
}

/// Throws if the checkpoint has weights in a scheme that cannot share a loader with this one.
void requireOneLoader(std::span<const QuantizedWeight> earlier, const Scheme& scheme, std::uint64_t group)
{
    const quant::Family& family = quant::familyOf(scheme);
    for (const QuantizedWeight& weight : earlier) {
        const bool hasSameName = weight.scheme == scheme.name;
        const bool hasSameGroups =
            scheme.groups.empty() || (weight.layout.group == group && weight.layout.bits == scheme.bits);
        if ((hasSameName && hasSameGroups) || family.mixesWith(weight)) {
            continue;
        }
        const char* detail = hasSameName ? " of these settings" : "";
        throwUnfit(*weight.parts.front(),
                   fmt::format("It is quantized as {}, and no loader reads that together with {}{}.", weight.scheme,
                               scheme.name, detail),
                   "Use one scheme, or schemes of MLX or of compressed-tensors, which mix.");
    }
}

/// Whether an earlier step has decoded the tensor from a narrow type.
bool wasStoredQuantized(const TensorPtr& tensor)
{
    const std::optional<DType> stored = asOpened(tensor)->dtype;
    return stored && (stored->kind() != DType::Kind::Float || stored->blockBytes() == 1);
}

/// A weight without data gives parts without data, whose shapes are still right.
std::vector<Tensor> quantizedParts(const Tensor& weight, const Scheme& scheme, std::uint64_t group)
{
    DataPtr source = weight.data;
    if (!source) {
        const DType dtype = floatTypeNamed(weight.dtype.value_or(DType::named("F32")).name());
        source = generatedData(dtype, knownShape(weight), {});
    }

    std::vector<Tensor> parts;
    for (const EncodedPart& part : quantize(scheme, source, group, weight.name)) {
        Tensor tensor = tensorOf(fmt::format("{}.{}", parentKey(weight.name), part.ending), part.data);
        if (!weight.data) {
            tensor.data = nullptr;
        }
        parts.push_back(std::move(tensor));
    }
    return parts;
}

void quantizeWeights(Surgery& surgery, const QuantizeOptions& options, const Scheme& scheme)
{
    const quant::Family& family = quant::familyOf(scheme);
    requireSuitable(surgery.before(), scheme);
    if (scheme.family == Scheme::Family::Gguf) {
        if (family.conversionFor(surgery.before(), scheme)) {
            convertToPlainGguf(surgery);
        }
        quantizeToBlocks(surgery, options);
        return;
    }
    if (const auto conversion = family.conversionFor(surgery.before(), scheme)) {
        surgery.runFirst(*makeStep(stepTypeNamed(conversion->op), {{"scheme", scheme.name}}));
        return;
    }
    surgery.select(options.match, options.skip); // It throws for a pattern that matches nothing.
    if (family.traits().needsTiesResolved) {
        resolveTiesForQuantizing(surgery);
    }

    const Model model(surgery.before());
    const QuantizeChoice choice = chooseForQuantizing(surgery.before(), options);
    requireChosen(choice, scheme);
    std::uint64_t group = options.groupSize;
    if (group == 0 && !scheme.groups.empty()) {
        group = scheme.groups.front();
    }
    requireOneLoader(surgery.quantizedWeights(), scheme, group);

    std::vector<std::string> modules;
    for (const TensorPtr& tensor : choice.chosen) {
        surgery.replace({&tensor, 1}, quantizedParts(*tensor, scheme, options.groupSize));
        modules.emplace_back(parentKey(tensor->name));
    }

    noteSkipped(surgery, choice.skipped);
    if (!family.traits().rebuildsModel) {
        sayIfGuessed(surgery, model, choice);
    }

    warnOfUnfitWeights(surgery, choice, scheme, options.groupSize);
    surgery.keepParameterCount();
    family.declare(surgery, {model, scheme, group, modules, surgery.quantizedWeights()});
    if (std::ranges::any_of(choice.chosen, wasStoredQuantized)) {
        surgery.note("These weights were quantized before, and the two errors add up. Start from the original model if "
                     "you can.");
    }
}

void requireGroupSize(const Scheme& scheme, std::uint64_t group)
{
    if (group == 0 || std::ranges::count(scheme.groups, group) > 0) {
        return;
    }
    std::string remedy = "Leave the group size out.";
    if (!scheme.groups.empty()) {
        remedy = fmt::format("Choose {}.", fmt::join(scheme.groups, " or "));
    }
    throw Error({.code = ErrorCode::BadRecipe,
                 .cause = fmt::format("{} has no groups of {}.", scheme.name, group),
                 .remedy = remedy});
}

StepPtr makeQuantize(const StepFields& fields)
{
    const QuantizeOptions options{fields.text("scheme"), fields.texts("match"), fields.texts("skip"),
                                  fields.size("group_size"), fields.text("imatrix")};
    const Scheme& scheme = schemeNamed(options.scheme);
    requireGroupSize(scheme, options.groupSize);
    if (!options.imatrix.empty() && scheme.family != Scheme::Family::Gguf) {
        throw Error({.code = ErrorCode::BadRecipe,
                     .cause = fmt::format("{} takes no importance matrix.", scheme.name),
                     .remedy = "Leave it out, or choose one of GGUF's schemes."});
    }
    return surgeryStep(fields, fmt::format("{} to {}", withPatterns("Quantize", options.match, 1), scheme.name),
                       [options, &scheme](Surgery& surgery) { quantizeWeights(surgery, options, scheme); });
}

} // namespace

void noteSkipped(Surgery& surgery, std::span<const SkippedWeight> skipped)
{
    std::map<std::string_view, std::vector<std::string_view>> byReason;
    for (const SkippedWeight& each : skipped) {
        byReason[each.reason].emplace_back(each.tensor->name);
    }
    for (const auto& [reason, names] : byReason) {
        surgery.noteRoutine(fmt::format("Not quantized: {} ({}).", listSome(foldKeys(names)), reason));
    }
}

void requireChosen(const QuantizeChoice& choice, const Scheme& scheme)
{
    if (!choice.chosen.empty()) {
        return;
    }
    if (choice.skipped.empty()) {
        throwNothingToDo("No plain weight is left to quantize.",
                         "To change a scheme, put a dequantize step first. Its errors and the new ones add up, so the "
                         "original model is the better start.");
    }
    std::map<std::string_view, std::size_t> counts;
    for (const SkippedWeight& each : choice.skipped) {
        ++counts[each.reason];
    }
    const SkippedWeight& typical =
        *std::ranges::max_element(choice.skipped, {}, [&](const SkippedWeight& each) { return counts[each.reason]; });
    throwNothingToDo(
        fmt::format("No weight fits {}. {} is not quantized: {}.", scheme.name, typical.tensor->name, typical.reason),
        scheme.groups.empty() ? "Choose another scheme." : "Choose another scheme or group size.");
}

const StepType& quantizeType()
{
    static const StepType type{
        .op = "quantize",
        .title = "&Quantize",
        .group = StepGroup::Types,
        .isInTreeMenu = true,
        .runsOnEachComponent = true,
        .fields =
            {
                {.key = "scheme",
                 .isRequired = true,
                 .canonical = [](const std::string& name) { return std::string(schemeNamed(name).name); }},
                {.key = "match", .kind = FieldKind::Patterns},
                {.key = "skip", .kind = FieldKind::Patterns},
                {.key = "group_size", .kind = FieldKind::Size},
                {.key = "imatrix", .kind = FieldKind::Path},
            },
        .make = makeQuantize,
    };
    return type;
}

StepPtr quantizeStep(QuantizeOptions options, bool optional)
{
    return makeStep(quantizeType(),
                    {{"scheme", std::move(options.scheme)},
                     {"match", options.match},
                     {"skip", options.skip},
                     {"group_size", options.groupSize},
                     {"imatrix", options.imatrix}},
                    optional);
}

} // namespace shardwright
