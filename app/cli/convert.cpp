#include "writing.h"

namespace shardwright::cli {

Action convertCommand(Arguments& arguments)
{
    struct Options {
        std::string path;
        Writing writing;
    };
    auto options = std::make_shared<Options>();
    arguments.path(options->path);
    options->writing.declare(arguments);
    arguments.footer("Every tensor keeps its name and its bytes, and the index is built anew from the shards.\n"
                     "An output head that config.json ties is stored once; any other tie is stored under each name.");
    return [options](Console& console) { return options->writing.run(console, options->path, {}); };
}

} // namespace shardwright::cli
