// libFuzzer's entry points. tests/fuzz/run says how to start it.
#include "fuzz/targets.h"
#include "shardwright/base/error.h"

#include <QCoreApplication>

namespace {

const shardwright::test::FuzzTarget& chosenTarget()
{
    static const auto& target = shardwright::test::fuzzTarget(qgetenv("FUZZ_TARGET").toStdString());
    return target;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/)
{
    const shardwright::Path corpus = qgetenv("FUZZ_CORPUS").toStdString();
    int number = 0;
    for (const std::string& seed : corpus.empty() ? shardwright::test::Names() : chosenTarget().seeds()) {
        shardwright::test::writeFile(corpus / ("seed-" + std::to_string(++number)), seed);
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size)
{
    shardwright::test::errorOf([&] { chosenTarget().run({bytes, size}); });
    return 0;
}
// NOLINTEND(readability-identifier-naming)
