#pragma once

#include "console.h"

#include <functional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace shardwright::cli {

inline constexpr int exitDone = 0;
inline constexpr int exitFound = 1;
inline constexpr int exitFailed = 2;

/// Where a command declares its arguments. It keeps CLI11, which is slow to compile, in one file.
class Arguments {
public:
    explicit Arguments(CLI::App& app) : m_app(app) {}

    void positional(const std::string& name, std::string& value, const std::string& help);
    void flag(const std::string& name, bool& value, const std::string& help);
    void option(const std::string& name, const std::string& placeholder, std::string& value, const std::string& help);
    void repeatable(const std::string& name, const std::string& placeholder, std::vector<std::string>& values,
                    const std::string& help);
    void number(const std::string& name, std::uint64_t& value, const std::string& help);
    /// Shown under the options.
    void footer(const std::string& text);

    /// The two that most commands have.
    void path(std::string& value);
    void json(bool& value);

private:
    CLI::App& m_app;
};

/// Runs once the arguments are parsed, and returns the exit status.
using Action = std::function<int(Console&)>;

// One file each, and one line in program.cpp.
Action infoCommand(Arguments& arguments);
Action lsCommand(Arguments& arguments);
Action treeCommand(Arguments& arguments);
Action checkCommand(Arguments& arguments);
Action convertCommand(Arguments& arguments);
Action diffCommand(Arguments& arguments);
Action explainCommand(Arguments& arguments);
Action renameCommand(Arguments& arguments);
Action applyCommand(Arguments& arguments);
Action untieCommand(Arguments& arguments);
Action quantizeCommand(Arguments& arguments);
Action recoverCommand(Arguments& arguments);
Action statsCommand(Arguments& arguments);

} // namespace shardwright::cli
