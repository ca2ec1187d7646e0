#include "app/cli/program.h"

#include "app/cli/command.h"
#include "app/cli/reference.h"
#include "core/storage/storages.h"
#include "shardwright/base/text.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <array>

namespace shardwright::cli {
namespace {

struct CommandEntry {
    const char* name;
    const char* summary;
    Action (*declare)(Arguments&);
};

constexpr auto commandEntries = std::to_array<CommandEntry>({
    {"find", "List the models on this disk, and whether each will load", findCommand},
    {"info", "Summarise a checkpoint: format, parameters, size, shards", infoCommand},
    {"ls", "List the tensors; with --json, print an outline", lsCommand},
    {"tree", "Show the tensors as a tree, with identical layers folded", treeCommand},
    {"expect", "List the tensors that a config calls for, without any weights", expectCommand},
    {"check", "Say whether a checkpoint will load, what is wrong with it, and what to do", checkCommand},
    {"stats", "Give exact statistics of each tensor's values", statsCommand},
    {"diff", "Compare two checkpoints, and suggest the edits from A to B", diffCommand},
    {"explain", "Read a loader's error, and give the cause and the fix", explainCommand},
    {"rename", "Rename tensors by a pattern, and save the result", renameCommand},
    {"apply", "Run the steps of a recipe, and save the result", applyCommand},
    {"untie", "Give tied tensors their own values, and save the result", untieCommand},
    {"quantize", "Quantize the weights from disk to disk", quantizeCommand},
    {"convert", "Change the format, the dtype or the shards, and rebuild the index", convertCommand},
    {"merge", "Average or otherwise merge several checkpoints of one model", mergeCommand},
    {"merge-lora", "Add a LoRA to a model's weights, also to quantized ones", mergeLoraCommand},
    {"extract-lora", "Make a LoRA of a fine-tune's difference from its base", extractLoraCommand},
    {"convert-lora", "Respell a LoRA for PEFT, diffusers, kohya, ComfyUI or mlx-lm", convertLoraCommand},
    {"finish", "Publish a save that was made in parts, on many machines", finishCommand},
    {"recover", "Finish or undo a save that was interrupted", recoverCommand},
    {"serve", "Work for a Shardwright on another computer, which starts this through ssh", serveCommand},
});

constexpr const char* programFooter = R"(Fix a checkpoint whose keys do not match a reference:
  shardwright-cli diff broken/ reference/ --save-recipe fix.json
  shardwright-cli apply fix.json broken/ -o fixed/

'shardwright-cli COMMAND --help' explains one command.
Exit status: 0 done; 1 differences or faults found; 2 it could not be done.)";

/// An empty value most likely comes from a shell variable that was never set.
std::string whyNotGiven(const std::string& value)
{
    if (value.empty()) {
        return "Its value is empty.";
    }
    return {};
}

/// CLI11 gives an option the next word as its value, even if that is another option.
std::string whyNoValue(const std::string& value)
{
    const bool isAnOption = value.starts_with("--") || value == "-o" || value == "-h" || value == "-";
    if (isAnOption) {
        return "It needs a value, and is followed by " + value + ". For a file of that name, write ./" + value + ".";
    }
    return whyNotGiven(value);
}

OptionSummary summaryOfOption(const CLI::Option& option, const std::string& command, const Choices& choices)
{
    OptionSummary summary{.help = option.get_description()};
    for (const std::string& name : option.get_snames()) {
        summary.names.push_back("-" + name);
    }
    for (const std::string& name : option.get_lnames()) {
        summary.names.push_back("--" + name);
        if (const auto usual = choices.find({command, "--" + name}); usual != choices.end()) {
            summary.choices = join(usual->second, " ");
        }
    }

    const bool isFlag = option.get_expected_min() <= 0;
    if (isFlag) {
        return summary;
    }
    if (summary.names.empty()) {
        summary.placeholder = option.get_name();
    } else {
        summary.placeholder = option.get_type_name();
    }
    return summary;
}

std::vector<CommandSummary> summariesOf(const CLI::App& app, const Choices& choices)
{
    std::vector<CommandSummary> summaries;
    for (const CLI::App* command : app.get_subcommands({})) {
        CommandSummary summary{
            .name = command->get_name(), .summary = command->get_description(), .footer = command->get_footer()};
        for (const CLI::Option* option : command->get_options()) {
            summary.options.push_back(summaryOfOption(*option, summary.name, choices));
        }
        summaries.push_back(std::move(summary));
    }
    return summaries;
}

/// Points to the help of the command that was given, or else to that of the program.
std::string referToHelp(const CLI::App& app)
{
    std::string command = "shardwright-cli";
    if (const auto given = app.get_subcommands(); !given.empty()) {
        command += " " + given.front()->get_name();
    }
    return "See '" + command + " --help'.";
}

int printDocument(Console& console, const std::string& text)
{
    console.out() << text;
    console.finish();
    return exitDone;
}

int runAction(Console& console, const Action& action)
{
    const Monitor::Scope scope(console.monitor());
    const int status = action(console);
    console.finish();
    return status;
}

} // namespace

void Arguments::positional(const std::string& name, std::string& value, const std::string& help)
{
    m_app.add_option(name, value, help)->required()->type_name("")->check(whyNotGiven);
}

void Arguments::optionalPositional(const std::string& name, std::string& value, const std::string& help)
{
    m_app.add_option(name, value, help)->type_name("")->check(whyNotGiven);
}

void Arguments::positionals(const std::string& name, std::vector<std::string>& values, const std::string& help)
{
    m_app.add_option(name, values, help)->type_name("")->check(whyNotGiven);
}

void Arguments::text(const std::string& name, std::string& value, const std::string& help)
{
    m_app.add_option(name, value, help)->required()->type_name("");
}

void Arguments::flag(const std::string& name, bool& value, const std::string& help)
{
    m_app.add_flag(name, value, help);
}

void Arguments::option(const std::string& name, const std::string& placeholder, std::string& value,
                       const std::string& help)
{
    m_app.add_option(name, value, help)->type_name(placeholder)->check(whyNoValue);
}

void Arguments::choice(const std::string& name, const std::vector<std::string>& usual, std::string& value,
                       const std::string& help)
{
    option(name, "NAME", value, help);
    m_choices[{m_app.get_name(), name}] = usual;
}

void Arguments::repeatable(const std::string& name, const std::string& placeholder, std::vector<std::string>& values,
                           const std::string& help)
{
    m_app.add_option(name, values, help)->type_name(placeholder)->allow_extra_args(false)->check(whyNoValue);
}

void Arguments::number(const std::string& name, std::uint64_t& value, const std::string& help)
{
    constexpr std::uint64_t smallest = 1;
    constexpr std::uint64_t largest = std::uint64_t{1} << 40;
    m_app.add_option(name, value, help)->type_name("N")->check(CLI::Range(smallest, largest).description(""));
}

bool Arguments::has(const std::string& name) const
{
    return m_app.get_option_no_throw(name) != nullptr;
}

void Arguments::footer(const std::string& text)
{
    m_app.footer(text);
}

void Arguments::path(std::string& value)
{
    positional("PATH", value,
               "A model folder, a weights file, an index, a key list, an outline, or an address: " +
                   listChoices(addressExamples()));
}

void Arguments::json(bool& value)
{
    flag("--json", value, "Print one JSON object");
}

int run(std::vector<std::string> arguments, Console& console)
{
    CLI::App app("Inspect, compare and fix ML checkpoints without loading them.", "shardwright-cli");
    app.set_version_flag("--version", SHARDWRIGHT_VERSION);
    app.require_subcommand(0, 1);
    app.allow_windows_style_options(false); // A path may start with a slash there too.

    std::vector<std::pair<CLI::App*, Action>> commands;
    Choices choices;
    for (const CommandEntry& entry : commandEntries) {
        CLI::App* command = app.add_subcommand(entry.name, entry.summary)->group("Commands");
        Arguments declared(*command, choices);
        commands.emplace_back(command, entry.declare(declared));
    }
    app.footer(programFooter);

    std::string shell;
    bool wantsManual = false;
    app.add_option("--completion", shell, "Print the completions for bash, zsh or fish")
        ->type_name("SHELL")
        ->check(CLI::IsMember({"bash", "zsh", "fish"}).description(""));
    app.add_flag("--manual-page", wantsManual, "Print the manual page, as roff");

    try {
        std::ranges::reverse(arguments); // CLI11 takes them from the back.
        app.parse(arguments);
        if (wantsManual) {
            return printDocument(console, manualPage(summariesOf(app, choices)));
        }
        if (!shell.empty()) {
            return printDocument(console, completionScript(summariesOf(app, choices), shell));
        }
        for (const auto& [command, action] : commands) {
            if (command->parsed()) {
                return runAction(console, action);
            }
        }
        console.errors() << app.help();
    } catch (const CLI::Success& request) { // This is how CLI11 reports --help and --version.
        return app.exit(request, console.out(), console.errors());
    } catch (const CLI::ParseError& error) {
        console.fail({.cause = error.what(), .remedy = referToHelp(app)});
    } catch (const std::exception&) {
        console.fail(currentProblem());
    }
    return exitFailed;
}

} // namespace shardwright::cli
