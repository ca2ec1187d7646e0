#include "support/driver.h"
#include "support/numbers.h"
#include "ui/document/settings.h"

#include <QAccessible>
#include <QClipboard>
#include <QMenuBar>
#include <QPlainTextEdit>
#include <QTabBar>
#include <QTabWidget>

#include <cmath>
#include <set>

namespace shardwright::test {
namespace {

void pressTab(Qt::KeyboardModifiers modifiers = {})
{
    const Qt::Key key = modifiers == Qt::ShiftModifier ? Qt::Key_Backtab : Qt::Key_Tab;
    QTest::keyClick(QApplication::activeWindow()->windowHandle(), key, modifiers);
}

QString spokenNameOf(QWidget* widget)
{
    return QAccessible::queryAccessibleInterface(widget)->text(QAccessible::Name);
}

/// Presses Tab until the control with this object name, or this name for screen readers, has the focus.
void tabTo(Driver& user, const QString& name)
{
    user.press(Qt::Key_Shift); // It makes the top window the active one.
    for (int presses = 0; presses < 100; ++presses) {
        QWidget* focused = QApplication::focusWidget();
        // Nothing has the focus once the button that had it is gone.
        if (focused && (focused->objectName() == name || focused->accessibleName() == name)) {
            return;
        }
        pressTab();
    }
    qWarning() << "Tab does not reach" << name;
    throw std::runtime_error("A control is out of reach.");
}

void pressButton(Driver& user, const QString& name)
{
    tabTo(user, name);
    user.press(Qt::Key_Space);
}

/// What is wrong with the stops of one round of Tab: one that has no name, does not show the focus, or is left out.
QStringList faultsOfTabbing(Driver& user)
{
    user.press(Qt::Key_Shift);
    QStringList faults;
    const auto note = [&](const QWidget* widget, const char* fault) {
        faults.append(QString("%1 %2 %3").arg(widget->metaObject()->className(), widget->objectName(), fault));
    };
    QWidgetList stops;
    for (int presses = 0; presses < 100; ++presses) {
        pressTab();
        QWidget* stop = QApplication::focusWidget();
        if (stops.contains(stop)) {
            continue;
        }
        stops.append(stop);
        if (spokenNameOf(stop).isEmpty()) {
            note(stop, "has no name");
        }
        const QImage focused = stop->grab().toImage();
        while (QApplication::focusWidget() == stop) {
            pressTab();
        }
        if (stop->grab().toImage() == focused) {
            note(stop, "does not show the focus");
        }
        pressTab(Qt::ShiftModifier);
    }
    for (QAbstractButton* button : QApplication::activeWindow()->findChildren<QAbstractButton*>()) {
        const bool takesFocus = button->isVisible() && button->isEnabled() && button->focusPolicy() != Qt::NoFocus;
        if (takesFocus && !button->autoExclusive() && !button->group() && !stops.contains(button)) {
            note(button, "is left out");
        }
    }
    return faults;
}

QString inspected(Driver& user)
{
    return user.window().findChild<QLabel*>("inspectorTitle")->text();
}

} // namespace

#define VERIFY_TABBING(user) QCOMPARE(faultsOfTabbing(user).join("; "), QString())

/// Each page is worked without the mouse.
class KeyboardTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void noMenuGivesOneLetterToTwoEntries()
    {
        Driver user;
        QStringList repeated;
        for (const QMenu* menu : user.window().menuBar()->findChildren<QMenu*>()) {
            QSet<QKeySequence> taken;
            for (const QAction* action : menu->actions()) {
                const QKeySequence letter = QKeySequence::mnemonic(action->text());
                if (!letter.isEmpty() && taken.contains(letter)) {
                    repeated.append(action->text());
                }
                taken.insert(letter);
            }
        }
        QCOMPARE(repeated.join(", "), QString());
    }

    void start()
    {
        Driver user;
        writeModel(user.scratch() / "runs/large", llamaShapes(3), 1, llamaConfig(3));
        writeModel(user.scratch() / "runs/small", llamaShapes(), 1, llamaConfig());
        ui::settings::setModelFolders({QString::fromStdString(user.scratch() / "runs")});
        QTRY_COMPARE(user.rows("models"), (QStringList{"large", "small"}));
        VERIFY_TABBING(user);

        tabTo(user, "models");
        user.press(Qt::Key_4, Qt::ControlModifier);
        QCOMPARE(user.rows("models"), (QStringList{"small", "large"}));
        user.press(Qt::Key_Down);
        user.press(Qt::Key_Down);
        user.press(Qt::Key_Return);
        QCOMPARE(user.document().name(), "large");
    }

    void browseGoesInReadingOrder()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", llamaShapes(), 2, llamaConfig())});
        const QStringList wanted{"verdict", "filter",          "tensors",    "maps",   "shardMap",
                                 "Panels",  "block Embedding", "block Head", "context"};
        tabTo(user, "save");
        QStringList met;
        while (met.size() < wanted.size()) {
            pressTab();
            QWidget* stop = QApplication::focusWidget();
            QVERIFY(stop->objectName() != "save");
            const QString name = stop->objectName().startsWith("qt_") ? stop->accessibleName() : stop->objectName();
            if (wanted.contains(name)) {
                met.append(name);
            }
        }
        QCOMPARE(met, wanted);
    }

    void browseHasPanelsAndMapsThatTakeKeys()
    {
        Driver user;
        writeFile(user.scratch() / "m/vocab.json", "{\"a\": 0}");
        user.open({writeModel(user.scratch() / "m", llamaShapes(), 2, llamaConfig())});
        pressButton(user, "block Attention");
        QCOMPARE(user.textIn("matches"), std::string("8 of 21"));
        tabTo(user, "filter");
        user.press(Qt::Key_Escape);

        for (int panel = 0; panel < user.find<QTabWidget>("details")->count(); ++panel) {
            VERIFY_TABBING(user);
            tabTo(user, "Panels");
            user.press(Qt::Key_Right);
        }
        for (const char* map : {"shardMap", "sizeMap", "layerGrid"}) {
            tabTo(user, map);
            user.press(Qt::Key_Right);
            user.press(Qt::Key_Right);
            const QString first = inspected(user);
            user.press(Qt::Key_Left);
            QVERIFY2(inspected(user) != first, map);
            VERIFY_TABBING(user);
            tabTo(user, "maps");
            user.press(Qt::Key_Right);
        }
    }

    void aFaultIsFixedAndSaved()
    {
        Driver user;
        user.open({writeModel(user.scratch() / "m", llamaShapes(2, "net."), 1, llamaConfig())});
        VERIFY_TABBING(user);
        pressButton(user, "fix");
        VERIFY_TABBING(user);
        pressButton(user, "apply");
        VERIFY_TABBING(user);
        user.press(Qt::Key_S, Qt::ControlModifier);
        VERIFY_TABBING(user);
        pressButton(user, "save");
        QCOMPARE(namesOf(*openCheckpoint(user.scratch() / "m-fixed")), namesOf(*checkpointOf(llamaShapes())));
    }

    void quantize()
    {
        Driver user;
        user.open({writeArrays(user.scratch() / "m", wideLlama(), wideLlamaConfig())});
        pressButton(user, "quantize");
        VERIFY_TABBING(user);
        pressButton(user, "apply");
        QCOMPARE(user.document().steps().size(), 1U);
    }

    void compare()
    {
        Driver user;
        Arrays tuned;
        for (auto [name, array] : wideLlama(2)) {
            array.values[0] += 1;
            tuned["module." + name] = array;
        }
        user.open({writeArrays(user.scratch() / "tuned", tuned), writeArrays(user.scratch() / "base", wideLlama(2))});
        pressButton(user, "openSuggestion");
        VERIFY_CONTAINS(user.textIn("suggestionDetails"), "module.**");
        VERIFY_TABBING(user);
        pressButton(user, "apply");
        pressButton(user, "compareValues");
        VERIFY_TABBING(user);

        tabTo(user, "layerMap");
        std::set<std::string> seen;
        for (const Qt::Key key : {Qt::Key_Down, Qt::Key_Down, Qt::Key_Up, Qt::Key_Up, Qt::Key_Right, Qt::Key_Left}) {
            user.press(key);
            seen.insert(user.textIn("valueDiff"));
        }
        QVERIFY(seen.size() >= 3);
    }
};

REGISTER_TEST(KeyboardTest)

} // namespace shardwright::test

#include "keyboard_test.moc"
#include "shardwright/open/open.h"
