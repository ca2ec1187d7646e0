#pragma once

#include "core/model/catalogue/value.h"
#include "shardwright/checkpoint/checkpoint.h"

#include <map>

/// Where a model's config.json says what.
namespace shardwright::config_keys {

/// "text_config." if the language model's settings are nested, and otherwise empty.
std::string textScope(const Config& config);

/// All the places where the flag that ties the head has to be set.
std::vector<std::string> tieFlags(const Config& config);

/// The keys that hold a dtype, in the config and in those nested in it.
std::vector<std::string> dtypes(const Config& config);
/// The dtypes that the config names for the language model, the most trusted first.
std::vector<std::string> declaredDTypes(const Config& config);

/// The key that holds the size of the language model's vocabulary, whether the config has it or not.
std::string vocabularySize(const Config& config);
/// Every key in the config that holds the size of a vocabulary.
std::vector<std::string> vocabularySizes(const Config& config);

/// The id of a token, or the highest in a list of them. Zero if there is none.
std::uint64_t highestId(const Config& config, const std::string& key);

/// The base of the rotary positions, in either spelling. Nothing if the config gives none, or one for each kind of
/// layer.
std::optional<double> ropeBase(const Config& config);

/// The rows of q, k and v. Empty if the config does not give them.
std::vector<std::uint64_t> attentionRows(const Config& config);

/// The key of the list that has an entry for each layer. Empty if there is none.
std::string_view perLayerList(const Config& config);

/// The settings that loaders read from the top, and that the object at `key` lacks.
std::vector<std::string> onlyAtTop(const Config& config, const std::string& key);

/// A sentence on the first list of layer types that has not one entry for each layer. Empty if there is none.
/// `settings` are those of a known class.
std::string whyListsMislead(const catalogue::Value& settings);

/// Those lists as they should be, by their keys and as JSON. Nothing unless each has only one type of layer, since it
/// is not known which layers were taken out or added.
std::optional<std::map<std::string, std::string>> mendedLists(const Config& config);

} // namespace shardwright::config_keys
