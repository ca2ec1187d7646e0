#include "core/model/identity.h"
#include "shardwright/analysis/health.h"
#include "shardwright/open/open.h"
#include "support/explaining.h"
#include "support/stored.h"

#include <fmt/format.h>

namespace shardwright::test {

/// Sound models as they were published, which today's libraries would write otherwise.
class PublishedModelsTest : public QObject {
    Q_OBJECT

    static Config configOf(const std::string& fields) { return {"config.json", withDoubleQuotes("{" + fields + "}")}; }

    static Shapes shapesFor(const Config& config)
    {
        Shapes shapes;
        const KnownClassPtr known = identify(config).known;
        for (const Slot& slot : known ? known->slots() : std::span<const Slot>()) {
            if (slot.isSaved) {
                shapes[slot.name] = slot.shape.value_or(Shape{1});
            }
        }
        return shapes;
    }

    /// The verdict with its reason, and the id of each fault.
    static std::string verdictOn(const CheckpointPtr& checkpoint)
    {
        const Examination result = examine(*checkpoint);
        std::string text;
        for (const Diagnosis& diagnosis : result.diagnoses) {
            if (diagnosis.finding.severity != Severity::Note) {
                text += "[" + diagnosis.finding.id + "] ";
            }
        }
        return fmt::format("{}{}: {}", text, verdictName(result.verdict.answer), result.verdict.reason);
    }

    static bool loads(const Shapes& shapes, const Config& config)
    {
        return verdictOn(checkpointOf(shapes, config.bytes())).starts_with("loads");
    }

    Scratch m_scratch;

private Q_SLOTS:
    void aVisionModelMayHaveItsTextSizesAtTheTop()
    {
        const Shapes shapes = shapesFor(configOf(
            "'architectures': ['Qwen2_5_VLForConditionalGeneration'], 'model_type': 'qwen2_5_vl', 'hidden_size': 64, "
            "'num_hidden_layers': 1, 'vocab_size': 10, 'vision_config': {'depth': 1}"));
        QVERIFY(shapes.contains("model.embed_tokens.weight"));
        QCOMPARE(shapes.at("model.embed_tokens.weight"), (Shape{10, 64}));
    }

    void olderNamesOfClassesAreKnown()
    {
        QVERIFY(identify(configOf("'architectures': ['T5WithLMHeadModel'], 'model_type': 't5'")).known);
        QCOMPARE(identify(configOf("'_class_name': 'Transformer2DModel', 'norm_type': 'ada_norm_single'")).className,
                 "PixArtTransformer2DModel");
        QVERIFY(identify(configOf("'architectures': ['EsmModel'], 'model_type': 'esm', 'vocab_size': 33, "
                                  "'pad_token_id': 1, 'position_embedding_type': 'rotary'"))
                    .known);
    }

    void onlyATableOfSinesMayBeAbsent()
    {
        const auto loadsWithoutPositions = [](const std::string& name, const std::string& type) {
            const Config config =
                configOf(fmt::format("'architectures': ['{}ForConditionalGeneration'], 'model_type': '{}', "
                                     "'d_model': 16, 'encoder_layers': 1, 'decoder_layers': 1, 'vocab_size': 8, "
                                     "'encoder_ffn_dim': 4, 'decoder_ffn_dim': 4",
                                     name, type));
            Shapes shapes = shapesFor(config);
            return shapes.erase("model.encoder.embed_positions.weight") == 1 && loads(shapes, config);
        };
        QVERIFY(loadsWithoutPositions("Pegasus", "pegasus"));
        QVERIFY(!loadsWithoutPositions("Bart", "bart"));
    }

    void anOldTableOfSinesIsNoStranger()
    {
        Shapes shapes = llamaShapes();
        shapes["model.layers.0.encode_positions.pe"] = {1, 4, 8};
        QVERIFY(loads(shapes, Config("config.json", llamaConfig())));
    }

    void aShapeThatIsNotKnownIsNotCalledRight()
    {
        const Config config =
            configOf("'architectures': ['JambaModel'], 'model_type': 'jamba', 'num_hidden_layers': 1, "
                     "'hidden_size': 32, 'intermediate_size': 4, 'vocab_size': 4");
        VERIFY_CONTAINS(verdictOn(checkpointOf(shapesFor(config), config.bytes())), "A_log could not be checked");
    }

    void modelOptKeepsItsSettingsInAFileOfItsOwn()
    {
        Shapes shapes = llamaShapes();
        shapes["model.layers.0.self_attn.k_proj.k_scale"] = {};
        const Path folder = m_scratch / "modelopt";
        writeFile(folder / "model.safetensors", safetensorsOf(shapes));
        writeFile(folder / "config.json", llamaConfig());
        QVERIFY(verdictOn(openCheckpoint(folder)).starts_with("[unexpected-tensor]"));
        writeFile(folder / "hf_quant_config.json", R"({"producer": {"name": "modelopt"}})");
        const std::string verdict = verdictOn(openCheckpoint(folder));
        QVERIFY(verdict.starts_with("unknown"));
        VERIFY_CONTAINS(verdict, "quantized with modelopt");

        writeFile(folder / "model.safetensors", safetensorsOf(llamaShapes()));
        QVERIFY(verdictOn(openCheckpoint(folder)).starts_with("loads"));
    }

    void theClassOfTheTypeIsTriedWhereNoneIsKnown()
    {
        const Config withCode = Config("config.json", llamaConfig()).with("auto_map", R"({"AutoConfig": "a.B"})");
        Shapes shapes = llamaShapes();
        VERIFY_CONTAINS(verdictOn(checkpointOf(shapes, withCode.bytes())), "builds a LlamaForCausalLM");
        shapes.erase("model.norm.weight");
        QVERIFY(!contains(verdictOn(checkpointOf(shapes, withCode.bytes())), "builds a"));
    }

    void stagesOfOtherWidthsNeedNotBeAlike()
    {
        const auto verdictWith = [](std::uint64_t growth, const std::string& config = {}) {
            Shapes shapes;
            for (std::uint64_t stage = 0; stage < 4; ++stage) {
                shapes[fmt::format("neck.layers.{}.projection.weight", stage)] = {2 + stage * growth, 2};
                shapes[fmt::format("neck.layers.{}.resize.weight", stage)] = {2, 2};
            }
            shapes.erase("neck.layers.2.resize.weight");
            return verdictOn(checkpointOf(shapes, config));
        };
        VERIFY_CONTAINS(verdictWith(0), "[missing-tensor]");
        QVERIFY(verdictWith(2).starts_with("unknown"));
        QVERIFY(verdictWith(0, R"({"block_configs": []})").starts_with("unknown"));
    }

    void aTypeOfAForkComesWithNoUpdate()
    {
        const std::string log = "ValueError: The checkpoint you are trying to load has model type `{}` but "
                                "Transformers does not recognize this architecture.";
        const auto cardFor = [&](const char* type) {
            return cardOf(explained(fmt::format(fmt::runtime(log), type), nullptr));
        };
        VERIFY_CONTAINS(cardFor("llava_llama"), "[wrong-format]");
        VERIFY_CONTAINS(cardFor("llava_next"), "[loader-too-old]");
    }

    void aSoundModelIsNotBlamedForTheLoader()
    {
        const CheckpointPtr llama = openCheckpoint(writeModel(m_scratch / "sound", llamaShapes(), 1, llamaConfig()));
        VERIFY_CONTAINS(cardOf(explained("KeyError: 'layers.0.mlp.experts.w2_weight'", llama)), "is not quantized");
        VERIFY_CONTAINS(cardOf(explained("Hello!ĠHowĠcanĠIĠhelp", llama)), "decoded wrongly");
        QCOMPARE(cardOf(explained(R"(merges = ["Ġ Ġ", "Ġ ĠĠĠ", "ĠĠ ĠĠ"])", llama)), "none");
    }

    void anAssertionIsTracedToItsField()
    {
        const CheckpointPtr llama =
            checkpointOf(llamaShapes(), Config("config.json", llamaConfig()).with("cap", "50").bytes());
        VERIFY_CONTAINS(cardOf(explained("assert hparams.get(\"cap\") is None\nAssertionError", llama)),
                        "sets cap to 50");
    }

    void comfyUiWorksTheModelOutFromTheFile()
    {
        const std::string error =
            "Error(s) in loading state_dict for MMDiT:\n size mismatch for blocks.0.ada.weight: copying a param with "
            "shape torch.Size([9, 2]) from checkpoint, the shape in current model is torch.Size([6, 2]).";
        writeFile(m_scratch / "dit.safetensors", safetensorsOf({{"blocks.0.ada.weight", {9, 2}}}));
        const CheckpointPtr model = openCheckpoint(m_scratch / "dit.safetensors");
        VERIFY_CONTAINS(cardOf(explained(error, model)), "[different-architecture]");
        VERIFY_CONTAINS(cardOf(explained("- **Node Type:** UNETLoader\n" + error, model)), "[loader-too-old]");
    }

    void relativePositionsAreNoTokens()
    {
        const std::string log =
            "size mismatch for encoder.rel_embeddings.weight: copying a param with shape torch.Size([512, 768]) from "
            "checkpoint, the shape in current model is torch.Size([1024, 768]).";
        VERIFY_CONTAINS(cardOf(explained(log, nullptr)), "tables of positions");
    }
};

REGISTER_TEST(PublishedModelsTest)

} // namespace shardwright::test

#include "published_models_test.moc"
