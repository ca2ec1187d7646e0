#include "shardwright/analysis/explain.h"

#include "app/cli/command.h"
#include "app/cli/text_output.h"
#include "core/tasks/comparing.h"
#include "core/tasks/explaining.h"
#include "core/tasks/reports.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/save/save.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::cli {
namespace {

void printCause(std::ostream& out, const Cause& cause, const std::string& source)
{
    const std::string label = cause.id.empty() ? "" : "[" + cause.id + "] ";
    printSuggestion(out, {.title = label + cause.message, .reason = cause.remedy, .evidence = cause.evidence});
    if (cause.furtherStep == "quantize") {
        out << "  For FP8: shardwright-cli quantize ORIGINAL --scheme fp8-channel -o OUT\n";
    } else if (!cause.furtherStep.empty() && cause.saveAs.empty()) {
        out << "  The step for that is " << cause.furtherStep << ": see shardwright-cli apply --help\n";
    }
    if (!cause.saveAs.empty()) {
        out << "  To convert: shardwright-cli convert " << printable(source) << " --format " << cause.saveAs
            << (cause.furtherStep == "to-gguf" ? " --base BASE" : "") << " -o OUT\n";
    }
    for (Suggestion fix : cause.fixes) {
        fix.title.insert(0, "Fix: ");
        printSuggestion(out, fix);
    }
}

void printPoints(std::ostream& out, std::string_view heading, std::span<const std::string> points)
{
    if (!points.empty()) {
        out << '\n' << heading << '\n';
    }
    for (const std::string& point : points) {
        out << "  - " << printable(point) << '\n';
    }
}

/// `source` is the checkpoint as a word of a command.
void printExplanation(std::ostream& out, const Explanation& answer, const std::string& source)
{
    for (const std::string& line : {describeLog(answer.log), answer.file}) {
        if (!line.empty()) {
            out << printable(line) << '\n';
        }
    }
    for (const Cause& cause : answer.causes) {
        printCause(out, cause, source);
    }
    for (const Cause& remark : answer.remarks) {
        printCause(out, remark, source);
    }
    if (!answer.wouldSettle.empty()) {
        out << (answer.causes.empty() ? "\nThe cause is not known." : "\nThe cause is not certain.");
        out << (answer.log.isRecognised() ? "" : " Nothing in the text was recognised.") << '\n';
        printPoints(out, "Ruled out:", answer.ruledOut);
        printPoints(out, "What would settle it:", answer.wouldSettle);
    }
}

void noteStepsLeftOut(Console& console, const Suggestion& fix, const Recipe& saved)
{
    std::vector<std::string> leftOut;
    for (const StepPtr& step : fix.steps) {
        if (std::ranges::count(saved, step) == 0) {
            leftOut.push_back(step->toJson());
        }
    }
    if (!leftOut.empty()) {
        console.note("This fix makes up values or rests on a guess, so it is left for you to add: " +
                     join(leftOut, ", "));
    }
}

void saveFixes(Console& console, const Explanation& answer, const std::string& file)
{
    const Recipe recipe = answer.recipe();
    saveTextFile(file, recipeJson(recipe));

    for (const Cause& cause : answer.causes) {
        for (const Suggestion& fix : cause.fixes) {
            noteStepsLeftOut(console, fix, recipe);
        }
        for (const std::string& doubt : doubtsAboutFixes(cause.fixes)) {
            console.warn(doubt);
        }
    }
    console.note(fmt::format("Saved {} to {}", countOf(recipe.size(), "step"), file));
}

} // namespace

Action explainCommand(Arguments& arguments)
{
    struct Options {
        std::string log;
        std::string checkpoint;
        std::string recipe;
        bool json = false;
    };
    auto options = std::make_shared<Options>();
    arguments.positional("LOG", options->log, "A file with the loader's error, or - for standard input");
    arguments.option("--checkpoint", "PATH", options->checkpoint, "The checkpoint that failed, or a list of its keys");
    arguments.option("--save-recipe", "FILE", options->recipe, "Save the fixes, for the apply command");
    arguments.json(options->json);
    arguments.footer("python load.py 2>&1 | shardwright-cli explain - --checkpoint model/ --save-recipe fix.json");

    return [options](Console& console) {
        CheckpointPtr checkpoint;
        if (!options->checkpoint.empty()) {
            checkpoint = openEvenIfBroken(options->checkpoint, console.monitor());
        }
        const std::string text = console.readInput(options->log, limits::logBytes);
        const Explanation answer = explain(readLoaderLog(text), checkpoint.get(), console.monitor());

        if (options->json) {
            printJson(console.out(), explanationJson(answer));
        } else {
            printExplanation(console.out(), answer, checkpoint ? shellQuoted(options->checkpoint) : "MODEL");
        }
        for (const std::string& note : answer.notes) {
            console.note(note);
        }
        if (!options->recipe.empty()) {
            saveFixes(console, answer, options->recipe);
        }
        return exitDone;
    };
}

} // namespace shardwright::cli
