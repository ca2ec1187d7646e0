#include "core/explain/gguf_remedies.h"

#include "core/edit/gguf_steps.h"
#include "core/explain/causes.h"
#include "core/explain/inquiries.h"
#include "core/explain/log_messages.h"
#include "core/explain/trials.h"
#include "core/formats/container.h"
#include "core/model/file_kind.h"

namespace shardwright::logs {
namespace {

bool isForPython(const Checkpoint& checkpoint)
{
    return containerOf(checkpoint).runtime == Runtime::Python && hasOwnBytes(checkpoint);
}

} // namespace

bool isAboutConvertedCopy(const LoaderLog& log, const Checkpoint& checkpoint)
{
    // The converter names the tensors that it refuses as they are stored. Only the loader misses or measures any.
    const bool isOfLoading = !log.missing.keys.empty() || !log.mismatches.empty();
    return log.loader.name == llamaCppLoaderName && isOfLoading && isForPython(checkpoint);
}

void offerOwnConversion(Explanation& answer, const Checkpoint& checkpoint, const Monitor& monitor)
{
    const std::string_view loader = answer.log.loader.name;
    if (answer.causes.empty() || !isForPython(checkpoint) ||
        (loader != ollamaLoaderName && loader != llamaCppLoaderName)) {
        return;
    }

    Cause& cause = answer.causes.front();
    if (cause.id == cause_ids::adapterOnly && loader == ollamaLoaderName &&
        fileKindOf(checkpoint).group == FileKind::Group::Adapter) {
        cause.remedy = "In the Modelfile, name its base model under FROM and the adapter under ADAPTER. If you did, "
                       "convert it to GGUF here, or merge it into its base: Ollama imports few adapters by itself.";
        cause.furtherStep = "to-gguf";
        cause.saveAs = "gguf";
        return;
    }

    const bool isOfConverter = cause.id == cause_ids::loaderTooOld || cause.id == cause_ids::tokenizerMismatch ||
                               cause.id == cause_ids::quantizationMismatch;
    if (isOfConverter && cause.fixes.empty() && canBeApplied({toGgufStep({})}, checkpoint, monitor)) {
        cause.remedy += " Shardwright converts this model as it is, so you can also save it as a GGUF here.";
        cause.saveAs = "gguf";
    }
}

} // namespace shardwright::logs
