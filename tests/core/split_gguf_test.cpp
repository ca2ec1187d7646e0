#include "shardwright/analysis/health.h"
#include "support/explaining.h"
#include "support/numbers.h"

#include <fmt/format.h>

namespace shardwright::test {

/// The parts of a split GGUF, after people have renamed or joined them.
class SplitGgufTest : public QObject {
    Q_OBJECT

    std::string part(int number) const
    {
        return readFile(m_scratch / fmt::format("parts/m-{:05}-of-00003.gguf", number));
    }

    Scratch m_scratch;
    CheckpointPtr m_whole;

private Q_SLOTS:
    void initTestCase()
    {
        // Their sizes are no multiples of the alignment, so each part ends in padding.
        const Arrays arrays{{"a", noise({3, 7}, "a")}, {"b", noise({3, 7}, "b")}, {"c", noise({3, 7}, "c")}};
        m_whole = openCheckpoint(writeGguf(m_scratch / "m.gguf", arrays));
        QCOMPARE(saved(m_whole, {.target = m_scratch / "parts", .maxShardBytes = 100, .format = "gguf"})->shards.size(),
                 3U);
    }

    void aRenamedPartIsNoWholeModel()
    {
        const CheckpointPtr second = openCheckpoint(writeFile(m_scratch / "second.gguf", part(2)));
        QCOMPARE(findingsOf(*second),
                 (Names{"missing-shard model-00001-of-00003.gguf", "missing-shard model-00003-of-00003.gguf"}));
        VERIFY_REFUSED(planSave(*second, {.target = m_scratch / "out.gguf"}), "second.gguf is only part 2 of 3");
    }

    void partsJoinedByCatBecomeOneSoundFile()
    {
        const CheckpointPtr joined = openCheckpoint(writeFile(m_scratch / "cat.gguf", part(1) + part(2) + part(3)));
        QCOMPARE(findingsOf(*joined), Names{"joined-parts cat.gguf"});
        QCOMPARE(explained("invalid split file name: cat.gguf", joined).causes.at(0).saveAs, "gguf");

        const CheckpointPtr copy = saved(joined, {.target = m_scratch / "copy.gguf"});
        QCOMPARE(findingsOf(*copy), Names());
        QVERIFY(contentsOf(*copy) == contentsOf(*m_whole));
    }

    void onePartUnderTwoNumbersIsRefused()
    {
        writeFile(m_scratch / "twice/m-00002-of-00003.gguf", part(2));
        writeFile(m_scratch / "twice/m-00003-of-00003.gguf", part(2));
        const CheckpointPtr mixed = openCheckpoint(writeFile(m_scratch / "twice/m-00001-of-00003.gguf", part(1)));
        VERIFY_REFUSED(planSave(*mixed, {.target = m_scratch / "out.gguf"}), "not of one set");
    }

    void swappedPartsAreNamed()
    {
        writeFile(m_scratch / "swapped/m-00002-of-00003.gguf", part(3));
        writeFile(m_scratch / "swapped/m-00003-of-00003.gguf", part(2));
        QCOMPARE(findingsOf(*openCheckpoint(writeFile(m_scratch / "swapped/m-00001-of-00003.gguf", part(1)))),
                 (Names{"corrupt m-00002-of-00003.gguf", "corrupt m-00003-of-00003.gguf"}));
    }

    void joinedPartsMayKeepTheFirstOnesName()
    {
        const Path file = writeFile(m_scratch / "first/m-00001-of-00003.gguf", part(1) + part(2) + part(3));
        QVERIFY(contentsOf(*saved(openCheckpoint(file), {.target = m_scratch / "first.gguf"})) == contentsOf(*m_whole));
    }

    void bytesAfterTheLastTensorAreNotPassedOver()
    {
        const std::string sound = readFile(m_whole->origin);
        const CheckpointPtr restarted =
            openCheckpoint(writeFile(m_scratch / "restarted.gguf", sound.substr(0, sound.size() - 100) + sound));
        VERIFY_REFUSED(planSave(*restarted, {.target = m_scratch / "out.gguf"}),
                       fmt::format("tail -c {} ", sound.size()));

        const CheckpointPtr twice = openCheckpoint(writeFile(m_scratch / "twice.gguf", sound + sound));
        QCOMPARE(findingsOf(*twice), Names{"stray-bytes twice.gguf"});
        VERIFY_CONTAINS(join(planSave(*twice, {.target = m_scratch / "out.gguf"}).warnings, " "),
                        "after its last tensor");
    }

    void partsJoinedIncompletelyAreRefused()
    {
        const std::string all = part(1) + part(2) + part(3);
        int count = 0;
        for (const std::string& bytes :
             {part(1) + part(2), part(1) + part(3) + part(2), all.substr(0, all.size() - 40)}) {
            const CheckpointPtr joined = openCheckpoint(writeFile(m_scratch / fmt::format("{}.gguf", ++count), bytes));
            VERIFY_REFUSED(planSave(*joined, {.target = m_scratch / "out.gguf"}), "cannot be saved");
        }
    }
};

REGISTER_TEST(SplitGgufTest)

} // namespace shardwright::test

#include "split_gguf_test.moc"
