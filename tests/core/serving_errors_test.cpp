#include "shardwright/analysis/health.h"
#include "support/explaining.h"
#include "support/numbers.h"
#include "support/stored.h"

namespace shardwright::test {

/// Errors of Ollama and vLLM, explained with the folder that they were given.
class ServingErrorsTest : public QObject {
    Q_OBJECT

    CheckpointPtr folderOf(const Shapes& shapes, const std::string& config)
    {
        return openCheckpoint(writeModel(m_scratch / std::to_string(++m_count), shapes, 1, config));
    }

    static std::string llamaConfigWith(const std::string& key, const std::string& value, bool isTied = false)
    {
        return Config("config.json", llamaConfig(2, isTied)).with(key, withDoubleQuotes(value)).bytes();
    }

    static Shapes bodyOfLlama()
    {
        Shapes body;
        for (const auto& [name, shape] : llamaShapes()) {
            if (name.starts_with("model.")) {
                body[name.substr(std::string_view("model.").size())] = shape;
            }
        }
        return body;
    }

    Scratch m_scratch;
    int m_count = 0;
    const std::string m_unusedTensors = "done_getting_tensors: wrong number of tensors; expected 23, got 21";

private Q_SLOTS:
    void aFolderIsNotRenamedToTheNamesOfItsGguf()
    {
        const CheckpointPtr compiled = folderOf(llamaShapes(2, "_orig_mod."), llamaConfig());
        const CheckpointPtr result = fixed("error loading model: missing tensor 'blk.0.attn_q.weight'", compiled);
        QCOMPARE(namesOf(*result), namesOf(*checkpointOf(llamaShapes())));
    }

    void ourConversionIsOfferedOnlyWhereItWorks()
    {
        const std::string log = "Error: unsupported architecture \"LlamaForCausalLM\"";
        QCOMPARE(explained(log, openCheckpoint(writeChatModel(m_scratch / "chat"))).causes.at(0).saveAs, "gguf");
        const CheckpointPtr withoutTokenizer = folderOf(llamaShapes(), llamaConfig());
        QVERIFY(explained(log, withoutTokenizer).causes.at(0).saveAs.empty());
    }

    void aValueHeadIsDropped()
    {
        Shapes shapes = llamaShapes();
        shapes["v_head.summary.weight"] = {1, 8};
        QCOMPARE(namesOf(*fixed(m_unusedTensors, folderOf(shapes, llamaConfig()))),
                 namesOf(*checkpointOf(llamaShapes())));
    }

    void aBodyGetsItsHeadsClassOnlyIfTheyAreTied()
    {
        const Shapes body = bodyOfLlama();
        const std::string log = "Error: unsupported architecture \"LlamaModel\"";
        const CheckpointPtr causal =
            fixed(log, folderOf(body, llamaConfigWith("architectures", "['LlamaModel']", true)));
        QCOMPARE(causal->config()->strings("architectures"), Names{"LlamaForCausalLM"});
        QVERIFY(causal->find("model.norm.weight"));
        QCOMPARE(examine(*causal).verdict.answer, Verdict::Answer::Loads);

        const Explanation untied = explained(log, folderOf(body, llamaConfigWith("architectures", "['LlamaModel']")));
        VERIFY_CONTAINS(cardOf(untied), "lacks the output head");
        QVERIFY(untied.recipe().empty());
    }

    void theFieldThatTheTensorsSpeakAgainstIsCorrected()
    {
        const CheckpointPtr ofOtherClass =
            folderOf(llamaShapes(), llamaConfigWith("architectures", "['Qwen2ForCausalLM']"));
        QCOMPARE(fixed(m_unusedTensors, ofOtherClass)->config()->strings("architectures"), Names{"LlamaForCausalLM"});
        const CheckpointPtr ofOtherType = folderOf(llamaShapes(), llamaConfigWith("model_type", "'qwen2'"));
        QCOMPARE(fixed(m_unusedTensors, ofOtherType)->config()->string("model_type"), "llama");
        QVERIFY(checkHealth(*folderOf(llamaShapes(), llamaConfigWith("model_type", "'mistral'"))).empty());
    }

    void anAbsentTypeComesFromTheClass()
    {
        const std::string log =
            "ValueError: Unrecognized model in m. Should have a `model_type` key in its config.json";
        const CheckpointPtr model = folderOf(llamaShapes(), llamaConfigWith("model_type", "null"));
        QCOMPARE(fixed(log, model)->config()->string("model_type"), "llama");
    }

    void aFileBesideTheModelIsNamed()
    {
        const Path folder = writeModel(m_scratch / "merged", llamaShapes(), 1, llamaConfig());
        writeFile(folder / "adapter_model.safetensors", safetensorsOf({{"base_model.model.q.lora_A.weight", {2, 8}}}));
        const std::string log = "ValueError: There is no module or parameter named 'base_model' in LlamaForCausalLM";
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(folder))), "also read adapter_model.safetensors");
    }

    void aBodyWithoutItsHeadGetsNoSurePrefix()
    {
        const std::string log = "ValueError: There is no module or parameter named 'embed_tokens' in LlamaForCausalLM";
        QVERIFY(explained(log, folderOf(bodyOfLlama(), llamaConfig())).recipe().empty());
        QVERIFY(fixed(log, folderOf(bodyOfLlama(), llamaConfig(2, true)))->find("model.norm.weight"));
    }

    void allWrappersGoAtOnce()
    {
        const CheckpointPtr wrapped = folderOf(llamaShapes(2, "_fsdp_wrapped_module._orig_mod."), llamaConfig());
        const std::string log = "There is no module or parameter named '_fsdp_wrapped_module' in LlamaForCausalLM";
        QCOMPARE(namesOf(*fixed(log, wrapped)), namesOf(*checkpointOf(llamaShapes())));
    }

    void aTowerGetsItsOlderSegment()
    {
        const CheckpointPtr model = folderOf({{"vision_tower.embeddings.weight", {2}}, {"projector.weight", {2}}},
                                             R"({"vision_config": {"model_type": "clip_vision_model"}})");
        const std::string log = "There is no module or parameter named 'vision_tower.embeddings' in Llava";
        QVERIFY(fixed(log, model)->find("vision_tower.vision_model.embeddings.weight"));
    }

    void aRepeatedSegmentOfTheLanguageModelGoes()
    {
        const CheckpointPtr model = folderOf({{"model.language_model.language_model.language_model.norm.weight", {2}},
                                              {"model.language_model.visual.norm.weight", {2}}},
                                             R"({"model_type": "qwen2_vl"})");
        const std::string log = "There is no module or parameter named 'language_model' in Qwen2Model";
        QCOMPARE(namesOf(*fixed(log, model)), (Names{"model.norm.weight", "visual.norm.weight"}));
    }

    void oneRanksSlicesAreNoStaleConfig()
    {
        Shapes slices = llamaShapes();
        for (auto& [name, shape] : slices) {
            shape.front() /= 2;
        }
        const std::vector<Diagnosis> found = checkHealth(*folderOf(slices, llamaConfig()));
        QCOMPARE(found.size(), 1U);
        QCOMPARE(found.front().finding.id, "partial-checkpoint");
    }

    void aGgufIsNotFusedForAnOlderLlamaCpp()
    {
        const Array matrix{{2, 2}, {1, 2, 3, 4}};
        const Arrays apart{
            {"blk.0.attn_q.weight", matrix}, {"blk.0.attn_k.weight", matrix}, {"blk.0.attn_v.weight", matrix}};
        const CheckpointPtr file = openCheckpoint(writeGguf(m_scratch / "new.gguf", apart));
        VERIFY_CONTAINS(cardOf(explained("tensor 'blk.0.attn_qkv.weight' not found", file)), "[loader-too-old]");
    }

    void metasFolderLacksNoConfig()
    {
        const Path folder = m_scratch / "original";
        const Shapes shapes{{"tok_embeddings.weight", {4, 8}}, {"layers.0.attention.wq.weight", {8, 8}}};
        writeFile(folder / "consolidated.safetensors", safetensorsOf(shapes));
        writeFile(folder / "params.json", R"({"dim": 8})");
        const std::string log = "OSError: original does not appear to have a file named config.json";
        QCOMPARE(explained(log, openCheckpoint(folder)).causes.at(0).furtherStep, "to-transformers");
    }

    void weightsUnderDiffusersNameDoNotLoadInTransformers()
    {
        const Path folder = m_scratch / "misnamed";
        writeFile(folder / "diffusion_pytorch_model.safetensors", safetensorsOf(llamaShapes()));
        writeFile(folder / "config.json", llamaConfig());
        VERIFY_CONTAINS(examine(*openCheckpoint(folder)).verdict.reason, "does not look for a file named");
    }
};

REGISTER_TEST(ServingErrorsTest)

} // namespace shardwright::test

#include "serving_errors_test.moc"
