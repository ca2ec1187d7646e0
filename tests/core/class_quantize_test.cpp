#include "core/fit/expected.h"
#include "core/model/model.h"
#include "core/tasks/saving.h"
#include "shardwright/open/open.h"
#include "shardwright/quant/quantized.h"
#include "shardwright/quant/schemes.h"
#include "support/numbers.h"
#include "support/stored.h"

#include <algorithm>

namespace shardwright::test {
namespace {

/// One layer of width 128. `fields` are more of them, in single quotes, and take the place of the usual ones.
std::string configOfTypedClass(const std::string& className, const std::string& type, const std::string& fields = {})
{
    Json config = Json::parse(withDoubleQuotes(
        "{'vocab_size': 32, 'hidden_size': 128, 'intermediate_size': 256, 'moe_intermediate_size': 128, "
        "'num_hidden_layers': 1, 'num_attention_heads': 2, 'num_key_value_heads': 2, 'num_local_experts': 2}"));
    config.update(Json::parse(withDoubleQuotes("{" + fields + "}")));
    config.update({{"architectures", {className}}, {"model_type", type}});
    return config.dump();
}

/// With the tensors that `config` calls for, and the config `stored` if there is one.
CheckpointPtr modelCalledFor(const std::string& config, const std::string& stored = {})
{
    Shapes shapes;
    for (const TensorPtr& tensor : expectedOf(*checkpointOf({}, config)).tensors) {
        shapes[tensor->name] = tensor->shape.value();
    }
    return checkpointOf(shapes, stored.empty() ? config : stored);
}

CheckpointPtr tinyMixtral()
{
    return modelCalledFor(configOfTypedClass("MixtralForCausalLM", "mixtral"));
}

CheckpointPtr smallNeoX(const std::string& fields = {})
{
    return modelCalledFor(configOfTypedClass("GPTNeoXForCausalLM", "gpt_neox", fields));
}

CheckpointPtr smallDeepseek()
{
    return modelCalledFor(
        configOfTypedClass("DeepseekV3ForCausalLM", "deepseek_v3",
                           "'first_k_dense_replace': 0, 'n_routed_experts': 8, 'num_local_experts': 8, "
                           "'q_lora_rank': 128, 'kv_lora_rank': 128"));
}

/// What the steps give, and what a save of that would add about loaders.
struct Quantized {
    Quantized(const CheckpointPtr& source, const std::string& steps)
    {
        const StepResult result =
            editForSaving(source, {.recipe = stepsOf(steps), .options = {.target = "out"}}).result;
        checkpoint = result.checkpoint;
        notes = join(result.notes, "\n");
        warnings = join(result.warnings, "\n") + join(loaderWarnings(*checkpoint), "\n");
    }

    bool has(const std::string& module) const
    {
        return std::ranges::count(findQuantized(*checkpoint), module, &QuantizedWeight::module) > 0;
    }

    Names list(const std::string& key) const { return checkpoint->config()->strings("quantization_config." + key); }

    CheckpointPtr checkpoint;
    std::string notes;
    std::string warnings;
};

Quantized quantizedAs(const CheckpointPtr& source, const std::string& scheme)
{
    return {source, "{'op': 'quantize', 'scheme': '" + scheme + "'}"};
}

} // namespace

class ClassQuantizeTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void rolesComeFromTheClass()
    {
        const CheckpointPtr mixtral = tinyMixtral();
        const Model model(*mixtral);
        const std::map<std::string, Role> roles{
            {"lm_head.weight", Role::Head},
            {"model.embed_tokens.weight", Role::Embedding},
            {"model.norm.weight", Role::Norm},
            {"model.layers.0.self_attn.q_proj.weight", Role::Linear},
            {"model.layers.0.block_sparse_moe.gate.weight", Role::Router},
            {"model.layers.0.block_sparse_moe.experts.1.w2.weight", Role::Linear},
        };
        for (const auto& [name, role] : roles) {
            const Reading reading = model.read(*mixtral->find(name));
            QVERIFY2(reading.role == role && !reading.isGuess, name.c_str());
        }
        QVERIFY(model.read({.name = "stranger.weight", .shape = Shape{4, 4}}).isGuess);
    }

    void aRouterStaysPlainUnderBothItsNames()
    {
        const Quantized result = quantizedAs(tinyMixtral(), "fp8-channel");
        QVERIFY(result.has("model.layers.0.block_sparse_moe.experts.0.w1"));
        QCOMPARE(result.list("ignore"),
                 Names({"lm_head", "model.layers.0.block_sparse_moe.gate", "model.layers.0.mlp.gate"}));
        QCOMPARE(result.warnings, "");

        const Quantized matched(tinyMixtral(), "{'op': 'quantize', 'scheme': 'fp8-channel', 'match': '**'}");
        QVERIFY(matched.has("lm_head"));
        QVERIFY(!matched.has("model.layers.0.block_sparse_moe.gate"));
    }

    void aHeadIsIgnoredUnderBothItsNames()
    {
        QCOMPARE(quantizedAs(smallNeoX(), "w8a8").list("ignore"), Names({"embed_out", "lm_head"}));
        QCOMPARE(quantizedAs(smallNeoX("'tie_word_embeddings': true"), "w8a8").list("ignore"),
                 Names({"embed_out", "lm_head"}));
    }

    void aLaterStepNamesModulesAsTheyAreLoaded()
    {
        const Quantized mixed(smallNeoX(), "{'op': 'quantize', 'scheme': 'w4a16'}, "
                                           "{'op': 'quantize', 'scheme': 'w8a8', 'match': 'embed_out.weight'}");
        QCOMPARE(mixed.list("config_groups.group_1.targets"), Names({"embed_out", "lm_head"}));
        QCOMPARE(mixed.list("ignore"), Names());

        const Quantized undone(smallNeoX(), "{'op': 'quantize', 'scheme': 'w8a8', 'match': '**'}, "
                                            "{'op': 'dequantize', 'match': 'embed_out.weight'}");
        QCOMPARE(undone.list("ignore"), Names({"embed_out", "lm_head"}));
    }

    void expertsThatTransformersCannotJoinAreWarnedOf()
    {
        VERIFY_CONTAINS(quantizedAs(tinyMixtral(), "w8a8").warnings, "vLLM and transformers 4");
        QCOMPARE(quantizedAs(tinyMixtral(), "w4a16").warnings, "");
        const Quantized skipped(tinyMixtral(), "{'op': 'quantize', 'scheme': 'w4a16', 'skip': '**.w2.weight'}");
        VERIFY_CONTAINS(skipped.warnings, "w2.weight");
    }

    void weightsThatTheClassReadsAreNotPacked()
    {
        const Quantized mamba = quantizedAs(modelCalledFor(configOfTypedClass("MambaForCausalLM", "mamba")), "w4a16");
        QVERIFY(mamba.has("backbone.layers.0.mixer.in_proj"));
        QVERIFY(!mamba.has("backbone.layers.0.mixer.out_proj"));
        QCOMPARE(mamba.warnings, "");

        const CheckpointPtr falcon = modelCalledFor(configOfTypedClass("FalconForCausalLM", "falcon"));
        VERIFY_CONTAINS(quantizedAs(falcon, "w4a16").warnings, "fails if it is packed");
        QCOMPARE(quantizedAs(falcon, "w8a8").warnings, "");
    }

    void aFewRaggedWeightsStayPlainWithThoseFusedToThem()
    {
        const Quantized result = quantizedAs(smallDeepseek(), "fp8-block");
        QVERIFY(!result.has("model.layers.0.self_attn.kv_a_proj_with_mqa"));
        QVERIFY(!result.has("model.layers.0.self_attn.q_a_proj"));
        QVERIFY(result.has("model.layers.0.self_attn.q_b_proj"));
        VERIFY_CONTAINS(result.notes, "blocks of 128");
        QCOMPARE(result.warnings, "");
    }

    void manyRaggedWeightsAreQuantizedWithAWarning()
    {
        const Quantized result = quantizedAs(smallNeoX("'hidden_size': 192"), "fp8-block");
        QVERIFY(result.has("gpt_neox.layers.0.attention.dense"));
        VERIFY_CONTAINS(result.warnings, "blocks of 128");
    }

    void aSchemeThatFitsFewWeightsNamesOneThatFitsAll()
    {
        const Quantized result = quantizedAs(smallNeoX("'hidden_size': 192"), "w4a16");
        VERIFY_CONTAINS(result.warnings, "3 of 4 weights");
        VERIFY_CONTAINS(result.warnings, "group size of 64");
    }

    void anUnknownClassSaysThatItGuessed()
    {
        const std::string unknown = configOfTypedClass("NovelForCausalLM", "novel");
        const Quantized dense =
            quantizedAs(modelCalledFor(configOfTypedClass("LlamaForCausalLM", "llama"), unknown), "w8a8");
        VERIFY_CONTAINS(dense.notes, "guessed from their names");
        QCOMPARE(dense.warnings, "");

        const Quantized sparse =
            quantizedAs(modelCalledFor(configOfTypedClass("MixtralForCausalLM", "mixtral"), unknown), "fp8-channel");
        QVERIFY(!sparse.has("model.layers.0.block_sparse_moe.gate"));
        VERIFY_CONTAINS(sparse.warnings, "guessed from their names");
    }

    void expertsAreStackedWhereMlxNeedsThat()
    {
        const CheckpointPtr qwen = modelCalledFor(configOfTypedClass("Qwen3MoeForCausalLM", "qwen3_moe"));
        const Quantized stacked = quantizedAs(qwen, "mlx-4bit");
        QCOMPARE(stacked.checkpoint->find("model.layers.0.mlp.switch_mlp.up_proj.scales")->shape, Shape({2, 128, 2}));
        QVERIFY(stacked.checkpoint->under("model.layers.0.mlp.experts").empty());

        const Quantized byHand(qwen, "{'op': 'quantize', 'scheme': 'mlx-4bit'}, "
                                     "{'op': 'stack', 'from': '**.experts.{e}.{m}.{p}', 'to': '**.switch_mlp.{m}.{p}', "
                                     "'over': 'e'}");
        QCOMPARE(namesOf(*byHand.checkpoint), namesOf(*stacked.checkpoint));
        QVERIFY(quantizedAs(tinyMixtral(), "mlx-4bit").has("model.layers.0.block_sparse_moe.experts.1.w1"));
    }

    void castSparesWhatTheClassKeepsInF32()
    {
        const std::string bias = "model.layers.0.mlp.gate.e_score_correction_bias";
        const Quantized spared(smallDeepseek(), "{'op': 'cast', 'dtype': 'BF16'}");
        QCOMPARE(spared.checkpoint->find(bias)->dtype, DType::named("F32"));
        QCOMPARE(spared.checkpoint->find("lm_head.weight")->dtype, DType::named("BF16"));
        VERIFY_CONTAINS(spared.notes, "DeepseekV3ForCausalLM keeps them in F32");

        const Quantized matched(smallDeepseek(), "{'op': 'cast', 'dtype': 'BF16', 'match': '**.gate.*'}");
        QCOMPARE(matched.checkpoint->find(bias)->dtype, DType::named("BF16"));

        const Quantized guessed(checkpointOf({{bias, {8}}, {"w", {8, 8}}}), "{'op': 'cast', 'dtype': 'BF16'}");
        QCOMPARE(guessed.checkpoint->find(bias)->dtype, DType::named("F32"));
        VERIFY_CONTAINS(guessed.notes, "by their names");
    }
};

REGISTER_TEST(ClassQuantizeTest)

} // namespace shardwright::test

#include "class_quantize_test.moc"
