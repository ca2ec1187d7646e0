#include "shardwright/analysis/health.h"
#include "shardwright/analysis/heatmap.h"
#include "shardwright/analysis/statistics.h"
#include "shardwright/analysis/suggestions.h"
#include "shardwright/analysis/value_diff.h"
#include "support/numbers.h"

#include <algorithm>
#include <cmath>

namespace shardwright::test {

class ValuesTest : public QObject {
    Q_OBJECT

    CheckpointPtr open(const Arrays& arrays)
    {
        return openCheckpoint(writeArrays(m_scratch / std::to_string(m_count++), arrays));
    }

    Scratch m_scratch;
    int m_count = 0;

private Q_SLOTS:
    void statisticsAreOfTheFiniteValues()
    {
        const Statistics found = statisticsOf(*dataOf({{7}, {1, NAN, -3, INFINITY, 0, -0.0F, 7}}));
        QVERIFY(found.nan == 1 && found.inf == 1 && found.zeros == 2 && found.min == -3 && found.max == 7);
        QCOMPARE(found.mean, 1.0);
        QCOMPARE(found.deviation(), std::sqrt(54.0 / 5));
        QVERIFY(std::isnan(statisticsOf(*dataOf({{0}, {}})).mean));
    }

    void staysAccurateFarFromZero()
    {
        Array array{{1000, 1000}, Floats(1'000'000, 16'000'001)};
        std::fill_n(array.values.begin(), 500'000, 15'999'999);
        const Statistics found = statisticsOf(*dataOf(array));
        QCOMPARE(found.mean, 16e6);
        QVERIFY(std::abs(found.deviation() - 1) < 1e-9);
        QVERIFY(histogramOf(*dataOf(array), found.min, found.max, 3, false).counts == (Shape{500'000, 0, 500'000}));
    }

    void oneOutlierSurvivesPooling()
    {
        Array array = noise({2, 600, 500}, "w");
        array.values[300'000 + 599 * 500 + 3] = -9;
        array.values[300'000 + 499] = NAN;
        const Heatmap map = poolHeatmap(*matrixOf(dataOf(array), Shape{1}), {0, 0, 600, 500}, 20, 20, false);
        QCOMPARE(map.cells.at(380), -9.0);
        QVERIFY(std::isnan(map.cells.at(19)));
        QCOMPARE(map.peak(), 9.0);
    }

    void findsFaultsAndRaisesNoFalseAlarm()
    {
        const Array zeros{{4, 4}, Floats(16)};
        const CheckpointPtr checkpoint = open({{"a.weight", {{1, 2}, {1, NAN}}},
                                               {"b.weight", zeros},
                                               {"b.bias", {{4}, Floats(4)}},
                                               {"c.lora_B.weight", zeros},
                                               {"attn.mask", {{1, 1}, {-INFINITY}}},
                                               {"d.weight", noise({32, 32}, "x")},
                                               {"e.weight", noise({32, 32}, "x")}});
        Names found;
        for (const Diagnosis& each : checkValues(scanValues(checkpoint))) {
            found.push_back(each.finding.id + " " + join(each.finding.tensors, " "));
        }
        QCOMPARE(found, (Names{"non-finite a.weight", "all-zero b.weight", "duplicate-values d.weight e.weight"}));
    }

    void comparesWithNanEqualToNan()
    {
        const ValueDifference found = compareValues(*dataOf({{3}, {3, 4, NAN}}), *dataOf({{3}, {4, 3, NAN}}));
        QCOMPARE(found.maxAbs, 1.0);
        QCOMPARE(found.relativeL2, std::sqrt(2.0) / 5);
        QCOMPARE(found.cosine, 0.96);
        QVERIFY(std::isinf(compareValues(*dataOf({{1}, {1}}), *dataOf({{1}, {NAN}})).maxAbs));
    }

    void comparesLargeIntegersExactly()
    {
        const auto number = [](std::uint64_t value) {
            return plainData(DType::named("I64"), {1}, memorySource("n", littleEndian(value, 8)), 0);
        };
        QCOMPARE(compareValues(*number((1ULL << 62) + 1), *number((1ULL << 62) + 4)).maxAbs, 3.0);
    }

    void comparesThroughRenamesAndQuantization()
    {
        const CheckpointPtr plain = openCheckpoint(writeArrays(m_scratch / "plain", wideLlama(2), wideLlamaConfig(2)));
        const CheckpointPtr other =
            edited(plain, "{'op': 'quantize', 'scheme': 'gptq', 'match': '**.1.mlp.up_proj.weight'}, {'op': 'rename', "
                          "'from': '**', 'to': 'module.**'}");
        Diff diff = withValues(diffCheckpoints(plain, other));
        QCOMPARE(diff.values.size(), plain->tensors.size());
        QVERIFY(mapByLayer(diff.values).layers == (Shape{0, 1}));
        std::erase_if(diff.values, [](const ValuePair& pair) { return pair.difference.isNone(); });
        QCOMPARE(diff.values.size(), 1U);
        QCOMPARE(diff.values[0].name, std::string("model.layers.1.mlp.up_proj.weight"));
        QVERIFY(diff.values[0].difference.relativeL2 > 0.05 && diff.values[0].difference.relativeL2 < 0.15);
    }

    void pairsByContentWhereNamesGiveNoRule()
    {
        const CheckpointPtr left = open({{"alpha", noise({4, 4}, "1")}, {"beta", noise({4, 4}, "2")}});
        const CheckpointPtr right = open({{"x", noise({4, 4}, "2")}, {"y", noise({4, 4}, "1")}});
        QVERIFY(
            contentsOf(*applyRecipe(fixesIn(suggestFor(withValues(diffCheckpoints(left, right)))), left).checkpoint) ==
            contentsOf(*right));
    }

    void exportsWhatNumpyCanRead()
    {
        const CheckpointPtr checkpoint = edited(open({{"w", {{1, 2}, {0.5, -2}}}}), "{'op': 'cast', 'dtype': 'BF16'}");
        exportNpy(m_scratch / "w.npy", checkpoint->find("w")->data);
        QCOMPARE(valuesOf(*openCheckpoint(m_scratch / "w.npy"), "w"), (Floats{0.5, -2}));
    }
};

REGISTER_TEST(ValuesTest)

} // namespace shardwright::test

#include "values_test.moc"
