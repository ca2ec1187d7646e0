#include "core/edit/each_component.h"
#include "core/edit/step_fields.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/edit/recipe.h"

#include <fmt/format.h>

#include <array>

namespace shardwright {

// Each is defined in the file of its step.
const StepType& renameType();
const StepType& dropType();
const StepType& keepType();
const StepType& weightsOnlyType();
const StepType& untieType();
const StepType& tieType();
const StepType& castType();
const StepType& quantizeType();
const StepType& dequantizeType();
const StepType& fuseType();
const StepType& splitType();
const StepType& stackType();
const StepType& unstackType();
const StepType& transposeType();
const StepType& permuteType();
const StepType& squeezeType();
const StepType& unsqueezeType();
const StepType& foldType();
const StepType& resizeType();
const StepType& graftType();
const StepType& mergeType();
const StepType& mergeLoraType();
const StepType& extractLoraType();
const StepType& loraToPeftType();
const StepType& loraToDiffusersType();
const StepType& loraToKohyaType();
const StepType& loraToComfyUiType();
const StepType& loraToMlxType();
const StepType& setConfigType();
const StepType& setChatTemplateType();
const StepType& setMetadataType();
const StepType& toMlcType();
const StepType& toGgufType();
const StepType& toTransformersType();

std::span<const StepType* const> stepTypes()
{
    // In the order of the Edit menu and of the help.
    static const std::array all{
        &renameType(),      &dropType(),          &keepType(),        &weightsOnlyType(),    &untieType(),
        &tieType(),         &castType(),          &quantizeType(),    &dequantizeType(),     &fuseType(),
        &splitType(),       &stackType(),         &unstackType(),     &transposeType(),      &permuteType(),
        &squeezeType(),     &unsqueezeType(),     &foldType(),        &resizeType(),         &graftType(),
        &mergeType(),       &mergeLoraType(),     &extractLoraType(), &loraToPeftType(),     &loraToDiffusersType(),
        &loraToKohyaType(), &loraToComfyUiType(), &loraToMlxType(),   &setConfigType(),      &setChatTemplateType(),
        &setMetadataType(), &toMlcType(),         &toGgufType(),      &toTransformersType(),
    };
    return all;
}

const StepType& stepTypeNamed(std::string_view op)
{
    std::vector<std::string> known;
    for (const StepType* type : stepTypes()) {
        if (type->op == op) {
            return *type;
        }
        known.push_back(type->op);
    }
    throw Error({.code = ErrorCode::BadRecipe,
                 .cause = fmt::format("The op \"{}\" is unknown.", op),
                 .remedy = fmt::format("This release has {}.", listSome(known, known.size()))});
}

StepPtr stepFromFields(const StepType& type, const StepFields& fields)
{
    if (type.runsOnEachComponent) {
        return stepForEachComponent(type, fields);
    }
    return type.make(fields);
}

StepPtr makeStep(const StepType& type, OrderedJson values, bool optional)
{
    values["op"] = type.op;
    values["optional"] = optional;
    return stepFromFields(type, StepFields(type, values));
}

std::vector<Field::Choice> choicesOf(std::span<const std::string> values)
{
    std::vector<Field::Choice> choices;
    for (const std::string& value : values) {
        choices.push_back({value});
    }
    return choices;
}

std::vector<StepKind> stepKinds()
{
    // The result holds only views, so the texts have to outlive the call.
    static const std::map<std::string, std::string> fieldsByOp = [] {
        std::map<std::string, std::string> texts;
        for (const StepType* type : stepTypes()) {
            std::vector<std::string> keys;
            for (const Field& field : type->fields) {
                if (field.isRequired) {
                    keys.push_back(field.key);
                } else {
                    keys.push_back("[" + field.key + "]");
                }
            }
            texts[type->op] = join(keys, ", ");
        }
        return texts;
    }();
    std::vector<StepKind> kinds;
    for (const StepType* type : stepTypes()) {
        kinds.push_back({type->op, fieldsByOp.at(type->op)});
    }
    return kinds;
}

} // namespace shardwright
