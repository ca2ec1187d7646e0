// Each rank has saved its own state dict, whose tensors say which piece of the whole they are.

#include "core/formats/ranks/containers.h"
#include "core/formats/ranks/rank_set.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/storage/storage.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

namespace shardwright::ranks {
namespace {

using pickle::Value;

/// How the ranks share one tensor. They all have to agree on it.
struct Sharing {
    enum class Kind : std::uint8_t {
        Copies, ///< Each has all of it.
        Chunks, ///< A DTensor's pieces follow each other in the order of their ranks' places in the mesh.
        Boxes,  ///< A ShardedTensor's pieces say where they start.
    };

    Kind kind = Kind::Copies;
    DType dtype;
    Shape shape;
    /// The axis along which it is cut.
    std::size_t axis = 0;

    bool operator==(const Sharing&) const = default;
};

/// A piece at a place along that axis: its number for a chunk, and its first row for a box.
struct LocalPiece {
    std::uint64_t place = 0;
    DataPtr data;
};

struct LocalTensor {
    Sharing sharing;
    std::vector<LocalPiece> pieces;
};

const RE2& worldSizeInName()
{
    static const RE2 expression(R"(model_world_size_(\d{1,6})_rank_\d{1,6}\.pt)");
    return expression;
}

bool isFsdpRank(std::string_view file)
{
    return numberInName(file, worldSizeInName()).has_value();
}

/// Reads what one rank's pickle holds under one name.
class LocalTensorReader {
public:
    LocalTensorReader(const RankSet& set, const torch::Pickled& pickled, const std::string& name)
        : m_set(set), m_pickled(pickled), m_name(name)
    {
    }

    /// Nothing if the value is no tensor.
    std::optional<LocalTensor> read(const Value& value) const
    {
        // A subclass is rebuilt from (function, subclass, the function's arguments, state).
        const std::string& subclass = value.argument(1).text;
        if (subclass.ends_with(".DTensor")) {
            return readDTensor(value.argument(2), value.argument(3));
        }
        if (subclass.ends_with(".ShardedTensor")) {
            return readShardedTensor(value.argument(2), value.argument(3));
        }
        if (!torch::tensorRecipe(value)) {
            return std::nullopt;
        }
        const DataPtr data = valuesOf(value);
        return LocalTensor{{Sharing::Kind::Copies, data->dtype(), data->shape()}, {{0, data}}};
    }

private:
    [[noreturn]] void refuse(std::string_view why) const { m_set.refuse(fmt::format("{} {}.", m_name, why)); }

    DataPtr valuesOf(const Value& tensor) const
    {
        DataPtr data = pickledData(tensor, m_pickled);
        if (!data) {
            refuse("has no values, or is of a kind of tensor that is not read");
        }
        return data;
    }

    /// The arguments are (class, dtype, shape, ...).
    Sharing wholeOf(const Value& arguments, Sharing::Kind kind) const
    {
        const std::optional<DType> dtype = torch::dtypeOfGlobal(arguments.item(1));
        const std::optional<Shape> shape = arguments.item(2).sizes();
        if (!dtype || !shape) {
            refuse("has a dtype or a shape that is not read");
        }
        return {kind, *dtype, *shape};
    }

    /// Whether a mesh's axis has the name of another parallelism than that of data.
    static bool namesModelParallelism(const std::string& axisName)
    {
        static const RE2 word(R"((?i)(^|_)(tp|pp|ep|etp|tensor|pipeline|experts?)($|_))");
        return RE2::PartialMatch(axisName, word);
    }

    LocalTensor readDTensor(const Value& arguments, const Value& state) const
    {
        const Value& attributes = state.isMapping ? state : state.item(1);
        const Value& mesh = attributes.member("_spec").member("mesh");
        const Value& placements = attributes.member("_spec").member("placements");
        const Value& ownNames = mesh.member("_mesh_dim_names");
        const Value& axisNames = ownNames.items.empty() ? mesh.member("mesh_dim_names") : ownNames;
        if (placements.items.empty()) {
            refuse("does not say how it is shared");
        }

        LocalTensor local{wholeOf(arguments, Sharing::Kind::Copies),
                          {{0, valuesOf(attributes.member("_local_tensor"))}}};
        for (std::size_t meshAxis = 0; meshAxis < placements.items.size(); ++meshAxis) {
            const Value& placement = placements.item(meshAxis);
            const std::string_view kind = placement.className();
            if (kind.ends_with(".Replicate")) {
                continue;
            }
            if (!kind.ends_with(".Shard")) {
                refuse(fmt::format("is placed as {}, which is not known", kind.substr(kind.rfind('.') + 1)));
            }
            if (local.sharing.kind == Sharing::Kind::Chunks || namesModelParallelism(axisNames.item(meshAxis).text)) {
                refuse("is cut by tensor or expert parallelism");
            }
            const std::optional<std::uint64_t> axis = axisOf(placement);
            const std::optional<std::uint64_t> place = mesh.member("_coordinate_on_dim").item(meshAxis).size();
            if (!axis || !place || *axis >= local.sharing.shape.size()) {
                refuse("does not say which piece each rank has");
            }
            local.sharing.kind = Sharing::Kind::Chunks;
            local.sharing.axis = *axis;
            local.pieces.front().place = *place;
        }
        return local;
    }

    /// By the version of torch, it is an attribute, or all of the state.
    static std::optional<std::uint64_t> axisOf(const Value& placement)
    {
        if (const auto named = placement.member("dim").size()) {
            return named;
        }
        if (placement.state) {
            return placement.state->item(0).size();
        }
        return placement.argument(0).size();
    }

    /// The state starts with this rank's shards. FSDP cuts only the first axis.
    LocalTensor readShardedTensor(const Value& arguments, const Value& state) const
    {
        LocalTensor local{wholeOf(arguments, Sharing::Kind::Boxes)};
        for (const Value* shard : state.item(0).items) {
            const Shape start = shard->member("metadata").member("shard_offsets").sizes().value_or(Shape());
            if (start.empty() || std::any_of(start.begin() + 1, start.end(), [](auto each) { return each > 0; })) {
                refuse("is cut along more than its first axis, as by tensor parallelism");
            }
            local.pieces.push_back({start.front(), valuesOf(shard->member("tensor"))});
        }
        return local;
    }

    const RankSet& m_set;
    const torch::Pickled& m_pickled;
    const std::string& m_name;
};

class FsdpJoiner {
public:
    FsdpJoiner(const FolderListing& listing, const Monitor& monitor)
        : m_listing(listing), m_set(listing.folder, fsdpContainer().id, monitor)
    {
    }

    Checkpoint join()
    {
        const std::uint64_t count = countRanks();
        std::vector<std::string> files;
        for (std::uint64_t rank = 0; rank < count; ++rank) {
            files.push_back(fileOf("model", count, rank));
        }
        m_set.readPickles(files, [&](std::size_t rank, const torch::Pickled& pickled) {
            takeRank(static_cast<std::uint32_t>(rank), pickled);
        });

        const auto isCut = [](const auto& entry) { return entry.second.sharing.kind != Sharing::Kind::Copies; };
        if (count > 1 && m_ranksRead > 0 && std::ranges::none_of(m_tensors, isCut)) {
            m_set.refuse("Its tensors do not say whether they are copies or pieces.");
        }
        for (auto& [name, shared] : m_tensors) {
            addTensor(name, std::exchange(shared.pieces, {}), shared);
        }
        for (std::uint32_t rank = 0; rank < count; ++rank) {
            if (const std::string state = fileOf("optim", count, rank); m_listing.has(state)) {
                addSizeOf(state, rank);
            }
        }
        return m_set.finish(fmt::format("These are the files of {} of FSDP.", countOf(count, "rank")));
    }

private:
    struct RankPiece {
        std::uint32_t rank = 0;
        LocalPiece local;
    };

    struct SharedTensor {
        Sharing sharing;
        std::size_t holders = 0;
        std::vector<RankPiece> pieces;
    };

    static std::string fileOf(std::string_view content, std::uint64_t count, std::uint64_t rank)
    {
        return fmt::format("{}_world_size_{}_rank_{}.pt", content, count, rank);
    }

    std::uint64_t countRanks() const
    {
        std::uint64_t count = 0;
        for (const std::string& file : m_listing.files) {
            const std::uint64_t stated = numberInName(file, worldSizeInName()).value_or(count);
            if (count > 0 && stated != count) {
                m_set.refuse(fmt::format("It has the files of two saves, by {} and by {} ranks.", count, stated));
            }
            count = stated;
        }
        if (count == 0 || count > mostRanks) {
            m_set.refuse("Its files' names count no ranks, or too many.");
        }
        return count;
    }

    void addSizeOf(const std::string& stateFile, std::uint32_t rank)
    {
        try {
            m_set.addStateBytes(rank, openSource(m_listing.folder / stateFile)->size());
        } catch (const Error& error) {
            rethrowUnlessDamage(error); // The model does not need the file.
        }
    }

    void takeRank(std::uint32_t rank, const torch::Pickled& pickled)
    {
        const Value& root = pickled.root;
        if (!root.isMapping) {
            m_set.refuse("Its files do not hold state dicts.");
        }
        std::vector<std::pair<std::string, LocalTensor>> locals;
        for (std::size_t i = 0; i < root.items.size(); i += 2) {
            std::string name = torch::keyText(*root.items[i]);
            if (root.items[i + 1]->isMapping) {
                m_set.refuse(fmt::format("Its files hold the dictionary {}, and not only a model's tensors.", name));
            }
            if (std::optional<LocalTensor> local = LocalTensorReader(m_set, pickled, name).read(*root.items[i + 1])) {
                locals.emplace_back(std::move(name), std::move(*local));
            }
        }

        const std::scoped_lock lock(m_mutex);
        ++m_ranksRead;
        for (auto& [name, local] : locals) {
            SharedTensor& shared = m_tensors.try_emplace(name, SharedTensor{local.sharing}).first->second;
            if (shared.sharing != local.sharing) {
                m_set.refuse(fmt::format("The ranks disagree on the dtype, the shape or the cut of {}.", name));
            }
            ++shared.holders;
            for (LocalPiece& piece : local.pieces) {
                shared.pieces.push_back({rank, std::move(piece)});
            }
        }
    }

    void addTensor(const std::string& name, std::vector<RankPiece> pieces, const SharedTensor& shared)
    {
        if (shared.holders != m_ranksRead) {
            m_set.refuse(fmt::format("Only some ranks have {}, as with pipeline parallelism.", name));
        }
        // Of the replicas at one place, the lowest rank's is read.
        std::erase_if(pieces, [](const RankPiece& each) { return elementCount(each.local.data->shape()) == 0U; });
        std::ranges::sort(pieces, {}, [](const RankPiece& each) { return std::pair(each.local.place, each.rank); });
        const auto replicas = std::ranges::unique(pieces, {}, [](const RankPiece& each) { return each.local.place; });
        pieces.erase(replicas.begin(), replicas.end());

        const Sharing& sharing = shared.sharing;
        std::vector<HeldPiece> boxes;
        Shape start(sharing.shape.size());
        for (const auto& [rank, local] : pieces) {
            if (local.data->shape().size() != start.size()) {
                m_set.refuse(fmt::format("A piece of {} has other axes than the whole.", name));
            }
            if (sharing.kind == Sharing::Kind::Boxes && !start.empty()) {
                start.front() = local.place;
            }
            boxes.push_back({rank, {start, local.data}});
            if (sharing.kind == Sharing::Kind::Chunks) {
                start[sharing.axis] += local.data->shape()[sharing.axis];
            }
        }
        m_set.addBoxes(name, sharing.dtype, sharing.shape, std::move(boxes));
    }

    const FolderListing& m_listing;
    RankSet m_set;
    std::mutex m_mutex;
    std::map<std::string, SharedTensor> m_tensors;
    std::size_t m_ranksRead = 0;
};

std::optional<Checkpoint> joinFsdp(const FolderListing& listing, const Monitor& monitor)
{
    return FsdpJoiner(listing, monitor).join();
}

} // namespace

const Container& fsdpContainer()
{
    static const Container described{
        .id = "fsdp",
        .title = "FSDP ranks",
        .ranks = {.isRankFile = isFsdpRank, .join = joinFsdp},
        .canRunCode = true,
    };
    return described;
}

} // namespace shardwright::ranks
