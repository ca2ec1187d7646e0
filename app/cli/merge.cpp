// The commands that each run one step on several checkpoints.

#include "app/cli/writing.h"
#include "core/edit/typed_fields.h"
#include "shardwright/base/text.h"

#include <algorithm>

namespace shardwright::cli {
namespace {

struct StepCommand {
    std::string path;
    TypedFields typed;
    std::vector<std::string> match;
    Writing writing;

    void declareMatch(Arguments& arguments) { arguments.repeatable("--match", "PATTERN", match, "Only these tensors"); }

    int run(Console& console, const std::string& op)
    {
        typed["match"] = joinPatterns(match);
        const StepPtr step = stepFromTyped(stepTypeNamed(op), typed);
        if (!step) {
            throw Error({.cause = "A checkpoint is missing.", .remedy = "See --help for what the command takes."});
        }
        return writing.run(console, path, {step});
    }
};

} // namespace

Action mergeCommand(Arguments& arguments)
{
    auto command = std::make_shared<StepCommand>();
    auto others = std::make_shared<std::vector<std::string>>();
    arguments.path(command->path);
    arguments.positionals("OTHER", *others, "The checkpoints to merge it with");
    arguments.choice("--method", {"linear", "slerp", "task-arithmetic", "ties"}, command->typed["method"],
                     "linear, slerp, task-arithmetic or ties; without it, linear");
    arguments.option("--weights", "LIST", command->typed["weights"],
                     "One for each checkpoint, as in 2,1,1; without it, equal");
    arguments.option("--base", "PATH", command->typed["base"],
                     "For task-arithmetic and ties, what they were trained from");
    arguments.option("--density", "SHARE", command->typed["density"], "For ties, the share of each difference to keep");
    command->declareMatch(arguments);
    command->writing.declare(arguments);
    return [command, others](Console& console) {
        command->typed["with"] = join(*others, "\n");
        return command->run(console, "merge");
    };
}

Action mergeLoraCommand(Arguments& arguments)
{
    auto command = std::make_shared<StepCommand>();
    arguments.path(command->path);
    arguments.positional("ADAPTER", command->typed["adapter"],
                         "A LoRA of PEFT, diffusers, kohya, ComfyUI, mlx-lm or llama.cpp");
    arguments.option("--scale", "FACTOR", command->typed["scale"], "Multiplies the adapter's strength");
    command->writing.declare(arguments);
    return [command](Console& console) { return command->run(console, "merge-lora"); };
}

Action extractLoraCommand(Arguments& arguments)
{
    auto command = std::make_shared<StepCommand>();
    auto isLowRankOnly = std::make_shared<bool>();
    arguments.path(command->path);
    arguments.positional("BASE", command->typed["base"], "The model that it was trained from");
    arguments.option("--rank", "N", command->typed["rank"], "The adapter's rank; without it, 16");
    arguments.flag("--low-rank-only", *isLowRankOnly, "Leave out changed embeddings, norms and biases");
    command->declareMatch(arguments);
    command->writing.declare(arguments);
    arguments.footer("With --dry-run, it says how much of the difference each rank keeps.");
    return [command, isLowRankOnly](Console& console) {
        command->typed["low_rank_only"] = *isLowRankOnly ? "true" : "";
        return command->run(console, "extract-lora");
    };
}

Action convertLoraCommand(Arguments& arguments)
{
    auto command = std::make_shared<StepCommand>();
    auto dialect = std::make_shared<std::string>();
    const std::vector<std::string> dialects{"peft", "diffusers", "kohya", "comfyui", "mlx"};
    arguments.path(command->path);
    arguments.choice("--to", dialects, *dialect, listChoices(dialects));
    arguments.option("--base", "PATH", command->typed["base"],
                     "The model that it was trained on, for its module names");
    command->writing.declare(arguments);
    return [command, dialect, dialects](Console& console) {
        if (std::ranges::count(dialects, asciiLower(*dialect)) == 0) {
            throw Error({.cause = "It is not said which program the adapter is for.",
                         .remedy = "Give --to with " + listChoices(dialects) + "."});
        }
        if (asciiLower(*dialect) == "mlx" && !command->typed["base"].empty()) {
            throw Error({.cause = "The conversion for mlx-lm takes no base.", .remedy = "Leave --base out."});
        }
        return command->run(console, "lora-to-" + asciiLower(*dialect));
    };
}

} // namespace shardwright::cli
