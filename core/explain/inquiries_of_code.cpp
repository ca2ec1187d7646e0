#include "core/explain/causes.h"
#include "core/explain/inquiries.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

namespace shardwright::logs::inquiries {
namespace {

std::string placeOf(const Frame& frame)
{
    if (!frame.line) {
        return frame.file;
    }
    return fmt::format("{}, line {}", frame.file, *frame.line);
}

} // namespace

Outcome raisingLibrary(const Case& about, Cause& cause)
{
    const std::optional<Frame>& frame = about.complaint.raisedIn;
    if (!frame) {
        return Outcome::Open;
    }
    addEvidenceLine(cause, "raised in", placeOf(*frame));
    if (!frame->library.empty()) {
        cause.remedy = fmt::format("Update {}. If it is current, install the versions that the model's authors name.",
                                   frame->library);
    }
    return Outcome::Open;
}

Outcome ownCodeReadsValues(const Case& about, Cause& cause)
{
    if (!bringsOwnCode(*about.checkpoint) || !contains(about.complaint.line, "item()")) {
        return Outcome::Open;
    }
    return settleAs(cause, cause_ids::loaderTooOld,
                    "Probably the model's own code reads a tensor's value while it is built, and transformers 5 builds "
                    "it without data.",
                    "Install transformers 4, or update the model's code. If that is the version in use, load it "
                    "without device_map.");
}

Outcome codeAtFault(const Case& about, Cause& cause)
{
    const std::optional<Frame>& frame = about.complaint.raisedIn;
    if (!about.checkpoint || !hasOwnBytes(*about.checkpoint)) {
        return Outcome::Dismissed;
    }
    if (!frame && bringsOwnCode(*about.checkpoint)) {
        return settleAs(cause, cause_ids::loaderTooOld,
                        "Probably the model's own code was written for another version of transformers.",
                        "Install the version that config.json names, or take newer code from the model's authors.");
    }
    if (!frame) {
        return Outcome::Dismissed;
    }
    if (!frame->library.empty()) {
        return raisingLibrary(about, cause);
    }
    addEvidenceLine(cause, "raised in", placeOf(*frame));
    return settleAs(cause, cause_ids::script,
                    "Probably the script is at fault: the error comes from its own code, and the checkpoint shows no "
                    "fault.",
                    fmt::format("Look at {}, and at what it expects to find in the checkpoint.", placeOf(*frame)));
}

Outcome codeOfOtherModel(const Case& about, Cause& cause)
{
    const bool isInScript = about.complaint.raisedIn && about.complaint.raisedIn->library.empty();
    if (about.verdict.answer != Verdict::Answer::Loads || about.hasFault || isInScript) {
        return Outcome::Open;
    }
    return settleAs(cause, cause_ids::loaderTooOld,
                    "Probably the loader's code is written for another model or another version of it: the checkpoint "
                    "shows no fault.",
                    "Update the loader, and look for the model among those that it supports.");
}

Outcome storedOptimizer(const Case& about, Cause& /*cause*/)
{
    const std::string& key = about.complaint.name;
    const bool hasItsEntry = key.empty() || !about.checkpoint->under(key.substr(0, key.find('.'))).empty();
    return hasItsEntry ? Outcome::Open : Outcome::Dismissed;
}

Outcome storedSetting(const Case& about, Cause& cause)
{
    for (const MetadataEntry& entry : about.checkpoint->metadata) {
        if (lastSegment(entry.key) == about.complaint.name) {
            addEvidenceLine(cause, "in the file", entry.key);
            return Outcome::Settled;
        }
    }
    return Outcome::Open;
}

} // namespace shardwright::logs::inquiries
