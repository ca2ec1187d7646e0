#include "shardwright/analysis/statistics.h"
#include "shardwright/base/parallel.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/quant/schemes.h"
#include "support/numbers.h"

#include <fmt/format.h>
#include <rapidcheck.h>

#include <array>

namespace shardwright::test {

class PropertiesTest : public QObject {
    Q_OBJECT

    static Shape anyShape(std::size_t leastRank, std::uint64_t leastSize)
    {
        return *rc::gen::container<Shape>(*rc::gen::inRange<std::size_t>(leastRank, 5),
                                          rc::gen::inRange<std::uint64_t>(leastSize, 7));
    }

    static Arrays anyArrays(std::size_t leastRank, std::uint64_t leastSize)
    {
        Arrays arrays;
        for (int count = *rc::gen::inRange(1, 6); count > 0; --count) {
            const std::string name = fmt::format("l.{}.{}", count, *rc::gen::element<std::string>("w", "é x", "a.b"));
            arrays[name] = noise(anyShape(leastRank, leastSize), name);
        }
        return arrays;
    }

    static std::string inBlocksOf(const TensorData& data, std::uint64_t bytes)
    {
        std::string all;
        forEachTile(data.dtype(), data.shape(), bytes, [&](const Tile& tile) {
            const std::vector<std::byte> block = readTile(data, tile);
            all.append(reinterpret_cast<const char*>(block.data()), block.size());
        });
        return all;
    }

private Q_SLOTS:
    void whatIsWrittenIsReadBack()
    {
        QVERIFY(rc::check([] {
            const Scratch scratch;
            const std::string format = *rc::gen::element<std::string>("safetensors", "torch", "gguf", "mlc");
            const bool isPlain = format == "safetensors" || format == "torch";
            const Arrays arrays = anyArrays(isPlain ? 0 : 2, isPlain ? 0 : 1);
            const Path source =
                format == "gguf" ? writeGguf(scratch / "in.gguf", arrays) : writeArrays(scratch / "in", arrays);
            const std::string dtype =
                *rc::gen::elementOf(isPlain ? Names{"F64", "F32", "BF16", "F8_E5M2"} : Names{"F16", "BF16"});
            Checkpoint before = *edited(openCheckpoint(source), "{'op': 'cast', 'dtype': '" + dtype + "'}");
            before.format = format == "mlc" ? format : before.format;
            const MaybeSize shardBytes = *rc::gen::element<MaybeSize>(std::nullopt, 1, 300);
            const CheckpointPtr after =
                saved(std::make_shared<Checkpoint>(before),
                      {.target = scratch / "out", .maxShardBytes = shardBytes, .format = format});
            RC_ASSERT(after->format == format);
            RC_ASSERT(contentsOf(*after) == contentsOf(before));
            for (const TensorPtr& tensor : before.tensors) {
                RC_ASSERT(after->find(tensor->name)->shape == tensor->shape &&
                          after->find(tensor->name)->dtype == tensor->dtype);
            }
        }));
    }

    void aStepAndItsInverseChangeNothing()
    {
        QVERIFY(rc::check([] {
            const Scratch scratch;
            const Shape shape = anyShape(2, 1);
            const CheckpointPtr before = openCheckpoint(
                writeArrays(scratch.root(), {{"l.0.w", noise(shape, "0")}, {"l.1.w", noise(shape, "1")}}));
            const std::string axis = std::to_string(*rc::gen::inRange<std::size_t>(0, shape.size()));
            const std::string rows = std::to_string(shape[0]);
            const std::vector<std::pair<std::string, std::string>> pairs{
                {"{'op': 'rename', 'from': 'l.{i:0,1}.w', 'to': 'l.{i+1}.w'}, {'op': 'rename', 'from': 'l.{i}.w', "
                 "'to': 'l.{i-1}.w'}, {'op': 'transpose', 'match': '**'}",
                 "{'op': 'transpose', 'match': '**'}"},
                {"{'op': 'cast', 'dtype': 'F64'}", "{'op': 'cast', 'dtype': 'F32'}"},
                {"{'op': 'resize', 'match': '**', 'rows': 1" + rows + "}",
                 "{'op': 'resize', 'match': '**', 'rows': " + rows + "}"},
                {"{'op': 'stack', 'from': 'l.{e}.w', 'to': 'w', 'over': 'e'}",
                 "{'op': 'unstack', 'from': 'w', 'to': 'l.{e}.w', 'over': 'e'}"},
                {"{'op': 'fuse', 'from': ['l.0.w', 'l.1.w'], 'to': 'w', 'axis': " + axis + "}",
                 "{'op': 'split', 'from': 'w', 'to': ['l.0.w', 'l.1.w'], 'axis': " + axis + "}"}};
            const auto [step, inverse] = *rc::gen::elementOf(pairs);
            const CheckpointPtr after = edited(edited(before, step), inverse);
            RC_ASSERT(contentsOf(*after) == contentsOf(*before));
            RC_ASSERT(inBlocksOf(*after->tensors[1]->data, *rc::gen::inRange<std::uint64_t>(4, 99)) ==
                      bytesOf(*before->tensors[1]));
        }));
    }

    void schemesDoNotDependOnTheBlockSize()
    {
        const DataPtr weight = dataOf(noise({32, 256}, "w"));
        for (const Scheme& scheme : schemes()) {
            for (const EncodedPart& part : quantize(scheme, weight, 0, "w")) {
                QVERIFY2(inBlocksOf(*part.data, 100) == inBlocksOf(*part.data, 1 << 20), scheme.name.data());
            }
        }
    }

    void resultsDoNotDependOnTheThreads()
    {
        const Scratch scratch;
        const CheckpointPtr model = openCheckpoint(
            writeArrays(scratch / "in",
                        {{"l.0.a.weight", noise({1024, 512}, "a")}, {"l.0.b.weight", noise({256, 1024}, "b")}}, "{}"));
        for (const std::string scheme : {"fp8", "awq", "mlx-3bit"}) {
            std::array<Contents, 2> files;
            std::array<double, 2> squares{};
            for (const std::size_t run : {0U, 1U}) {
                withAtMostThreads(run == 0 ? 1 : 64, [&] {
                    const Path target = scratch / (scheme + std::to_string(run));
                    const CheckpointPtr result =
                        saved(edited(model, "{'op': 'quantize', 'scheme': '" + scheme + "'}"), {.target = target});
                    files.at(run) = snapshot(target);
                    squares.at(run) = scanValues(result).entries.at(0).statistics.value().squares;
                });
            }
            QVERIFY(files[0] == files[1] && squares[0] == squares[1]);
        }
    }
};

REGISTER_TEST(PropertiesTest)

} // namespace shardwright::test

#include "properties_test.moc"
