#include "support/registry.h"

#include <QFileInfo>
#include <QTest>

#include <iostream>
#include <map>

namespace shardwright::test {
namespace {

std::map<QString, std::function<std::unique_ptr<QObject>()>>& registeredTests()
{
    static std::map<QString, std::function<std::unique_ptr<QObject>()>> tests;
    return tests;
}

} // namespace

bool registerTest(const char* file, std::function<std::unique_ptr<QObject>()> make)
{
    return registeredTests().emplace(QFileInfo(file).baseName().remove("_test"), std::move(make)).second;
}

int runNamedTest(int argc, char** argv)
{
    const auto found = registeredTests().find(argc > 1 ? argv[1] : "");
    if (found == registeredTests().end()) {
        std::cerr << "Name one of these, and then any options of Qt Test:\n";
        for (const auto& test : registeredTests()) {
            std::cerr << "  " << qPrintable(test.first) << '\n';
        }
        return 2;
    }
    return QTest::qExec(found->second().get(), argc - 1, argv + 1);
}

} // namespace shardwright::test
