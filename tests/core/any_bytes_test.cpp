#include "fuzz/targets.h"

#include <QTest>

#include <random>

namespace shardwright::test {

class AnyBytesTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void seedsAreSoundAndDamagedOnesGiveOnlyOurErrors_data()
    {
        QTest::addColumn<QString>("name");
        for (const FuzzTarget& target : fuzzTargets()) {
            QTest::newRow(std::string(target.name).c_str()) << std::string(target.name).c_str();
        }
    }

    void seedsAreSoundAndDamagedOnesGiveOnlyOurErrors()
    {
        QFETCH(const QString, name);
        const FuzzTarget& target = fuzzTarget(name.toStdString());
        std::seed_seq sequence{1};
        std::mt19937 random(sequence);
        for (const std::string& seed : target.seeds()) {
            const std::string error = errorOf([&] { target.run(seed); });
            QVERIFY2(error == "no error" || name == "pattern", error.c_str()); // Some of those are only filters.
            for (int round = 0; round < 20; ++round) {
                std::string damaged = seed;
                damaged[random() % damaged.size()] = static_cast<char>(random());
                damaged.resize(round % 4 == 0 ? random() % damaged.size() : damaged.size());
                QVERIFY_THROWS_NO_EXCEPTION(errorOf([&] { target.run(damaged); }));
            }
        }
    }
};

REGISTER_TEST(AnyBytesTest)

} // namespace shardwright::test

#include "any_bytes_test.moc"
