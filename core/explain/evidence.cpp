#include "core/explain/causes.h"
#include "core/model/key_roles.h"
#include "core/model/model_classes.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/quant/quantized.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

namespace shardwright::logs {

std::string evidenceLine(std::string_view label, std::string_view text)
{
    return fmt::format("{:<12}{}", label, text);
}

void addEvidenceLine(Cause& cause, std::string_view label, std::string_view text)
{
    cause.evidence.push_back(evidenceLine(label, text));
}

void addPairs(Cause& cause, std::span<const std::pair<std::string, std::string>> renames)
{
    struct Names {
        std::vector<std::string_view> inFile;
        std::vector<std::string_view> wanted;
    };
    std::map<std::pair<std::string, std::string>, Names> byKind;
    for (const auto& [oldName, newName] : renames) {
        Names& names = byKind[{roles::kindOf(oldName), roles::kindOf(newName)}];
        names.inFile.emplace_back(oldName);
        names.wanted.emplace_back(newName);
    }

    for (const auto& [kinds, names] : byKind) {
        cause.pairs.emplace_back(join(foldKeys(names.inFile), ", "), join(foldKeys(names.wanted), ", "));
        addEvidenceLine(cause, "in the file", cause.pairs.back().first);
        addEvidenceLine(cause, "wanted as", cause.pairs.back().second);
    }
}

bool bringsOwnCode(const Checkpoint& checkpoint)
{
    return checkpoint.config() && model_classes::hasCustomCode(*checkpoint.config());
}

std::string schemesOf(const Checkpoint* checkpoint)
{
    if (!checkpoint) {
        return {};
    }
    std::vector<std::string> schemes;
    for (const QuantizedWeight& weight : findQuantized(*checkpoint)) {
        if (std::ranges::count(schemes, weight.scheme) == 0) {
            schemes.emplace_back(weight.scheme);
        }
    }
    return listSome(schemes);
}

void addEvidence(Cause& cause, std::string_view label, std::span<const std::string> keys)
{
    for (const std::string& pattern : foldKeys(viewsOf(keys))) {
        cause.evidence.push_back(evidenceLine(label, pattern));
    }
}

void addEvidence(Cause& cause, std::span<const ShapeMismatch> mismatches)
{
    std::map<std::pair<Shape, Shape>, std::vector<std::string_view>> keysByShapes;
    for (const ShapeMismatch& mismatch : mismatches) {
        keysByShapes[{mismatch.checkpoint, mismatch.model}].emplace_back(mismatch.key);
    }

    for (const auto& [shapes, keys] : keysByShapes) {
        const std::string bothShapes = fmt::format("  [{}] in the file, [{}] in the model",
                                                   fmt::join(shapes.first, ", "), fmt::join(shapes.second, ", "));
        for (const std::string& pattern : foldKeys(keys)) {
            cause.evidence.push_back(evidenceLine("shape", pattern) + bothShapes);
        }
    }
}

} // namespace shardwright::logs
