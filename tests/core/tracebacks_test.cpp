#include "core/tasks/explaining.h"
#include "shardwright/open/open.h"
#include "support/explaining.h"
#include "support/fixtures.h"
#include "support/registry.h"

#include <QTest>

namespace shardwright::test {

/// Errors whose words are not known, explained by the place that raised them.
class TracebacksTest : public QObject {
    Q_OBJECT

    CheckpointPtr soundModel()
    {
        ++m_count;
        return openCheckpoint(writeModel(m_scratch / std::to_string(m_count), llamaShapes(), 1, llamaConfig()));
    }

    Scratch m_scratch;
    int m_count = 0;

private Q_SLOTS:
    void theLibraryThatRaisedIsNamed_data()
    {
        QTest::addColumn<QString>("log");
        QTest::addColumn<QString>("library");
        QTest::addColumn<QString>("place");
        QTest::newRow("Python") << "  File \"run.py\", line 3, in <module>\n"
                                   "  File \"/v/site-packages/peft/config.py\", line 9, in read\nKeyError: 'r'"
                                << "peft" << "peft/config.py, line 9";
        QTest::newRow("IPython") << "File /v/dist-packages/timm/hub.py:51, in load(path)\nIndexError: out of range"
                                 << "timm" << "timm/hub.py, line 51";
        QTest::newRow("Colab") << "[/v/dist-packages/unsloth/save.py](https://localhost/#) in save(m)\nAssertionError"
                               << "unsloth" << "unsloth/save.py";
        QTest::newRow("rich") << "│ /v/site-packages/trl/utils.py:7 in load   │\nKeyError: 'r'" << "trl"
                              << "trl/utils.py, line 7";
        QTest::newRow("ComfyUI") << "Error occurred when executing Loader:\n\n'params'\n\n"
                                    "File \"F:\\Comfy\\comfy\\sd.py\", line 18, in load"
                                 << "ComfyUI" << "comfy/sd.py, line 18";
        QTest::newRow("Windows") << R"(File "C:\venv\Lib\site-packages\timm\read.py", line 2, in f)"
                                    "\nKeyError: 'r'"
                                 << "timm" << "timm/read.py, line 2";
        QTest::newRow("a look-up that passes on")
            << "File \"/v/site-packages/peft/model.py\", line 4, in wrap\n"
               "File \"/v/site-packages/torch/nn/module.py\", line 5, in __getattr__\n"
               "File \"/usr/lib/python3.11/json/decoder.py\", line 6, in decode\nAttributeError: no such thing"
            << "peft" << "peft/model.py, line 4";
    }

    void theLibraryThatRaisedIsNamed()
    {
        QFETCH(const QString, log);
        QFETCH(const QString, library);
        QFETCH(const QString, place);
        const Explanation answer = explained(log.toStdString(), soundModel());
        VERIFY_CONTAINS(cardOf(answer), "[loader-too-old] Probably");
        VERIFY_CONTAINS(cardOf(answer), "Update " + library.toStdString() + ".");
        VERIFY_CONTAINS(cardOf(answer), place.toStdString());
        QVERIFY(!answer.ruledOut.empty());
    }

    void anErrorInTheScriptNamesItsLine()
    {
        const std::string log = "File \"/home/x/run.py\", line 12, in main\nIndexError: tuple index out of range";
        VERIFY_CONTAINS(cardOf(explained(log, soundModel())), "[script] Probably");
        VERIFY_CONTAINS(cardOf(explained(log, soundModel())), "Look at run.py, line 12");
    }

    void noCodeIsBlamedUnlessTheCheckpointIsSeenToBeSound()
    {
        const std::string log = "File \"/v/site-packages/peft/config.py\", line 9, in read\nKeyError: 'r'";
        QCOMPARE(cardOf(explained(log, nullptr)), std::string("none"));
        QCOMPARE(cardOf(explained("KeyError: 'r'", soundModel())), std::string("none"));

        const Path folder = writeModel(m_scratch / "cut", llamaShapes(), 1, llamaConfig());
        std::filesystem::resize_file(folder / "model.safetensors", 20);
        const Explanation answer = explained(log, openEvenIfBroken(folder));
        QCOMPARE(answer.causes.size(), 1U);
        VERIFY_CONTAINS(cardOf(answer), "[damaged-file]");
    }

    void theTextUnderAHeadingOfComfyUiIsAnError()
    {
        const std::string log =
            "Error occurred when executing Loader:\n\nload() got an unexpected keyword argument 'x'";
        VERIFY_CONTAINS(cardOf(explained(log, nullptr)), "versions that do not fit");
    }

    void aBoxIsNotTakenForWrappedLines()
    {
        const LoaderLog log = readLoaderLog("│ ❱ 406 │   │   raise EnvironmentError(                  │\n"
                                            "│   407 │   │   │   f\"{name} does not appear to have a   │\n"
                                            "╰────────────────────────────────────────────────────────╯\n"
                                            "OSError: No space left on device");
        QCOMPARE(explain(log).causes.at(0).id, "environment");
    }
};

REGISTER_TEST(TracebacksTest)

} // namespace shardwright::test

#include "tracebacks_test.moc"
