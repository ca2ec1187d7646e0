#include "core/quant/awq_gptq/filler_bias.h"

#include "core/model/key_roles.h"
#include "shardwright/keys/key.h"

namespace shardwright::quant {

bool mayBeFillerBias(const Checkpoint& checkpoint, std::string_view name)
{
    return roles::isBias(name) && checkpoint.find(std::string(parentKey(name)) + ".g_idx") != nullptr;
}

} // namespace shardwright::quant
