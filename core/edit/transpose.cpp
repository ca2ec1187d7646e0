#include "core/edit/surgery.h"
#include "core/model/usual_layouts.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/edit/reshape.h"

#include <fmt/format.h>

namespace shardwright {
namespace {

void transpose(Surgery& surgery, std::span<const std::string> match)
{
    const std::vector<TensorPtr> selected = surgery.select(match);
    surgery.requirePlain(selected, "transposed");
    for (const TensorPtr& tensor : selected) {
        std::optional<Shape> shape = tensor->shape;
        if (shape && shape->size() < 2) {
            throwUnfit(*tensor, fmt::format("It is {}, and has no two axes to exchange.", formatShape(*shape)),
                       "Narrow the pattern to the weights.");
        }
        if (shape) {
            std::swap(shape->back(), (*shape)[shape->size() - 2]);
        }
        surgery.change(tensor, reshaped(*tensor, tensor->name, shape, [&] { return transposedData(tensor->data); }));
    }
}

StepPtr makeTranspose(const StepFields& fields)
{
    const std::vector<std::string> match = fields.texts("match");
    requirePatterns(match);
    return surgeryStep(fields, withPatterns("Transpose", match),
                       [match](Surgery& surgery) { transpose(surgery, match); });
}

std::vector<StepPreset> transposePresets(const Checkpoint& checkpoint)
{
    return {{"GPT-2's Conv1D weights",
             {{"match", layouts::conv1dWeights}},
             layouts::showsSign(checkpoint, layouts::signOfConv1d)}};
}

} // namespace

const StepType& transposeType()
{
    static const StepType type{
        .op = "transpose",
        .title = "Transpose",
        .remark = "The last two axes are exchanged.",
        .group = StepGroup::Shapes,
        .isInTreeMenu = true,
        .fields = {{.key = "match",
                    .label = "&Tensors",
                    .kind = FieldKind::Patterns,
                    .isRequired = true,
                    .example = "**.c_fc.weight",
                    .takesSelection = true}},
        .make = makeTranspose,
        .presetsFor = transposePresets,
    };
    return type;
}

StepPtr transposeStep(std::vector<std::string> match, bool optional)
{
    return makeStep(transposeType(), {{"match", std::move(match)}}, optional);
}

} // namespace shardwright
