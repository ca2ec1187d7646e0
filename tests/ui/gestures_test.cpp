#include "shardwright/edit/rename.h"
#include "support/driver.h"
#include "support/numbers.h"
#include "ui/dialogs/step_dialogs.h"
#include "ui/theme/theme.h"

#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QLineEdit>
#include <QListWidget>
#include <QMenu>
#include <QPushButton>
#include <QRadioButton>
#include <QTextBrowser>
#include <QTreeView>

#include <cmath>

namespace shardwright::test {

/// What a user tries first does what it seems to.
class GesturesTest : public QObject {
    Q_OBJECT

    static Names names(Driver& user) { return namesOf(*user.document().current()); }

    static void apply(Driver& user, const std::string& steps)
    {
        user.document().apply(stepsOf(steps));
        user.settle();
    }

    /// The rows in sight that have this chip.
    static QStringList rowsMarked(Driver& user, const QString& chip)
    {
        const auto* tree = user.find<QTreeView>("tensors");
        QStringList marked;
        for (QModelIndex row = tree->model()->index(0, 0); row.isValid(); row = tree->indexBelow(row)) {
            if (row.data(Qt::AccessibleTextRole).toString().endsWith(", " + chip)) {
                marked.append(row.data().toString());
            }
        }
        return marked;
    }

private Q_SLOTS:
    void clearingASegmentTakesItsDot()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", pairsNamed({"net.0.inner.a", "net.0.inner.b", "net.0.c",
                                                                "net.1.inner.a", "net.1.inner.b", "net.1.c"}))});
        for (const char* row : {"net.{0..1}.inner", "net.{0..1}"}) {
            user.clickRow("tensors", row);
            for (const Qt::Key key : {Qt::Key_F2, Qt::Key_Backspace, Qt::Key_Return}) {
                user.press(key);
            }
        }
        QCOMPARE(names(user), (Names{"0.a", "0.b", "0.c", "1.a", "1.b", "1.c"}));
    }

    void aHintedPatternIsOneClickAway()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", pairsNamed({"net.attn.q", "net.attn.k", "net.mlp.up"}))});
        user.click("rename");
        user.type("to", "mixer");
        user.type("from", "att");
        VERIFY_CONTAINS(user.textIn("status"), "Did you mean");
        QVERIFY(!QApplication::activeModalWidget()->findChild<QPushButton*>("useHint")->isVisible());
        user.type("from", "attn");
        user.click("useHint");
        user.click("apply");
        QCOMPARE(names(user), (Names{"net.mixer.k", "net.mixer.q", "net.mlp.up"}));

        user.trigger("drop");
        user.type("patterns", "mixer.*");
        user.click("useHint");
        user.click("apply");
        QCOMPARE(names(user), (Names{"net.mlp.up"}));
    }

    void aDisabledApplySaysWhy()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", llamaShapes())});
        user.click("rename");
        user.type("from", "model.**");
        VERIFY_CONTAINS(user.textIn("status"), "Type the new name");
        user.press(Qt::Key_Escape);
        for (const StepType* step : ui::stepsWithDialog()) {
            user.trigger(QString::fromStdString(step->op));
            const bool canApply = QApplication::activeModalWidget()->findChild<QPushButton*>("apply")->isEnabled();
            QVERIFY2(canApply || !user.textIn("status").empty(), step->op.c_str());
            user.click("cancel");
        }
    }

    void f2InCompareRenamesTheWholeGroup()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "a", llamaShapes(2, "module.")),
                   writeModel(user.scratch() / "b", llamaShapes())});
        user.clickRow("differences", "model.layers.{0..1}.mlp");
        user.press(Qt::Key_F2);
        QCOMPARE(user.textIn("status"), std::string("Renames 6 of 21 tensors."));
        user.press(Qt::Key_Return);
        QVERIFY(user.document().current()->find("model.layers.1.mlp.up_proj.weight"));
    }

    void plainTextIsFoundAndReplaced()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", pairsNamed({"a.x*.b.x*.c", "a.xx.b"}))});
        user.press(Qt::Key_H, Qt::ControlModifier);
        QVERIFY(!user.find<QRadioButton>("asPatterns")->isChecked());
        user.type("from", "x*");
        VERIFY_CONTAINS(user.textIn("warnings"), "a dot too many");
        user.type("from", "x*.");
        user.press(Qt::Key_Return);
        QCOMPARE(names(user), (Names{"a.b.c", "a.xx.b"}));
    }

    void aPendingStepIsEditedWhereItStands()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", pairsNamed({"a.w", "b.w"}))});
        apply(user, "{'op': 'rename', 'from': 'a.**', 'to': 'c.**'}, {'op': 'drop', 'match': 'c.*'}");
        user.click("editStep");
        QCOMPARE(user.find<QLineEdit>("to")->text(), "c.**");
        user.type("to", "d.**");
        VERIFY_CONTAINS(user.textIn("status"), "A later step would fail");
        user.type("to", "c.**");
        user.type("from", "b.**");
        user.press(Qt::Key_Return);
        QCOMPARE(names(user), Names{"a.w"});
        QCOMPARE(user.document().steps().size(), 2U);
        user.press(Qt::Key_Z, Qt::ControlModifier);
        QCOMPARE(names(user), Names{"b.w"});
    }

    void editingAStepKeepsAllThatIsNotTouched()
    {
        Driver user;
        user.open({writeArrays(user.scratch() / "m", wideLlama(), wideLlamaConfig())});
        for (const char* step :
             {"{'op': 'drop', 'match': ['lm_head.*', '**.norm.*'], 'optional': true}",
              "{'op': 'rename', 'rules': [{'from':'lm_head.*','to':'h.*'}, {'from':'norm','to':'n','text':true}]}",
              "{'op': 'quantize', 'scheme': 'w4a16', 'group_size': 64, 'skip': '**.mlp.**'}",
              "{'op': 'cast', 'dtype': 'F16'}", "{'op': 'set-config', 'key': 'label', 'value': '12'}"}) {
            apply(user, step);
            const StepPtr before = user.document().recipe().at(0);
            user.click("editStep");
            user.click("apply");
            QVERIFY(user.document().recipe().at(0) != before);
            QCOMPARE(user.document().recipe().at(0)->toJson(), before->toJson());
            user.click("removeStep");
        }
    }

    void renamesAreCopiedAsPython()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", pairsNamed({"module.l.1.w", "x"}))});
        apply(user, "{'op': 'drop', 'match': 'x'}");
        user.trigger("copyPython");
        VERIFY_CONTAINS(user.textIn("banner"), "None of the steps is a rename");

        apply(user, "{'op': 'rename', 'from': 'module.l.{i}.**', 'to': 'l.{i-1}.**'}, {'op': 'rename', 'from': '.w', "
                    "'to': '.weight', 'text': true}");
        user.trigger("copyPython");
        const std::string source = QGuiApplication::clipboard()->text().toStdString();
        VERIFY_CONTAINS(source, "re.fullmatch(r\"module\\.l\\.([^./]+?)(?:\\.(.*))?\", key)");
        VERIFY_CONTAINS(source, "key = \"l.\" + shift(m[1], -1) + part(m[2], before=\".\")");
        VERIFY_CONTAINS(source, "key = key.replace(\".w\", \".weight\")");
        VERIFY_CONTAINS(user.textIn("banner"), "leaves out 1 other step");
    }

    void onlyTheRowThatWasRenamedSaysSo()
    {
        Driver user;
        Arrays arrays = wideLlama();
        arrays.erase("lm_head.weight");
        user.open({writeArrays(user.scratch() / "m", arrays, wideLlamaConfig(1, true))});
        user.click("untie");
        user.click("apply");
        QCOMPARE(rowsMarked(user, "renamed"), QStringList());
        QCOMPARE(rowsMarked(user, "changed"), QStringList("lm_head.weight"));

        user.open({writeModel(user.scratch() / "n", pairsNamed({"net.a.gamma", "net.b.gamma"}))});
        apply(user, "{'op': 'rename', 'from': '**.gamma', 'to': '**.weight'}");
        QCOMPARE(rowsMarked(user, "renamed"), (QStringList{"a.weight", "b.weight"}));
    }

    void anOpenAdapterIsMergedIntoItsBase()
    {
        Driver user;
        const Path base = writeArrays(user.scratch() / "base", {{"l.q.weight", {{2, 2}, {1, 0, 0, 1}}}});
        user.open({writeArrays(user.scratch() / "lora",
                               {{"l.q.lora_A.weight", {{1, 2}, {3, 4}}}, {"l.q.lora_B.weight", {{2, 1}, {1, 2}}}})});
        user.click("mergeIntoBase");
        user.find<QWidget>("base");
        user.press(Qt::Key_Escape);
        user.trigger("merge-lora");
        user.type("base", QString::fromStdString(base));
        user.press(Qt::Key_Return);
        user.click("apply");
        QCOMPARE(valuesOf(*user.document().current(), "l.q.weight"), (Floats{4, 4, 6, 9}));
    }

    void aSchemeThatFitsFewWeightsWarns()
    {
        Driver user;
        user.open({writeArrays(user.scratch() / "m", {{"l.0.up_proj.weight", noise({8, 192}, "a")},
                                                      {"l.0.down_proj.weight", noise({8, 128}, "b")}})});
        user.click("quantize");
        user.find<QComboBox>("scheme")->setCurrentText("w4a16");
        user.settle();
        VERIFY_CONTAINS(user.textIn("warnings"), "1 of 2 weights stay plain");
        VERIFY_CONTAINS(user.textIn("warnings"), "A group size of 64 fits them");
    }

    void aNanIsNotAShareOfANorm()
    {
        Driver user;
        user.open({writeArrays(user.scratch() / "a", {{"w", {{2}, {1, 2}}}}),
                   writeArrays(user.scratch() / "b", {{"w", {{2}, {1, NAN}}}})});
        user.click("compareValues");
        VERIFY_CONTAINS(user.textIn("suggestion"), "has NaN or infinite values on one side");
    }

    void tabsGoBothWays()
    {
        Driver user;
        for (const char* name : {"a", "b", "c"}) {
            user.open({writeModel(user.scratch() / name, pairsNamed({"w"}))});
        }
        user.press(Qt::Key_Tab, Qt::ControlModifier | Qt::ShiftModifier);
        user.press(Qt::Key_Backtab, Qt::ControlModifier | Qt::ShiftModifier);
        QCOMPARE(user.document().name(), "a");
        user.press(Qt::Key_Tab, Qt::ControlModifier);
        QCOMPARE(user.document().name(), "b");
    }

    void thePaletteRunsNothingUnasked()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", pairsNamed({"a", "b"}))});
        apply(user, "{'op': 'drop', 'match': 'a'}");
        user.press(Qt::Key_K, Qt::ControlModifier);
        user.press(Qt::Key_Return);
        user.type("query", "re");
        user.press(Qt::Key_Return);
        QCOMPARE(user.document().steps().size(), 1U);
    }

    void aMenuOpensAtItsButton()
    {
        Driver user;
        user.window().explain(QString::fromStdString(torchError(llamaShapes(2, "module."), llamaShapes())));
        user.window().resize(780, 600); // The offscreen platform's screen is small.
        user.click("chooseCheckpoint");
        QWidget* menu = QApplication::activePopupWidget();
        const QWidget* button = user.find("chooseCheckpoint");
        QVERIFY(menu);
        QVERIFY(std::abs(menu->y() - button->mapToGlobal(button->rect().bottomLeft()).y()) < 8);
        menu->close();
    }

    void theToolbarsMenusHoldTheOtherVerbs()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", llamaShapes())});
        for (const auto& [button, action] : {std::pair("openMenu", "openHub"), std::pair("moreMenu", "cast")}) {
            QVERIFY(
                user.find<QPushButton>(button)->menu()->actions().contains(user.window().findChild<QAction*>(action)));
        }
    }

    void manyTabsGetARowOfTheirOwn()
    {
        Driver user;
        const auto areUnderButtons = [&] { return user.find("tabs")->y() > user.find("save")->geometry().bottom(); };
        user.open({writeModel(user.scratch() / "m", pairsNamed({"w"}))});
        QVERIFY(!areUnderButtons());
        for (const char letter : {'a', 'b', 'c'}) {
            user.open({writeModel(user.scratch() / std::string(30, letter), pairsNamed({"w"}))});
        }
        QVERIFY(areUnderButtons());
    }

    void choicesShowInTheDarkAndNamesHaveNoLigatures()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", llamaShapes())});
        user.trigger("darkTheme");
        user.click("save");
        const QImage picture = user.find<QRadioButton>("inPlace")->grab().toImage();
        user.press(Qt::Key_Escape);
        user.trigger("lightTheme");
        int lightest = 0;
        for (int x = 0; x < 8; ++x) {
            lightest = std::max(lightest, picture.pixelColor(x, picture.height() / 2).lightness());
        }
        QVERIFY(lightest > 100);

        for (const QFont& font : {user.window().font(), ui::monoFont(), ui::scaledFont(1.2)}) {
            QVERIFY((font.styleStrategy() & QFont::PreferNoShaping) != 0);
        }
    }

    void helpHasTheManualAndTheKeys()
    {
        Driver user;
        user.press(Qt::Key_F1);
        auto* pages = user.find<QListWidget>("manualPages");
        QTest::keyClick(pages, Qt::Key_Down);
        QVERIFY(pages->count() > 5);
        QVERIFY(user.find<QTextBrowser>("manualText")->toPlainText().startsWith(pages->currentItem()->text()));
        pages->window()->close();

        user.press(Qt::Key_F1, Qt::ShiftModifier);
        const std::string keys = user.find<QTextBrowser>("manualText")->toPlainText().simplified().toStdString();
        VERIFY_CONTAINS(keys, "Ctrl+H Find and replace");
    }
};

REGISTER_TEST(GesturesTest)

} // namespace shardwright::test

#include "gestures_test.moc"
