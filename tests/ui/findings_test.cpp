#include "support/containers.h"
#include "support/driver.h"

#include <QApplication>
#include <QComboBox>
#include <QMenu>
#include <QPushButton>

namespace shardwright::test {

class FindingsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void fromATrainingCheckpointToSafetensors()
    {
        Driver user;
        const std::string value = py::dict({{"epoch", py::integer(3)},
                                            {"state_dict", py::dict({{"module.w", py::tensor("0", 1, {1}, {1})}})},
                                            {"optimizer", py::dict({{"step", py::tensor("1", 1, {1}, {1})}})}});
        user.open({writeFile(user.scratch() / "last.ckpt", torchArchive(value, {{"0", "abcd"}, {"1", "efgh"}}))});
        QCOMPARE(user.find<QAbstractButton>("verdict")->text(), "1 warning");
        for (const char* finding : {"wrapper-prefix", "nested"}) {
            user.click("verdict");
            user.find(finding)->findChild<QPushButton*>("fix")->click();
            user.click("apply");
        }
        QCOMPARE(user.find<QAbstractButton>("verdict")->text(), "No faults found");
        user.click("save");
        user.find<QComboBox>("format")->setCurrentText("safetensors");
        user.settle();
        user.click("save");
        QVERIFY(contentsOf(*openCheckpoint(user.scratch() / "last-fixed.safetensors")) == (Contents{{"w", "abcd"}}));
    }

    void aDamagedShardIsNamedAndNotSaved()
    {
        Driver user;
        const Path folder = writeModel(user.scratch() / "m", llamaShapes(), 3);
        writeFile(folder / "model-00002-of-00003.safetensors", "<!DOCTYPE html>");
        user.open({folder});
        VERIFY_CONTAINS(user.textIn("not-weights"), "model-00002-of-00003.safetensors: It is a web page");
        user.click("save");
        VERIFY_CONTAINS(user.textIn("status"), "model-00002-of-00003.safetensors");
    }

    void anotherCandidateCanBePicked()
    {
        Driver user;
        const Path folder = writeModel(user.scratch() / "m", pairsNamed({"full"}));
        writeFile(folder / "model.fp16.safetensors", safetensorsOf(pairsNamed({"half"})));
        user.open({folder});
        VERIFY_CONTAINS(user.textIn("alternatives"), "Showing model.safetensors");
        user.click("bannerAction");
        qobject_cast<QMenu*>(QApplication::activePopupWidget())->actions().front()->trigger();
        user.settle();
        QCOMPARE(user.rows("tensors"), QStringList("half"));
    }
};

REGISTER_TEST(FindingsTest)

} // namespace shardwright::test

#include "findings_test.moc"
