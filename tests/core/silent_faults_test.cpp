#include "shardwright/analysis/health.h"
#include "shardwright/edit/lora.h"
#include "support/explaining.h"
#include "support/tokenizers.h"

namespace shardwright::test {

/// Models that load, and then write nonsense or never stop.
class SilentFaultsTest : public QObject {
    Q_OBJECT

    /// Its turns end with the token 30.
    static Contents chatTokenizer(const std::string& chatTemplate = "{{ m }}<|im_end|>", int lastId = 30)
    {
        return {{"tokenizer.json",
                 tokenizerJson(30, "{'id': " + std::to_string(lastId) + ", 'content': '<|im_end|>', 'special': true}")},
                {"tokenizer_config.json", "{'eos_token': '<|im_end|>', 'chat_template': '" + chatTemplate + "'}"}};
    }

    Path folderWith(const Contents& files, const Arrays& arrays, const std::string& config = {})
    {
        const Path folder = writeArrays(m_scratch / std::to_string(++m_count), arrays, config);
        for (const auto& [name, text] : files) {
            writeFile(folder / name, withDoubleQuotes(text));
        }
        return folder;
    }

    static Config usualConfig(bool isTied = false)
    {
        return Config("config.json", wideLlamaConfig(1, isTied))
            .with("architectures", R"(["LlamaForCausalLM"])")
            .with("eos_token_id", "30");
    }

    static Arrays withRow(Arrays arrays, const std::string& name, std::size_t row, float value)
    {
        std::fill_n(arrays.at(name).values.begin() + static_cast<std::ptrdiff_t>(row * 128), 128, value);
        return arrays;
    }

    static std::string warningsOfMerging(const Path& base, const Path& adapter)
    {
        return join(mergeLoraStep(adapter)->apply(*openCheckpoint(base), {}).warnings, "\n");
    }

    Path adapterWith(const Contents& files, Arrays arrays = {})
    {
        const std::string module = "base_model.model.model.layers.0.self_attn.q_proj";
        arrays[module + ".lora_A.weight"] = noise({2, 128}, "a");
        arrays[module + ".lora_B.weight"] = {{128, 2}, Floats(256)};
        const Path folder = folderWith(files, arrays);
        std::filesystem::rename(folder / "model.safetensors", folder / "adapter_model.safetensors");
        writeFile(folder / "adapter_config.json", "{}");
        return folder;
    }

    Scratch m_scratch;
    int m_count = 0;
    const std::string m_complaint = "it never stops";

private Q_SLOTS:
    void aSoundChatModelHasNoCause()
    {
        QCOMPARE(cardOf(explained(m_complaint,
                                  openCheckpoint(folderWith(chatTokenizer(), wideLlama(), usualConfig().bytes())))),
                 "none");
    }

    void theEndOfATurnBecomesAStopToken()
    {
        Contents files = chatTokenizer();
        files["generation_config.json"] = "{'eos_token_id': 2}";
        const CheckpointPtr model = openCheckpoint(folderWith(files, wideLlama(), usualConfig().bytes()));
        const CheckpointPtr mended = fixed(m_complaint, model);
        QCOMPARE(mended->config("generation_config.json")->sizes("eos_token_id"), (Shape{2, 30}));
        QCOMPARE(cardOf(explained(m_complaint, mended)), "none");
        QVERIFY(!contains(cardOf(explained("RuntimeError: something else", model)), "ends a turn"));
    }

    void theTurnsOwnMarkerComesBeforeTheEndOfText()
    {
        Contents files{
            {"tokenizer.json", tokenizerJson(29, "{'id': 29, 'content': '<|end|>'}, {'id': 30, 'content': '</s>'}")},
            {"tokenizer_config.json", "{'eos_token': '</s>', 'chat_template': '{{ m }}<|end|>{{ eos_token }}'}"}};
        const auto cardFor = [&] {
            return cardOf(
                explained(m_complaint, openCheckpoint(folderWith(files, wideLlama(), usualConfig().bytes()))));
        };
        VERIFY_CONTAINS(cardFor(), "ends a turn with <|end|>");
        files["generation_config.json"] = "{'eos_token_id': [30, -1, 29]}";
        QCOMPARE(cardFor(), "none");
    }

    void aStoredHeadOfZerosIsNotUsed()
    {
        Arrays arrays = wideLlama();
        std::ranges::fill(arrays.at("lm_head.weight").values, 0.0F);
        const CheckpointPtr model = openCheckpoint(folderWith({}, arrays, usualConfig(true).bytes()));
        QVERIFY(explained(m_complaint, model).recipe().empty());
        QVERIFY(losslessFixes(model, checkValues(scanValues(model), checkHealth(*model))).empty());
    }

    void anotherModelsTemplateIsNamed()
    {
        const Path folder =
            folderWith(chatTokenizer("<|start_header_id|>{{ m }}<|eot_id|>"), wideLlama(), usualConfig().bytes());
        VERIFY_CONTAINS(cardOf(explained(m_complaint, openCheckpoint(folder))),
                        "It lacks <|start_header_id|> and <|eot_id|>");
    }

    void anUntrainedMarkerIsNamed()
    {
        const Arrays arrays = withRow(wideLlama(), "model.embed_tokens.weight", 30, 1e-21F);
        VERIFY_CONTAINS(
            cardOf(explained(m_complaint, openCheckpoint(folderWith(chatTokenizer(), arrays, usualConfig().bytes())))),
            "<|im_end|>, which the model has never learned");
    }

    void aTiedHeadThatDiffersInOneRowIsFound()
    {
        Arrays arrays = wideLlama();
        arrays["lm_head.weight"] = arrays.at("model.embed_tokens.weight");
        const auto worstOfScan = [](const CheckpointPtr& model) {
            return checkValues(scanValues(model), checkHealth(*model)).at(0).finding.severity;
        };
        QCOMPARE(worstOfScan(openCheckpoint(folderWith(chatTokenizer(), arrays, usualConfig(true).bytes()))),
                 Severity::Note);

        const CheckpointPtr trained = openCheckpoint(
            folderWith(chatTokenizer(), withRow(arrays, "lm_head.weight", 30, 0.5F), usualConfig(true).bytes()));
        QCOMPARE(worstOfScan(trained), Severity::Warning);
        VERIFY_CONTAINS(cardOf(explained(m_complaint, trained)), "[tied]");
    }

    void twoRopeBasesAreAFault()
    {
        const Config config = usualConfig().with("rope_theta", "5").with("rope_parameters", R"({"rope_theta": 7})");
        VERIFY_CONTAINS(cardOf(explained(m_complaint, openCheckpoint(folderWith({}, wideLlama(), config.bytes())))),
                        "rope_theta is 5");
    }

    void aModelWithAnotherRopeBaseIsNotMergedWithoutAWord()
    {
        const CheckpointPtr own =
            openCheckpoint(folderWith({}, wideLlama(), usualConfig().with("rope_theta", "5").bytes()));
        const Path other = folderWith({}, withRow(wideLlama(), "model.layers.0.mlp.up_proj.weight", 0, 1),
                                      usualConfig().with("rope_theta", "7").bytes());
        const Recipe steps = stepsOf("{'op': 'extract-lora', 'rank': 2, 'base': '" + other.generic_string() + "'}");
        VERIFY_CONTAINS(join(applyRecipe(steps, own).warnings, "\n"), "rope_theta 7");
    }

    void aModelWithAnotherActivationIsNotMergedWithoutAWord()
    {
        const CheckpointPtr own =
            openCheckpoint(folderWith({}, wideLlama(), usualConfig().with("hidden_act", R"("silu")").bytes()));
        const Path other = folderWith({}, withRow(wideLlama(), "model.layers.0.mlp.up_proj.weight", 0, 1),
                                      usualConfig().with("hidden_act", R"("gelu")").bytes());
        const Recipe steps = stepsOf("{'op': 'extract-lora', 'rank': 2, 'base': '" + other.generic_string() + "'}");
        VERIFY_CONTAINS(join(applyRecipe(steps, own).warnings, "\n"), "in hidden_act.");
    }

    void aMergeWarnsOfATokenizerThatDoesNotFitTheBase()
    {
        const Path base = folderWith({}, wideLlama(), usualConfig().bytes());
        QCOMPARE(warningsOfMerging(base, adapterWith(chatTokenizer())), "");
        const std::string warnings = warningsOfMerging(base, adapterWith(chatTokenizer("<|im_end|>", 32)));
        VERIFY_CONTAINS(warnings, "set eos_token_id to [30,32] in config.json");
        VERIFY_CONTAINS(warnings, "needs 33 rows, and the model has 32");
    }

    void theFrozenTwinOfASavedModuleIsLeftOut()
    {
        const Array head = noise({32, 128}, "trained");
        const Path adapter =
            adapterWith({}, {{"base_model.model.lm_head.weight", head},
                             {"base_model.model.lm_head.modules_to_save.weight", head},
                             {"base_model.model.lm_head.original_module.weight", noise({32, 128}, "frozen")}});
        const CheckpointPtr base = openCheckpoint(folderWith({}, wideLlama(), usualConfig().bytes()));
        QCOMPARE(valuesOf(*mergeLoraStep(adapter)->apply(*base, {}).checkpoint, "lm_head.weight"), head.values);
    }

    void anAdapterOfZerosIsNoted()
    {
        QCOMPARE(checkValues(scanValues(openCheckpoint(adapterWith({}))), {}).at(0).finding.id, "untrained-adapter");
    }
};

REGISTER_TEST(SilentFaultsTest)

} // namespace shardwright::test

#include "silent_faults_test.moc"
