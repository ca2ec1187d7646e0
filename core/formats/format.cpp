#include "shardwright/formats/format.h"

#include "shardwright/formats/safetensors/safetensors.h"

#include <algorithm>
#include <array>

namespace shardwright {

std::span<const Format> formats()
{
    static const std::vector<Format> all{
        {"safetensors", "safetensors", {".safetensors", ".sft"}, safetensors::probe, safetensors::read},
    };
    return all;
}

std::string_view formatTitle(std::string_view id)
{
    const auto all = formats();
    if (const auto found = std::ranges::find(all, id, &Format::id); found != all.end()) {
        return found->title;
    }
    constexpr auto others = std::to_array<std::pair<std::string_view, std::string_view>>(
        {{"torch", "PyTorch"}, {"keys", "Key list"}, {"outline", "Outline"}});
    const auto* found = std::ranges::find(others, id, [](const auto& other) { return other.first; });
    return found == others.end() ? "Unknown" : found->second;
}

} // namespace shardwright
