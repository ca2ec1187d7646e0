#include "core/fit/expected.h"
#include "shardwright/analysis/health.h"
#include "shardwright/open/open.h"
#include "support/numbers.h"

#include <algorithm>

namespace shardwright::test {
namespace {

Shapes renamedShapes(const Shapes& shapes, const std::string& from, const std::string& to)
{
    Shapes result;
    for (const auto& [name, shape] : shapes) {
        result[QString::fromStdString(name).replace(from.c_str(), to.c_str()).toStdString()] = shape;
    }
    return result;
}

Shapes shapesCalledFor(const std::string& config)
{
    Shapes shapes;
    for (const TensorPtr& tensor : expectedOf(*checkpointOf({}, config)).tensors) {
        shapes[tensor->name] = tensor->shape.value();
    }
    return shapes;
}

std::string llamaWith(const std::string& key, const std::string& value)
{
    return Config("config.json", llamaConfig()).with(key, value).text();
}

std::string verdictOn(const Checkpoint& checkpoint)
{
    return std::string(verdictName(examine(checkpoint).verdict.answer));
}

Diagnosis diagnosisWithId(const Checkpoint& checkpoint, const std::string& id)
{
    const std::vector<Diagnosis> all = checkHealth(checkpoint);
    const auto found = std::ranges::find(all, id, [](const Diagnosis& each) { return each.finding.id; });
    return found == all.end() ? Diagnosis() : *found;
}

CheckpointPtr mendedWithoutLoss(const CheckpointPtr& checkpoint)
{
    return applyRecipe(losslessFixes(checkpoint, checkHealth(*checkpoint)), checkpoint).checkpoint;
}

const std::string threeExpertsConfig =
    R"({"architectures": ["MixtralForCausalLM"], "vocab_size": 10, "hidden_size": 8, "intermediate_size": 6, )"
    R"("num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2, "num_local_experts": 3})";

const std::string tinyVae = R"({"_class_name": "AutoencoderKL", "block_out_channels": [32], "latent_channels": 2})";
const std::string vaePipeline = R"({"_class_name": "SomePipeline", "vae": ["diffusers", "AutoencoderKL"]})";

} // namespace

class VerdictTest : public QObject {
    Q_OBJECT

    Scratch m_scratch;
    int m_written = 0;

    CheckpointPtr model(const Shapes& shapes, const std::string& config = llamaConfig())
    {
        return openCheckpoint(writeModel(m_scratch / std::to_string(++m_written), shapes, 1, config));
    }

private Q_SLOTS:
    void whatTheLoaderTakesLoads()
    {
        QCOMPARE(verdictOn(*model(llamaShapes())), "loads");
        QCOMPARE(verdictOn(*model(llamaShapes(2, "model."))), "loads");
        Shapes old = renamedShapes(llamaShapes(), "model.", "");
        old["layers.0.self_attn.rotary_emb.inv_freq"] = {2};
        QCOMPARE(verdictOn(*model(old)), "loads");
        QVERIFY(checkHealth(*model(old)).empty());
    }

    void aSpareHeadAndABodyAloneAreNotes()
    {
        Shapes spare = llamaShapes();
        spare["v_head.summary.weight"] = {1, 8};
        QCOMPARE(verdictOn(*model(spare)), "loads");
        QVERIFY(diagnosisWithId(*model(spare), "unexpected-tensor").finding.severity == Severity::Note);

        Shapes headless = llamaShapes();
        headless.erase("lm_head.weight");
        QCOMPARE(verdictOn(*model(headless)), "will-not-load");
        const CheckpointPtr body = model(renamedShapes(headless, "model.", ""));
        QCOMPARE(verdictOn(*body), "loads");
        VERIFY_CONTAINS(diagnosisWithId(*body, "missing-tensor").finding.message, "base class");
    }

    void aMissingWeightIsNamedAndNeverExcused()
    {
        const CheckpointPtr shallow = model(llamaShapes(1));
        QCOMPARE(verdictOn(*shallow), "will-not-load");
        QCOMPARE(diagnosisWithId(*shallow, "missing-tensor").finding.tensors.size(), 9U);
        QVERIFY(losslessFixes(shallow, checkHealth(*shallow)).empty());

        Shapes experts = shapesCalledFor(threeExpertsConfig);
        QCOMPARE(verdictOn(*model(experts, threeExpertsConfig)), "loads");
        const std::string lost = "model.layers.0.block_sparse_moe.experts.1.w3.weight";
        experts.erase(lost);
        QCOMPARE(diagnosisWithId(*model(experts, threeExpertsConfig), "missing-tensor").finding.tensors, Names{lost});
    }

    void namesAreMendedWithNoReference()
    {
        const Shapes otherWords = renamedShapes(renamedShapes(llamaShapes(), "model.", "transformer."), "mlp", "ffn");
        for (const Shapes& spoiled : {llamaShapes(2, "student.net."), llamaShapes(2, "base_model.model."),
                                      llamaShapes(2, "_orig_mod."), otherWords}) {
            const CheckpointPtr broken = model(spoiled);
            QCOMPARE(verdictOn(*broken), "will-not-load");
            QCOMPARE(namesOf(*mendedWithoutLoss(broken)), namesOf(*checkpointOf(llamaShapes())));
        }
    }

    void aStaleFieldIsMended()
    {
        const Config right("config.json", llamaConfig());
        for (const auto& [field, wrong] : std::map<std::string, std::string>{{"num_key_value_heads", "2"},
                                                                             {"intermediate_size", "20"},
                                                                             {"vocab_size", "40"},
                                                                             {"num_hidden_layers", "1"}}) {
            const CheckpointPtr broken = model(llamaShapes(), llamaWith(field, wrong));
            QCOMPARE(verdictOn(*broken), "will-not-load");
            QCOMPARE(mendedWithoutLoss(broken)->config()->json(field), right.json(field));
        }
        const CheckpointPtr biased = model(shapesCalledFor(llamaWith("mlp_bias", "true")));
        QCOMPARE(mendedWithoutLoss(biased)->config()->json("mlp_bias"), "true");
    }

    void aStaleNumberOfHeadsIsNotBlamedOnTheirGroups()
    {
        const Config right = Config("config.json", llamaWith("hidden_size", "1024"))
                                 .with("num_attention_heads", "8")
                                 .with("num_key_value_heads", "2");
        const auto mismatchWith = [&](const std::string& field, const std::string& value) {
            const CheckpointPtr broken = checkpointOf(shapesCalledFor(right.text()), right.with(field, value).text());
            return diagnosisWithId(*broken, "config-mismatch");
        };

        const Diagnosis ofHeads = mismatchWith("num_attention_heads", "4");
        VERIFY_CONTAINS(ofHeads.finding.remedy, "Set num_attention_heads = 8");
        QVERIFY(!ofHeads.isFixLossless);
        // Heads of the size 64 would do as well as those of 128.
        QVERIFY(!mismatchWith("num_attention_heads", "16").isFixLossless);
        const Diagnosis ofGroups = mismatchWith("num_key_value_heads", "8");
        VERIFY_CONTAINS(ofGroups.finding.remedy, "Set num_key_value_heads = 2");
        QVERIFY(ofGroups.isFixLossless);
    }

    void theSizeOfAnImageAndTheLabelsAreMended()
    {
        const Config right(
            "config.json",
            R"({"architectures": ["ViTForImageClassification"], "model_type": "vit", "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "intermediate_size": 12, "image_size": 12, "patch_size": 4, "num_labels": 3})");
        const Shapes shapes = shapesCalledFor(right.text());
        const CheckpointPtr larger = model(shapes, right.with("image_size", "20").text());
        VERIFY_CONTAINS(diagnosisWithId(*larger, "config-mismatch").finding.remedy, "Set image_size = 12");

        const Config rightlyNamed = right.with("id2label", R"({"0": "a", "1": "b", "2": "c"})").with("num_labels", "2");
        QVERIFY(mendedWithoutLoss(model(shapes, rightlyNamed.text()))->config()->has("id2label"));

        const CheckpointPtr named =
            model(shapes, right.without("num_labels").with("id2label", R"({"0": "a", "1": "b"})").text());
        const CheckpointPtr mended = mendedWithoutLoss(named);
        QCOMPARE(verdictOn(*mended), "loads");
        QVERIFY(!mended->config()->has("id2label"));
    }

    void headsThatDoNotDivideTheWidthDoNotLoad()
    {
        const Config right(
            "config.json",
            R"({"architectures": ["BertModel"], "model_type": "bert", "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "intermediate_size": 12, "vocab_size": 9})");
        const CheckpointPtr broken =
            model(shapesCalledFor(right.text()), right.with("num_attention_heads", "3").text());
        QCOMPARE(verdictOn(*broken), "will-not-load");
        VERIFY_CONTAINS(diagnosisWithId(*broken, "config-mismatch").finding.message, "does not divide");
    }

    void aFlagThatChoosesOtherModulesIsMendedAndNothingIsRenamed()
    {
        const Config right(
            "config.json",
            R"({"architectures": ["BeitModel"], "model_type": "beit", "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "intermediate_size": 12, "image_size": 8, "patch_size": 4, "use_mean_pooling": true})");
        const CheckpointPtr broken =
            model(shapesCalledFor(right.text()), right.with("use_mean_pooling", "false").text());
        const CheckpointPtr mended = mendedWithoutLoss(broken);
        QCOMPARE(namesOf(*mended), namesOf(*broken));
        QCOMPARE(mended->config()->json("use_mean_pooling"), "true");
    }

    void anAbsentFieldThatWouldDoAsWellMakesTheFixAGuess()
    {
        const Config right(
            "config.json",
            R"({"_class_name": "DiTTransformer2DModel", "num_attention_heads": 4, "attention_head_dim": 64, "num_layers": 1})");
        const CheckpointPtr broken =
            checkpointOf(shapesCalledFor(right.text()), right.without("num_attention_heads").text());
        const Diagnosis mismatch = diagnosisWithId(*broken, "config-mismatch");
        VERIFY_CONTAINS(mismatch.finding.remedy, "Set num_attention_heads = 4");
        QVERIFY(!mismatch.isFixLossless);
    }

    void theSettingThatPlacesTheExpertsIsMended()
    {
        const Config right(
            "config.json",
            R"({"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe", "hidden_size": 8, "vocab_size": 9, "num_attention_heads": 2, "num_key_value_heads": 2, "num_hidden_layers": 4, "intermediate_size": 12, "moe_intermediate_size": 6, "num_experts": 2, "decoder_sparse_step": 2})");
        const CheckpointPtr broken = model(shapesCalledFor(right.text()), right.without("decoder_sparse_step").text());
        QCOMPARE(mendedWithoutLoss(broken)->config()->json("decoder_sparse_step"), "2");
    }

    void oneOddShapeBlamesNoField()
    {
        Shapes shapes = llamaShapes();
        shapes["model.layers.1.mlp.up_proj.weight"] = {13, 8};
        const CheckpointPtr broken = model(shapes);
        VERIFY_CONTAINS(diagnosisWithId(*broken, "wrong-shape").finding.message, "13 × 8");
        QVERIFY(losslessFixes(broken, checkHealth(*broken)).empty());
    }

    void aQuantizedModelIsJudgedByItsLogicalWeights()
    {
        const Config config = Config("config.json", wideLlamaConfig()).with("architectures", "[\"LlamaForCausalLM\"]");
        const CheckpointPtr plain = openCheckpoint(writeArrays(m_scratch / "wide", wideLlama(), config.text()));
        for (const std::string scheme : {"w4a16", "fp8-block", "mlx-4bit"}) {
            const CheckpointPtr small = edited(plain, "{'op': 'quantize', 'scheme': '" + scheme + "'}");
            QCOMPARE(verdictOn(*small), "loads");
            const CheckpointPtr broken = edited(small, "{'op': 'drop', 'match': '**.up_proj.**'}");
            QCOMPARE(diagnosisWithId(*broken, "missing-tensor").finding.tensors,
                     Names{"model.layers.0.mlp.up_proj.weight"});
        }
    }

    void aTypeThatRunsOnAnothersClassIsKnownUnderItsOwnNames()
    {
        const std::string config = llamaWith("model_type", R"("exaone")");
        Shapes shapes = shapesCalledFor(config);
        QVERIFY(shapes.contains("transformer.wte.weight"));
        QCOMPARE(verdictOn(*model(shapes, config)), "loads");
        shapes.erase("transformer.ln_f.weight");
        QCOMPARE(verdictOn(*model(shapes, config)), "will-not-load");
    }

    void aWeightThatTheConfigLeavesEmptyIsNoFault()
    {
        const std::string config =
            R"({"architectures": ["MobileBertForMaskedLM"], "vocab_size": 10, "hidden_size": 8, "embedding_size": 8, "num_hidden_layers": 1, "intra_bottleneck_size": 8, "intermediate_size": 8})";
        const Shapes shapes = shapesCalledFor(config);
        QCOMPARE(shapes.at("cls.predictions.dense.weight"), (Shape{0, 10}));
        QCOMPARE(diagnosisWithId(*model(shapes, config), "empty-tensor").finding.id, "");
    }

    void abstains()
    {
        QCOMPARE(verdictOn(*model(llamaShapes(1), llamaWith("auto_map", "{}"))), "unknown");
        QCOMPARE(verdictOn(*model(llamaShapes(), "")), "unknown");
        const Path folder = writeModel(m_scratch / "parts", llamaShapes(), 1, llamaConfig());
        writeFile(folder / "projector.safetensors", safetensorsOf({{"projector.weight", {2, 2}}}));
        QCOMPARE(verdictOn(*openCheckpoint(folder / "projector.safetensors")), "unknown");
    }

    void eachPartOfAPipelineIsJudged()
    {
        const Path folder = m_scratch / "pipeline";
        writeFile(folder / "model_index.json", vaePipeline);
        writeFile(folder / "vae/config.json", tinyVae);
        const Path weights = folder / "vae/diffusion_pytorch_model.safetensors";
        writeFile(weights, safetensorsOf(shapesCalledFor(tinyVae)));
        QCOMPARE(verdictOn(*openCheckpoint(folder)), "loads");

        writeFile(weights, safetensorsOf(renamedShapes(shapesCalledFor(tinyVae), "decoder.", "ema.decoder.")));
        const CheckpointPtr broken = openCheckpoint(folder);
        QCOMPARE(diagnosisWithId(*broken, "missing-tensor").finding.tensors.front(), "vae/decoder.conv_in.bias");
        QCOMPARE(verdictOn(*mendedWithoutLoss(broken)), "loads");
    }
};

REGISTER_TEST(VerdictTest)

} // namespace shardwright::test

#include "verdict_test.moc"
