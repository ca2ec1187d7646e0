#pragma once

#include <QObject>

#include <functional>
#include <memory>

namespace shardwright::test {

/// Lets the program run a test class by the name of its file.
bool registerTest(const char* file, std::function<std::unique_ptr<QObject>()> make);

/// Runs the class that the first argument names. The other arguments go to Qt Test.
int runNamedTest(int argc, char** argv);

} // namespace shardwright::test

#define REGISTER_TEST(Class)                                                                                           \
    const bool registered##Class = registerTest(__FILE__, [] { return std::make_unique<Class>(); });
