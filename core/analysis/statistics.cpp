#include "shardwright/analysis/statistics.h"

#include "shardwright/analysis/internal/tile_reduction.h"
#include "shardwright/edit/internal/no_match.h"
#include "shardwright/keys/pattern.h"

#include <algorithm>
#include <limits>

namespace shardwright {
namespace {

/// For any values, one at a time.
Statistics statisticsOfDoubles(std::span<const double> values)
{
    Statistics result;
    double sum = 0;
    const auto first = std::ranges::find_if(values, [](double value) { return std::isfinite(value); });
    for (const double value : values) {
        result.nan += std::isnan(value) ? 1 : 0;
        result.inf += std::isinf(value) ? 1 : 0;
        result.zeros += value == 0 ? 1 : 0;
        if (std::isfinite(value)) {
            ++result.finite;
            sum += value - *first;
            result.min = std::fmin(result.min, value);
            result.max = std::fmax(result.max, value);
        }
    }
    if (result.finite > 0) {
        result.mean = *first + sum / static_cast<double>(result.finite);
    }
    for (const double value : values) {
        result.squares += std::isfinite(value) ? (value - result.mean) * (value - result.mean) : 0;
    }
    return result;
}

Statistics statisticsOfTile(const TensorData& data, const Tile& tile)
{
    Statistics result;
    const Buffer<float> values = fitsInFloat(data.dtype()) ? readFloats(data, tile) : Buffer<float>(0);
    float low = 0;
    float high = 0;
    if (values.size() > 0 && kernels().findExtremes(values.data(), values.size(), values.size(), &low, &high)) {
        // Distances from one of the values stay small, however far from zero all of them are.
        const double origin = values[0];
        const Moments moments = kernels().sumMoments(values.data(), values.size(), origin);
        const double shift = moments.sum / static_cast<double>(values.size());
        result = {.finite = values.size(),
                  .zeros = moments.zeros,
                  .min = low,
                  .max = high,
                  .mean = origin + shift,
                  .squares = std::max(0.0, moments.squares - shift * moments.sum)};
    } else {
        result = statisticsOfDoubles(readDoubles(data, tile));
    }
    result.zerosAtEnd = result.zeros == result.count() ? result.zeros : 0;
    return result;
}

Statistics readStatistics(const TensorData& values, ElementProgress& progress)
{
    return reduceTiles<Statistics>(values, progress, [&](const Tile& tile) { return statisticsOfTile(values, tile); });
}

/// Small tiles at even distances.
void forSampleTiles(const TensorData& values, const std::function<void(const Tile&)>& use)
{
    constexpr std::size_t mostTiles = 24;
    const Tiling tiles(values.shape(), 4096, values.dtype().blockElements());
    const std::size_t count = std::min(tiles.size(), mostTiles);
    for (std::size_t i = 0; i < count; ++i) {
        use(tiles[i * tiles.size() / count]);
    }
}

struct BinCounts {
    std::vector<std::uint64_t> counts;

    void merge(const BinCounts& next)
    {
        counts.resize(std::max(counts.size(), next.counts.size()));
        std::ranges::transform(next.counts, counts, counts.begin(), std::plus());
    }
};

} // namespace

double Statistics::deviation() const
{
    return finite == 0 ? std::numeric_limits<double>::quiet_NaN() : std::sqrt(squares / static_cast<double>(finite));
}

void Statistics::merge(const Statistics& next)
{
    if (finite == 0) {
        mean = next.mean;
        squares = next.squares;
    } else if (next.finite > 0) {
        const double share = static_cast<double>(next.finite) / static_cast<double>(finite + next.finite);
        const double distance = next.mean - mean;
        mean += distance * share;
        squares += next.squares + distance * distance * static_cast<double>(finite) * share;
    }
    min = std::fmin(min, next.min);
    max = std::fmax(max, next.max);
    zerosAtEnd = next.zerosAtEnd + (next.zerosAtEnd == next.count() ? zerosAtEnd : 0);
    finite += next.finite;
    nan += next.nan;
    inf += next.inf;
    zeros += next.zeros;
}

Statistics statisticsOf(const TensorData& values, const Monitor& monitor)
{
    ElementProgress progress(monitor, elementCount(values.shape()).value_or(0));
    return readStatistics(values, progress);
}

Statistics sampledStatisticsOf(const TensorData& values)
{
    Statistics total;
    forSampleTiles(values, [&](const Tile& tile) { total.merge(statisticsOfTile(values, tile)); });
    return total;
}

ValueScan scanValues(CheckpointPtr checkpoint, std::span<const std::string> patterns, const Monitor& monitor)
{
    ValueScan scan{.checkpoint = std::move(checkpoint)};
    const std::vector<Pattern> compiled(patterns.begin(), patterns.end());
    MaybeSize total = 0;
    for (LogicalTensor& tensor : logicalTensors(*scan.checkpoint)) {
        if (compiled.empty() || matchesAny(compiled, tensor.name) || matchesAny(compiled, tensor.stored->name)) {
            total = checkedAdd(total, tensor.values ? elementCount(tensor.values->shape()) : 0);
            scan.entries.push_back({std::move(tensor)});
        }
    }
    if (scan.entries.empty() && !patterns.empty()) {
        throwNoMatch(*scan.checkpoint, patterns.front(), false);
    }
    ElementProgress progress(monitor, total.value_or(0));
    parallelFor(scan.entries.size(), [&](std::size_t index) {
        ValueScan::Entry& entry = scan.entries[index];
        try {
            entry.statistics =
                entry.tensor.values ? std::optional(readStatistics(*entry.tensor.values, progress)) : std::nullopt;
        } catch (const Error& error) {
            rethrowUnlessDamage(error);
            if (error.code() == ErrorCode::SourceChanged) {
                throw;
            }
            entry.fault = error.problem();
        }
    });
    return scan;
}

Histogram histogramOf(const TensorData& values, double low, double high, std::size_t bins, bool isSampled,
                      const Monitor& monitor)
{
    const double scale = high > low ? static_cast<double>(bins) / (high / 2 - low / 2) / 2 : 0;
    const auto ofTile = [&](const Tile& tile) {
        BinCounts result{std::vector<std::uint64_t>(bins)};
        for (const double value : readDoubles(values, tile)) {
            if (const double place = (value - low) * scale; value >= low && value <= high) {
                ++result.counts[place < static_cast<double>(bins) ? static_cast<std::size_t>(place) : bins - 1];
            }
        }
        return result;
    };
    BinCounts total{std::vector<std::uint64_t>(bins)};
    if (isSampled) {
        forSampleTiles(values, [&](const Tile& tile) { total.merge(ofTile(tile)); });
    } else {
        ElementProgress progress(monitor, elementCount(values.shape()).value_or(0));
        total.merge(reduceTiles<BinCounts>(values, progress, ofTile));
    }
    return {low, high, std::move(total.counts)};
}

} // namespace shardwright
