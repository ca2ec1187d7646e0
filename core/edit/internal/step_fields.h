#pragma once

#include "shardwright/base/internal/json.h"
#include "shardwright/edit/step.h"

#include <set>

namespace shardwright {

/// Reads the fields of one object in a recipe, and remembers which were asked for, so that a typo is an error.
class StepFields {
public:
    explicit StepFields(const Json& object);

    bool has(const std::string& key);
    std::string text(const std::string& key);
    /// One string or a list of them.
    std::vector<std::string> texts(const std::string& key);
    /// False if absent.
    bool flag(const std::string& key);
    void forEachObject(const std::string& key, const std::function<void(StepFields&)>& read);

    /// Throws if the object has a field that nobody asked for.
    void rejectUnknown() const;

private:
    const Json& require(const std::string& key);

    const Json& m_object;
    std::set<std::string> m_known;
};

/// Adds the fields that every step has.
std::string stepJson(OrderedJson fields, bool optional);

// Each is defined beside its step, and listed in recipe.cpp.
StepPtr readRenameStep(StepFields& fields);
StepPtr readDropStep(StepFields& fields);
StepPtr readKeepStep(StepFields& fields);

} // namespace shardwright
