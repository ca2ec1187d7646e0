#include "core/check/checks.h"
#include "core/formats/container.h"
#include "core/formats/gguf/split.h"
#include "core/llama_cpp/faults.h"
#include "shardwright/edit/set_values.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::checks {

void ggufMetadata(const Checkpoint& checkpoint, Diagnoses& found, Verdict& verdict)
{
    if (containerOf(checkpoint).runtime != Runtime::LlamaCpp || !listsWholeModel(checkpoint)) {
        return;
    }
    if (verdict.answer == Verdict::Answer::Unknown) {
        verdict.reason =
            "Its tensors were held against its metadata, but which models llama.cpp runs depends on its version.";
        if (!llama_cpp::architectureOf(llama_cpp::Metadata(checkpoint))) {
            verdict.reason = "The tensors of this GGUF architecture are not known.";
        }
    }
    const auto joined = std::ranges::find(checkpoint.findings, gguf::joinedParts, &Finding::id);
    if (joined != checkpoint.findings.end() && checkpoint.shards.size() == 1) {
        verdict = {Verdict::Answer::WillNotLoad, joined->message, "llama.cpp"};
    }
    for (llama_cpp::Fault& fault : llama_cpp::faultsOf(checkpoint)) {
        if (fault.finding.severity == Severity::Error && verdict.answer == Verdict::Answer::Unknown) {
            verdict = {Verdict::Answer::WillNotLoad, fault.finding.message, "llama.cpp"};
        }
        Diagnosis diagnosis{std::move(fault.finding)};
        if (!fault.key.empty()) {
            diagnosis.fixLabel = fmt::format("Set {} to {}", fault.key, fault.rightValue);
            diagnosis.fix = {setMetadataStep(fault.key, std::to_string(fault.rightValue), "u32")};
            diagnosis.isFixLossless = fault.isFixSure;
        }
        found.push_back(std::move(diagnosis));
    }
}

} // namespace shardwright::checks
