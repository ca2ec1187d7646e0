#pragma once

#include "shardwright/analysis/rule_inference.h"
#include "shardwright/edit/recipe.h"

#include <array>

namespace shardwright {

enum class DiffState : std::uint8_t { Renamed, OnlyLeft, OnlyRight, Shape, DType, Same, Values };

inline constexpr std::array allDiffStates{DiffState::Renamed, DiffState::OnlyLeft, DiffState::OnlyRight,
                                          DiffState::Shape,   DiffState::DType,    DiffState::Same,
                                          DiffState::Values};

std::string_view diffStateName(DiffState state);

/// A set of states: a pair can be renamed and have another dtype too.
class DiffStates {
public:
    bool has(DiffState state) const { return (m_bits >> static_cast<unsigned>(state) & 1U) != 0; }
    void add(DiffState state) { m_bits |= 1U << static_cast<unsigned>(state); }
    void add(DiffStates other) { m_bits |= other.m_bits; }
    bool isEmpty() const { return m_bits == 0; }
    bool intersects(DiffStates other) const { return (m_bits & other.m_bits) != 0; }
    unsigned bits() const { return m_bits; }

private:
    unsigned m_bits = 0;
};

/// A tensor and its counterpart. One of the two may be null.
struct DiffRow {
    const Tensor* left = nullptr;
    const Tensor* right = nullptr;
    /// The name after the suggested rules.
    std::string name;
    DiffStates states;
    /// A position in the diff's values, if they were compared. A quantized weight has it on the row of its codes.
    std::optional<std::size_t> values;
};

/// How far two tensors are apart. `maxAbs` and `relativeL2` are infinite if a value is finite on only one side.
struct ValueDifference {
    double maxAbs = 0;
    /// The norm of the difference over that of the left side.
    double relativeL2 = 0;
    double cosine = 1;

    bool isNone() const { return maxAbs == 0; }
};

/// Two logical tensors of one shape.
struct ValuePair {
    /// As the left side has it.
    std::string name;
    /// Null for a type that is not decoded. Then the figures are NaN if the bytes differ.
    DataPtr left;
    DataPtr right;
    ValueDifference difference;
};

struct NamingChange;

/// Two checkpoints side by side, paired through the rules that would bring the left keys to the right ones.
struct Diff {
    CheckpointPtr left;
    CheckpointPtr right;
    /// In natural order of their names.
    std::vector<DiffRow> rows;
    std::vector<InferredRule> rules;
    /// The rest is filled in by `withValues`.
    bool hasValues = false;
    /// Names after the rules, and the right names of the same bytes.
    std::vector<std::pair<std::string, std::string>> contentPairs;
    std::vector<ValuePair> values;
    /// Pairs whose values are absent on a side, or are decoded on only one.
    std::vector<std::string> uncompared;
    /// Sentences that name the weights which were compared by their bytes, or decoded on an assumption.
    std::vector<std::string> warnings;
    /// For `suggestFor`. Null unless the sides are one model under two libraries' known names.
    std::shared_ptr<const NamingChange> namingChange;

    /// Why finding no difference would prove nothing. Nothing if all that was asked for was compared.
    std::optional<Problem> whyIncomplete() const;

    std::size_t count(DiffState state) const;
    bool hasDifferences() const { return count(DiffState::Same) != rows.size(); }
    /// The rules as steps. It drops nothing.
    Recipe recipe() const;
};

/// Compares keys, shapes and dtypes. A shape or a dtype that is unknown is no difference.
Diff diffCheckpoints(CheckpointPtr left, CheckpointPtr right, const Monitor& monitor = {});

/// The names that only `checkpoint` has, before any rule.
std::vector<std::string_view> namesOnlyIn(const Checkpoint& checkpoint, const Checkpoint& other);

std::vector<KeyFacts> keyFactsOf(const Checkpoint& checkpoint);

} // namespace shardwright
