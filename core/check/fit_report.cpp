#include "core/check/fit_report.h"

#include "core/base/numbers.h"
#include "core/check/mending.h"
#include "core/edit/fold.h"
#include "core/model/config_keys.h"
#include "core/model/model_facts.h"
#include "core/model/reparametrizations.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/rename.h"
#include "shardwright/edit/set_values.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

namespace shardwright::checks {
namespace {

template <class Named>
std::vector<std::string> namesIn(const std::vector<Named>& tensors)
{
    std::vector<std::string> names;
    for (const Named& tensor : tensors) {
        names.push_back(tensor.name);
    }
    return names;
}

std::string foldedList(std::span<const std::string> names)
{
    return listSome(foldKeys({names.begin(), names.end()}));
}

/// The steps that give the config's lists one entry for each layer. Nothing if the entries cannot be told.
std::optional<Recipe> stepsToMendLists(const Config& config, const std::string& prefix)
{
    const auto lists = config_keys::mendedLists(config);
    if (!lists) {
        return std::nullopt;
    }
    Recipe steps;
    for (const auto& [key, list] : *lists) {
        steps.push_back(setConfigStep(key, list, prefix + "config.json"));
    }
    return steps;
}

/// Into how many slices every tensor's rows were cut. Zero unless all show the same number, which no config explains.
std::uint64_t ranksShownBy(const Fit& fit)
{
    const auto isMatrix = [](const Misshapen& each) { return each.stored.size() == 2; };
    const auto matrix = std::ranges::find_if(fit.misshapen, isMatrix);
    if (fit.misshapen.size() < std::max<std::size_t>(fit.placed, 4) || matrix == fit.misshapen.end() ||
        matrix->stored.front() == 0 || matrix->wanted.empty()) {
        return 0;
    }
    const std::uint64_t ranks = dividedUp(matrix->wanted.front(), matrix->stored.front());
    const auto isFirstSlice = [ranks](const Misshapen& each) {
        Shape slice = each.wanted;
        if (!slice.empty()) {
            slice.front() = dividedUp(slice.front(), ranks);
        }
        return each.stored == slice;
    };
    if (ranks < 2 || !std::ranges::all_of(fit.misshapen, isFirstSlice)) {
        return 0;
    }
    return ranks;
}

/// The unexpected tensors from which missing weights are computed.
std::vector<std::string> partsOfMissingWeights(const Fit& fit)
{
    const std::vector<std::string> missing = namesIn(fit.missing);
    const std::unordered_set<std::string> wanted(missing.begin(), missing.end());
    std::vector<std::string> parts = namesIn(fit.unexpected);
    std::erase_if(
        parts, [&](const std::string& key) { return !wanted.contains(reparametrizations::weightComputedFrom(key)); });
    return parts;
}

/// Words one model's fit as findings, each with the fix that loses nothing if there is one.
class FitReport {
public:
    FitReport(const Checkpoint& model, const Judgement& judgement, std::string prefix, Diagnoses& found)
        : m_model(model), m_known(*judgement.identity.known), m_fit(*judgement.fit), m_prefix(std::move(prefix)),
          m_found(found), m_partsOfWeights(partsOfMissingWeights(m_fit))
    {
    }

    void addFaults(const Monitor& monitor)
    {
        if (const std::uint64_t ranks = ranksShownBy(m_fit); ranks > 1) {
            add("partial-checkpoint", Severity::Error, namesIn(m_fit.misshapen),
                fmt::format("Every tensor has only one of {} slices of its rows, as one rank holds it under FSDP.",
                            ranks),
                "No edit can bring the rest back. Save again with a full state dict, or open the folder that has the "
                "files of all the ranks.");
            return;
        }
        std::optional<Renaming> renaming = findRenaming(m_model, m_known, m_fit, monitor);
        // If the class itself uses these names under another flag, they name other modules than the missing ones.
        m_staleFields = findStaleFields(m_model, m_known, m_fit, monitor);
        const bool onlyOtherClassFits = std::ranges::count(m_staleFields, "architectures", &StaleField::key) > 0;
        if (renaming && onlyOtherClassFits) {
            m_staleFields.clear();
        } else if (!m_staleFields.empty()) {
            renaming.reset();
        }
        addStaleField();
        addMisshapen();
        addMissing(renaming);
        addUnexpected(renaming.has_value());
    }

    void addNotes()
    {
        if (m_fit.isBodyAlone) {
            add("missing-tensor", Severity::Note, {},
                fmt::format("It is the body of {} alone, without the head. It loads as the base class.",
                            m_known.name()),
                "Load it with AutoModel. With the named class, the head would be random.");
        }
        if (const std::vector<std::string>& names = m_fit.harmlesslyMissing; !names.empty()) {
            add("missing-tensor", Severity::Note, names,
                fmt::format("{} is not stored. {} makes it up, and only training or the pooled output uses it.",
                            foldedList(names), m_known.loader()),
                "Nothing is needed, unless you train the model or use its pooled output.");
        }
        if (!m_fit.spare.empty()) {
            add("unexpected-tensor", Severity::Note, namesIn(m_fit.spare),
                fmt::format("{} has no use for {}, which {} leaves out. Such tensors usually belong to another head.",
                            m_known.name(), listNames(m_fit.spare), m_known.loader()),
                "Nothing is needed, unless you meant to load the class that has them.");
        }
    }

private:
    Diagnosis& add(const char* id, Severity severity, std::vector<std::string> names, std::string message,
                   std::string remedy)
    {
        const std::string file = m_prefix + fileOfFirst(m_model, names);
        for (std::string& name : names) {
            name.insert(0, m_prefix);
        }
        return m_found.emplace_back(
            Diagnosis{{id, severity, std::move(message), std::move(remedy), file, std::move(names)}});
    }

    static std::string asCorrected(const StaleField& field) { return field.key + " = " + field.rightValue; }

    void addStaleField()
    {
        if (m_staleFields.empty()) {
            return;
        }
        const StaleField& field = m_staleFields.front();
        Diagnosis& added = add("config-mismatch", Severity::Error, {}, {}, {});
        added.finding.file = m_prefix + "config.json";
        if (m_staleFields.size() > 1) {
            std::vector<std::string> choices;
            std::ranges::transform(m_staleFields, std::back_inserter(choices), asCorrected);
            added.finding.message = "It does not describe these weights. They would all fit with " +
                                    listChoices(choices) + ", and their shapes do not tell which is right.";
            added.finding.remedy = "Use the config that was saved with these weights.";
            return;
        }
        std::string now = "It has no " + field.key;
        if (!field.value.empty()) {
            now = fmt::format("It has {} = {}", field.key, field.value);
        }
        added.finding.message = fmt::format(
            "{}, but the weights were {}saved with {}. With that, every tensor fits {}.", now,
            field.isGuess ? "probably " : "", field.rightValue, field.key == "architectures" ? "it" : m_known.name());
        added.finding.remedy = "Set " + asCorrected(field) + ". No weight has to change.";
        added.fixLabel = "Correct the config…";
        added.fix = {setConfigStep(field.key, field.rightValue, m_prefix + "config.json")};

        const Config corrected = m_model.config()->with(field.key, field.rightValue);
        if (const std::optional<Recipe> ofLists = stepsToMendLists(corrected, m_prefix)) {
            added.fix.insert(added.fix.end(), ofLists->begin(), ofLists->end());
            added.isFixLossless = true;
        } else {
            added.finding.remedy += " Then give layer_types the type of each layer, which the shapes do not tell.";
        }
        addDoubts(field, added);
        const std::size_t namedLabels = m_model.config()->keys("id2label").size();
        if (field.key == "num_labels" && namedLabels > 0 && std::to_string(namedLabels) != field.rightValue) {
            replaceLabels(field, added);
        }
    }

    /// transformers 4 counts the names of the labels, whatever num_labels says.
    void replaceLabels(const StaleField& field, Diagnosis& diagnosis) const
    {
        diagnosis.finding.message = fmt::format(
            "Its id2label names {}, but the weights were saved with {}. With that many, every tensor fits {}.",
            countOf(m_model.config()->keys("id2label").size(), "label"), field.rightValue, m_known.name());
        diagnosis.finding.remedy = "Take id2label and label2id from the config that was saved with these weights. Or "
                                   "clear them and set " +
                                   asCorrected(field) + ", which leaves the labels unnamed.";
        for (const char* key : {"id2label", "label2id"}) {
            diagnosis.fix.push_back(setConfigStep(key, "null", m_prefix + "config.json"));
        }
    }

    /// A config that fits every shape can still be another model's.
    void addDoubts(const StaleField& field, Diagnosis& diagnosis) const
    {
        if (!field.rivals.empty()) {
            diagnosis.finding.remedy +=
                fmt::format(" The shapes would also fit with {}, which is less likely and gives "
                            "other results.",
                            listChoices(field.rivals));
        }
        if (field.isGuess) {
            diagnosis.isFixLossless = false;
            diagnosis.finding.remedy += " Look both up in the original's config.";
        }
        const std::string_view name = lastSegment(field.key);
        const std::string scope = field.key.substr(0, field.key.size() - name.size());
        if (name == "image_size") {
            diagnosis.isFixLossless = false;
            diagnosis.finding.remedy +=
                " The shapes tell it only to within a patch, so compare it with the processor's size.";
        }
        if (name == "is_gated_act") {
            diagnosis.isFixLossless = false;
            diagnosis.finding.remedy +=
                " The activation goes with it, so take feed_forward_proj and dense_act_fn from the original's config.";
        }
        const bool isWidth = name == "hidden_size" || name == "n_embd" || name == "d_model";
        const bool hasHeads = modelFactsOf(m_model).value_or(ModelFacts()).heads.has_value();
        if (isWidth && hasHeads && !m_model.config()->has(scope + "head_dim")) {
            diagnosis.isFixLossless = false;
            diagnosis.finding.remedy += " A model of another width usually has another number of heads too, which the "
                                        "shapes do not tell. Take that from the original's config.";
        }
    }

    std::string remedyOr(std::string usual) const
    {
        if (m_staleFields.size() == 1 && !m_staleFields.front().isGuess) {
            return "Set " + asCorrected(m_staleFields.front()) + " in the config.";
        }
        if (hasUnmergedAdapter(m_fit)) {
            return "The model was saved with its adapter still on it. Load it into the same PEFT model, call "
                   "merge_and_unload, and save that. Renaming or dropping would lose what the adapter learned.";
        }
        if (!m_partsOfWeights.empty()) {
            return "The model was saved with weight norm, pruning or the like, so those weights are stored as their "
                   "parts. Do not drop these: compute the weights from them.";
        }
        return usual;
    }

    void addMisshapen()
    {
        if (m_fit.misshapen.empty()) {
            return;
        }
        const Misshapen& first = m_fit.misshapen.front();
        std::vector<std::string> names = namesIn(m_fit.misshapen);
        std::string message =
            fmt::format("{} is {}, and {} with this config wants {}. {} raises a size mismatch.", first.name,
                        formatShape(first.stored), m_known.name(), formatShape(first.wanted), m_known.loader());
        if (names.size() > 1) {
            message += fmt::format(" In all, {} do not fit: {}.", countOf(names.size(), "tensor"), foldedList(names));
        }
        add("wrong-shape", Severity::Error, std::move(names), std::move(message),
            remedyOr("Use the config that was saved with these weights, or the weights that belong to it."));
    }

    void addMissing(const std::optional<Renaming>& renaming)
    {
        if (m_fit.missing.empty()) {
            return;
        }
        const char* deed =
            m_known.isOfTransformers() ? "fills in random values, and only prints a report" : "refuses the model";
        Diagnosis& added =
            add("missing-tensor", Severity::Error, namesIn(m_fit.missing),
                fmt::format("{} needs {} that it will not find: {}. {} {}.", m_known.name(),
                            countOf(m_fit.missing.size(), "tensor"), listNames(m_fit.missing), m_known.loader(), deed),
                remedyOr("Get the complete checkpoint, or copy them from the model that this one came from. "
                         "No edit can make up a weight."));
        if (renaming) {
            offer(*renaming, added);
        } else if (std::ranges::any_of(m_partsOfWeights, reparametrizations::kindShownBy)) {
            offerFolding(added);
        }
    }

    void offerFolding(Diagnosis& diagnosis) const
    {
        std::vector<std::string> parts;
        for (const std::string& part : m_partsOfWeights) {
            parts.push_back(m_prefix + part);
        }
        diagnosis.fixLabel = "Compute the weights…";
        diagnosis.fix = {foldStep(foldKeys({parts.begin(), parts.end()}))};
    }

    void offer(const Renaming& renaming, Diagnosis& diagnosis) const
    {
        const bool mendsAll = renaming.rest.faultCount() == 0;
        std::string& remedy = diagnosis.finding.remedy;
        remedy = fmt::format("{} stored under other names. {}", mendsAll ? "They are" : "Some are",
                             join(renaming.titles, "; "));
        if (!remedy.ends_with('.')) {
            remedy += '.';
        }
        if (renaming.isGuess) {
            remedy += " That is a guess from names and shapes, so check each pair.";
        }
        if (!mendsAll) {
            remedy += " After that, the loader would still " + describeFaults(renaming.rest) + ".";
        }
        for (RenameRule rule : renaming.rules) {
            // Only a pattern can be confined to one component.
            if (!m_prefix.empty() && rule.regex) {
                diagnosis.fix.clear();
                return;
            }
            rule.from.insert(0, Pattern::escape(m_prefix));
            rule.to.insert(0, Pattern::escape(m_prefix));
            diagnosis.fix.push_back(renameStep({std::move(rule)}));
        }
        diagnosis.fixLabel = "Rename them…";
        diagnosis.isFixLossless = !renaming.isGuess;
    }

    void addUnexpected(bool canBeRenamed)
    {
        if (m_fit.unexpected.empty()) {
            return;
        }
        std::string remedy = remedyOr("Use the config and the class that these weights were saved with. If "
                                      "the model does not need them, drop them.");
        if (canBeRenamed) {
            remedy = "Rename them to the names that are missing.";
        }
        add("unexpected-tensor", Severity::Warning, namesIn(m_fit.unexpected),
            fmt::format("{} has no place for {}: {}. {} leaves them out.", m_known.name(),
                        countOf(m_fit.unexpected.size(), "tensor"), listNames(m_fit.unexpected), m_known.loader()),
            std::move(remedy));
    }

    const Checkpoint& m_model;
    const KnownClass& m_known;
    const Fit& m_fit;
    std::string m_prefix;
    Diagnoses& m_found;
    std::vector<std::string> m_partsOfWeights;
    std::vector<StaleField> m_staleFields;
};

} // namespace

void reportFit(const Checkpoint& model, const Judgement& judgement, const std::string& prefix, Diagnoses& found,
               const Monitor& monitor)
{
    FitReport report(model, judgement, prefix, found);
    report.addFaults(monitor);
    report.addNotes();
}

Diagnosis misleadingLists(const Checkpoint& model, const KnownClass& known, const std::string& fault,
                          const std::string& prefix)
{
    Diagnosis diagnosis{{.id = "config-mismatch",
                         .message = fmt::format("{} {} refuses the config.", fault, known.loader()),
                         .remedy = "Give the list one entry for each layer.",
                         .file = prefix + "config.json"}};
    diagnosis.fix = stepsToMendLists(*model.config(), prefix).value_or(Recipe());
    if (!diagnosis.fix.empty()) {
        diagnosis.fixLabel = "Correct the config…";
        diagnosis.isFixLossless = true;
    }
    return diagnosis;
}

} // namespace shardwright::checks
