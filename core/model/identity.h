#pragma once

#include "core/model/known_class.h"
#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

/// Which class a config is for, and what the catalogue knows of it.
struct Identity {
    /// Empty if the config names none.
    std::string className;
    /// Null unless it is known for certain.
    KnownClassPtr known;
    /// If it is not, a sentence that says why.
    std::string whyUnknown;
};

/// `className` takes the place of the class that the config names.
Identity identify(const Config& config, std::string className = {});
/// By its config.json. For a pipeline, ask about each of its components.
Identity identify(const Checkpoint& checkpoint);

/// An Auto class goes by the type and a named class ignores it, so where they disagree the result depends on the call.
/// A config without a model_type passes.
bool hasTypeOfClass(const Config& config, const KnownClass& known);

/// The model_type that the class's own configs have. Empty for a class of diffusers, or one that is not known.
std::string modelTypeOfClass(const std::string& className, const Config& config);

/// The other classes that take the same config, such as the same body under another head.
std::vector<std::string> siblingClassesOf(const std::string& className);

} // namespace shardwright
