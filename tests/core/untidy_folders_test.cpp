#include "shardwright/analysis/health.h"
#include "support/explaining.h"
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

    /// Its text encoder is a Llama, so that its class is known.
    Path soundPipeline(const std::string& encoderClass = "LlamaModel")
    {
        const Path folder = m_scratch / std::to_string(++m_count);
        writeModel(folder / "text_encoder", llamaShapes(), 1, llamaConfig());
        writeArrays(folder / "unet", {{"conv.weight", noise({2, 2}, "")}}, R"({"cross_attention_dim": 8})");
        writeFile(folder / "scheduler/scheduler_config.json", "{}");
        writeFile(folder / "tokenizer/tokenizer_config.json", "{}");
        writeFile(folder / "tokenizer/vocab.json", "{}");
        writeFile(folder / "model_index.json",
                  withDoubleQuotes("{'_class_name': 'StableDiffusionPipeline', 'text_encoder': ['transformers', '" +
                                   encoderClass +
                                   "'], 'unet': ['own', 'OwnUNet'], 'scheduler': ['diffusers', 'DDIMScheduler'], "
                                   "'tokenizer': ['transformers', 'CLIPTokenizer'], 'safety_checker': [null, null]}"));
        return folder;
    }

    Scratch m_scratch;
    int m_count = 0;

private Q_SLOTS:
    void misnamedWeightsAreMendedByACopy()
    {
        for (const std::string name : {"model (1).safetensors", "model.safetensors.crdownload", "pytorch_model.bin",
                                       "pytorch_model.safetensors"}) {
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

    void anAdapterOfMlxStaysWithItsModel()
    {
        const Path folder = soundFolder();
        writeFile(folder / "adapter_config.json", "{}");
        writeFile(folder / "adapters.safetensors", safetensorsOf({{"fc.lora_a", {4, 2}}}));
        QCOMPARE(faultsIn(folder), Names{"stray-adapter adapters.safetensors"});
        saved(openCheckpoint(folder), {.target = m_scratch / "with-adapter"});
        QVERIFY(std::filesystem::exists(m_scratch / "with-adapter/adapters.safetensors"));
    }

    void aPipelineNeedsItsPartsWithoutWeights()
    {
        QCOMPARE(faultsIn(soundPipeline()), Names());
        for (const std::string file : {"scheduler/scheduler_config.json", "tokenizer/vocab.json",
                                       "tokenizer/tokenizer_config.json", "text_encoder/config.json"}) {
            const Path folder = soundPipeline();
            std::filesystem::remove(folder / file);
            QCOMPARE(faultsIn(folder), Names{"missing-module " + file.substr(0, file.find('/'))});
        }
        const Path withoutIndex = soundPipeline();
        std::filesystem::remove(withoutIndex / "model_index.json");
        QCOMPARE(faultsIn(withoutIndex), Names{"missing-module model_index.json"});
    }

    void aPipelinesDamagedOrMisnamedFilesAreFound()
    {
        const Path folder = soundPipeline();
        writeFile(folder / "tokenizer/vocab.json", "{\"cut");
        writeFile(folder / "scheduler/scheduler_config.json", "{\"cut");
        std::filesystem::rename(folder / "text_encoder/model.safetensors", folder / "text_encoder/clip_l.safetensors");
        Names faults = faultsIn(folder);
        std::ranges::sort(faults);
        QCOMPARE(faults, (Names{"corrupt scheduler/scheduler_config.json",
                                "misnamed-weights text_encoder/clip_l.safetensors", "truncated tokenizer/vocab.json"}));
    }

    void anAdapterKeepsItsNameBesideItsBasesConfig()
    {
        const Path folder = m_scratch / "adapter";
        addAdapter(folder, 8);
        writeFile(folder / "adapter_config.json", "{}");
        writeFile(folder / "config.json", llamaConfig());
        QCOMPARE(saved(openCheckpoint(folder), {.target = m_scratch / "adapter-copy"})->entryFile,
                 "adapter_model.safetensors");
    }

    void aPartNeedsItsOwnLibrarysName()
    {
        const Path encoder = soundPipeline() / "text_encoder";
        std::filesystem::rename(encoder / "model.safetensors", encoder / "diffusion_pytorch_model.safetensors");
        QCOMPARE(faultsIn(encoder.parent_path()),
                 Names{"misnamed-weights text_encoder/diffusion_pytorch_model.safetensors"});
    }

    void aPartIsJudgedAsTheClassThatTheIndexNames()
    {
        for (const std::string built : {"LlamaModel", "LlamaForCausalLM"}) {
            const Path folder = soundPipeline(built);
            const CheckpointPtr encoder = openCheckpoint(folder / "text_encoder");
            saved(edited(encoder, "{'op': 'drop', 'match': ['lm_head.weight']}"), {.inPlace = true});
            QCOMPARE(faultsIn(folder).empty(), built == "LlamaModel");
        }
    }

    void aPipelinesPartsHaveToBelongTogether()
    {
        QCOMPARE(faultsIn(soundPipeline("CLIPTextModel")), Names{"config-mismatch model_index.json"});
        const Path folder = soundPipeline();
        writeFile(folder / "unet/config.json", R"({"cross_attention_dim": 768})");
        QCOMPARE(faultsIn(folder), Names{"mixed-parts model_index.json"});
    }

    void aLostSchedulerExplainsOnlyItsOwnError()
    {
        const Path folder = soundPipeline();
        std::filesystem::remove(folder / "scheduler/scheduler_config.json");
        const CheckpointPtr pipeline = openCheckpoint(folder);
        VERIFY_CONTAINS(
            cardOf(explained("OSError: Error no file named scheduler_config.json found in directory p.", pipeline)),
            "DDIMScheduler has no");
        VERIFY_CONTAINS(cardOf(explained(torchError({{"a.weight", {2, 2}}}, {{"module.a.weight", {2, 2}}}), pipeline)),
                        "[renamed]");
    }

    void aChoiceAmongVariantsIsTold()
    {
        const Path folder = soundPipeline();
        std::filesystem::rename(folder / "unet/model.safetensors", folder / "unet/model.fp16.safetensors");
        QCOMPARE(faultsIn(folder), Names());
        std::filesystem::copy_file(folder / "unet/model.fp16.safetensors", folder / "unet/model.ema.safetensors");
        QCOMPARE(faultsIn(folder), Names{"variant-only unet/model.ema.safetensors"});
    }

    void aStrayFileDoesNotHideThePipeline()
    {
        const Path folder = soundPipeline();
        std::filesystem::copy_file(folder / "unet/model.safetensors", folder / "model.safetensors");
        QCOMPARE(saved(openCheckpoint(folder), {.target = m_scratch / "pipeline"})->components,
                 (Names{"text_encoder", "unet"}));
    }

    void aRunOpensAtItsLatestWeights()
    {
        writeModel(m_scratch / "run/checkpoint-5", llamaShapes(), 1, llamaConfig());
        QCOMPARE(faultsIn(m_scratch / "run"), Names());
        writeFile(m_scratch / "run/checkpoint-10/trainer_state.json", "{}");
        QCOMPARE(faultsIn(m_scratch / "run"), Names{"earlier-step model.safetensors"});
        writeModel(m_scratch / "run/checkpoint-20/unet", {{"w", {1}}});
        QCOMPARE(openCheckpoint(m_scratch / "run")->folder, m_scratch / "run/checkpoint-20/unet");

        for (const std::string name : {"m-epoch=9.ckpt", "m-epoch=10.ckpt", "last.ckpt", "last-v1.ckpt"}) {
            writeFile(m_scratch / "lightning" / name, safetensorsOf({{"w", {1}}}));
            QCOMPARE(openCheckpoint(m_scratch / "lightning")->entryFile, name);
        }
    }

    void aLightningModulesPrefixIsAWrapper()
    {
        const CheckpointPtr held =
            openCheckpoint(writeModel(m_scratch / "held", llamaShapes(2, "model."), 1, llamaConfig()));
        QCOMPARE(namesOf(*applyRecipe(losslessFixes(held, checkHealth(*held)), held).checkpoint),
                 namesOf(*checkpointOf(llamaShapes())));
    }

    void aProcessorIsHeldAgainstItsModel()
    {
        const Path folder = writeModel(m_scratch / "speech", {{"w", {1}}}, 1, R"({"num_mel_bins": 128})");
        writeFile(folder / "preprocessor_config.json",
                  R"({"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 80})");
        writeFile(folder / "processor_config.json", "{\"cut");
        QCOMPARE(faultsIn(folder),
                 (Names{"corrupt processor_config.json", "config-mismatch preprocessor_config.json"}));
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
