#pragma once

#include "shardwright/numeric/values.h"
#include "shardwright/quant/quantized.h"
#include "shardwright/quant/schemes.h"

#include <map>

/// One file for each family of schemes recognises, decodes and encodes it.
namespace shardwright::quant {

/// What a checkpoint's configs say, for what headers leave open.
struct Settings {
    struct Mlx {
        unsigned bits = 0;
        std::uint64_t group = 0;
    };

    explicit Settings(const Checkpoint& checkpoint);

    std::string method;
    std::string version;
    /// MLC's name for the scheme.
    std::string mlcScheme;
    unsigned bits = 0;
    std::uint64_t group = 0;
    bool isGptqV2 = false;
    bool hasActOrder = false;
    Shape block;
    Mlx mlx;
    std::map<std::string, Mlx, std::less<>> mlxOverrides;
};

/// The tensors around a module that may be quantized.
struct Module {
    std::string_view name;
    std::span<const TensorPtr> tensors;
    const Settings& settings;

    /// The tensor whose name is the module's, one more character, and `ending`. Null if there is none.
    const TensorPtr* find(std::string_view ending) const;
    /// Empty unless the tensor is there and its shape is known.
    const Shape& shapeOf(std::string_view ending) const;
    /// Empty if that is not known.
    std::string_view dtypeOf(std::string_view ending) const;
    /// A weight made of those of the parts that are there.
    QuantizedWeight gather(std::string_view scheme, std::initializer_list<std::string_view> needed,
                           std::initializer_list<std::string_view> optional = {}) const;
};

std::optional<QuantizedWeight> recogniseGguf(const Module& module);
std::optional<QuantizedWeight> recogniseBitsAndBytes(const Module& module);
std::optional<QuantizedWeight> recogniseGptOss(const Module& module);
std::optional<QuantizedWeight> recognisePacked(const Module& module);
std::optional<QuantizedWeight> recogniseAwqOrGptq(const Module& module);
std::optional<QuantizedWeight> recogniseMlc(const Module& module);
std::optional<QuantizedWeight> recogniseMlx(const Module& module);
std::optional<QuantizedWeight> recogniseScaled(const Module& module);

/// A weight to quantize.
struct Encoding {
    /// For messages.
    std::string name;
    DataPtr source;
    const Scheme* scheme = nullptr;
    std::uint64_t group = 0;

    Precision precision() const { return precisionOf(source->dtype()); }
};

std::vector<EncodedPart> encodeFp8(const Encoding& job);
std::vector<EncodedPart> encodeFp8Block(const Encoding& job);
std::vector<EncodedPart> encodeCompressed(const Encoding& job);
std::vector<EncodedPart> encodeAwq(const Encoding& job);
std::vector<EncodedPart> encodeGptq(const Encoding& job);
std::vector<EncodedPart> encodeMlxAffine(const Encoding& job);
std::vector<EncodedPart> encodeMlxFloat(const Encoding& job);
std::vector<EncodedPart> encodeMlc(const Encoding& job);
std::vector<EncodedPart> encodeGguf(const Encoding& job);

} // namespace shardwright::quant
