#include "core/tasks/explaining.h"
#include "shardwright/analysis/explain.h"
#include "shardwright/edit/quantize.h"
#include "shardwright/open/open.h"
#include "support/explaining.h"
#include "support/fixtures.h"
#include "support/numbers.h"
#include "support/registry.h"

#include <QTest>

#include <fmt/ranges.h>

namespace shardwright::test {

/// Explaining with the checkpoint at hand.
class DiagnosisTest : public QObject {
    Q_OBJECT

    static std::string configWith(const std::string& key, const std::string& value)
    {
        return Config("config.json", llamaConfig()).with(key, value).bytes();
    }

    Path freshModel(const std::string& config = llamaConfig(), std::size_t shards = 1)
    {
        ++m_count;
        return writeModel(m_scratch / std::to_string(m_count), llamaShapes(), shards, config);
    }

    Scratch m_scratch;
    int m_count = 0;

private Q_SLOTS:
    void aDamagedFileIsNamedWhateverTheLogSays()
    {
        const Path folder = freshModel(llamaConfig(), 2);
        std::filesystem::resize_file(folder / "model-00002-of-00002.safetensors", 20);
        for (const char* log : {"HeaderTooLarge", "It writes nonsense.", "", "newly initialized: ['lm_head.weight']"}) {
            VERIFY_CONTAINS(cardOf(explained(log, openEvenIfBroken(folder))), "[damaged-file] model-00002-of-00002");
        }
    }

    void anEmptySaveThatHidesTheShardsIsToBeMoved()
    {
        const Path folder = freshModel(llamaConfig(), 2);
        const std::string header = R"({},"__metadata__":{"format":"pt"}})";
        writeFile(folder / "model.safetensors", littleEndian(header.size(), 8) + header);
        const std::string card = cardOf(explained("InvalidHeaderDeserialization", openEvenIfBroken(folder)));
        VERIFY_CONTAINS(card, "empty state dict");
        VERIFY_CONTAINS(card, "Move model.safetensors out of the folder");
    }

    void aRevisionThatTheAdapterAsksForIsRemoved()
    {
        const Path folder = writeModel(m_scratch / "revised", pairsNamed({"l.lora_A.weight"}));
        writeFile(folder / "adapter_config.json", R"({"r": 2, "revision": "unsloth"})");
        const CheckpointPtr adapter = openCheckpoint(folder);
        const CheckpointPtr result = fixed("OSError: unsloth is not a valid git identifier", adapter);
        QVERIFY(!result->config("adapter_config.json")->has("revision"));
        VERIFY_CONTAINS(cardOf(explained("OSError: mian is not a valid git identifier", adapter)), "[script]");
    }

    void aTensorFlowCheckpointIsNoDamage()
    {
        const Path folder = writeFile(m_scratch / "tf/model.ckpt.data-00000-of-00001", "values").parent_path();
        const char* log = "OSError: Error no file named pytorch_model.bin found in directory tf";
        VERIFY_CONTAINS(cardOf(explained(log, openEvenIfBroken(folder))), "[wrong-format]");
    }

    void aModelGivenAsALoraIsNoDialect()
    {
        const Path file =
            writeFile(m_scratch / "net.safetensors", safetensorsOf(pairsNamed({"input_hint_block.0.weight"})));
        VERIFY_CONTAINS(cardOf(explained("ValueError: Invalid LoRA checkpoint.", openCheckpoint(file))),
                        "[wrong-component] net.safetensors is no LoRA, but a ControlNet");
    }

    void aMisspeltClassIsNoNewModel()
    {
        const CheckpointPtr model = openCheckpoint(freshModel(configWith("architectures", R"(["LLaMAForCausalLM"])")));
        const char* log = "ERROR:hf-to-gguf:Model LLaMAForCausalLM is not supported";
        VERIFY_CONTAINS(cardOf(explained(log, model)), "[config-mismatch]");
        VERIFY_CONTAINS(fixed(log, model)->config()->bytes(), "LlamaForCausalLM");
    }

    void severalStateDictsInOneFileAreNested()
    {
        VERIFY_CONTAINS(cardOf(explained(torchError(pairsNamed({"netG", "netD"}), llamaShapes()), nullptr)),
                        "[nested]");
        const std::string stray = torchError(pairsNamed({"mask_token"}), pairsNamed({"head.weight", "head.bias"}));
        QVERIFY(!contains(cardOf(explained(stray, nullptr)), "[nested]"));
    }

    void aFaultOfTheCheckpointLeavesNoRoomForAGuess()
    {
        const CheckpointPtr stale = openCheckpoint(freshModel(configWith("vocab_size", "7")));
        const Explanation answer = explained("ValueError: this is not supported", stale);
        QCOMPARE(answer.causes.size(), 1U);
        QCOMPARE(answer.causes.front().id, std::string("config-mismatch"));
    }

    void aLoaderIsBlamedOnlyIfItBuiltTheConfigsOwnClass()
    {
        const CheckpointPtr sound = openCheckpoint(freshModel(configWith("architectures", R"(["LlamaForCausalLM"])")));
        const auto causeFor = [&](const std::string& built) {
            return explained(
                       "Error(s) in loading state_dict for " + built +
                           ":\n\tsize mismatch for model.layers.0.self_attn.k_proj.weight: copying a param with shape "
                           "torch.Size([4, 8]) from checkpoint, the shape in current model is torch.Size([8, 8]).",
                       sound)
                .causes.at(0)
                .id;
        };
        QCOMPARE(causeFor("LlamaForCausalLM"), std::string("loader-too-old"));
        QCOMPARE(causeFor("MyModel"), std::string("different-architecture"));
    }

    void aNameThatIsSoughtWithoutItsPrefixIsFound()
    {
        const CheckpointPtr file = checkpointOf(pairsNamed({"net.core.first.weight", "net.core.last.weight"}));
        QCOMPARE(namesOf(*fixed("x = 1\nKeyError: 'first.weight'", file)), (Names{"first.weight", "last.weight"}));
    }

    void aBodyGetsThePrefixThatOnlyTransformersAdds()
    {
        const CheckpointPtr whole = edited(openCheckpoint(freshModel()), "{'op': 'drop', 'match': 'lm_head.weight'}");
        const CheckpointPtr body = edited(whole, "{'op': 'rename', 'from': 'model.**', 'to': '**'}");
        const std::string log = "There is no module or parameter named 'layers' in LlamaForCausalLM";
        const Recipe offered = explained(log, body).causes.at(0).fixes.at(0).steps;
        QCOMPARE(namesOf(*applyRecipe(offered, body).checkpoint), namesOf(*whole));
    }

    void whatCannotBeOpenedIsAnAnswer()
    {
        const std::string log = "OSError: Error no file named model.safetensors found in directory /m";
        writeFile(m_scratch / "empty/README.md", "Hello");
        VERIFY_CONTAINS(cardOf(explained(log, openEvenIfBroken(m_scratch / "empty"))),
                        "[damaged-file] empty: The folder holds no weights");
        writeFile(m_scratch / "keras/tf_model.h5", "\x89HDF\r\n\x1A\n........");
        VERIFY_CONTAINS(cardOf(explained(log, openEvenIfBroken(m_scratch / "keras"))), "[wrong-format]");
        VERIFY_REFUSED(openEvenIfBroken(m_scratch / "absent"), "absent");
    }

    void aSoundFileIsNotCalledDamagedWithoutADoubt()
    {
        const CheckpointPtr sound = openCheckpoint(freshModel());
        const Explanation answer = explained("UnpicklingError: invalid load key, 'H'.", sound);
        VERIFY_CONTAINS(cardOf(answer), "[wrong-format]");
        QCOMPARE(answer.causes.front().saveAs, std::string("torch"));
        VERIFY_CONTAINS(cardOf(explained("HeaderTooLarge", sound)), "it read another file");
    }

    void aStaleConfigIsCorrectedAndNoRowIsCut()
    {
        const Shape rows = llamaShapes().at("lm_head.weight");
        const Shapes smaller{{"lm_head.weight", {4, rows[1]}}, {"model.embed_tokens.weight", {4, rows[1]}}};
        const std::string log = torchError({{"lm_head.weight", rows}, {"model.embed_tokens.weight", rows}}, smaller);

        const CheckpointPtr stale = openCheckpoint(freshModel(configWith("vocab_size", "4")));
        VERIFY_CONTAINS(cardOf(explained(log, stale)), "[config-mismatch]");
        QCOMPARE(fixed(log, stale)->config()->integer("vocab_size"), static_cast<std::int64_t>(rows[0]));
        QVERIFY(explained(log, checkpointOf(llamaShapes())).causes.at(0).fixes.empty());
    }

    void newerRopeIsBlamedOnlyWhereItWouldDoHarm()
    {
        const auto withRope = [&](const char* rope) {
            return openCheckpoint(freshModel(configWith("rope_parameters", rope)));
        };
        const CheckpointPtr scaled = withRope(R"({"rope_theta": 500000.0, "rope_type": "linear", "factor": 2.0})");
        VERIFY_CONTAINS(cardOf(explained("It writes nonsense.", scaled)), "[loader-too-old]");
        const CheckpointPtr older = fixed("It writes nonsense.", scaled);
        QCOMPARE(older->config()->number("rope_theta"), 500000.0);
        QCOMPARE(older->config()->keys("rope_scaling"), (Names{"factor", "rope_type"}));

        QCOMPARE(cardOf(explained("ZeroDivisionError: division by zero", scaled)), std::string("none"));
        QCOMPARE(
            cardOf(explained("It writes nonsense.", withRope(R"({"rope_theta": 10000.0, "rope_type": "default"})"))),
            std::string("none"));
    }

    void tokenizerFieldsGetTheirOlderSpelling()
    {
        const Path folder = freshModel();
        writeFile(folder / "tokenizer_config.json",
                  R"({"extra_special_tokens": ["<a>"], "tokenizer_class": "TokenizersBackend"})");
        const CheckpointPtr older = fixed(
            "Tokenizer class TokenizersBackend does not exist or is not currently imported", openCheckpoint(folder));
        const Config& config = *older->config("tokenizer_config.json");
        QCOMPARE(config.strings("additional_special_tokens"), Names{"<a>"});
        QVERIFY(!config.has("extra_special_tokens") && config.string("tokenizer_class") == "PreTrainedTokenizerFast");
    }

    void aTooOldLoaderIsToldTheVersion()
    {
        const CheckpointPtr model = openCheckpoint(freshModel(configWith("transformers_version", "\"5.1.0\"")));
        VERIFY_CONTAINS(
            cardOf(explained("has model type `llama` but Transformers does not recognize this architecture", model)),
            "transformers 5.1.0");
    }

    void onlyUnusedFieldsOfAnAdapterAreRemoved()
    {
        const Path folder = m_scratch / "adapter";
        writeFile(folder / "adapter_model.safetensors", safetensorsOf({{"base_model.model.q.lora_A.weight", {2, 8}},
                                                                       {"base_model.model.q.lora_B.weight", {8, 2}}}));
        writeFile(folder / "adapter_config.json",
                  R"({"peft_type": "LORA", "r": 2, "eva_config": null, "use_dora": true})");
        const std::string log = "TypeError: LoraConfig.__init__() got an unexpected keyword argument ";
        const CheckpointPtr adapter = openCheckpoint(folder);
        QCOMPARE(fixed(log + "'eva_config'", adapter)->config("adapter_config.json")->keys(""),
                 (Names{"peft_type", "r", "use_dora"}));
        QVERIFY(explained(log + "'use_dora'", adapter).recipe().empty());
        VERIFY_CONTAINS(cardOf(explained("m does not appear to have a file named config.json", adapter)),
                        "[adapter-only]");
    }

    void namesTheGpuCountsThatDivide()
    {
        VERIFY_CONTAINS(
            cardOf(explained("Total number of attention heads (12) must be divisible by tensor parallel size (8)",
                             nullptr)),
            "1, 2, 3, 4, 6 or 12");

        const std::string config = R"({"model_type": "llama", "num_attention_heads": 4, "hidden_size": 512})";
        const Path folder =
            writeModel(m_scratch / "groups", {{"model.layers.0.mlp.down_proj.weight", {512, 768}}}, 1, config);
        const CheckpointPtr packed = applyRecipe({quantizeStep({.scheme = "awq"})}, openCheckpoint(folder)).checkpoint;
        VERIFY_CONTAINS(cardOf(explained("The input size is not aligned with the quantized weight shape", packed)),
                        "size of 1 or 2,");
    }

    void convolutionsArePermutedInEveryLayer()
    {
        const CheckpointPtr file = checkpointOf({{"l.0.conv.weight", {8, 3, 5, 5}}, {"l.1.conv.weight", {8, 8, 5, 5}}});
        const std::string log =
            "Expected shape (8, 5, 5, 3) but received shape (8, 3, 5, 5) for parameter l.0.conv.weight";
        QCOMPARE(fixed(log, file)->find("l.1.conv.weight")->shape, (Shape{8, 5, 5, 8}));
    }

    void axesOfSizeOneAreRemovedOrAdded_data()
    {
        QTest::addColumn<Shape>("stored");
        QTest::addColumn<Shape>("wanted");
        QTest::newRow("a convolution for a Linear") << Shape{8, 4, 1, 1} << Shape{8, 4};
        QTest::newRow("a Linear for a convolution") << Shape{8, 4} << Shape{8, 4, 1, 1};
        QTest::newRow("a scalar") << Shape{1} << Shape{};
        QTest::newRow("both") << Shape{1, 8} << Shape{8, 1, 1};
    }

    void axesOfSizeOneAreRemovedOrAdded()
    {
        QFETCH(const Shape, stored);
        QFETCH(const Shape, wanted);
        const std::string log =
            fmt::format("size mismatch for proj.weight: copying a param with shape torch.Size([{}]) "
                        "from checkpoint, the shape in current model is torch.Size([{}]).",
                        fmt::join(stored, ", "), fmt::join(wanted, ", "));
        QCOMPARE(fixed(log, checkpointOf({{"proj.weight", stored}}))->find("proj.weight")->shape, wanted);
    }

    void aStoredTiedHeadIsLeftOut()
    {
        const CheckpointPtr both = openCheckpoint(freshModel(llamaConfig(2, /*tied=*/true)));
        const std::string log = "param = params_dict[name]\nKeyError: 'lm_head.weight'";
        VERIFY_CONTAINS(cardOf(explained(log, both)), "[tied]");
        VERIFY_CONTAINS(recipeJson(explained(log, both).recipe()), "\"tie\"");
    }

    void visionModelsGetTheirOlderNames()
    {
        const Shapes shapes{
            {"model.language_model.norm.weight", {2}}, {"model.vision_tower.w", {2}}, {"lm_head.weight", {2, 2}}};
        const std::string log = "vllm\nKeyError: 'language_model.layers.0.w'";
        QCOMPARE(namesOf(*fixed(log, checkpointOf(shapes, R"({"model_type": "llava"})"))),
                 (Names{"language_model.lm_head.weight", "language_model.model.norm.weight", "vision_tower.w"}));
        QVERIFY(explained(log, checkpointOf(shapes, R"({"model_type": "qwen3_vl"})")).recipe().empty());
    }

    void llamaCppsExpertsAreStacked()
    {
        Shapes shapes;
        for (const char* name : {"gate.0", "gate.1", "up.0", "up.1", "down.0", "down.1"}) {
            shapes[std::string("blk.0.ffn_") + name + ".weight"] = {4, 2};
        }
        const CheckpointPtr stacked = fixed("missing tensor 'blk.0.ffn_down_exps.weight'", checkpointOf(shapes));
        QCOMPARE(stacked->find("blk.0.ffn_down_exps.weight")->shape, (Shape{2, 4, 2}));
    }

    void aModelWrappedTwiceGetsNoRename()
    {
        const Explanation answer =
            explained("Found missing adapter keys: ['base_model.model.base_model.model.q.lora_A.default.weight']",
                      checkpointOf({{"base_model.model.q.lora_A.weight", {2, 8}}}));
        VERIFY_CONTAINS(cardOf(answer), "[wrapped-twice]");
        QVERIFY(answer.renames.empty() && answer.recipe().empty());
    }

    void aTracebackTellsWhichFormatTheScriptReads()
    {
        const std::string log = "  File \"serialization.py\", line 9, in _legacy_load\nZeroDivisionError: by zero";
        const Path folder = freshModel();
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(folder / "model.safetensors"))), "[wrong-format]");
        QCOMPARE(cardOf(explained(log, nullptr)), std::string("none"));
    }

    void aBareFailureIsExplainedByWhatTheFileIs()
    {
        const CheckpointPtr denoiser = checkpointOf(pairsNamed({"double_blocks.0.weight"}));
        VERIFY_CONTAINS(cardOf(explained("llama_model_loader: failed to load model", denoiser)), "[wrong-component]");
    }

    void aSoundTokenizerIsNotCalledAbsent()
    {
        const std::string log = "OSError: Can't load tokenizer for 'model'";
        const Path folder = freshModel();
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(folder))), "[tokenizer-mismatch]");
        writeFile(folder / "vocab.txt", "a\nb\n");
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(folder))), "[loader-too-old]");
    }

    void aFileThatIsThereWasSoughtElsewhere()
    {
        const Path folder = freshModel();
        const std::string log = "FileNotFoundError: No such file or directory: '--model/model.safetensors'";
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(folder))), "[script]");

        std::filesystem::rename(folder / "model.safetensors", folder / "model.fp16.safetensors");
        VERIFY_CONTAINS(cardOf(explained("Error no file named x found in directory y", openCheckpoint(folder))),
                        "variant=\"fp16\"");
    }

    void aFolderWithTheTrainersStateIsFitToResumeFrom()
    {
        const std::string log = "ValueError: Can't find a valid checkpoint at checkpoint-5";
        const Path folder = freshModel();
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(folder))), "[script]");
        writeFile(folder / "trainer_state.json", "{}");
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(folder))), "[loader-too-old]");
    }

    void aSoundGgufPutsTheBlameOnItsLoader()
    {
        const Path file = writeGguf(m_scratch / "m.gguf", {{"weight", noise({4, 8}, "weight")}});
        const char* log = "Error loading model. (Exit code: 6)";
        VERIFY_CONTAINS(cardOf(explained(log, openCheckpoint(file))), "[loader-too-old]");
        QCOMPARE(cardOf(explained(log, nullptr)), std::string("none"));
    }

    void theDictionaryAroundTheWeightsIsTheCauseOfTheirOtherNames()
    {
        Checkpoint file = *checkpointOf(pairsNamed({"netG.a.weight", "netG.b.weight"}));
        file.sections = {"netG"};
        const auto nested = std::make_shared<const Checkpoint>(std::move(file));
        const char* log = "Missing key(s) in state_dict: \"a.weight\", \"b.weight\",";
        VERIFY_CONTAINS(cardOf(explained(log, nested)), "[nested]");
        QCOMPARE(namesOf(*fixed(log, nested)), (Names{"a.weight", "b.weight"}));
    }

    void peftsPrefixInsideAKeyIsRemovedFromKeysThatWereNotPasted()
    {
        const CheckpointPtr lora = checkpointOf(pairsNamed(
            {"transformer.base_model.model.a.lora_A.weight", "transformer.base_model.model.b.lora_A.weight"}));
        QCOMPARE(namesOf(*fixed("lora key not loaded: transformer.base_model.model.b.lora_A.weight", lora)),
                 (Names{"transformer.a.lora_A.weight", "transformer.b.lora_A.weight"}));
    }

    void aClassLosesTheNameOfItsWrapper()
    {
        const CheckpointPtr model =
            openCheckpoint(freshModel(configWith("architectures", R"(["FSDPLlamaForCausalLM"])")));
        const char* log = "'FSDPLlamaForCausalLM' is not a registered model in the Transformers library";
        VERIFY_CONTAINS(fixed(log, model)->config()->bytes(), "\"LlamaForCausalLM");
    }

    void anUnknownCauseSaysWhatWasRuledOut()
    {
        const Explanation answer = explained("ZeroDivisionError", openCheckpoint(freshModel()));
        QVERIFY(answer.causes.empty());
        VERIFY_CONTAINS(join(answer.ruledOut, " "), "cut off");
        VERIFY_CONTAINS(join(answer.wouldSettle, " "), "NaN");
        QVERIFY(explained("ZeroDivisionError", nullptr).ruledOut.empty());
    }
};

REGISTER_TEST(DiagnosisTest)

} // namespace shardwright::test

#include "diagnosis_test.moc"
