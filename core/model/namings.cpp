#include "core/model/namings.h"

#include "core/base/json.h"

namespace shardwright::namings {
namespace {

Place readPlace(const Json& cell, const std::string& prefix)
{
    Place place;
    if (cell.is_object()) {
        place.patterns = {cell.at("name").get<std::string>()};
        place.axes = cell.at("axes") == "transposed" ? Axes::Transposed : Axes::Convolution;
    } else if (cell.is_array()) {
        place.patterns = cell.get<std::vector<std::string>>();
    } else {
        place.patterns = {cell.get<std::string>()};
    }
    for (std::string& pattern : place.patterns) {
        pattern.insert(0, prefix);
    }
    return place;
}

/// Adds the cells in one column of the rows, and in that of the parts which they bring in.
void addPlaces(std::vector<Place>& places, const Json& rows, std::size_t column, const std::string& prefix,
               const Json& parts)
{
    for (const Json& row : rows) {
        if (row.is_array()) {
            places.push_back(readPlace(row.at(column), prefix));
            continue;
        }
        std::string innerPrefix = prefix;
        if (row.contains("under")) {
            innerPrefix += row.at("under").at(column).get<std::string>() + ".";
        }
        addPlaces(places, parts.at(row.at("part").get<std::string>()), column, innerPrefix, parts);
    }
}

std::vector<Model> readModels()
{
    const Json root = Json::parse(
#include "generated/namings.inc"
    );
    std::vector<Model> models;
    for (const Json& object : root.at("models")) {
        Model model{.name = object.at("model"), .note = object.value("note", "")};
        for (const Json& entry : object.at("namings")) {
            Naming naming{.library = entry.at("library"), .sign = entry.at("sign"), .body = entry.value("body", "")};
            addPlaces(naming.places, object.at("rows"), model.namings.size(), "", root.at("parts"));
            model.namings.push_back(std::move(naming));
        }
        models.push_back(std::move(model));
    }
    return models;
}

} // namespace

std::span<const Model> allModels()
{
    static const std::vector<Model> models = readModels();
    return models;
}

} // namespace shardwright::namings
