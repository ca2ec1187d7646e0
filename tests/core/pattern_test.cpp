#include "shardwright/checkpoint/filter.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/keys/rename_rule.h"
#include "support/fixtures.h"

#include <QTest>

namespace shardwright::test {

class PatternTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void renames_data()
    {
        QTest::addColumn<QStringList>("row");
        const QList<QStringList> rows{
            {"module.**", "**", "module.a.b", "a.b"},
            {"module.**", "**", "submodule.a", "no match"},
            {"module.**", "**", "modules.a", "no match"},
            {"**", "model.**", ".a", "model..a"},
            {"**.gamma", "**.weight", "gamma", "weight"},
            {"**.x.**", "**.**", "a.x.b.x.c", "a.b.x.c"},
            {"**.x.**", "**.**", "a.x", "a"},
            {"**.x.**", "**.**", "x.b", "b"},
            {"*.b", "*.c", "a.a.b", "no match"},
            {"*_*", "*-*", "a_b_c", "a-b_c"},
            {"{a}x", "{a}", "x", "no match"},
            {"{**head}.w.{**tail}", "{tail}.{head}", "a.b.w.c", "c.a.b"},
            {"{**head}.w", "{head}.v", "w", "v"},
            {"l.{i:20..31}.**", "l.{i-4}.**", "l.20.w", "l.16.w"},
            {"l.{i:20..31}.**", "l.{i-4}.**", "l.200.w", "no match"},
            {"l.{0..2,7}", "x", "l.7", "x"},
            {"l.{0..9}", "x", "l.07", "no match"},
            {"l{i}", "l{i+1}", "l09", "l10"},
            {"{p:q,k}_proj", "w{p}", "k_proj", "wk"},
            {"a\\*", "b\\{", "a*", "b{"},
            {"**.conv.*", "**.c.*", "unet/conv.weight", "unet/c.weight"},
            {"unet/**", "**", "unet/a.b", "a.b"},
            {"*.a", "x", "unet/a", "no match"},
        };
        for (const QStringList& row : rows) {
            QTest::newRow(qPrintable(row.join(' '))) << row;
        }
    }

    void renames()
    {
        QFETCH(const QStringList, row);
        const Renamer rename({row[0].toStdString(), row[1].toStdString()});
        QCOMPARE(rename(row[2].toStdString()).value_or("no match"), row[3].toStdString());
    }

    void regularExpressions()
    {
        QCOMPARE(Renamer({"(\\d)", "<\\1>", true})("a1b2").value(), std::string("a<1>b2"));
        QCOMPARE(Renamer({"(\\d)", "<\\1>", true, true})("a1b2").value(), std::string("a<1>b<2>"));
        VERIFY_REFUSED(Renamer({"(", "", true}), "no regular expression");
        VERIFY_REFUSED(Renamer({"a", "\\1", true}), "no replacement");
    }

    void mistakesAreExplained()
    {
        VERIFY_REFUSED(Pattern("a{b"), "never closed");
        VERIFY_REFUSED(Pattern("a**"), "inside a segment");
        VERIFY_REFUSED(Pattern("{9..1}"), "smaller first");
        VERIFY_REFUSED(Pattern("{a}.{a}"), "twice");
        VERIFY_REFUSED(Renamer({"**.a.**", "**.b"}), "same number");
        VERIFY_REFUSED(Renamer({"{a}", "{b}"}), "does not define");
        VERIFY_REFUSED(Renamer({"{i}", "{i-1}"})("0"), "negative");
        VERIFY_REFUSED(Renamer({"{i}", "{i+1}"})("word"), "needs a number");
        VERIFY_REFUSED(Renamer({"a.**", "**"})("a"), "empty");
    }

    void backtrackingEnds()
    {
        QVERIFY(!Pattern("*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*ab").matches("ab" + std::string(300, 'a')));
    }

    void filters()
    {
        const Tensor tensor{"model.MLP.weight", DType::named("BF16"), Shape{1000, 1000}, 2};
        for (const char* text : {"", "mlp", "**.MLP.*", "**.{x, MLP}.*", "dtype:f32,bf", "shard:3 size>1MB",
                                 "shard:1-4", "params>=1M", "-bias"}) {
            QVERIFY2(TensorFilter(text).accepts(tensor), text);
        }
        for (const char* text :
             {"attn", "mlp attn", "MLP.*", "dtype:f16", "shard:2", "size>2MB", "params<1M", "-mlp"}) {
            QVERIFY2(!TensorFilter(text).accepts(tensor), text);
        }
        VERIFY_REFUSED(TensorFilter("size>lots"), "size>1GB");
    }
};

REGISTER_TEST(PatternTest)

} // namespace shardwright::test

#include "pattern_test.moc"
