#include "core/tasks/destinations.h"
#include "shardwright/edit/rename.h"
#include "shardwright/open/open.h"
#include "support/containers.h"
#include "support/driver.h"

#include <QApplication>
#include <QLineEdit>

namespace shardwright::test {

class SavingTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void aVeryLargeCheckpointIsLetGoBeforeItIsOpenedAgain()
    {
        Driver user;
        Shapes shapes;
        for (int number = 0; number <= 200'000; ++number) {
            shapes["l." + std::to_string(number)] = {1};
        }
        user.open({writeModel(user.scratch() / "m", shapes)});
        const std::weak_ptr<const Tensor> old = user.document().opened()->tensors.back();
        bool wasHeldToTheEnd = true;
        connect(&user.document(), &ui::Document::changed, this, [&] { wasHeldToTheEnd = !old.expired(); });

        user.document().reopen(user.scratch() / "m");
        VERIFY_CONTAINS(user.textIn("stale"), "Opening the saved files");
        QTRY_VERIFY_WITH_TIMEOUT(!user.document().isBusy(), 60'000);
        QVERIFY(!wasHeldToTheEnd);
        QTRY_COMPARE_WITH_TIMEOUT(user.rows("tensors"), QStringList("l.{0..200000}"), 60'000);
    }
    void aFindingsFixIsOfferedAndACopyIsNotCalledFixed()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", pairsNamed({"module.a.weight"}))});
        user.press(Qt::Key_S, Qt::ControlModifier);
        QVERIFY(user.find<QLineEdit>("target")->text().endsWith("m-copy"));
        VERIFY_CONTAINS(user.textIn("faults"), "wrapper-prefix");
        VERIFY_CONTAINS(user.textIn("faults"), "has not been applied: Rename module.**");
        user.press(Qt::Key_Return);
        user.settle();
        QCOMPARE(namesOf(*openCheckpoint(user.scratch() / "m-fixed")), Names{"a.weight"});
    }

    void aComparisonsFixIsOfferedAndCanBePassedOver()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", llamaShapes(2, "net.")),
                   writeModel(user.scratch() / "good", llamaShapes())});
        user.click("save");
        user.click("save");
        QCOMPARE(namesOf(*openCheckpoint(user.scratch() / "m-copy")).front(), std::string("net.lm_head.weight"));
        user.click("save");
        user.click("fixAndSave");
        user.settle();
        QCOMPARE(namesOf(*openCheckpoint(user.scratch() / "m-fixed")).front(), std::string("lm_head.weight"));
    }

    void aTrainingCheckpointLeavesItsDictionaryForSafetensors()
    {
        Driver user;
        const std::string value = py::dict({{"state_dict", py::dict({{"fc.weight", py::tensor("0", 1, {1}, {1})}})}});
        user.open({writeFile(user.scratch() / "last.ckpt", torchArchive(value, {{"0", "live"}}))});
        const Recipe forComfyUi = planExport(user.document().current(), "ComfyUI", {}).steps;
        QCOMPARE(namesOf(*applyRecipe(forComfyUi, user.document().current()).checkpoint), Names{"fc.weight"});

        user.click("save");
        user.type("target", QString::fromStdString(user.scratch() / "flat.safetensors"));
        user.click("fixAndSave");
        user.settle();
        QCOMPARE(namesOf(*openCheckpoint(user.scratch() / "flat.safetensors")), Names{"fc.weight"});
    }

    void theQuitPromptSaves()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", pairsNamed({"a"}))});
        user.document().apply({renameStep({{"a", "b"}})});
        user.settle();
        QVERIFY(!user.window().close());
        user.press(Qt::Key_Return);
        VERIFY_CONTAINS(user.textIn("steps"), "Applies 1 step: Rename a → b");
        user.press(Qt::Key_Escape);
        QVERIFY(user.window().isVisible() && !QApplication::activeModalWidget());

        QVERIFY(!user.window().close());
        user.press(Qt::Key_Return);
        user.click("save");
        QTRY_VERIFY(!user.window().isVisible());
        QCOMPARE(namesOf(*openCheckpoint(user.scratch() / "m-fixed")), Names{"b"});
    }
};

REGISTER_TEST(SavingTest)

} // namespace shardwright::test

#include "saving_test.moc"
