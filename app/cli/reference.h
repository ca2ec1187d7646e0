#pragma once

#include <string>
#include <vector>

/// The manual page and the shells' completions, made from what the commands declare.
namespace shardwright::cli {

struct OptionSummary {
    /// With their dashes. None for a positional argument.
    std::vector<std::string> names;
    /// Empty for a flag.
    std::string placeholder;
    std::string help;
    /// Its usual values, with spaces between. Empty if it takes a path, or anything.
    std::string choices;
};

struct CommandSummary {
    std::string name;
    std::string summary;
    std::vector<OptionSummary> options;
    std::string footer;
};

std::string manualPage(const std::vector<CommandSummary>& commands);

/// For "bash", "zsh" or "fish".
std::string completionScript(const std::vector<CommandSummary>& commands, const std::string& shell);

} // namespace shardwright::cli
