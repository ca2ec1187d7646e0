#include "core/check/check_base.h"
#include "shardwright/analysis/health.h"
#include "shardwright/open/open.h"
#include "support/explaining.h"
#include "support/stored.h"

namespace shardwright::test {

/// Folders that were saved into twice, and models that were saved with something still on them.
class TwoSavesTest : public QObject {
    Q_OBJECT

    static Diagnosis findingOf(const CheckpointPtr& checkpoint, const std::string& id)
    {
        for (Diagnosis& diagnosis : checkHealth(*checkpoint)) {
            if (diagnosis.finding.id == id) {
                return std::move(diagnosis);
            }
        }
        return {};
    }

    Path llamaFolder()
    {
        Path folder = m_scratch / QTest::currentTestFunction();
        writeFile(folder / "model.safetensors", safetensorsOf(llamaShapes()));
        writeFile(folder / "config.json", llamaConfig());
        return folder;
    }

    static void writeAdapter(const Path& folder, const std::string& settings)
    {
        const std::string module = "model.layers.0.mlp.up_proj";
        const Shape whole = llamaShapes().at(module + ".weight");
        const std::string stored = "base_model.model." + module;
        writeFile(folder / "adapter_model.safetensors", safetensorsOf({{stored + ".lora_A.weight", {2, whole[1]}},
                                                                       {stored + ".lora_B.weight", {whole[0], 2}}}));
        writeFile(folder / "adapter_config.json",
                  withDoubleQuotes("{'peft_type': 'LORA', 'r': 2, 'lora_alpha': 2, 'target_modules': ['up_proj']" +
                                   settings + "}"));
    }

    Scratch m_scratch;

private Q_SLOTS:
    void noFixChoosesBetweenTwoSaves()
    {
        const Path folder = llamaFolder();
        writeFile(folder / "model.safetensors.index.json",
                  R"({"metadata": {}, "weight_map": {"w": "model-00001-of-00001.safetensors"}})");
        VERIFY_CONTAINS(findingOf(openCheckpoint(folder), "shadowed-weights").finding.remedy, "Delete the index");
        VERIFY_CONTAINS(
            cardOf(explained("No such file or directory: model-00001-of-00001.safetensors", openCheckpoint(folder))),
            "left from an earlier save");

        writeFile(folder / "model-00001-of-00001.safetensors", safetensorsOf({{"w", {2}}}));
        const Diagnosis hiding = findingOf(openCheckpoint(folder), "shadowed-weights");
        VERIFY_CONTAINS(hiding.finding.message, "It hides the weights");
        QCOMPARE(hiding.fixLabel, "");
    }

    void aHiddenSaveCountsOnlyIfItsValuesDiffer()
    {
        const Path folder = llamaFolder();
        std::string bytes = readFile(folder / "model.safetensors");
        writeFile(folder / "pytorch_model.bin", bytes);
        QCOMPARE(cardOf(explained("It answers as before training", openCheckpoint(folder))), "none");

        const std::size_t dataStart = bytes.rfind("}}") + 16;
        std::fill(bytes.begin() + static_cast<std::ptrdiff_t>(dataStart), bytes.end(), '\1');
        writeFile(folder / "pytorch_model.bin", bytes);
        VERIFY_CONTAINS(cardOf(explained("It answers as before training", openCheckpoint(folder))), "two saves");
    }

    void anAdapterBesideItsModelMayBeAppliedTwice()
    {
        const Path folder = llamaFolder();
        writeAdapter(folder, "");
        QCOMPARE(findingOf(openCheckpoint(folder), "stray-adapter").finding.severity, Severity::Note);
        VERIFY_CONTAINS(cardOf(explained("It answers worse after merging", openCheckpoint(folder))), "applied twice");
    }

    void aSavedModuleHasToBeThereIfTheBaseHasIt()
    {
        const CheckpointPtr base = openCheckpoint(llamaFolder());
        const auto verdictWith = [&](const std::string& module) {
            writeAdapter(m_scratch / module, ", 'task_type': 'CAUSAL_LM', 'modules_to_save': ['" + module + "']");
            const CheckpointPtr adapter = openCheckpoint(m_scratch / module);
            Examination examination = examine(*adapter);
            examineAgainstBase(examination, *adapter, *base, {});
            return examination.verdict.answer;
        };
        QCOMPARE(verdictWith("embed_tokens"), Verdict::Answer::WillNotLoad);
        QCOMPARE(verdictWith("classifier"), Verdict::Answer::Loads);
    }

    void anAdapterOfATwiceWrappedModelLosesOnePrefix()
    {
        writeAdapter(m_scratch / "once", "");
        const CheckpointPtr once = openCheckpoint(m_scratch / "once");
        QCOMPARE(findingOf(once, "wrapper-prefix").fixLabel, "");
        const CheckpointPtr twice =
            edited(once, "{'op': 'rename', 'rules': [{'from': '**', 'to': 'base_model.model.**'}]}");
        QCOMPARE(namesOf(*applyRecipe(findingOf(twice, "wrapper-prefix").fix, twice).checkpoint), namesOf(*once));
    }

    void thePartsOfAWeightAreFoldedAndNotDropped()
    {
        Shapes shapes = llamaShapes();
        const std::string weight = "model.layers.0.mlp.up_proj.weight";
        shapes[weight + "_orig"] = shapes[weight + "_mask"] = shapes.at(weight);
        shapes.erase(weight);
        const CheckpointPtr pruned = checkpointOf(shapes, llamaConfig());
        VERIFY_CONTAINS(findingOf(pruned, "unexpected-tensor").finding.remedy, "Do not drop");
        const CheckpointPtr folded = applyRecipe(findingOf(pruned, "missing-tensor").fix, pruned).checkpoint;
        QCOMPARE(examine(*folded).verdict.answer, Verdict::Answer::Loads);
    }

    void aParametrizationThatIsNotKnownHasNoFix()
    {
        const Explanation answer =
            explained("Missing key(s) in state_dict: \"fc.weight\".\n"
                      "Unexpected key(s) in state_dict: \"fc.parametrizations.weight.original\".",
                      nullptr);
        VERIFY_CONTAINS(cardOf(answer), "remove_parametrizations");
        QVERIFY(answer.recipe().empty());
    }

    void anUnmergedAdapterIsNotRenamedAway()
    {
        const Explanation answer = explained("model.q_proj.base_layer.weight | UNEXPECTED |\n"
                                             "model.q_proj.lora_A.default.weight | UNEXPECTED |\n"
                                             "model.q_proj.weight | MISSING |\n",
                                             nullptr);
        VERIFY_CONTAINS(cardOf(answer), "merge_and_unload");
        QVERIFY(answer.recipe().empty());
    }

    void aLoraIsNotBlamedForTheKeysOfItsCheckpoint()
    {
        const LoaderLog log =
            readLoaderLog("clip missing: ['clip_l.logit_scale']\nlora key not loaded unet.a.lora.up.weight");
        QVERIFY(log.loader.loadsAdapters);
        QVERIFY(log.missing.keys.empty());
    }
};

REGISTER_TEST(TwoSavesTest)

} // namespace shardwright::test

#include "two_saves_test.moc"
