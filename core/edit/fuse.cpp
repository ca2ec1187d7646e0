#include "shardwright/edit/fuse.h"

#include "core/edit/surgery.h"
#include "core/edit/typed_fields.h"
#include "core/model/config_keys.h"
#include "core/model/usual_layouts.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/keys/rename_rule.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace shardwright {
namespace {

/// The axis counted from the front. A vector, such as a bias, is always taken along its only one.
std::size_t axisOf(const Tensor& tensor, std::int64_t axis)
{
    const std::int64_t rank = std::ssize(knownShape(tensor));
    if (rank == 1 && axis >= -2 && axis <= 1) {
        return 0;
    }
    if (axis >= rank || axis < -rank) {
        throwUnfit(tensor, fmt::format("It is {}, and has no axis {}.", formatShape(knownShape(tensor)), axis),
                   "Choose another axis, or narrow the pattern.");
    }
    if (axis < 0) {
        return static_cast<std::size_t>(axis + rank);
    }
    return static_cast<std::size_t>(axis);
}

/// Quantized weights can be cut and joined only by whole rows.
void requireCuttable(Surgery& surgery, std::span<const TensorPtr> tensors, std::int64_t axis, std::string_view what)
{
    surgery.requireRowWise(tensors, what);
    for (const TensorPtr& tensor : tensors) {
        if (tensor->shape && axisOf(*tensor, axis) + 1 == knownShape(*tensor).size()) {
            surgery.requirePlain({&tensor, 1}, std::string(what) + " along its last axis");
        }
    }
}

[[noreturn]] void throwCannotJoin(const Tensor& part, const Tensor& first, std::size_t axis)
{
    const char* remedy = "Check the axis.";
    if (part.dtype != first.dtype) {
        remedy = "Cast them to one dtype first.";
    }
    throwUnfit(part,
               fmt::format("It is {}, and {} is {}, so they cannot be joined on axis {}.", describeForm(part),
                           first.name, describeForm(first), axis),
               remedy);
}

Tensor fused(const std::string& name, std::span<const TensorPtr> parts, std::int64_t wantedAxis)
{
    const Tensor& first = *parts.front();
    if (std::ranges::any_of(parts, [](const TensorPtr& part) { return !part->shape; })) {
        return {.name = name, .dtype = first.dtype};
    }

    const std::size_t axis = axisOf(first, wantedAxis);
    Shape shape = knownShape(first);
    shape[axis] = 0;
    std::vector<Piece> pieces;
    for (const TensorPtr& part : parts) {
        const Shape& own = knownShape(*part);
        Shape expected = shape;
        if (own.size() == shape.size()) {
            expected[axis] = own[axis];
        }
        if (part->dtype != first.dtype || own != expected) {
            throwCannotJoin(*part, first, axis);
        }
        Shape start(shape.size());
        start[axis] = shape[axis];
        pieces.push_back({std::move(start), part->data});
        shape[axis] += own[axis];
    }

    return reshaped(first, name, shape, [&]() -> DataPtr {
        if (std::ranges::any_of(parts, [](const TensorPtr& part) { return !part->data; })) {
            return nullptr;
        }
        return joinedData(first.data->dtype(), shape, pieces);
    });
}

/// `parts` has a place for each of the fusion's patterns, which is null if no tensor matched it.
void requireAllParts(const std::string& name, const std::vector<TensorPtr>& parts, const Fusion& fusion)
{
    const auto gap = std::ranges::find(parts, nullptr);
    if (gap == parts.end()) {
        return;
    }
    const std::string& pattern = fusion.parts[static_cast<std::size_t>(gap - parts.begin())];
    const TensorPtr& present = *std::ranges::find_if(parts, [](const TensorPtr& part) { return part != nullptr; });
    throwUnfit(*present, fmt::format("To make {}, it needs a partner that matches '{}', and has none.", name, pattern),
               "Narrow the patterns to the tensors that have all their partners.");
}

/// There is a renamer for each part, which gives the name of the whole.
void fuse(Surgery& surgery, const Fusion& fusion, std::span<const Renamer> renamers)
{
    const std::vector<TensorPtr> selected = surgery.select(fusion.parts);
    requireCuttable(surgery, selected, fusion.axis, "fused");

    std::map<std::string, std::vector<TensorPtr>> groups;
    auto newNames = std::make_shared<std::unordered_map<std::string, std::string>>();
    for (const TensorPtr& tensor : selected) {
        for (std::size_t part = 0; part < renamers.size(); ++part) {
            const std::optional<std::string> name = renamers[part](tensor->name);
            if (!name) {
                continue;
            }
            std::vector<TensorPtr>& group = groups[*name];
            group.resize(renamers.size());
            if (group[part]) {
                throwUnfit(*tensor,
                           fmt::format("It and {} would both be the same part of {}.", group[part]->name, *name),
                           "Use the same wildcards on both sides.");
            }
            group[part] = tensor;
            newNames->emplace(tensor->name, *name);
        }
    }

    for (const auto& [name, parts] : groups) {
        requireAllParts(name, parts, fusion);
        surgery.replace(parts, {fused(name, parts, fusion.axis)});
    }

    const auto newName = [newNames](const std::string& name) {
        const auto found = newNames->find(name);
        if (found == newNames->end()) {
            return name;
        }
        return found->second;
    };
    surgery.breakTiesOfChanged();
    surgery.followModules({newName});
}

std::vector<std::uint64_t> sizesOfParts(const Tensor& tensor, std::uint64_t length, const Fusion& fusion)
{
    constexpr const char* remedy = "Give the size of each part, or check the axis.";
    const std::size_t count = fusion.parts.size();
    if (fusion.sizes.empty()) {
        if (length % count != 0) {
            throwUnfit(tensor, fmt::format("Its length of {} does not divide into {} equal parts.", length, count),
                       remedy);
        }
        return std::vector<std::uint64_t>(count, length / count);
    }
    const MaybeSize total = std::accumulate(fusion.sizes.begin(), fusion.sizes.end(), MaybeSize(0), checkedAdd);
    if (total != length) {
        throwUnfit(tensor,
                   fmt::format("Its length is {}, which the sizes {} do not add up to.", length,
                               fmt::join(fusion.sizes, " + ")),
                   remedy);
    }
    return fusion.sizes;
}

/// There is a renamer for each part, which gives its name.
std::vector<Tensor> partsOfSplit(const Tensor& whole, const Fusion& fusion, std::span<const Renamer> renamers)
{
    std::vector<Tensor> parts;
    Tile tile = wholeTile(whole.shape.value_or(Shape()));
    for (const Renamer& renamer : renamers) {
        std::string name = renamer(whole.name).value_or("");
        if (!whole.shape) {
            parts.push_back({.name = std::move(name), .dtype = whole.dtype});
            continue;
        }
        const std::size_t axis = axisOf(whole, fusion.axis);
        const std::vector<std::uint64_t> sizes = sizesOfParts(whole, knownShape(whole)[axis], fusion);
        tile.extent[axis] = sizes[parts.size()];
        parts.push_back(reshaped(whole, std::move(name), tile.extent, [&] { return slicedData(whole.data, tile); }));
        tile.start[axis] += tile.extent[axis];
    }
    return parts;
}

void splitApart(Surgery& surgery, const Fusion& fusion, std::span<const Renamer> renamers)
{
    const std::vector<TensorPtr> selected = surgery.select({&fusion.whole, 1});
    requireCuttable(surgery, selected, fusion.axis, "split");
    for (const TensorPtr& tensor : selected) {
        surgery.replace({&tensor, 1}, partsOfSplit(*tensor, fusion, renamers));
    }

    const std::vector<std::uint64_t> attention = attentionSizes(surgery.before());
    const bool isInThreeEqualParts = fusion.sizes.empty() && renamers.size() == 3;
    const bool hasUnequalAttention = !attention.empty() && attention[0] != attention[1];
    if (isInThreeEqualParts && hasUnequalAttention) {
        surgery.note(fmt::format("The parts are equal. If they are q, k and v, the config gives them the sizes {}.",
                                 fmt::join(attention, ", ")));
    }

    std::vector<NameMap> maps;
    for (const Renamer& renamer : renamers) {
        maps.emplace_back([renamer](const std::string& name) { return renamer(name).value_or(name); });
    }
    surgery.breakTiesOfChanged();
    surgery.followModules(std::move(maps));
}

void requireParts(const Fusion& fusion)
{
    constexpr const char* remedy = "List the parts in their order.";
    if (fusion.parts.size() < 2) {
        throw Error({.code = ErrorCode::BadRecipe, .cause = "It needs at least two parts.", .remedy = remedy});
    }
    if (!fusion.sizes.empty() && fusion.sizes.size() != fusion.parts.size()) {
        throw Error({.code = ErrorCode::BadRecipe, .cause = "It has not one size for each part.", .remedy = remedy});
    }
}

StepPtr makeFuse(const StepFields& fields)
{
    const Fusion fusion{fields.texts("from"), fields.text("to"), fields.integer("axis")};
    requireParts(fusion);
    std::vector<Renamer> renamers;
    for (const std::string& part : fusion.parts) {
        renamers.emplace_back(RenameRule{part, fusion.whole});
    }
    return surgeryStep(fields, "Fuse into " + fusion.whole, [=](Surgery& surgery) { fuse(surgery, fusion, renamers); });
}

StepPtr makeSplit(const StepFields& fields)
{
    const Fusion fusion{fields.texts("to"), fields.text("from"), fields.integer("axis"), fields.sizes("sizes")};
    requireParts(fusion);
    std::vector<Renamer> renamers;
    for (const std::string& part : fusion.parts) {
        renamers.emplace_back(RenameRule{fusion.whole, part});
    }
    return surgeryStep(fields, fmt::format("Split {} in {}", fusion.whole, fusion.parts.size()),
                       [=](Surgery& surgery) { splitApart(surgery, fusion, renamers); });
}

std::vector<StepPreset> fusePresets(const Checkpoint& checkpoint)
{
    std::vector<StepPreset> presets;
    for (const layouts::Joining& fusion : layouts::fusions()) {
        presets.push_back({fusion.title,
                           {{"from", joinPatterns(fusion.parts)}, {"to", fusion.whole}},
                           layouts::showsSign(checkpoint, fusion.signOfParts)});
    }
    return presets;
}

std::vector<StepPreset> splitPresets(const Checkpoint& checkpoint)
{
    std::vector<StepPreset> presets;
    for (const layouts::Joining& fusion : layouts::fusions()) {
        std::string sizes;
        if (fusion.isAttention) {
            sizes = fmt::format("{}", fmt::join(attentionSizes(checkpoint), ", "));
        }
        presets.push_back({fusion.title,
                           {{"from", fusion.whole}, {"to", joinPatterns(fusion.parts)}, {"sizes", sizes}},
                           layouts::showsSign(checkpoint, fusion.signOfWhole)});
    }
    return presets;
}

Field axisField()
{
    return {.key = "axis",
            .label = "&Axis",
            .kind = FieldKind::Integer,
            .usual = "0",
            .choices = {{"0", "0, rows"}, {"1", "1, columns"}, {"2"}}};
}

constexpr const char* fusionRemark = "The parts lie one after the other. Each pattern has the same wildcards.";

} // namespace

const StepType& fuseType()
{
    const layouts::Joining& example = layouts::fusions().front();
    static const StepType type{
        .op = "fuse",
        .title = "Fuse",
        .remark = fusionRemark,
        .group = StepGroup::Shapes,
        .fields =
            {
                {.key = "from",
                 .label = "&From",
                 .kind = FieldKind::Patterns,
                 .isRequired = true,
                 .example = joinPatterns(example.parts),
                 .takesSelection = true,
                 .needsPatterns = true},
                {.key = "to", .label = "&To", .isRequired = true, .example = example.whole},
                axisField(),
            },
        .make = makeFuse,
        .presetsFor = fusePresets,
    };
    return type;
}

const StepType& splitType()
{
    const layouts::Joining& example = layouts::fusions().front();
    static const StepType type{
        .op = "split",
        .title = "&Split",
        .remark = fusionRemark,
        .group = StepGroup::Shapes,
        .fields =
            {
                {.key = "from", .label = "&From", .isRequired = true, .example = example.whole},
                {.key = "to",
                 .label = "&To",
                 .kind = FieldKind::Names,
                 .isRequired = true,
                 .example = joinPatterns(example.parts)},
                axisField(),
                {.key = "sizes", .label = "&Sizes", .kind = FieldKind::Sizes, .example = "equal"},
            },
        .make = makeSplit,
        .presetsFor = splitPresets,
    };
    return type;
}

StepPtr fuseStep(Fusion fusion, bool optional)
{
    return makeStep(fuseType(), {{"from", std::move(fusion.parts)}, {"to", fusion.whole}, {"axis", fusion.axis}},
                    optional);
}

StepPtr splitStep(Fusion fusion, bool optional)
{
    return makeStep(
        splitType(),
        {{"from", fusion.whole}, {"to", std::move(fusion.parts)}, {"axis", fusion.axis}, {"sizes", fusion.sizes}},
        optional);
}

std::vector<std::uint64_t> attentionSizes(const Checkpoint& checkpoint)
{
    if (const Config* config = checkpoint.config()) {
        return config_keys::attentionRows(*config);
    }
    return {};
}

} // namespace shardwright
