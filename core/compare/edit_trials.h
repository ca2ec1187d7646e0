#pragma once

#include "core/compare/edit_search.h"

#include <functional>
#include <unordered_map>

namespace shardwright {

/// Tries edits on a checkpoint, and keeps those that give keys which it still lacks.
class EditTrials {
public:
    EditTrials(const Shortfall& shortfall, const Monitor& monitor);

    const Checkpoint& checkpoint() const { return *m_shortfall.checkpoint; }

    /// Whether the key is missing or misshapen, and no edit so far settles it.
    bool isWanted(std::string_view name) const { return m_wanted.contains(name); }

    /// Returns whether the edit is kept. It is not if `makeSteps` throws because they do not suit the checkpoint.
    bool offer(FoundEdit::Kind kind, std::string title, const std::string& reason,
               const std::function<Recipe()>& makeSteps);

    /// For steps that change no name and no shape, so that no trial can bear them out.
    void addGuess(FoundEdit::Kind kind, Suggestion suggestion) { m_found.push_back({kind, std::move(suggestion)}); }

    std::vector<FoundEdit> takeFound() { return std::move(m_found); }

private:
    /// The wanted keys that some steps give, and the keys that they use up.
    struct Effect {
        std::vector<std::string> used;
        std::vector<std::string> made;
        bool areShapesChecked = true;
    };

    /// Nothing if the steps give no wanted key, or do any harm.
    std::optional<Effect> effectOf(const Recipe& steps) const;

    const Shortfall& m_shortfall;
    const Monitor& m_monitor;
    /// The shape is null where it is unknown.
    std::unordered_map<std::string_view, const Shape*> m_wanted;
    std::vector<FoundEdit> m_found;
};

} // namespace shardwright
