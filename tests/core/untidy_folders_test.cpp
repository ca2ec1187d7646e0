#include "shardwright/analysis/health.h"
#include "support/stored.h"

namespace shardwright::test {

/// Folders whose tensors fit their config, and which a loader still refuses.
class UntidyFoldersTest : public QObject {
    Q_OBJECT

    Path soundFolder() { return writeChatModel(m_scratch / std::to_string(++m_count), 1); }

    static Names faultsIn(const Path& path)
    {
        Names faults;
        for (const Diagnosis& diagnosis : checkHealth(*openCheckpoint(path))) {
            if (diagnosis.finding.severity != Severity::Note) {
                faults.push_back(diagnosis.finding.id + " " + diagnosis.finding.file);
            }
        }
        return faults;
    }

    static void addAdapter(const Path& folder, std::uint64_t width)
    {
        const std::string module = "base_model.model.model.layers.0.self_attn.q_proj";
        writeFile(folder / "adapter_model.safetensors",
                  safetensorsOf({{module + ".lora_A.weight", {2, width}}, {module + ".lora_B.weight", {width, 2}}}));
    }

    Scratch m_scratch;
    int m_count = 0;

private Q_SLOTS:
    void misnamedWeightsAreMendedByACopy()
    {
        for (const std::string name : {"model (1).safetensors", "model.safetensors.crdownload", "pytorch_model.bin"}) {
            const Path folder = soundFolder();
            std::filesystem::rename(folder / "model.safetensors", folder / name);
            QCOMPARE(faultsIn(folder), Names{"misnamed-weights " + name});

            const Path copy = folder.string() + "-copy";
            saved(openCheckpoint(folder), {.target = copy});
            QCOMPARE(faultsIn(copy), Names());
        }
    }

    void anAdapterBesideTheModelHasToFitIt()
    {
        const Path folder = soundFolder();
        writeFile(folder / "adapter_config.json", withDoubleQuotes("{'peft_type': 'LORA', 'r': 2}"));
        QCOMPARE(faultsIn(folder), Names{"stray-adapter adapter_config.json"});
        addAdapter(folder, 128);
        QCOMPARE(faultsIn(folder), Names{"stray-adapter adapter_model.safetensors"});

        const Path fitting = soundFolder();
        std::filesystem::copy_file(folder / "adapter_config.json", fitting / "adapter_config.json");
        addAdapter(fitting, 256);
        QCOMPARE(faultsIn(fitting), Names());
        VERIFY_CONTAINS(warningsOf(openCheckpoint(fitting), "{'op': 'to-gguf'}", {.target = m_scratch / "m.gguf"}),
                        "the GGUF has the model without it");
    }

    void aCutOffTokenizerIsAFault()
    {
        const Path folder = soundFolder();
        writeFile(folder / "tokenizer.json", readFile(folder / "tokenizer.json").substr(0, 200));
        QCOMPARE(faultsIn(folder), Names{"tokenizer-mismatch tokenizer.json"});
    }
};

REGISTER_TEST(UntidyFoldersTest)

} // namespace shardwright::test

#include "untidy_folders_test.moc"
