#include "support/driver.h"
#include "support/numbers.h"

#include <QAbstractItemModelTester>
#include <QImage>
#include <QTableView>

#include <cmath>

namespace shardwright::test {

class ValueViewsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void fromTheInspectorToOneValue()
    {
        Driver user;
        Array array = noise({3, 300, 400}, "w");
        array.values[2 * 120'000 + 250 * 400 + 7] = 42;
        array.values[0] = NAN;
        user.open({writeArrays(user.scratch() / "model", {{"w", array}, {"x", noise({2}, "x")}})});
        user.clickRow("tensors", "w");
        QCOMPARE(user.textIn("Max"), std::string("42"));
        QCOMPARE(user.textIn("NaN"), std::string("1"));

        user.click("explore");
        auto* grid = user.find<QTableView>("grid");
        user.type("index", "2, 250, 7");
        user.press(Qt::Key_Return);
        QCOMPARE(grid->currentIndex().data().toString(), "42");
        const QAbstractItemModelTester tester(grid->model());
        user.type("index", "3, 0, 0");
        user.press(Qt::Key_Return);
        VERIFY_CONTAINS(user.textIn("status"), "counted from 0");

        user.click("exportValues");
        user.choose(user.scratch() / "w.npy");
        QCOMPARE(valuesOf(*openCheckpoint(user.scratch() / "w.npy"), "w").at(340'007), 42.0F);
        user.click("exportPicture");
        user.choose(user.scratch() / "w.png");
        QVERIFY(QImage(QString::fromStdString(user.scratch() / "w.png")).width() > 400);
    }

    void aScanFindsTheBadLayer()
    {
        Driver user;
        Arrays arrays = wideLlama(3);
        arrays["model.layers.1.mlp.up_proj.weight"].values[9] = NAN;
        user.open({writeArrays(user.scratch() / "model", arrays, wideLlamaConfig(3))});
        user.clickRow("tensors", "model.layers.{0..2}.mlp.up_proj.weight");
        QVERIFY(user.find("layers"));
        user.click("scan");
        QVERIFY(QAbstractItemModelTester(user.find<QTreeView>("tensors")->model()).model());
        VERIFY_CONTAINS(user.textIn("findings"), "model.layers.1.mlp.up_proj.weight has NaN");
    }

    void compareShowsWhereValuesDiffer()
    {
        Driver user;
        Arrays arrays = wideLlama(2);
        const Path base = writeArrays(user.scratch() / "base", arrays);
        arrays["model.layers.1.self_attn.q_proj.weight"].values[0] += 2;
        user.open({base, writeArrays(user.scratch() / "tuned", arrays)});
        user.click("compareValues");
        VERIFY_CONTAINS(user.textIn("valueDiff"), "largest 2,");
        QVERIFY(user.find("layerMap"));
        user.click("explore");
        QCOMPARE(user.find<QTableView>("grid")->currentIndex().data().toString(), "2");
    }
};

REGISTER_TEST(ValueViewsTest)

} // namespace shardwright::test

#include "value_views_test.moc"
