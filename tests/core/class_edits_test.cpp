#include "core/fit/expected.h"
#include "core/tasks/saving.h"
#include "shardwright/analysis/suggestions.h"
#include "support/numbers.h"

#include <algorithm>

namespace shardwright::test {
namespace {

/// `fields` is the inside of a config, with ' in place of ".
std::string configOfClass(const std::string& className, const std::string& fields)
{
    std::string text = "{'architectures': ['" + className + "'], " + fields + "}";
    std::ranges::replace(text, '\'', '"');
    return text;
}

const std::string smallSizes = "'vocab_size': 20, 'hidden_size': 8, 'intermediate_size': 6, 'num_attention_heads': 2, "
                               "'num_key_value_heads': 2, 'head_dim': 4, 'pad_token_id': 0, ";

std::string smallConfig(const std::string& className, const std::string& fields)
{
    return configOfClass(className, smallSizes + fields);
}

std::string mixtralOfTwo()
{
    return smallConfig("MixtralForCausalLM", "'num_hidden_layers': 1, 'num_local_experts': 2");
}

std::string gemma3WithTower()
{
    return configOfClass("Gemma3ForConditionalGeneration",
                         "'text_config': {" + smallSizes +
                             "'num_hidden_layers': 1}, 'mm_tokens_per_image': 1, 'vision_config': {'hidden_size': 8, "
                             "'intermediate_size': 6, 'num_attention_heads': 2, 'num_hidden_layers': 1, "
                             "'image_size': 4, 'patch_size': 2}");
}

Arrays arraysCalledFor(const std::string& config)
{
    Arrays arrays;
    for (const TensorPtr& tensor : expectedOf(*checkpointOf({}, config)).tensors) {
        // Where the catalogue does not tell a shape, any will do.
        arrays[tensor->name] = noise(tensor->shape.value_or(Shape{4}), tensor->name);
    }
    return arrays;
}

Array filledWith(const Shape& shape, float value)
{
    Array array = noise(shape, "");
    std::ranges::fill(array.values, value);
    return array;
}

Floats withAdded(Floats values, float added)
{
    for (float& value : values) {
        value += added;
    }
    return values;
}

const std::string dropFirstOfFour =
    "{'op': 'drop', 'match': 'model.layers.0.**'}, "
    "{'op': 'rename', 'from': 'model.layers.{i:1..3}.**', 'to': 'model.layers.{i-1}.**'}";

} // namespace

class ClassEditsTest : public QObject {
    Q_OBJECT

    struct Outcome {
        CheckpointPtr checkpoint;
        std::string warnings;

        std::string field(const std::string& key) const
        {
            std::string text = checkpoint->config()->json(key);
            std::erase(text, ' ');
            std::ranges::replace(text, '"', '\'');
            return text;
        }
    };

    Scratch m_scratch;
    int m_written = 0;

    CheckpointPtr modelOf(const Arrays& arrays, const std::string& config)
    {
        return openCheckpoint(writeArrays(m_scratch / std::to_string(++m_written), arrays, config));
    }

    CheckpointPtr modelOf(const std::string& config) { return modelOf(arraysCalledFor(config), config); }

    static Outcome outcomeOf(const CheckpointPtr& model, const std::string& steps)
    {
        const StepResult result = editForSaving(model, {.recipe = stepsOf(steps)}, {}).result;
        return {result.checkpoint, join(result.warnings, "\n")};
    }

    std::string mergeOf(const Arrays& arrays, std::string config)
    {
        Arrays prefixed;
        for (const auto& [name, array] : arrays) {
            prefixed["base_model.model." + name] = array;
        }
        const Path folder = writeArrays(m_scratch / std::to_string(++m_written), prefixed);
        std::filesystem::rename(folder / "model.safetensors", folder / "adapter_model.safetensors");
        std::ranges::replace(config, '\'', '"');
        writeFile(folder / "adapter_config.json", config);
        return "{'op': 'merge-lora', 'adapter': '" + folder.generic_string() + "'}";
    }

    static CheckpointPtr convertedLike(const CheckpointPtr& left, const CheckpointPtr& right)
    {
        return applyRecipe(fixesIn(suggestFor(diffCheckpoints(left, right))), left).checkpoint;
    }

private Q_SLOTS:
    void untieStoresTheHeadUnderTheLoadersName()
    {
        const CheckpointPtr model = modelOf(gemma3WithTower());
        const Outcome untied = outcomeOf(model, "{'op': 'untie'}");
        QCOMPARE(untied.warnings, std::string());
        QCOMPARE(valuesOf(*untied.checkpoint, "language_model.lm_head.weight"),
                 valuesOf(*model, "language_model.model.embed_tokens.weight"));
        QCOMPARE(untied.field("tie_word_embeddings"), std::string("false"));
        VERIFY_REFUSED(outcomeOf(untied.checkpoint, "{'op': 'untie'}"), "Nothing is tied");
    }

    void untieScalesT5Once()
    {
        const CheckpointPtr model = modelOf(configOfClass(
            "T5ForConditionalGeneration", "'model_type': 't5', 'vocab_size': 20, 'd_model': 16, 'd_kv': 4, 'd_ff': 8, "
                                          "'num_layers': 1, 'num_heads': 2, 'scale_decoder_outputs': true"));
        const Outcome untied = outcomeOf(model, "{'op': 'untie'}");
        QCOMPARE(valuesOf(*untied.checkpoint, "lm_head.weight")[3], valuesOf(*model, "shared.weight")[3] / 4);
        QCOMPARE(untied.field("scale_decoder_outputs"), std::string("false"));
        VERIFY_CONTAINS(untied.warnings, "encoder.embed_tokens.weight");
        QCOMPARE(outcomeOf(untied.checkpoint, "{'op': 'tie'}").field("scale_decoder_outputs"), std::string("true"));
    }

    void anUnknownClassIsGuessedAndSaysSo()
    {
        const std::string config =
            smallConfig("LlamaForCausalLM", "'num_hidden_layers': 4, 'tie_word_embeddings': true");
        const CheckpointPtr model =
            modelOf(arraysCalledFor(config),
                    Config("config.json", config).with("architectures", "[\"NovelForCausalLM\"]").text());
        VERIFY_CONTAINS(outcomeOf(model, "{'op': 'untie'}").warnings, "guessed from names");
        const Outcome dropped = outcomeOf(model, dropFirstOfFour);
        VERIFY_CONTAINS(dropped.warnings, "guessed from names");
        QCOMPARE(dropped.field("num_hidden_layers"), std::string("3"));
    }

    void resizeSetsTheFieldThatSizesTheTable()
    {
        const CheckpointPtr model = modelOf(gemma3WithTower());
        const Outcome resized = outcomeOf(model, "{'op': 'resize', 'match': '**.embed_tokens.weight', 'rows': 24}");
        QCOMPARE(resized.warnings, std::string());
        QCOMPARE(resized.field("text_config.vocab_size"), std::string("24"));

        const CheckpointPtr gpt2 = modelOf(configOfClass(
            "GPT2LMHeadModel", "'vocab_size': 20, 'n_positions': 20, 'n_embd': 8, 'n_head': 2, 'n_layer': 1"));
        const Outcome longer = outcomeOf(gpt2, "{'op': 'resize', 'match': '**.wpe.weight', 'rows': 30}");
        QCOMPARE(longer.field("n_positions") + " " + longer.field("vocab_size"), std::string("30 20"));
    }

    void dropKeepsEachLayersSettings()
    {
        const CheckpointPtr model =
            modelOf(smallConfig("SmolLM3ForCausalLM", "'num_hidden_layers': 4, 'no_rope_layers': [1, 0, 1, 1], "
                                                      "'eos_token_id': [1, 2, 3, 4]"));
        const Outcome dropped = outcomeOf(model, dropFirstOfFour);
        QCOMPARE(dropped.warnings, std::string());
        QCOMPARE(dropped.field("no_rope_layers"), std::string("[0,1,1]"));
        QCOMPARE(dropped.field("eos_token_id"), std::string("[1,2,3,4]"));

        const Outcome swapped = outcomeOf(model, "{'op': 'rename', 'rules': ["
                                                 "{'from': 'model.layers.0.**', 'to': 'model.layers.1.**'}, "
                                                 "{'from': 'model.layers.1.**', 'to': 'model.layers.0.**'}]}");
        QCOMPARE(swapped.field("no_rope_layers"), std::string("[0,1,1,1]"));
    }

    void aSwapThroughAnotherNameIsWarnedOfIfLayersHaveSettings()
    {
        const std::string swap = "{'op': 'rename', 'from': 'model.layers.0.**', 'to': 'spare.**'}, "
                                 "{'op': 'rename', 'from': 'model.layers.1.**', 'to': 'model.layers.0.**'}, "
                                 "{'op': 'rename', 'from': 'spare.**', 'to': 'model.layers.1.**'}";
        const auto warningsFor = [&](const std::string& className, const std::string& fields) {
            return outcomeOf(modelOf(smallConfig(className, "'num_hidden_layers': 4" + fields)), swap).warnings;
        };
        VERIFY_CONTAINS(warningsFor("SmolLM3ForCausalLM", ", 'no_rope_layers': [1, 0, 1, 1]"), "one rename step");
        QCOMPARE(warningsFor("LlamaForCausalLM", ""), std::string());
    }

    void dropWritesDownAListThatTheClassDerived()
    {
        const CheckpointPtr model = modelOf(smallConfig("Gemma2ForCausalLM", "'num_hidden_layers': 4"));
        const Outcome dropped = outcomeOf(model, dropFirstOfFour);
        QCOMPARE(dropped.warnings, std::string());
        QCOMPARE(dropped.field("layer_types"), std::string("['full_attention','sliding_attention','full_attention']"));
    }

    void dropRenumbersListsOfLayers()
    {
        const CheckpointPtr model =
            modelOf(smallConfig("Qwen3MoeForCausalLM", "'num_hidden_layers': 4, 'mlp_only_layers': [0, 2], "
                                                       "'num_local_experts': 2, 'moe_intermediate_size': 6"));
        const Outcome dropped = outcomeOf(model, dropFirstOfFour);
        QCOMPARE(dropped.warnings, std::string());
        QCOMPARE(dropped.field("mlp_only_layers"), std::string("[1]"));
    }

    void dropDoesNotCountALayerThatPredictsExtraTokens()
    {
        const std::string config = smallConfig("LlamaForCausalLM", "'num_hidden_layers': 3");
        Arrays arrays = arraysCalledFor(config);
        arrays["model.layers.3.eh_proj.weight"] = noise({8, 16}, "");
        const CheckpointPtr model = modelOf(arrays, config);
        QCOMPARE(outcomeOf(model, dropFirstOfFour).field("num_hidden_layers"), std::string("2"));
        QCOMPARE(outcomeOf(model, "{'op': 'drop', 'match': 'model.layers.3.**'}").field("num_hidden_layers"),
                 std::string("3"));
    }

    void dropNamesWhatNoFieldCanKeep()
    {
        const CheckpointPtr model = modelOf(smallConfig("DiffLlamaForCausalLM", "'num_hidden_layers': 4"));
        VERIFY_CONTAINS(outcomeOf(model, dropFirstOfFour).warnings, "lambda_init");
        QCOMPARE(outcomeOf(model, "{'op': 'drop', 'match': 'model.layers.3.**'}").warnings, std::string());
    }

    void aResultThatNoLongerLoadsGetsOneWarning()
    {
        const CheckpointPtr model = modelOf(smallConfig("LlamaForCausalLM", "'num_hidden_layers': 4"));
        const Outcome lacking = outcomeOf(model, "{'op': 'drop', 'match': 'model.norm.weight'}");
        VERIFY_CONTAINS(lacking.warnings, "would make up model.norm.weight");
        VERIFY_CONTAINS(outcomeOf(model, "{'op': 'drop', 'match': 'model.layers.0.**'}").warnings, "no longer loads");
        QCOMPARE(outcomeOf(lacking.checkpoint, "{'op': 'drop', 'match': 'lm_head.weight'}").warnings, std::string());
        QCOMPARE(outcomeOf(model, "{'op': 'resize', 'match': 'lm_head.weight', 'rows': 24}, "
                                  "{'op': 'resize', 'match': '**.embed_tokens.weight', 'rows': 24}")
                     .warnings,
                 std::string());
    }

    void anAdapterHasLoadedNames()
    {
        const CheckpointPtr model = modelOf(mixtralOfTwo());
        const Array router = noise({2, 8}, "new");
        const Outcome merged = outcomeOf(model, mergeOf({{"model.layers.0.mlp.gate.weight", router}}, "{}"));
        QCOMPARE(namesOf(*merged.checkpoint), namesOf(*model));
        QCOMPARE(valuesOf(*merged.checkpoint, "model.layers.0.block_sparse_moe.gate.weight"), router.values);
    }

    void anUpdateToAStackReachesEachExpert()
    {
        // At rank 1, expert e has row e of A and column e of B. The first six outputs are the gate's.
        Array up = filledWith({12, 2}, 1);
        for (std::size_t row = 0; row < 12; ++row) {
            up.values[(row * 2) + 1] = row < 6 ? 2 : 3;
        }
        const std::string experts = "model.layers.0.mlp.experts.";
        const std::string step = mergeOf({{experts + "base_layer.lora_A.weight", filledWith({2, 8}, 1)},
                                          {experts + "base_layer.lora_B.weight", up},
                                          {experts + "lora_A.weight", filledWith({2, 6}, 1)},
                                          {experts + "lora_B.weight", filledWith({8, 2}, 5)}},
                                         "{'r': 1, 'lora_alpha': 1, 'alpha_pattern': {'down_proj': 2}, "
                                         "'target_parameters': ['down_proj', 'gate_up_proj']}");
        const CheckpointPtr model = modelOf(mixtralOfTwo());
        const Outcome merged = outcomeOf(model, step);
        QCOMPARE(merged.warnings, std::string());
        const std::map<std::string, float> added{{"0.w1", 1}, {"0.w3", 1}, {"1.w1", 2}, {"1.w3", 3}, {"1.w2", 10}};
        for (const auto& [module, amount] : added) {
            const std::string name = "model.layers.0.block_sparse_moe.experts." + module + ".weight";
            QCOMPARE(valuesOf(*merged.checkpoint, name), withAdded(valuesOf(*model, name), amount));
        }
    }

    void diffConvertsExpertsAsTheLoaderDoes()
    {
        const CheckpointPtr stored = modelOf(mixtralOfTwo());
        Arrays arrays = arraysCalledFor(mixtralOfTwo());
        std::erase_if(arrays, [](const auto& entry) { return contains(entry.first, "block_sparse_moe"); });
        arrays["model.layers.0.mlp.gate.weight"] = noise({2, 8}, "");
        arrays["model.layers.0.mlp.experts.gate_up_proj"] = noise({2, 12, 8}, "");
        arrays["model.layers.0.mlp.experts.down_proj"] = noise({2, 8, 6}, "");
        const CheckpointPtr inMemory = modelOf(arrays, {});

        const CheckpointPtr loaded = convertedLike(stored, inMemory);
        QCOMPARE(namesOf(*loaded), namesOf(*inMemory));
        QCOMPARE(valuesOf(*loaded, "model.layers.0.mlp.experts.gate_up_proj")[48],
                 valuesOf(*stored, "model.layers.0.block_sparse_moe.experts.0.w3.weight")[0]);
        QVERIFY(contentsOf(*convertedLike(loaded, stored)) == contentsOf(*stored));
    }

    void diffDoesNotSwapNorms()
    {
        const std::string config = smallConfig("NomicBertModel", "'num_hidden_layers': 2");
        const CheckpointPtr stored = modelOf(config);
        const CheckpointPtr inMemory =
            edited(stored, "{'op': 'rename', 'rules': ["
                           "{'from': 'encoder.layers.{i}.norm1.{p}', 'to': 'layers.{i}.post_attention_layernorm.{p}'}, "
                           "{'from': 'encoder.layers.{i}.norm2.{p}', 'to': 'layers.{i}.post_mlp_layernorm.{p}'}]}");
        QVERIFY(contentsOf(*convertedLike(stored, inMemory)) == contentsOf(*inMemory));
        QVERIFY(contentsOf(*convertedLike(inMemory, stored)) == contentsOf(*stored));
    }
};

REGISTER_TEST(ClassEditsTest)

} // namespace shardwright::test

#include "class_edits_test.moc"
