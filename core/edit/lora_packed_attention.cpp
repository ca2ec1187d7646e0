#include "core/edit/lora_packed_attention.h"

#include "core/checkpoint/tensor_errors.h"
#include "core/edit/lora_arithmetic.h"
#include "core/model/module_finder.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/keys/key.h"

#include <algorithm>
#include <array>

namespace shardwright::lora {
namespace {

constexpr std::string_view packedEnding = "in_proj_weight";
constexpr auto projections = std::to_array<std::string_view>({"q_proj", "k_proj", "v_proj"});

/// The adapter's names for the projections that it changes in one attention. The others are empty.
using Projections = std::array<std::string, projections.size()>;

bool isPacked(const TensorPtr& tensor)
{
    return lastSegment(tensor->name) == packedEnding && tensor->shape && tensor->shape->size() == 2;
}

/// Factors of another size are left as they are, and then find no place.
bool fitsPacked(const Tensor& packed, const Module& module)
{
    const Shape& shape = knownShape(packed);
    const Shape& down = knownShape(*module.down);
    const Shape& up = knownShape(*module.up);
    return down.size() == 2 && down.back() == shape.back() && up.front() * projections.size() == shape.front();
}

/// By the name of the base's packed tensor. It is found by the output projection beside it, which is a module.
std::map<std::string, Projections> findProjections(const std::map<std::string, Module>& modules, const Checkpoint& base)
{
    const ModuleFinder finder(base);
    std::map<std::string, Projections> found;
    for (const auto& [name, module] : modules) {
        for (std::size_t place = 0; place < projections.size(); ++place) {
            if (!name.ends_with(projections[place]) || !module.down || module.beyondPair()) {
                continue;
            }
            const std::string output =
                finder.find(name.substr(0, name.size() - projections[place].size()) + "out_proj");
            const std::string packed = std::string(parentKey(output)).append(".").append(packedEnding);
            const std::span<const TensorPtr> stored = base.under(packed);
            if (!stored.empty() && isPacked(stored.front()) && fitsPacked(*stored.front(), module)) {
                found[packed][place] = name;
            }
        }
    }
    return found;
}

DataPtr zeros(const Shape& shape)
{
    return generatedData(DType::named("F32"), shape,
                         [](const Tile&, std::span<std::byte> out) { std::ranges::fill(out, std::byte{0}); });
}

/// It has no data unless all the factors have.
Tensor joinedUpdate(const Tensor& packed, const Projections& names, const std::map<std::string, Module>& modules,
                    const peft::MergeSettings& settings)
{
    const Shape& shape = knownShape(packed);
    const Shape ofOne{shape.front() / names.size(), shape.back()};
    Tensor update{.name = packed.name, .dtype = DType::named("F32"), .shape = shape};
    std::vector<Piece> pieces;
    for (std::size_t place = 0; place < names.size(); ++place) {
        const Shape start{place * ofOne.front(), 0};
        if (names[place].empty()) {
            pieces.push_back({start, zeros(ofOne)});
            continue;
        }
        const Module& module = modules.at(names[place]);
        if (!module.down->data || !module.up->data) {
            return update;
        }
        const auto scale = static_cast<float>(settings.scaleOf(names[place], module));
        pieces.push_back({start, updateOf(module, ofOne, scale, /*isTransposed=*/false)});
    }
    update.data = joinedData(DType::named("F32"), shape, std::move(pieces));
    return update;
}

} // namespace

std::map<std::string, Module> modulesFor(const Checkpoint& adapter, const Checkpoint& base,
                                         const peft::MergeSettings& settings)
{
    std::map<std::string, Module> modules = modulesOf(adapter);
    if (std::ranges::none_of(base.tensors, isPacked)) {
        return modules;
    }
    for (const auto& [name, ownNames] : findProjections(modules, base)) {
        auto update = std::make_shared<Tensor>(joinedUpdate(*base.find(name), ownNames, modules, settings));
        for (const std::string& own : ownNames) {
            modules.erase(own);
        }
        modules[std::string(parentKey(name))].differences.emplace(packedEnding, std::move(update));
    }
    return modules;
}

} // namespace shardwright::lora
