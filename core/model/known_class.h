#pragma once

#include "core/model/catalogue/conversions.h"
#include "shardwright/checkpoint/config.h"

#include <unordered_map>

namespace shardwright {

using catalogue::ModuleKind;
using catalogue::Parameter;

/// A tensor as `save_pretrained` writes it. Where experts are stored one by one, it stands for that of each expert.
struct Slot {
    /// It has a `*` in place of the expert's number.
    std::string name;
    std::optional<Shape> shape;
    /// How many experts there are. Zero if its name has no `*`.
    std::uint64_t members = 0;
    /// What the loader fills from it: positions in `KnownClass::parameters`.
    std::vector<std::size_t> parameters;
    /// Null if it is loaded as it is.
    const catalogue::Conversion* converter = nullptr;
    /// Which of the converter's tensors it is.
    std::size_t part = 0;
    /// False if it is tied to another, or if the class leaves it out of its files.
    bool isSaved = true;

    std::uint64_t tensorCount() const { return members == 0 ? 1 : members; }
    std::string nameOf(std::uint64_t member) const;
};

/// Where a loader puts a stored tensor.
struct Place {
    /// Null if the model has no place for it.
    const Parameter* parameter = nullptr;
    /// Null if it is stored in a layout that the loader takes and does not write.
    const Slot* slot = nullptr;
    std::uint64_t member = 0;
    /// The shape that it must have. Null if that is not known.
    const Shape* shape = nullptr;

    explicit operator bool() const { return parameter != nullptr; }
    bool accepts(const Shape& stored) const;
};

/// A model class of transformers or diffusers, with the sizes of one config: all that its loader will want.
class KnownClass {
public:
    /// Null unless the catalogue has the class, and can work out all of its modules from this config.
    static std::shared_ptr<const KnownClass> of(const std::string& className, const Config& config);
    /// Also gives a class with `unknownModules`.
    static std::shared_ptr<const KnownClass> evaluate(const catalogue::Catalogue& catalogue,
                                                      const std::string& className, const Json& fields);

    KnownClass(const catalogue::Catalogue& catalogue, catalogue::Value settings, catalogue::Blueprint blueprint);
    KnownClass(const KnownClass&) = delete;
    KnownClass& operator=(const KnownClass&) = delete;

    std::string name() const;
    bool isOfTransformers() const;
    /// Whether its table of positions is one of sines, which the loader fills in if the file has none.
    bool computesPositions() const;
    /// Such as "transformers 5.27.1".
    const std::string& loader() const { return m_loader; }
    /// The first segment of the names of the body's weights, in a class that has a head.
    const std::string& bodyPrefix() const { return m_bodyPrefix; }
    /// The config's attributes, with the class's defaults and all that it derives.
    const catalogue::Value& settings() const { return m_settings; }
    const catalogue::Blueprint& blueprint() const { return m_blueprint; }

    std::span<const Parameter> parameters() const { return m_blueprint.parameters; }
    std::size_t positionOf(const Parameter& parameter) const { return &parameter - parameters().data(); }
    /// Null if there is none.
    const Parameter* parameter(std::string_view loadedName) const;
    std::span<const Slot> slots() const { return m_slots; }
    /// How many tensors the slots stand for.
    std::uint64_t tensorCount() const { return m_tensorCount; }
    /// Positions in `slots`.
    std::span<const std::size_t> slotsOf(const Parameter& parameter) const;
    /// For each parameter that is tied to another, that one. Both are positions in `parameters`.
    const std::map<std::size_t, std::size_t>& ties() const { return m_ties; }

    Place placeOf(std::string_view storedName) const;
    /// The name that the loader gives to a stored one, whether it has a place for it or not.
    std::string loadedNameOf(std::string_view storedName) const;
    bool ignoresIfUnexpected(std::string_view storedName) const;
    bool ignoresIfMissing(const Parameter& parameter) const { return m_ignoredIfMissing.isIn(parameter.name); }
    /// Whether the loader holds it in F32 even when it is asked for 16 bits.
    bool keepsInF32(const Parameter& parameter) const { return m_keptInF32.isIn(parameter.name); }

private:
    void readTies();
    void tie(const std::string& scope, const std::string& targetPattern, const std::string& sourcePattern);
    void makeSlots();
    void addSlots(const catalogue::Converted& converted, const std::vector<std::size_t>& parameters);
    catalogue::Expression factOfAllSubmodels(std::string_view fact) const;
    const Parameter* parameterWithAnyPrefix(std::string_view loadedName) const;
    Place placeBySavedName(std::string_view storedName) const;
    Place placeAsItIs(const Parameter& parameter) const;

    catalogue::Value m_settings;
    catalogue::Blueprint m_blueprint;
    catalogue::Conversions m_conversions;
    std::string m_loader;
    std::string m_bodyPrefix;
    std::unordered_map<std::string_view, std::size_t> m_parameterByName;
    std::map<std::size_t, std::size_t> m_ties;
    std::vector<Slot> m_slots;
    std::uint64_t m_tensorCount = 0;
    std::unordered_map<std::string_view, std::size_t> m_slotByName;
    std::vector<std::vector<std::size_t>> m_slotsOfParameter;
    catalogue::Expression m_ignoredIfUnexpected;
    catalogue::Expression m_ignoredIfMissing;
    catalogue::Expression m_keptInF32;
};

using KnownClassPtr = std::shared_ptr<const KnownClass>;

} // namespace shardwright
