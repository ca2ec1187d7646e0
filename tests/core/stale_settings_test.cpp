#include "shardwright/analysis/health.h"
#include "support/explaining.h"
#include "support/numbers.h"
#include "support/stored.h"

namespace shardwright::test {

/// Configs that do not describe their tensors, and the fixes that have to be whole.
class StaleSettingsTest : public QObject {
    Q_OBJECT

    static Shapes factorsOf(const std::string& module, std::uint64_t rank)
    {
        const std::string prefix = "base_model.model." + module;
        return {{prefix + ".lora_A.weight", {rank, 8}}, {prefix + ".lora_B.weight", {8, rank}}};
    }

    CheckpointPtr adapterWith(const std::string& fields, Shapes shapes)
    {
        shapes.merge(factorsOf("l.q_proj", 4));
        const Path folder = m_scratch / std::to_string(++m_count);
        writeFile(folder / "adapter_model.safetensors", safetensorsOf(shapes));
        writeFile(folder / "adapter_config.json", withDoubleQuotes("{'peft_type': 'LORA', " + fields + "}"));
        return openCheckpoint(folder);
    }

    /// Fails unless the first fix leaves nothing to report.
    static Config mendedConfigOf(const CheckpointPtr& adapter)
    {
        const CheckpointPtr mended = applyRecipe(checkHealth(*adapter).at(0).fix, adapter).checkpoint;
        if (!checkHealth(*mended).empty()) {
            throw std::runtime_error("The fix left a finding.");
        }
        return *mended->config("adapter_config.json");
    }

    static CheckpointPtr llamaWith(std::initializer_list<std::pair<const char*, const char*>> fields)
    {
        Config config("config.json", llamaConfig());
        for (const auto& [key, value] : fields) {
            config = config.with(key, withDoubleQuotes(value));
        }
        return checkpointOf(llamaShapes(), config.bytes());
    }

    Scratch m_scratch;
    int m_count = 0;

private Q_SLOTS:
    void ranksAreTakenFromTheTensorsAtTheUsersWord()
    {
        const CheckpointPtr ofOneRank = adapterWith("'r': 8", {});
        QCOMPARE(mendedConfigOf(ofOneRank).integer("r"), 4);
        QVERIFY(!checkHealth(*ofOneRank).at(0).isFixLossless);

        const Config mixed = mendedConfigOf(adapterWith("'r': 4", factorsOf("l.v_proj", 2)));
        QCOMPARE(mixed.integer("r"), 4);
        QCOMPARE(mixed.json("rank_pattern"), std::string(R"({"l.v_proj":2})"));
    }

    void ranksAreHeldAgainstTheFirstEntryThatMatches()
    {
        const Shapes values = factorsOf("l.v_proj", 2);
        QVERIFY(checkHealth(*adapterWith("'r': 4, 'rank_pattern': {'v_.*': 2, 'v_proj': 3}", values)).empty());
        QVERIFY(checkHealth(*adapterWith("'r': 4, 'rank_pattern': {'v_proj': 2, 'v_.*': 3}", values)).empty());
        QVERIFY(checkHealth(*adapterWith("'r': 4, 'rank_pattern': {'(?!q)v_proj': 2}", values)).empty());

        QVERIFY(checkHealth(*adapterWith("'r': 4, 'rank_pattern': {'v.proj': 2}", values)).empty());
        QVERIFY(checkHealth(*adapterWith("'r': 4, 'target_parameters': ['v_proj.weight']", values)).empty());

        const Config ofStaleRank = mendedConfigOf(adapterWith("'r': 8, 'rank_pattern': {'v_proj': 2}", values));
        QCOMPARE(ofStaleRank.integer("r"), 4);
        const Config ofStaleTable =
            mendedConfigOf(adapterWith("'r': 4, 'rank_pattern': {'v_proj': 3, 'up': 1}", values));
        QCOMPARE(ofStaleTable.json("rank_pattern"), std::string(R"({"l.v_proj":2,"up":1})"));
    }

    void everySettingThatLeavesOutStoredModulesIsNamed_data()
    {
        QTest::addColumn<std::string>("settings");
        QTest::addColumn<std::string>("blamed");
        const auto row = [](const char* name, const std::string& settings, const std::string& blamed) {
            QTest::newRow(name) << settings << blamed;
        };
        const std::string all = "'target_modules': ['q_proj', 'lm_head'], ";
        row("an expression", "'target_modules': 'l.q_proj|lm_head'", "target_modules");
        row("the head", "'target_modules': ['q_proj']", "target_modules");
        row("a tied head", "'target_modules': ['q_proj'], 'ensure_weight_tying': true", "");
        row("a parameter", "'target_modules': ['q_proj'], 'target_parameters': ['lm_head.weight']", "");
        row("all layers", "'target_modules': 'all-linear'", "");
        row("an exclusion", all + "'exclude_modules': ['1.q_proj']", "exclude_modules");
        row("another exclusion", all + "'exclude_modules': '.*2.q_proj'", "");
        row("other layers", all + "'layers_to_transform': [0]", "layers_to_transform");
        row("the one layer", all + "'layers_to_transform': 1", "");
    }

    void everySettingThatLeavesOutStoredModulesIsNamed()
    {
        QFETCH(const std::string, settings);
        QFETCH(const std::string, blamed);
        Shapes more = factorsOf("m.layers.1.q_proj", 4);
        more.merge(factorsOf("lm_head", 4));

        const std::vector<Diagnosis> found = checkHealth(*adapterWith("'r': 4, " + settings, more));
        QCOMPARE(found.size(), blamed.empty() ? 0U : 1U);
        if (!found.empty()) {
            VERIFY_CONTAINS(found.front().finding.message, "Its " + blamed + " leaves out");
        }
    }

    void layersAreTakenFromTheTensors()
    {
        const CheckpointPtr adapter = adapterWith("'r': 4, 'target_modules': ['q_proj'], 'layers_to_transform': [0]",
                                                  factorsOf("m.layers.3.q_proj", 4));
        QCOMPARE(mendedConfigOf(adapter).json("layers_to_transform"), "[0,3]");
    }

    void aStackOfExpertsDoesNotBecomeATargetModule()
    {
        const std::vector<Diagnosis> found =
            checkHealth(*adapterWith("'r': 4, 'target_modules': ['q_proj']", factorsOf("l.experts", 16)));
        QCOMPARE(found.size(), 1U);
        VERIFY_CONTAINS(found.front().finding.remedy, "target_parameters");
        QVERIFY(found.front().fix.empty());
    }

    void aQuantizedHeadIsUntied()
    {
        const Shapes head{{"lm_head.weight", {8, 8}}, {"lm_head.scales", {8, 1}}, {"lm_head.biases", {8, 1}}};
        const std::string log = "ValueError: Received 2 parameters not in model: \nlm_head.biases,\nlm_head.scales.";
        const CheckpointPtr result = fixed(log, checkpointOf(head, R"({"tie_word_embeddings": true})"));
        QCOMPARE(result->config()->json("tie_word_embeddings"), "false");
    }

    void storedBiasesSetTheirFlag()
    {
        const Shapes bias{{"base_model.model.l.q_proj.lora_B.bias", {8}}};
        QCOMPARE(mendedConfigOf(adapterWith("'r': 4", bias)).json("lora_bias"), "true");
    }

    void targetsAreTakenFromTheTensors()
    {
        const Shapes values = factorsOf("l.v_proj", 4);
        QCOMPARE(mendedConfigOf(adapterWith("'r': 4, 'target_modules': ['q_proj', 'dense']", values))
                     .strings("target_modules"),
                 (Names{"q_proj", "l.v_proj"}));
        QVERIFY(checkHealth(*adapterWith("'r': 4, 'target_modules': ['q_proj', 'l.v_proj', 'dense']", values)).empty());
        QVERIFY(checkHealth(*adapterWith("'r': 4, 'target_modules': '.*_proj'", values)).empty());

        const Shapes wrapped = factorsOf("l._fsdp_wrapped_module.v_proj", 4);
        const std::vector<Diagnosis> found =
            checkHealth(*adapterWith("'r': 4, 'target_modules': ['q_proj', 'l.v_proj']", wrapped));
        QCOMPARE(found.size(), 1U);
        QCOMPARE(found.front().finding.id, std::string("wrapper-prefix"));
    }

    void refusedMagnitudesMeanDoraAndNoRename()
    {
        const std::string key = "base_model.model.l.q_proj.lora_magnitude_vector";
        const CheckpointPtr dora = adapterWith("'r': 4", {{key, {8}}});
        const std::string log = "Found unexpected adapter keys: ['" + key + ".weight'] while loading the checkpoint.";
        const CheckpointPtr result = fixed(log, dora);
        QCOMPARE(result->config("adapter_config.json")->boolean("use_dora"), std::optional(true));
        QCOMPARE(namesOf(*result), namesOf(*dora));
        QVERIFY(explained(log, nullptr).renames.empty());
    }

    void aLoraThatIsCalledADoraIsFound()
    {
        QCOMPARE(mendedConfigOf(adapterWith("'r': 4, 'use_dora': true", {})).boolean("use_dora"), std::optional(false));
    }

    void theLengthOfAPromptIsTakenFromItsRows()
    {
        const Path folder = m_scratch / "prompt";
        writeFile(folder / "adapter_model.safetensors", safetensorsOf({{"prompt_embeddings", {3, 8}}}));
        writeFile(folder / "adapter_config.json",
                  R"({"peft_type": "PROMPT_TUNING", "num_virtual_tokens": 20, "num_transformer_submodules": 1})");
        QCOMPARE(mendedConfigOf(openCheckpoint(folder)).integer("num_virtual_tokens"), 3);
    }

    void aSavedModuleLosesItsWrapperWithTheAdaptersName()
    {
        const CheckpointPtr raw =
            adapterWith("'r': 4", {{"base_model.model.v.lora_A.default.weight", {4, 8}},
                                   {"base_model.model.v.lora_B.default.weight", {8, 4}},
                                   {"base_model.model.score.modules_to_save.default.weight", {2, 8}}});
        const CheckpointPtr renamed = applyRecipe(checkHealth(*raw).at(0).fix, raw).checkpoint;
        QVERIFY(renamed->find("base_model.model.score.weight") && renamed->find("base_model.model.v.lora_A.weight"));
    }

    void noKindOfAdapterGetsItsNameAddedForPeft()
    {
        const std::string log =
            "Found missing adapter keys while loading the checkpoint: ['base_model.model.k.ia3_l.default']";
        QCOMPARE(namesOf(*fixed(log, checkpointOf(pairsNamed({"_orig_mod.base_model.model.k.ia3_l"})))),
                 Names{"base_model.model.k.ia3_l"});
    }

    void quantizationSettingsWithoutCodesAreRemoved()
    {
        const CheckpointPtr plain = llamaWith({{"quantization_config", "{'quant_method': 'gptq', 'bits': 4}"}});
        QVERIFY(examine(*plain).verdict.answer != Verdict::Answer::Loads);
        const std::string log = "ImportError: Loading a GPTQ quantized model requires optimum";
        QCOMPARE(examine(*fixed(log, plain)).verdict.answer, Verdict::Answer::Loads);
        VERIFY_CONTAINS(cardOf(explained(log, nullptr)), "[environment]");
        QVERIFY(checkHealth(*llamaWith({{"quantization_config", "{'quant_method': 'torchao'}"}})).empty());
    }

    void aConfigIsNotFittedToOneOfTwoSaves()
    {
        const std::string config = llamaWith({{"num_hidden_layers", "1"}})->config()->bytes();
        const Path folder = writeModel(m_scratch / "twice", llamaShapes(), 1, config);
        QVERIFY(!explained("", openCheckpoint(folder)).recipe().empty());

        writeFile(folder / "model-00001-of-00002.safetensors", safetensorsOf(pairsNamed({"w"})));
        const Explanation answer = explained("", openCheckpoint(folder));
        VERIFY_CONTAINS(cardOf(answer), "shards of another save");
        VERIFY_CONTAINS(answer.causes.at(1).remedy, "second set of weights");
        QVERIFY(answer.recipe().empty());
    }

    void aHeadIsResizedWithTheEmbeddingAtWhichLlamaCppStopped()
    {
        const CheckpointPtr file = checkpointOf({{"token_embd.weight", {5, 8}}, {"output.weight", {5, 8}}});
        const Explanation answer =
            explained("tensor 'token_embd.weight' has wrong shape; expected 8, 7, got 8, 5, 1, 1", file);
        const CheckpointPtr resized = applyRecipe(answer.causes.at(0).fixes.at(0).steps, file).checkpoint;
        QCOMPARE(resized->find("output.weight")->shape, (Shape{7, 8}));
    }

    void layerTypesFollowTheCountOfLayers()
    {
        const std::string log = "newly initialized: []\nwere not used when initializing LlamaForCausalLM: "
                                "['model.layers.1.mlp.up_proj.weight']";
        const CheckpointPtr stale = llamaWith({{"num_hidden_layers", "1"}, {"layer_types", "['full_attention']"}});
        QCOMPARE(explained(log, stale).causes.size(), 1U);
        QCOMPARE(examine(*fixed(log, stale)).verdict.answer, Verdict::Answer::Loads);

        const CheckpointPtr alike = llamaWith({{"layer_types", "['full_attention']"}});
        QCOMPARE(examine(*fixed("", alike)).verdict.answer, Verdict::Answer::Loads);
        const CheckpointPtr mixed =
            llamaWith({{"layer_types", "['full_attention', 'sliding_attention', 'full_attention']"}});
        QVERIFY(explained("", mixed).recipe().empty());
        QVERIFY(explained("", llamaWith({{"layer_types", "['sliding_attention']"}})).recipe().empty());
    }

    void aTiedHeadThatIsStoredAloneBecomesTheEmbedding()
    {
        Shapes shapes = llamaShapes();
        shapes.erase("model.embed_tokens.weight");
        const CheckpointPtr result = fixed("It writes nonsense.", checkpointOf(shapes, llamaConfig(2, /*tied=*/true)));
        QCOMPARE(result->find("model.embed_tokens.weight")->original->name, std::string("lm_head.weight"));
        QVERIFY(checkHealth(*result).empty());

        auto recorded = std::make_shared<Checkpoint>(*checkpointOf(shapes, llamaConfig(2, /*tied=*/true)));
        recorded->ties = {{"lm_head.weight", "model.embed_tokens.weight"}};
        QCOMPARE(namesOf(*fixed("It writes nonsense.", recorded)), namesOf(*result));
    }

    void aPaddingIdWithoutARowIsRemoved()
    {
        const CheckpointPtr model = llamaWith({{"pad_token_id", "100000"}});
        QVERIFY(
            !fixed("AssertionError: Padding_idx must be within num_embeddings", model)->config()->has("pad_token_id"));
    }

    void aPaddingIdIsNotLeftToTheClassesOwn()
    {
        const CheckpointPtr phi =
            llamaWith({{"pad_token_id", "100000"}, {"model_type", "'phi3'"}, {"architectures", "['Phi3ForCausalLM']"}});
        const Explanation answer = explained("AssertionError: Padding_idx must be within num_embeddings", phi);
        VERIFY_CONTAINS(cardOf(answer), "pad_token_id is 100000");
        QVERIFY(answer.causes.at(0).fixes.empty());
    }

    void oneFieldThatIsTooNewBringsUpTheOthers()
    {
        const CheckpointPtr model = llamaWith({{"rope_parameters", "{'rope_theta': 500000, 'rope_type': 'default'}"}});
        const Path folder = writeModel(m_scratch / "new", llamaShapes(), 1, model->config()->bytes());
        writeFile(folder / "tokenizer_config.json", R"({"tokenizer_class": "TokenizersBackend"})");
        const CheckpointPtr result = fixed("Tokenizer class TokenizersBackend does not exist", openCheckpoint(folder));
        QCOMPARE(result->config()->number("rope_theta"), 500000.0);
    }

    void qwensSectionsGetTheirOlderSpelling()
    {
        const CheckpointPtr model =
            llamaWith({{"rope_parameters", "{'rope_theta': 500, 'rope_type': 'default', 'mrope_section': [1, 2]}"}});
        const std::string log =
            "self.rope_scaling[\"mrope_section\"]\nTypeError: 'NoneType' object is not subscriptable";
        QCOMPARE(fixed(log, model)->config()->sizes("rope_scaling.mrope_section"), (Shape{1, 2}));
    }

    void positionsByLayerTypeGetTheirOlderSpelling()
    {
        const std::string config = withDoubleQuotes(
            "{'model_type': 'gemma3_text', 'rope_parameters': {'sliding_attention': {'rope_theta': 10}, "
            "'full_attention': {'rope_theta': 1000, 'rope_type': 'linear', 'factor': 8}}}");
        const CheckpointPtr model = checkpointOf(pairsNamed({"w"}), config);
        const std::vector<Diagnosis> found = checkHealth(*model);
        const auto isNewer = [](const Diagnosis& each) { return each.finding.id == "needs-newer-loader"; };
        const auto note = std::ranges::find_if(found, isNewer);
        QVERIFY(note != found.end());
        const CheckpointPtr older = applyRecipe(note->fix, model).checkpoint;
        QCOMPARE(older->config()->integer("rope_local_base_freq"), 10);
        QCOMPARE(older->config()->integer("rope_theta"), 1000);
        QCOMPARE(older->config()->keys("rope_scaling"), (Names{"factor", "rope_type"}));
    }

    void theCountOfExpertsGetsItsOlderName()
    {
        const CheckpointPtr model = checkpointOf({{"mlp.gate.weight", {4, 8}}, {"other.weight", {4, 8}}},
                                                 R"({"model_type": "qwen3_vl_moe", "text_config":
                {"model_type": "qwen3_vl_moe_text", "num_local_experts": 4}})");
        const std::string log = "size mismatch for weight: copying a param with shape torch.Size([4, 8]) from "
                                "checkpoint, the shape in current model is torch.Size([128, 8]).";
        QCOMPARE(fixed(log, model)->config()->integer("text_config.num_experts"), 4);
    }

    void aFileUnderAnotherNameIsToBeRenamed()
    {
        const Path folder = writeModel(m_scratch / "unet", pairsNamed({"w"}));
        const std::string log = "Error no file named diffusion_pytorch_model.safetensors found in directory unet.";
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(folder))),
                        "Rename the file to diffusion_pytorch_model.safetensors.");
    }
};

REGISTER_TEST(StaleSettingsTest)

} // namespace shardwright::test

#include "stale_settings_test.moc"
