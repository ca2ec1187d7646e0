#include "app/cli/command.h"
#include "core/formats/container.h"
#include "core/tasks/checking.h"
#include "core/tasks/opening.h"
#include "core/tasks/reports.h"
#include "shardwright/analysis/health.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/open/open.h"
#include "shardwright/save/save.h"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

namespace shardwright::cli {
namespace {

/// Prints the command that mends the fault, if there is one.
void printFix(std::ostream& out, const Checkpoint& checkpoint, const Diagnosis& diagnosis)
{
    if (!diagnosis.fix.empty()) {
        const Path target = suggestTarget(checkpoint, usualFormat(checkpoint));
        out << "  Fix: " << recipeCommand(diagnosis.fix, checkpoint.origin, target) << '\n';
        if (diagnosis.needsPreview()) {
            out << "  That fix may lose or make up values, or rest on a guess. Try it with --dry-run first.\n";
        }
        return;
    }

    // A fix without steps is to save anew. An interrupted save needs the recover command instead.
    if (diagnosis.fixLabel.empty() || diagnosis.finding.id == "interrupted-save") {
        return;
    }
    const std::string safer = saferFormatFor(checkpoint);
    const std::string format = safer.empty() ? usualFormat(checkpoint) : safer;
    out << "  Fix: " << recipeCommand({}, checkpoint.origin, suggestTarget(checkpoint, format));
    if (!safer.empty() || format != usualContainer().id) {
        out << " --format " << format;
    }
    out << '\n';
}

/// How many errors and warnings there are, in words.
std::string faultCountText(std::span<const Diagnosis> diagnoses)
{
    std::vector<std::string> counts;
    for (const Severity severity : {Severity::Error, Severity::Warning}) {
        const auto count =
            std::ranges::count(diagnoses, severity, [](const Diagnosis& each) { return each.finding.severity; });
        if (count > 0) {
            counts.push_back(countOf(static_cast<std::uint64_t>(count), severityName(severity)));
        }
    }
    if (counts.empty()) {
        return "no faults";
    }
    return listSome(counts);
}

void printDiagnoses(std::ostream& out, const Checkpoint& checkpoint, const Examination& examination, bool hasReadValues)
{
    const std::vector<Diagnosis>& diagnoses = examination.diagnoses;
    for (const DiagnosisGroup& group : groupDiagnoses(diagnoses)) {
        const Finding& finding = group.first->finding;
        out << fmt::format("{} [{}] {}\n  {}\n  Remedy: {}\n", severityName(finding.severity), finding.id,
                           printable(listSome(group.files)), printable(finding.message), printable(finding.remedy));
        printFix(out, checkpoint, *group.first);
        out << '\n';
    }

    out << fmt::format("{}: {} in the headers", printable(openedWithin(checkpoint)), faultCountText(diagnoses));
    if (hasReadValues) {
        out << ", configs and values.\n";
    } else {
        out << " and configs. The values were not read; --values does that.\n";
    }
    out << fmt::format("Verdict: {}. {}\n", verdictName(examination.verdict.answer),
                       printable(examination.verdict.reason));
}

} // namespace

Action checkCommand(Arguments& arguments)
{
    struct Options {
        std::string path;
        std::string recipe;
        std::string base;
        bool values = false;
        bool json = false;
    };
    auto options = std::make_shared<Options>();
    arguments.path(options->path);
    arguments.flag("--values", options->values,
                   "Also read every value, for NaN, infinity, zeroed weights and duplicates");
    arguments.option("--save-recipe", "FILE", options->recipe,
                     "Save the fixes that lose nothing, for the apply command");
    arguments.option("--base", "PATH", options->base, "For an adapter, the model that it has to fit");
    arguments.json(options->json);
    arguments.footer("Exit status: 0 if there are only notes, or nothing; 1 for a warning or an error.");
    return [options](Console& console) {
        const CheckpointPtr checkpoint = openCheckpoint(options->path, console.monitor());
        if (const std::string choice = noteOnChoice(*checkpoint); !choice.empty()) {
            console.note(choice);
        }
        CheckpointPtr base;
        if (!options->base.empty()) {
            base = console.open(options->base);
        }
        const Examination examination = checkCheckpoint(Edited::unchanged(checkpoint), base, options->values,
                                                        console.monitor(), console.warningOfFallback());
        const std::vector<Diagnosis>& diagnoses = examination.diagnoses;

        if (!options->recipe.empty()) {
            const Recipe recipe = losslessFixes(checkpoint, diagnoses, console.monitor());
            saveTextFile(options->recipe, recipeJson(recipe));
            console.note(fmt::format("Saved {} to {}", countOf(recipe.size(), "step"), options->recipe));
        }
        if (options->json) {
            printJson(console.out(), examinationJson(examination));
        } else {
            printDiagnoses(console.out(), *checkpoint, examination, options->values);
        }

        // The worst diagnosis comes first.
        const bool hasFault = !diagnoses.empty() && diagnoses.front().finding.severity != Severity::Note;
        return hasFault ? exitFound : exitDone;
    };
}

} // namespace shardwright::cli
