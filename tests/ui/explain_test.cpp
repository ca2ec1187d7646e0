#include "shardwright/open/open.h"
#include "support/driver.h"
#include "support/numbers.h"
#include "support/registry.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QMenu>
#include <QPlainTextEdit>
#include <QTreeView>

#include <cmath>

namespace shardwright::test {

class ExplainPageTest : public QObject {
    Q_OBJECT

    static void paste(Driver& user, const std::string& text)
    {
        QGuiApplication::clipboard()->setText(QString::fromStdString(text));
        user.press(Qt::Key_V, Qt::ControlModifier);
    }

private Q_SLOTS:
    void init() { QGuiApplication::clipboard()->clear(); }

    void aSecondErrorTakesThePlaceOfTheFirst()
    {
        Driver user;
        paste(user, torchError(llamaShapes(2, "module."), llamaShapes(2)));
        VERIFY_CONTAINS(user.textIn("renamed"), "module.");
        const QString second = "SafetensorError: Error while deserializing header: HeaderTooLarge";
        paste(user, "Traceback (most recent call last):\n" + second.toStdString());
        VERIFY_CONTAINS(user.textIn("damaged-file"), "HeaderTooLarge");
        const auto* log = user.find<QPlainTextEdit>("log");
        QVERIFY(!log->toPlainText().contains("module."));
        QCOMPARE(log->extraSelections().value(0).cursor.selectedText(), second);
        QVERIFY(!log->extraSelections().value(0).format.background().isOpaque());

        QGuiApplication::clipboard()->setText("ZeroDivisionError: division by zero");
        user.click("explain");
        QCOMPARE(log->toPlainText(), QGuiApplication::clipboard()->text());
    }

    void aPastedPathIsTheCheckpointAndAFixCanBeUndone()
    {
        Driver user;
        paste(user, torchError(llamaShapes(2, "module."), llamaShapes(2)));
        user.find<QWidget>("renamed");
        paste(user, writeModel(user.scratch() / "wrapped", llamaShapes(2, "module.")).string());
        user.click("apply");
        user.settle();
        QCOMPARE(user.document().steps().size(), 1U);
        user.press(Qt::Key_Z, Qt::ControlModifier);
        user.settle();
        QVERIFY(user.document().steps().empty());
    }

    void noFixIsOfferedForAnotherCheckpoint()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "other", {{"fc.weight", {2}}})});
        paste(user, torchError(llamaShapes(2, "module."), llamaShapes(2)));
        VERIFY_CONTAINS(user.textIn("warnings"), "Is it the one that failed?");
        user.find<QPushButton>("chooseCheckpoint");
        QVERIFY(user.window().currentPage()->offeredFixes().empty());
    }

    void anUnknownCauseLeadsToAScan()
    {
        Driver user;
        user.open({writeArrays(user.scratch() / "broken", {{"fc.weight", {{2}, {1, std::nanf("")}}}})});
        user.click("explain");
        paste(user, "It writes nonsense.");
        user.click("scanFromExplain");
        user.settle();
        VERIFY_CONTAINS(user.textIn("findings"), "NaN");
    }

    void fromAPasteToASavedCheckpoint()
    {
        Driver user;
        Shapes shapes = llamaShapes(2, "module.");
        shapes["module.model.rotary.inv_freq"] = {2};
        const Path bad = writeModel(user.scratch() / "bad", shapes, 2, llamaConfig());
        paste(user, torchError(shapes, llamaShapes(2)));
        VERIFY_CONTAINS(user.textIn("renamed"), "Remove the prefix module.");
        VERIFY_CONTAINS(user.textIn("stale-buffers"), "nothing learned");

        QMenu* menu = user.find<QPushButton>("checkpoint")->menu();
        Q_EMIT menu->aboutToShow();
        menu->actions().front()->trigger();
        user.choose(bad);
        user.click("previewAll");
        VERIFY_CONTAINS(user.textIn("status"), "Drops 1 of 22");
        user.click("apply");
        VERIFY_CONTAINS(user.textIn("renamed"), "Applied");

        user.click("save");
        user.type("target", QString::fromStdString(user.scratch() / "fixed"));
        user.click("save");
        Contents expected = withoutPrefix(contentsOf(*openCheckpoint(bad)), "module.");
        expected.erase("model.rotary.inv_freq");
        QVERIFY(contentsOf(*openCheckpoint(user.scratch() / "fixed")) == expected);
    }

    void takesTheOpenCheckpointAndAVeryLongLog()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "deep", llamaShapes(90, "module."))});
        user.click("explain");
        paste(user, "It does not work.");
        VERIFY_CONTAINS(user.textIn("headline"), "deep is");
        paste(user, torchError(llamaShapes(90, "module."), llamaShapes(90)));
        VERIFY_CONTAINS(user.textIn("renamed"), "813 keys");
        user.click("apply");
        VERIFY_CONTAINS(user.textIn("pending"), "Rename module.** → **");
    }

    void namesStandSideBySideAndTheLogHasNoColours()
    {
        Driver user;
        paste(user, "\x1B[1m" + torchError(llamaShapes(2, "module."), llamaShapes(2)) + "\x1B[0m");
        const QAbstractItemModel* pairs = user.find<QTreeView>("pairs")->model();
        QCOMPARE(pairs->index(0, 0).data().toString(), "module." + pairs->index(0, 1).data().toString());
        QVERIFY(!user.find<QPlainTextEdit>("log")->toPlainText().contains("[1m"));
        user.find<QPlainTextEdit>("log")->selectAll();
        user.find<QPlainTextEdit>("log")->copy();
        VERIFY_CONTAINS(QGuiApplication::clipboard()->text().toStdString(), "layers.0.");
    }

    void aDamagedCheckpointIsAnAnswer()
    {
        Driver user;
        paste(user, "ZeroDivisionError: division by zero");
        VERIFY_CONTAINS(user.textIn("notice"), "What would settle it");

        writeFile(user.scratch() / "pointer/model.safetensors",
                  "version https://git-lfs.github.com/spec/v1\nsize 5000\n");
        QMenu* menu = user.find<QPushButton>("checkpoint")->menu();
        Q_EMIT menu->aboutToShow();
        menu->actions().front()->trigger();
        user.choose(user.scratch() / "pointer");
        VERIFY_CONTAINS(user.textIn("damaged-file"), "Git LFS pointer");
    }

    void aFileInAnotherFormatIsConvertedFromItsCard()
    {
        Driver user;
        user.open({writeFile(user.scratch() / "net.safetensors", safetensorsOf(llamaShapes()))});
        paste(user, "_pickle.UnpicklingError: invalid load key, 'H'.");
        user.click("saveAs");
        user.type("target", QString::fromStdString(user.scratch() / "converted"));
        user.click("save");
        user.settle();
        QCOMPARE(openCheckpoint(user.scratch() / "converted")->format, std::string("torch"));
    }
    void pairsTwoRowsInCompare()
    {
        Driver user;
        const Shapes body{{"l.0.n.w", {2}}, {"l.1.n.w", {2}}};
        Shapes left{{"l.0.foo.w", {4}}, {"l.1.foo.w", {4}}, {"l.0.bar.w", {4}}, {"l.1.bar.w", {4}}};
        Shapes right{{"l.0.key.w", {4}}, {"l.1.key.w", {4}}, {"l.0.value.w", {4}}, {"l.1.value.w", {4}}};
        left.insert(body.begin(), body.end());
        right.insert(body.begin(), body.end());
        user.open({writeModel(user.scratch() / "left", left), writeModel(user.scratch() / "right", right)});
        user.clickRow("differences", "l.{0..1}.foo.w");
        user.clickRow("differences", "l.{0..1}.value.w", Qt::ControlModifier);
        user.click("pair");
        VERIFY_CONTAINS(user.textIn("status"), "Renames 2 of 6");
        user.click("apply");
        VERIFY_CONTAINS(user.textIn("pending"), "**.foo.** → **.value.**");
    }
};

REGISTER_TEST(ExplainPageTest)

} // namespace shardwright::test

#include "explain_test.moc"
