#include "shardwright/edit/ties.h"

#include "core/edit/declarations.h"
#include "core/edit/surgery.h"
#include "core/edit/untie_by_class.h"
#include "core/formats/container.h"
#include "core/formats/writer.h"
#include "core/model/identity.h"
#include "core/model/key_roles.h"
#include "core/model/tied_weights.h"
#include "shardwright/base/parallel.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace shardwright {
namespace {

/// Whether the model scales its head's input while they are tied, and no longer once they are not.
bool scalesOnlyTiedHead(const Checkpoint& checkpoint)
{
    const Config* config = checkpoint.config();
    return config && tied::scalesHead(tied::withTies(*config, true)) &&
           !tied::scalesHead(tied::withTies(*config, false));
}

/// An untied head has to hold T5's factor itself.
DataPtr asUntiedHead(const Checkpoint& checkpoint, const DataPtr& embedding)
{
    if (!scalesOnlyTiedHead(checkpoint)) {
        return embedding;
    }
    return withHeadFactor(embedding);
}

[[noreturn]] void throwUnknownTies(const Checkpoint& checkpoint)
{
    throw Error({.code = ErrorCode::Unsupported,
                 .cause = fmt::format("Which names a {} model ties is not known, and this file does not record them.",
                                      modelTypeOf(checkpoint)),
                 .remedy = "Save its state_dict with torch.save, which records every tie, and untie that."});
}

/// Clearing the flag with a name left out would leave that weight to chance.
void requireNoOtherTies(const Checkpoint& checkpoint, const std::string& embedding)
{
    if (tied::hasOtherTies(checkpoint) || embedding.empty()) {
        throwUnknownTies(checkpoint);
    }
}

void requireKnownTies(const Checkpoint& checkpoint, const std::string& embedding)
{
    requireNoOtherTies(checkpoint, embedding);
    if (!tied::isHeadNameKnown(checkpoint)) {
        throwUnknownTies(checkpoint);
    }
}

/// Stores the embedding under the other names that its class has for it. `added` are the names that have a copy
/// already.
void addSharedEmbeddings(Surgery& surgery, const std::string& embedding, const std::set<std::string>& added)
{
    const Checkpoint& before = surgery.before();
    for (const std::string& module : tied::otherModulesOf(before, embedding)) {
        if (!before.under(module).empty() || added.contains(roles::weightOf(module))) {
            continue;
        }
        for (const TensorPtr& part : before.under(embedding)) {
            Tensor copy = *part;
            copy.name = module + part->name.substr(embedding.size());
            surgery.addCopy(part, std::move(copy));
        }
    }
}

void addImpliedHead(Surgery& surgery, const std::string& embedding)
{
    const Checkpoint& before = surgery.before();
    const std::string head = impliedHead(before);
    for (const TensorPtr& part : before.under(embedding)) {
        Tensor copy = *part;
        copy.name = head + part->name.substr(embedding.size());
        copy.data = asUntiedHead(before, part->data);
        surgery.addCopy(part, std::move(copy));
    }

    const TensorPtr bias = tied::biasSharedWith(before, head);
    const std::string ownBias = roles::biasOf(head);
    if (bias && !before.find(ownBias)) {
        surgery.addCopy(bias, reshaped(*bias, ownBias, bias->shape, [&] { return bias->data; }));
    }
}

void restoreBodyPrefix(Surgery& surgery)
{
    const auto [embedding, head] = tied::findEmbeddingAndHead(surgery.before());
    if (!head.empty() || embedding.empty() || !surgery.before().ties.empty()) {
        return;
    }
    if (const std::string body = tied::lostBodyPrefix(surgery.before(), embedding); !body.empty()) {
        addBodyPrefix(surgery, body);
    }
}

void untieByNames(Surgery& surgery)
{
    const bool isImplied = tied::isHeadImplied(surgery.before());
    if (isImplied) {
        restoreBodyPrefix(surgery);
    }
    const Checkpoint& before = surgery.before();
    const auto [embedding, head] = tied::findEmbeddingAndHead(before);
    const std::set<std::string> added = separateStoredTies(surgery, [&](const Tie& tie, const Tensor& tensor) {
        if (isOutputHead(tensor.name) && std::ranges::any_of(tie, isTokenEmbedding)) {
            return asUntiedHead(before, tensor.data);
        }
        return tensor.data;
    });
    const bool hasHead = !head.empty() || std::ranges::any_of(added, isOutputHead);
    const bool recordsTies = !before.ties.empty();

    const bool addsHead = isImplied && !hasHead && (!embedding.empty() || !recordsTies);
    const bool isStoredHeadTied = isImplied && hasHead && before.config();
    if (isImplied && !recordsTies && hasHead) {
        requireNoOtherTies(before, embedding);
    }
    if (addsHead) {
        requireKnownTies(before, embedding);
        addImpliedHead(surgery, embedding);
    } else if (!recordsTies && !isStoredHeadTied) {
        throwNothingTied();
    }
    addSharedEmbeddings(surgery, embedding, added);

    std::erase_if(surgery.after().metadata, [&](const MetadataEntry& entry) { return added.contains(entry.key); });
    surgery.after().ties.clear();
    if (addsHead || hasHead) {
        declareTie(surgery, false);
    }
    if (scalesOnlyTiedHead(before)) {
        surgery.note(headFactorNote);
    }
    if (!recordsTies) {
        std::vector<std::string> warnings;
        warnOfGuess(before, "Its ties", warnings);
        surgery.takeRemarks({}, std::move(warnings));
    }
}

void untie(Surgery& surgery)
{
    const KnownClassPtr known = identify(surgery.before()).known;
    if (!known || !untieByClass(surgery, *known)) {
        untieByNames(surgery);
    }
}

/// Has the save refuse unless the two have the same bytes.
SaveCheck checkEqual(const Tensor& copy, const DataPtr& kept, const std::string& keptName)
{
    return {.run = [name = copy.name, data = copy.data, kept, keptName](const Monitor& monitor) {
        const Tiling tiles(data->shape(), Tiling::usualElements, data->dtype().blockElements());
        parallelFor(tiles.size(), [&](std::size_t index) {
            monitor.throwIfCancelled();
            if (readTile(*data, tiles[index]) != readTile(*kept, tiles[index])) {
                throw Error({.cause = fmt::format(
                                 "Its values differ from those of {}, and tying would throw them away.", keptName),
                             .tensor = name,
                             .remedy = "Leave them untied, or force the step if you do not need these values."});
            }
        });
        return std::string();
    }};
}

/// Throws if the two differ in form, and has the save check that their values are equal.
void requireEqualToKept(Surgery& surgery, const Tensor& copy, const Tensor& kept)
{
    if (kept.shape != copy.shape || kept.dtype != copy.dtype) {
        throwUnfit(copy, fmt::format("It has another shape or dtype than {}.", kept.name),
                   "Leave them untied, or force the step if you do not need its values.");
    }

    const Checkpoint& before = surgery.before();
    const Tie* tie = before.tieOf(copy.name);
    const bool areTiedAlready = tie && tie == before.tieOf(kept.name);
    if (areTiedAlready || !kept.data || !copy.data) {
        return;
    }
    DataPtr expected = kept.data;
    if (isOutputHead(copy.name) && before.config() && !tied::scalesHead(*before.config())) {
        expected = asUntiedHead(before, kept.data);
    }
    surgery.after().checks.push_back(checkEqual(copy, expected, kept.name));
}

/// Where a config or a convention says that they are tied, the head needs no name of its own. A container with shared
/// storage holds it anyway, as it costs nothing there and strict loaders want it.
bool canLeaveHeadOut(const Checkpoint& checkpoint)
{
    const Writer* writer = containerOf(checkpoint).writer;
    const bool sharesStorage = writer && writer->traits().ties == Writer::Ties::Shared;
    return !sharesStorage && tied::canImplyHead(checkpoint);
}

void tieHead(Surgery& surgery, bool force)
{
    const Checkpoint& before = surgery.before();
    const auto [embedding, head] = tied::findEmbeddingAndHead(before);
    constexpr const char* remedy = "To tie other tensors, name them in match.";
    if (embedding.empty()) {
        throwNothingToDo("It has no token embedding under a known name.", remedy);
    }
    if (head.empty() && (!before.config() || tied::isHeadDeclared(before))) {
        throwNothingToDo("It stores no output head to tie.", remedy);
    }

    declareTie(surgery, true);
    if (head.empty()) {
        return;
    }

    for (const TensorPtr& part : before.under(head)) {
        if (roles::isBias(part->name) || parentKey(part->name) != head) {
            continue;
        }
        const auto counterpart = before.under(embedding + part->name.substr(head.size()));
        if (counterpart.empty()) {
            throwUnfit(*part, "The head and the embedding are not stored in the same form.", "Dequantize them first.");
        }
        const TensorPtr& kept = counterpart.front();
        if (!force) {
            requireEqualToKept(surgery, *part, *kept);
        }
        if (canLeaveHeadOut(before)) {
            surgery.replace({&part, 1}, {});
        } else {
            surgery.change(part, reshaped(*kept, part->name, kept->shape, [&] { return kept->data; }));
            surgery.addTie({kept->name, part->name});
        }
    }
}

void tieMatching(Surgery& surgery, bool force, std::span<const std::string> match)
{
    const std::vector<TensorPtr> tensors = surgery.select(match);
    surgery.requirePlain(tensors, "tied");
    if (tensors.size() < 2) {
        throwNothingToDo("Only one tensor matches.", "Name at least two.");
    }

    const Tensor& kept = *tensors.front();
    Tie tie{kept.name};
    for (const TensorPtr& copy : std::span(tensors).subspan(1)) {
        if (!force) {
            requireEqualToKept(surgery, *copy, kept);
        }
        surgery.change(copy, reshaped(kept, copy->name, kept.shape, [&] { return kept.data; }));
        tie.push_back(copy->name);
    }
    surgery.addTie(std::move(tie));
    surgery.note("A torch file stores them once. safetensors has no shared storage, and keeps a copy under each name.");
}

StepPtr makeTie(const StepFields& fields)
{
    const std::vector<std::string> match = fields.texts("match");
    const bool force = fields.flag("force");
    if (match.empty()) {
        return surgeryStep(fields, "Tie the head to the embedding", [=](Surgery& surgery) {
            surgery.breakTiesOfChanged();
            tieHead(surgery, force);
        });
    }
    return surgeryStep(fields, withPatterns("Tie", match), [=](Surgery& surgery) {
        surgery.breakTiesOfChanged();
        tieMatching(surgery, force, match);
    });
}

} // namespace

const StepType& untieType()
{
    static const StepType type{
        .op = "untie",
        .title = "Un&tie",
        .remark = "Each tied name gets its own values, and an output head that the config only implies is stored.",
        .group = StepGroup::Ties,
        .isInTreeMenu = true,
        .runsOnEachComponent = true,
        .make = [](const StepFields& fields) { return surgeryStep(fields, "Untie", untie); },
    };
    return type;
}

const StepType& tieType()
{
    static const StepType type{
        .op = "tie",
        .title = "T&ie",
        .remark = "The save checks that their values are equal, and refuses if they are not.",
        .group = StepGroup::Ties,
        .runsOnEachComponent = true,
        .fields =
            {
                {.key = "match",
                 .label = "&Tensors",
                 .kind = FieldKind::Patterns,
                 .example = "the output head and the embedding",
                 .needsPatterns = true},
                {.key = "force", .label = "Tie them even if their values &differ", .kind = FieldKind::Flag},
            },
        .make = makeTie,
    };
    return type;
}

StepPtr untieStep(bool optional)
{
    return makeStep(untieType(), OrderedJson::object(), optional);
}

StepPtr tieStep(bool force, std::vector<std::string> match, bool optional)
{
    return makeStep(tieType(), {{"match", std::move(match)}, {"force", force}}, optional);
}

} // namespace shardwright
