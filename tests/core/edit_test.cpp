#include "shardwright/edit/drop.h"
#include "shardwright/edit/recipe.h"
#include "shardwright/edit/rename.h"
#include "support/fixtures.h"

#include <QJsonDocument>

namespace shardwright::test {

class EditTest : public QObject {
    Q_OBJECT

    static Recipe steps(const std::string& list)
    {
        return parseRecipe(R"({"shardwright_recipe": 1, "steps": [)" + list + "]}", "fix.json");
    }

private Q_SLOTS:
    void renamesAllKeysAtOnceAndSharesTheRest()
    {
        const CheckpointPtr before = checkpointOf(pairsNamed({"l.0", "l.1", "other"}));
        const StepResult result = applyRecipe({renameStep({{"l.{i}", "l.{i+1}"}})}, before);
        QCOMPARE(namesOf(*result.checkpoint), (Names{"l.1", "l.2", "other"}));
        QCOMPARE(result.changedTensors, 2U);
        QCOMPARE(result.checkpoint->find("other"), before->find("other"));
        QCOMPARE(result.checkpoint->find("l.1")->original->name, std::string("l.0"));
    }

    void collisionsArePreviewedAndRefused()
    {
        const CheckpointPtr checkpoint = checkpointOf(pairsNamed({"a", "m.a", "m.b"}));
        const Recipe strip{renameStep({{"m.**", "**"}})};
        const std::vector<KeyChange> changes = previewRecipe(strip, checkpoint);
        QVERIFY(changes.size() == 2 && changes[0].collides && !changes[1].collides);
        VERIFY_REFUSED(applyRecipe(strip, checkpoint), "Step 1 (Rename m.** → **): tensor m.a");
    }

    void aPreviewJoinsItsSteps()
    {
        const auto changes = previewRecipe({renameStep({{"m.**", "**"}}), renameStep({{"a", "c"}}), dropStep({"b"})},
                                           checkpointOf(pairsNamed({"m.a", "m.b"})));
        QVERIFY(changes.size() == 2 && changes[0].tensor->name == "m.a" && changes[0].newName == "c" &&
                !changes[1].newName);
    }

    void matchingNothingIsAnErrorWithAHint()
    {
        const CheckpointPtr llama = checkpointOf(llamaShapes());
        VERIFY_REFUSED(applyRecipe({dropStep({"q_proj"})}, llama), "'**.q_proj.**'");
        VERIFY_REFUSED(applyRecipe({renameStep({{"model.**", "**"}, {"typo.**", "**"}})}, llama), "typo");
        VERIFY_REFUSED(applyRecipe({dropStep({"**"})}, llama), "every tensor");
        QCOMPARE(namesOf(*applyRecipe({keepStep({"absent"}, true)}, llama).checkpoint), namesOf(*llama));
    }

    void moduleNamesInConfigsFollow()
    {
        const CheckpointPtr before =
            checkpointOf(llamaShapes(),
                         R"({"z": "lm_head", "quantization_config": {"ignore": ["lm_head", "down_proj", "re:.*x"]}})");
        const auto after =
            applyRecipe({renameStep({{"**", "text.**"}}), renameStep({{"**.down_proj.*", "**.w2.*"}})}, before)
                .checkpoint;
        QCOMPARE(after->config()->strings("quantization_config.ignore"), (Names{"text.lm_head", "w2", "re:.*x"}));
        QCOMPARE(after->config()->string("z").value(), std::string("lm_head"));
        QCOMPARE(applyRecipe({renameStep({{"**.up_proj.*", "**.w3.*"}})}, before).checkpoint->config()->bytes(),
                 before->config()->bytes());
    }

    void droppingLayersUpdatesTheirCount()
    {
        const CheckpointPtr before =
            checkpointOf(llamaShapes(3), R"({"num_hidden_layers": 3, "layer_types": ["a", "b", "c"]})");
        const StepResult result = applyRecipe({dropStep({"**.layers.1.**"})}, before);
        QCOMPARE(result.checkpoint->config()->integer("num_hidden_layers"), std::optional<std::int64_t>(2));
        QCOMPARE(result.checkpoint->config()->strings("layer_types"), (Names{"a", "c"}));
        VERIFY_CONTAINS(result.notes.at(0), "'model.layers.{i:2}.**' to 'model.layers.{i-1}.**'");
    }

    void namesThatOnlyTheMetadataRecordsFollow()
    {
        const Scratch scratch;
        const CheckpointPtr tied = openCheckpoint(writeFile(
            scratch / "a.safetensors", safetensorsOf(pairsNamed({"embed.w", "x"}), R"({"head.w":"embed.w"})")));
        const CheckpointPtr renamed = applyRecipe({renameStep({{"**", "m.**"}})}, tied).checkpoint;
        QCOMPARE((Names{renamed->metadata[0].key, renamed->metadata[0].value}), (Names{"m.head.w", "m.embed.w"}));
        const StepResult dropped = applyRecipe({dropStep({"embed.w"})}, tied);
        QVERIFY(dropped.checkpoint->metadata.empty() && dropped.checkpoint->ties.empty());
        QCOMPARE(bytesOf(*dropped.checkpoint->find("head.w")), bytesOf(*tied->find("embed.w")));
    }

    void anAdaptersConfigNeverGetsPeftsPrefix()
    {
        Checkpoint adapter = *checkpointOf(pairsNamed({"lm_head.weight"}));
        adapter.configs.emplace_back("adapter_config.json", R"({"modules_to_save": ["lm_head"]})");
        QCOMPARE(renameStep({{"**", "base_model.model.**"}})
                     ->apply(adapter, {})
                     .checkpoint->configs[0]
                     .strings("modules_to_save"),
                 Names{"lm_head"});
    }

    void runsRecipesOfVersion1()
    {
        const Recipe recipe = loadRecipe(FIXTURES "/recipe-v1.json");
        const CheckpointPtr before = checkpointOf(
            pairsNamed({"_orig_mod.a.x_y.gamma", "_orig_mod.a.p_q_r", "_orig_mod.a.inv_freq", "_orig_mod.b"}));
        QCOMPARE(namesOf(*applyRecipe(recipe, before).checkpoint), (Names{"a.p-q-r", "a.x_y.weight"}));
        QCOMPARE(QJsonDocument::fromJson(recipeJson(recipe).c_str()),
                 QJsonDocument::fromJson(readFile(FIXTURES "/recipe-v1.json").c_str()));
    }

    void aBadRecipeNamesItsStep()
    {
        VERIFY_REFUSED(steps(R"({"op": "drop", "match": "a"}, {"op": "renmae"})"), "fix.json: Step 2 (renmae)");
        VERIFY_REFUSED(steps(R"({"op": "drop", "match": "a", "optinal": true})"), "optinal");
        VERIFY_REFUSED(steps(R"({"op": "rename", "form": "a", "to": "b"})"), "\"from\" is missing");
        VERIFY_REFUSED(steps(R"({"op": "keep", "match": 3})"), "wrong type");
        VERIFY_REFUSED(steps("3"), "not a JSON object");
        VERIFY_REFUSED(parseRecipe(R"({"shardwright_recipe": 2, "steps": []})", "r"), "Update Shardwright");
    }
};

REGISTER_TEST(EditTest)

} // namespace shardwright::test

#include "edit_test.moc"
