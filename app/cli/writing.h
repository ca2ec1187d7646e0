#pragma once

#include "command.h"
#include "shardwright/edit/recipe.h"

namespace shardwright::cli {

/// The options that all writing commands share, and what they do with them.
class Writing {
public:
    void declare(Arguments& arguments);
    int run(Console& console, const std::string& path, const Recipe& recipe) const;

private:
    std::string m_output;
    std::string m_format;
    std::string m_maxShardSize;
    bool m_dryRun = false;
    bool m_force = false;
    bool m_json = false;
};

} // namespace shardwright::cli
