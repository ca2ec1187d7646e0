#include "core/explain/open_questions.h"

#include "core/checkpoint/files_beside.h"
#include "shardwright/formats/file_names.h"

#include <algorithm>

namespace shardwright::logs {
namespace {

void addQuestionsOfCheckpoint(Explanation& answer, const Checkpoint& checkpoint, const Verdict& verdict)
{
    const bool hasAllData =
        std::ranges::all_of(checkpoint.tensors, [](const TensorPtr& each) { return each->data != nullptr; });
    if (hasAllData) {
        answer.ruledOut.emplace_back("A file that is cut off or absent: each has the size that its header calls for.");
        answer.wouldSettle.emplace_back("A scan of the values for NaN, infinity and zeros, which was not made: Scan "
                                        "values in the window, or check --values.");
    } else {
        answer.wouldSettle.emplace_back("The weights themselves: only their names were given.");
    }

    if (verdict.answer == Verdict::Answer::Loads) {
        answer.ruledOut.push_back("Wrong names or shapes. " + verdict.reason);
    } else {
        answer.wouldSettle.push_back("A comparison with a checkpoint that works. " + verdict.reason);
    }

    if (!answer.log.showsError) {
        answer.wouldSettle.emplace_back("A run in another loader, or in another release of this one. If only one of "
                                        "them answers badly, the fault is its own.");
        answer.wouldSettle.emplace_back("If it was converted, a comparison of its values with the original's: the rows "
                                        "of q and k can be in another order, which no shape shows.");
    }
    if (!answer.log.showsError && std::ranges::any_of(filesBeside(checkpoint), isTokenizerFile)) {
        answer.wouldSettle.emplace_back("A look at the chat template and the special tokens: a wrong one makes a sound "
                                        "model write nonsense.");
    }
}

} // namespace

void addOpenQuestions(Explanation& answer, const Checkpoint* checkpoint, const Verdict& verdict)
{
    if (checkpoint) {
        addQuestionsOfCheckpoint(answer, *checkpoint, verdict);
    } else {
        answer.wouldSettle.emplace_back("The checkpoint itself: most faults show in its headers and its config.");
    }

    if (answer.log.showsError) {
        answer.wouldSettle.emplace_back(
            "The whole log, from its first error on. The last line often only passes that on.");
    } else {
        answer.wouldSettle.emplace_back("What the loader printed while it loaded, warnings included.");
    }
}

} // namespace shardwright::logs
