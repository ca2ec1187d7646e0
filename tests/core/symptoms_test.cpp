#include "core/edit/step_type.h"
#include "core/explain/inquiries.h"
#include "core/explain/symptoms.h"
#include "core/formats/container.h"
#include "support/fixtures.h"
#include "support/registry.h"

#include <QTest>

#include <set>

namespace shardwright::test {

class SymptomsTest : public QObject {
    Q_OBJECT

    /// The message as a loader would print it, with something in each of its gaps.
    static std::string printed(const logs::Symptom::Message& message)
    {
        QString text = QString::fromStdString(message.words);
        text.replace("<name>", "some").replace("<number>", "7").replace("<end>", "").replace(" ... ", " /data/x ");
        text.replace("<checkpoint>", "torch.Size([4, 2])").replace("<model>", "[6, 2]");
        text.replace("<unfinished>", "50%").replace("<word>", "ab");
        return text.toStdString();
    }

    static std::string symptomIn(const std::string& text)
    {
        const LoaderLog log = readLoaderLog(text);
        return log.complaints.empty() ? "none" : std::string(log.complaints.front().symptom);
    }

    static std::string firstCauseOf(const std::string& text)
    {
        const Explanation answer = explain(readLoaderLog(text));
        return answer.causes.empty() ? "none" : answer.causes.front().id;
    }

private Q_SLOTS:
    void eachMessageIsReadAsItsOwnSymptom_data()
    {
        QTest::addColumn<QString>("symptom");
        QTest::addColumn<QString>("context");
        QTest::addColumn<QString>("line");
        for (const logs::Symptom& symptom : logs::symptoms()) {
            for (const logs::Symptom::Message& message : symptom.messages) {
                QTest::newRow((message.words + " " + message.context).c_str())
                    << QString::fromStdString(symptom.id) << QString::fromStdString(message.context)
                    << QString::fromStdString(printed(message));
            }
        }
    }

    void eachMessageIsReadAsItsOwnSymptom()
    {
        QFETCH(const QString, symptom);
        QFETCH(const QString, context);
        QFETCH(const QString, line);
        const QString log = "[rank1]: Traceback:\r\n[rank1]:     " + context +
                            "\r\n[rank1]: \x1B[31mSomeError: " + line + "\x1B[0m\r\n";
        QCOMPARE(symptomIn(log.toStdString()), symptom.toStdString());
    }

    void theTableNamesOnlyWhatExists()
    {
        const std::string manual = readFile(Path(SOURCE_FOLDER) / "docs/explain.md");
        const std::string findings = readFile(Path(SOURCE_FOLDER) / "docs/findings.md") + "`unread-container`";
        std::set<std::string> ids;
        for (const logs::Symptom& symptom : logs::symptoms()) {
            QVERIFY2(ids.insert(symptom.id).second, symptom.id.c_str());
            QVERIFY2(std::ranges::all_of(symptom.inquiries, logs::isInquiry), symptom.id.c_str());
            QVERIFY(symptom.usual.furtherStep.empty() || !symptom.usual.saveAs.empty() ||
                    !stepTypeNamed(symptom.usual.furtherStep).title.empty());
            QVERIFY(symptom.usual.saveAs.empty() || containerNamed(symptom.usual.saveAs).writer);
            QVERIFY2(symptom.usual.id.empty() || contains(manual, "`" + symptom.usual.id + "`"),
                     symptom.usual.id.c_str());
            for (const std::string& other : symptom.yieldsTo) {
                QCOMPARE(std::ranges::count(logs::symptoms(), other, &logs::Symptom::id), 1);
            }
            for (const std::string& finding : symptom.findings) {
                QVERIFY2(contains(findings, "`" + finding.substr(0, finding.find_first_of(" :")) + "`"),
                         finding.c_str());
            }
        }
    }

    void aMessageSurvivesPasting()
    {
        for (const char* text :
             {"SafetensorError: Error while deserializing header: MetadataIncompleteBuffer",
              "error while deserializing header: metadata incomplete buffer",
              "Error while deserializing header: incomplete meta\ndata, file not fully covered",
              R"({"error": "deserializing header: incomplete metadata,\nfile not fully covered"})"}) {
            QCOMPARE(symptomIn(text), std::string("cut-off-safetensors"));
        }
        QCOMPARE(symptomIn("ValueError: rope_scaling must be a dictionary with two fields"), std::string("newer-rope"));
        QCOMPARE(firstCauseOf("checkpoint = load()\nKeyError: 'model.layers.0.w'"), std::string("none"));
    }

    void aLoadThatEndsWithoutAWordIsPutDownToMemory()
    {
        const std::string begun = "Loading checkpoint shards:  25%|##   | 1/4 [00:09<00:27]";
        QCOMPARE(firstCauseOf(begun + "\nPS D:\\demo> "), std::string("environment"));
        QCOMPARE(firstCauseOf(begun + "\rLoading checkpoint shards: 100%|#####| 4/4\n!!!!"), std::string("none"));
        QCOMPARE(firstCauseOf(begun + "\nSegmentation fault"), std::string("none"));
        QCOMPARE(firstCauseOf(begun + "\nOddError: 7"), std::string("none"));
    }

    void theRootOfAChainCounts()
    {
        QCOMPARE(firstCauseOf("Weights only load failed.\nWeightsUnpickler error: Unsupported operand 118"),
                 std::string("damaged-file"));
        QCOMPARE(firstCauseOf("cudaMalloc failed: out of memory\nerror loading model\nfailed to load model"),
                 std::string("environment"));
        QCOMPARE(firstCauseOf("llama_init: failed to load model"), std::string("none"));
        QCOMPARE(firstCauseOf("are newly initialized: ['score.weight']\ntorch.OutOfMemoryError: CUDA out of memory"),
                 std::string("environment"));
    }

    void anUnknownErrorIsGuessedAtByItsOwnLineAndSaysSo()
    {
        const Explanation answer = explain(readLoaderLog("TypeError: load() got an unexpected keyword argument 'x'"));
        QCOMPARE(answer.causes.at(0).id, std::string("loader-too-old"));
        QVERIFY(answer.causes.at(0).message.starts_with("Probably"));
        QVERIFY(!answer.wouldSettle.empty());
        QCOMPARE(firstCauseOf("File \"quantizer.py\", line 3, in load_tokenizer\nZeroDivisionError: by zero"),
                 std::string("none"));
    }

    void sourceLinesInANotebookAreNoMessages()
    {
        QCOMPARE(
            symptomIn(
                "    531     raise OSError('You seem to have cloned a repository without having git-lfs installed')\n"
                "RuntimeError: failed finding central directory"),
            std::string("cut-off-torch"));
    }

    void theMessageIsQuotedAndNotTheLineThatRaisesIt()
    {
        const std::string source = "    raise ValueError(f\"{name} is unsupported LoRA weight\")\n";
        const std::string message = "ValueError: lm_head.weight is unsupported LoRA weight";
        QCOMPARE(readLoaderLog(source + message).complaints.at(0).line, message);
        QCOMPARE(symptomIn(source), symptomIn(message));
    }

    void aLoneLinearWithOtherOutputsIsAHeadWhateverItsName()
    {
        const auto line = [](const std::string& key, const std::string& rest) {
            return "size mismatch for " + key + ": copying a param with shape torch.Size([125" + rest +
                   "]) from checkpoint, the shape in current model is torch.Size([2" + rest + "]).\n";
        };
        QCOMPARE(firstCauseOf(line("tail.weight", ", 64") + line("tail.bias", "")), std::string("different-head"));
        const auto layer = [&](const std::string& name) {
            return line(name + ".weight", ", 64, 1, 1") + line(name + ".bias", "");
        };
        QCOMPARE(firstCauseOf(layer("list.81.conv") + layer("list.93.conv")), std::string("different-head"));
        QCOMPARE(firstCauseOf(layer("layers.0.k_proj") + layer("layers.0.v_proj")),
                 std::string("different-architecture"));
    }

    void shapesAreReadFromMmcvsTable()
    {
        QCOMPARE(firstCauseOf("| key | expected shape | loaded shape |\n"
                              "| head.fc_cls.weight | torch.Size([9, 16]) | torch.Size([81, 16]) |\n"
                              "| head.fc_cls.bias   | torch.Size([9])     | torch.Size([81])     |\n"),
                 std::string("different-head"));
    }

    void aLoraWithAConvolutionIsFromAnEarlyPeft()
    {
        QCOMPARE(
            firstCauseOf("size mismatch for h.0.c_attn.lora_B.default.weight: copying a param with shape "
                         "torch.Size([64, 8, 1]) from checkpoint, the shape in current model is torch.Size([96, 8])"),
            std::string("loader-too-old"));
    }

    void shapesWithoutANameStillTellTheirCause()
    {
        const auto causeOf = [](const std::string& inFile, const std::string& inModel) {
            return firstCauseOf("Trying to set a tensor of shape torch.Size([" + inFile +
                                "]) in \"weight\" (which has shape torch.Size([" + inModel + "]))");
        };
        QCOMPARE(causeOf("32001, 4096", "32000, 4096"), std::string("resized"));
        QCOMPARE(causeOf("32768512", "32000, 4096"), std::string("empty-shards"));
        QCOMPARE(causeOf("0, 4096", "32000, 4096"), std::string("empty-shards"));
        QVERIFY(causeOf("3072, 64", "3072, 0") != "empty-shards");
        QCOMPARE(causeOf("8388608, 1", "4096, 4096"), std::string("quantization-mismatch"));
        QCOMPARE(causeOf("1024, 4096", "4096, 4096"), std::string("config-mismatch"));
    }
};

REGISTER_TEST(SymptomsTest)

} // namespace shardwright::test

#include "symptoms_test.moc"
