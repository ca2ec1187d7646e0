#include "writing.h"

#include "json_output.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/save/save.h"
#include "text_output.h"

#include <fmt/format.h>

#include <ostream>

namespace shardwright::cli {
namespace {

/// One example of each kind of renamed key.
void printRenames(std::ostream& out, const Checkpoint& checkpoint)
{
    constexpr std::size_t mostRows = 20;
    std::vector<std::string_view> names;
    std::vector<const Tensor*> renamed;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (tensor->original && tensor->original->name != tensor->name) {
            names.emplace_back(tensor->name);
            renamed.push_back(tensor.get());
        }
    }
    const KeyTree tree(names, std::vector<std::uint64_t>(names.size()), TreeLayout::Folded);
    Table table("llll");
    for (std::uint32_t key = 0, rows = 0; key < names.size() && rows < mostRows; ++key) {
        if (const auto like = tree.members(tree.leafOf(key)); like.front().begin == key) {
            table.add({renamed[key]->original->name, "→", renamed[key]->name,
                       like.size() > 1 ? fmt::format("and {} like it", groupDigits(like.size() - 1)) : ""});
            ++rows;
        }
    }
    table.print(out, "  ");
}

} // namespace

void Writing::declare(Arguments& arguments)
{
    arguments.option("-o,--output", "OUT", m_output, "A new folder, or one file if it ends in .safetensors");
    arguments.flag("--dry-run", m_dryRun, "Show the result, and write nothing");
    arguments.flag("--force", m_force, "Replace the checkpoint at OUT; other files there are kept");
    arguments.option("--format", "NAME", m_format, "The format to write: safetensors");
    arguments.option("--max-shard-size", "SIZE", m_maxShardSize,
                     "Reshard, as in 5GB; without it, tensors stay in their shards");
    arguments.json(m_json);
}

int Writing::run(Console& console, const std::string& path, const Recipe& recipe) const
{
    if (m_output.empty() != m_dryRun) {
        throw Error({.cause = "Give exactly one of -o and --dry-run.",
                     .remedy = "-o OUT saves a copy, and --dry-run only shows the result."});
    }
    if (!m_format.empty() && m_format != "safetensors") {
        throw Error({.code = ErrorCode::Unsupported,
                     .cause = "Shardwright does not write the format " + m_format + ".",
                     .remedy = "Use --format safetensors."});
    }
    const SaveOptions options{.target = m_output, .maxShardBytes = parseBytes(m_maxShardSize), .replace = m_force};
    if (!m_maxShardSize.empty() && options.maxShardBytes.value_or(0) == 0) {
        throw Error({.cause = m_maxShardSize + " is not a shard size.", .remedy = "Write it like 5GB or 500MB."});
    }
    StepResult result = applyRecipe(recipe, console.open(path), console.monitor());
    if (!m_dryRun) {
        const SavePlan plan = planSave(*result.checkpoint, options);
        save(plan, console.monitor());
        result.notes.insert(result.notes.end(), plan.notes.begin(), plan.notes.end());
        if (!m_json) {
            console.out() << fmt::format(
                "{}Wrote {} ({}) to {}\n",
                recipe.empty() ? "" : fmt::format("Changed {}. ", countOf(result.changedTensors, "tensor")),
                countOf(plan.files.size(), "file"), formatBytes(plan.bytes), printable(plan.target.string()));
        }
    }
    if (m_json) {
        OrderedJson json = infoJson(*checkpointAsSaved(*result.checkpoint, options));
        json["output"] = m_dryRun ? OrderedJson() : OrderedJson(absolutePath(m_output).string());
        json["changed"] = result.changedTensors;
        json["notes"] = result.notes;
        printJson(console.out(), json);
    } else if (m_dryRun) {
        const CheckpointPtr saved = checkpointAsSaved(*result.checkpoint, options);
        console.out() << fmt::format("Would change {}. Nothing was written.\n",
                                     countOf(result.changedTensors, "tensor"));
        printRenames(console.out(), *result.checkpoint);
        printInfo(console.out() << '\n', *saved);
    }
    for (const std::string& note : result.notes) {
        console.note(note);
    }
    return exitDone;
}

} // namespace shardwright::cli
