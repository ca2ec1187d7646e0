#include "shardwright/base/environment.h"

#include <cstdlib>

namespace shardwright {

std::string environmentValue(const char* name)
{
    const char* value = std::getenv(name);
    return value ? value : "";
}

Path homeFolder()
{
    for (const char* variable : {"HOME", "USERPROFILE"}) {
        if (const std::string home = environmentValue(variable); !home.empty()) {
            return home;
        }
    }
    return std::filesystem::current_path();
}

} // namespace shardwright
