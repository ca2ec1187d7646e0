#include "core/fit/filler_biases.h"

#include "core/model/key_roles.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/keys/key.h"
#include "shardwright/numeric/values.h"

#include <algorithm>
#include <map>

namespace shardwright {
namespace {

bool mayBeZeros(const Tensor& bias)
{
    if (!bias.data) {
        return true;
    }
    return bias.holdsWideFloats() && bias.data->shape().size() == 1 &&
           std::ranges::all_of(readFloats(*bias.data, wholeTile(bias.data->shape())),
                               [](float value) { return value == 0; });
}

} // namespace

std::set<std::string, std::less<>> fillerBiasesOf(const Checkpoint& checkpoint, const KnownClass& known,
                                                  BiasReading reading)
{
    std::set<std::string, std::less<>> fillers;
    std::map<std::string, bool> areZeros;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        const std::string& name = tensor->name;
        if (!name.ends_with(".bias")) {
            continue;
        }
        const std::string module(parentKey(name));
        if (!checkpoint.find(module + ".g_idx") || !known.placeOf(roles::weightOf(module)) || known.placeOf(name)) {
            continue;
        }
        const std::string sample = reading == BiasReading::All ? name : roles::kindOf(name);
        if (!areZeros.contains(sample)) {
            areZeros[sample] = mayBeZeros(*tensor);
        }
        if (areZeros[sample]) {
            fillers.insert(name);
        }
    }
    return fillers;
}

} // namespace shardwright
