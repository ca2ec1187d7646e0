#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

/// The names that several libraries have for the tensors of one model, from resources/namings.json.
///
/// A row of that file has a cell for each of the model's namings. A cell is a pattern, a list of the patterns that a
/// fused tensor is cut into, or an object with a `name` and its `axes`. In place of a row, an object brings in the rows
/// of a `part`, with the prefixes in `under` before their cells.
namespace shardwright::namings {

/// How a matrix is stored, against the weight of a Linear.
enum class Axes : std::uint8_t { Linear, Transposed, Convolution };

/// Where one library keeps some values.
struct Place {
    /// Several if other libraries have these tensors in one.
    std::vector<std::string> patterns;
    Axes axes = Axes::Linear;
};

struct Naming {
    std::string library;
    /// A key that every such model has, and that has another name in the model's other namings.
    std::string sign;
    /// A first segment that the keys lack if the model has no head. Empty if there is none.
    std::string body;
    /// In the same order in each of the model's namings.
    std::vector<Place> places;
};

struct Model {
    std::string name;
    /// What else has to agree for the same results. Empty if nothing has to.
    std::string note;
    std::vector<Naming> namings;
};

std::span<const Model> allModels();

} // namespace shardwright::namings
