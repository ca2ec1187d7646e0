// Saves a copy of a checkpoint whose keys match those of a reference.
#include <shardwright/analysis/diff.h>
#include <shardwright/base/error.h>
#include <shardwright/base/text.h>
#include <shardwright/edit/recipe.h>
#include <shardwright/open/open.h>
#include <shardwright/save/save.h>

#include <iostream>

int main(int argc, char** argv)
{
    using namespace shardwright;
    if (argc != 4) {
        std::cerr << "Usage: match_keys BROKEN REFERENCE OUT\n";
        return 2;
    }
    try {
        const CheckpointPtr broken = openCheckpoint(argv[1]);
        const Recipe recipe = diffCheckpoints(broken, openCheckpoint(argv[2])).recipe();
        for (const StepPtr& step : recipe) {
            std::cout << printable(step->describe()) << '\n';
        }
        save(planSave(*applyRecipe(recipe, broken).checkpoint, {.target = argv[3]}));
        return 0;
    } catch (const Error& error) {
        std::cerr << printable(error.what()) << '\n';
        return 2;
    }
}
