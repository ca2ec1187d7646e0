#pragma once

#include "core/edit/step_type.h"

/// From what a user types, in a dialog or on the command line, to a step.
namespace shardwright {

/// Throws if the text is not of the field's kind. A flag is set by any text.
OrderedJson valueOfTyped(const Field& field, const std::string& text);

/// A field that is left empty has its usual value. Null while a required one has none. Throws as `makeStep` does.
StepPtr stepFromTyped(const StepType& type, const TypedFields& typed);

/// The type of a step, and what would be typed into its fields to make it again. "optional" is among them if it is set.
std::pair<const StepType*, TypedFields> typedFieldsOf(const Step& step);

/// Patterns are typed with spaces between them. A space that is escaped, or in braces, belongs to its pattern.
std::vector<std::string> splitPatterns(std::string_view text);
std::string joinPatterns(std::span<const std::string> patterns);

/// If the text is a filter and not a list of patterns and names, the patterns for the tensors that it accepts. Nothing
/// if it accepts none. Throws if a term is malformed.
std::optional<std::vector<std::string>> patternsOfFilter(std::string_view text, const Checkpoint& checkpoint);

} // namespace shardwright
