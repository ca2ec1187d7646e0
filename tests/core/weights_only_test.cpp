#include "core/edit/weights_only.h"
#include "shardwright/analysis/explain.h"
#include "shardwright/open/open.h"
#include "shardwright/save/save.h"
#include "support/containers.h"
#include "support/fixtures.h"
#include "support/registry.h"

#include <QTest>

namespace shardwright::test {

class WeightsOnlyTest : public QObject {
    Q_OBJECT

    CheckpointPtr openPickled(const std::string& name, const std::string& value) const
    {
        return openCheckpoint(writeFile(m_scratch / name, torchArchive(value, {{"0", "aaaabbbb"}})));
    }

    CheckpointPtr savedAs(const std::string& name, const CheckpointPtr& source, const Recipe& recipe) const
    {
        save(planSave(*applyRecipe(recipe, source).checkpoint, {.target = m_scratch / name}));
        return openCheckpoint(m_scratch / name);
    }

    static Names metadataKeysOf(const Checkpoint& checkpoint)
    {
        Names keys;
        std::ranges::transform(checkpoint.metadata, std::back_inserter(keys), &MetadataEntry::key);
        return keys;
    }

    Scratch m_scratch;
    const std::string m_weights = py::dict({{"w", py::tensor("0", 2, {2}, {1})}});
    const std::string m_arguments = py::object("argparse", "Namespace", {{"lr", py::integer(3)}});

private Q_SLOTS:
    void objectsGoAndTheRestStays()
    {
        const CheckpointPtr file = openPickled(
            "run.pt", py::dict({{"model", m_weights},
                                {"epoch", py::integer(4)},
                                {"args", m_arguments},
                                {"more", py::dict({{"step", py::integer(9)}, {"hooks", py::list({m_arguments})}})}}));
        const Explanation answer = explain(readLoaderLog("Unsupported global: GLOBAL argparse.Namespace"), file.get());
        const CheckpointPtr clean = savedAs("clean.pt", file, answer.recipe());
        QVERIFY(contentsOf(*clean) == contentsOf(*file));
        QCOMPARE(clean->sections, Names{"model"});
        QCOMPARE(metadataKeysOf(*clean), (Names{"epoch", "more.step"}));
        QVERIFY(clean->findings.empty());

        QCOMPARE(metadataKeysOf(*savedAs("copy.pt", file, {})), metadataKeysOf(*file));
    }

    void aClassThatIsAKeyBecomesItsName()
    {
        const std::string callbacks = "}" + py::global("lightning", "Saver") + m_weights + "s";
        const CheckpointPtr file = openPickled("old.ckpt", py::dict({{"state_dict", m_weights}, {"hooks", callbacks}}));
        const CheckpointPtr clean = savedAs("new.ckpt", file, {weightsOnlyStep()});
        QCOMPARE(namesOf(*clean), (Names{"hooks.lightning.Saver.w", "state_dict.w"}));
        QCOMPARE(clean->sections, file->sections);
        QVERIFY(clean->findings.empty());
    }

    void tensorsInsideAnObjectAreNotLost()
    {
        const CheckpointPtr file =
            openPickled("ema.pt", py::dict({{"ema", py::object("train", "Average", {{"shadow", m_weights}})}}));
        const CheckpointPtr clean = savedAs("flat.pt", file, {weightsOnlyStep()});
        QVERIFY(contentsOf(*clean) == contentsOf(*file) && clean->tensors.size() == 1);
        QVERIFY(clean->findings.empty());
    }

    void aCleanFileHasNothingToLeaveOut()
    {
        VERIFY_REFUSED(applyRecipe({weightsOnlyStep()}, openPickled("plain.pt", m_weights)),
                       "nothing that torch.load refuses");
    }
};

REGISTER_TEST(WeightsOnlyTest)

} // namespace shardwright::test

#include "weights_only_test.moc"
