#include "support/fixtures.h"

#include <rapidcheck.h>

namespace shardwright::test {

class TensorDataTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void anyViewReadsTheSameInAnyBlockSize()
    {
        const std::string storage = patternBytes("storage", 200'000);
        QVERIFY(rc::check([&] {
            const auto rank = *rc::gen::inRange<std::size_t>(0, 4);
            const auto shape = *rc::gen::container<Shape>(rank, rc::gen::element<std::uint64_t>(1U, 2U, 3U, 7U));
            const auto strides =
                *rc::gen::container<Shape>(rank, rc::gen::element<std::uint64_t>(0U, 1U, 2U, 3U, 7U, 21U, 5000U));
            const bool bigEndian = *rc::gen::arbitrary<bool>();
            std::string expected;
            for (std::uint64_t flat = 0; flat < elementCount(shape).value(); ++flat) {
                std::uint64_t at = 6;
                for (std::uint64_t axis = rank, rest = flat; axis-- > 0; rest /= shape[axis]) {
                    at += 2 * (rest % shape[axis]) * strides[axis];
                }
                expected += {storage[at + (bigEndian ? 1 : 0)], storage[at + (bigEndian ? 0 : 1)]};
            }
            const DType dtype = DType::named("F16");
            const DataPtr data = stridedData(dtype, shape, memorySource("m", storage), {6, strides, bigEndian});
            std::string tiled;
            forEachTile(dtype, shape, *rc::gen::element<std::uint64_t>(2U, 10U, 64U, 4096U), [&](const Tile& tile) {
                std::string block(byteCount(dtype, tile.extent).value(), '\0');
                data->read(tile, std::as_writable_bytes(std::span(block)));
                tiled += block;
            });
            RC_ASSERT(tiled == expected);
            RC_ASSERT(bytesOf(tensorOf("t", data)) == expected);
        }));
    }

    void readsATileOfPackedElements()
    {
        const DataPtr data = plainData(DType::named("F4"), {3, 4}, memorySource("m", "abcdef"), 0);
        std::string tile(2, '\0');
        data->read({{1, 2}, {2, 2}}, std::as_writable_bytes(std::span(tile)));
        QCOMPARE(tile, std::string("df"));
    }
};

REGISTER_TEST(TensorDataTest)

} // namespace shardwright::test

#include "tensor_data_test.moc"
