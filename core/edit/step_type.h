#pragma once

#include "core/base/json.h"
#include "shardwright/edit/step.h"

#include <map>

namespace shardwright {

class StepFields;

enum class FieldKind : std::uint8_t {
    Text,
    Patterns,   ///< One pattern, or a list of them.
    Names,      ///< The same for new names, which may hold arithmetic such as {i+1}.
    Path,       ///< Relative to the recipe's folder.
    Paths,      ///< A list of them. They are typed one on a line.
    NameOrFile, ///< A path if it ends in .json.
    Integer,
    Size, ///< An integer that is not negative.
    Sizes,
    Number,
    Numbers,
    Flag,
    Json,
    Objects, ///< A list of objects, which the step reads by itself.
};

/// One field of a step. The recipe's reader and writer, the help and the dialog all come from this.
struct Field {
    struct Choice {
        std::string value;
        /// If it is empty, the value is shown.
        std::string label;
    };

    /// Its name in a recipe.
    std::string key;
    /// For the dialog, with & before the letter of its shortcut. Without one, the dialog does not ask.
    std::string label;
    FieldKind kind = FieldKind::Text;
    /// Whether a recipe has to give it.
    bool isRequired = false;
    /// What a dialog starts with, and what an absent field stands for, as it would be typed.
    std::string usual;
    /// Shown in the dialog while the field is empty.
    std::string example;
    std::vector<Choice> choices;
    /// Whether its dialog starts it with the tensors that are selected in the window.
    bool takesSelection = false;
    /// The key of a field that takes its place. The two cannot be given together.
    std::string replacedBy;
    /// For a text with several spellings, gives the one to store. Throws if it is none of them.
    std::string (*canonical)(const std::string& text) = nullptr;
    /// Its patterns are no plain choice among the open checkpoint's tensors: they are for another checkpoint, their
    /// order counts, or their wildcards make new names.
    bool needsPatterns = false;

    /// Whether a dialog takes a filter in place of its patterns.
    bool takesFilter() const { return kind == FieldKind::Patterns && !needsPatterns; }
};

std::vector<Field::Choice> choicesOf(std::span<const std::string> values);

/// What a user has typed, by the keys of the fields.
using TypedFields = std::map<std::string, std::string>;

/// A way to fill in a step's dialog.
struct StepPreset {
    /// Without one it has no button, and is only what the dialog starts with.
    std::string title;
    TypedFields values;
    /// Whether the checkpoint has the tensors that it is for.
    bool fits = false;
};

/// Steps of one group are neighbours in a menu.
enum class StepGroup : std::uint8_t { Names, Ties, Types, Shapes, OtherCheckpoints, Adapters, Settings, Conversions };

/// One kind of step. Each is defined beside its code, and listed in step_types.cpp.
struct StepType {
    /// Its name in a recipe.
    std::string op;
    /// For menus, with & before the letter of its shortcut. Without one, it is reached in another way.
    std::string title;
    /// What its dialog says about it.
    std::string remark;
    StepGroup group = StepGroup::Shapes;
    /// The menu of the tensor tree offers it too.
    bool isInTreeMenu = false;
    /// In a pipeline, it sees each component as a model of its own, with that component's config.
    bool runsOnEachComponent = false;
    std::vector<Field> fields;
    /// Throws if the fields make no sense together.
    StepPtr (*make)(const StepFields& fields) = nullptr;
    /// The ways to fill in its dialog for this checkpoint. Null if it has none.
    std::vector<StepPreset> (*presetsFor)(const Checkpoint& checkpoint) = nullptr;
};

std::span<const StepType* const> stepTypes();

/// Throws, listing the ops, if there is no such type.
const StepType& stepTypeNamed(std::string_view op);

StepPtr stepFromFields(const StepType& type, const StepFields& fields);
/// `values` is an object as a recipe holds it, without its op.
StepPtr makeStep(const StepType& type, OrderedJson values, bool optional = false);

} // namespace shardwright
