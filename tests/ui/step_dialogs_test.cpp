#include "shardwright/analysis/summary.h"
#include "support/driver.h"
#include "support/numbers.h"
#include "ui/dialogs/step_dialogs.h"

#include <QComboBox>

namespace shardwright::test {

/// Each step's dialog is filled in and applied as a user would, and its result is checked.
class StepDialogsTest : public QObject {
    Q_OBJECT

    using Fields = std::vector<std::pair<QString, std::string>>;

    static CheckpointPtr apply(Driver& user, const QString& op, const Fields& fields = {})
    {
        user.trigger(op);
        for (const auto& [name, text] : fields) {
            user.type(name, QString::fromStdString(text));
        }
        user.click("apply");
        return user.document().current();
    }

    static void openArrays(Driver& user, const Arrays& arrays, const std::string& config = {})
    {
        user.open({writeArrays(user.scratch() / "model", arrays, config)});
    }

    static Path writeKohya(const Path& folder)
    {
        return writeArrays(folder, {{"lora_unet_l_q.lora_down.weight", {{1, 2}, {3, 4}}},
                                    {"lora_unet_l_q.lora_up.weight", {{2, 1}, {1, 2}}},
                                    {"lora_unet_l_q.alpha", {{}, {1}}}});
    }

private Q_SLOTS:
    void cancellingAnyOfThemChangesNothing()
    {
        Driver user;
        openArrays(user, wideLlama(), wideLlamaConfig());
        for (const StepType* step : ui::stepsWithDialog()) {
            user.trigger(QString::fromStdString(step->op));
            user.click("cancel");
        }
        QVERIFY(user.document().steps().empty());
        user.trigger("tie");
        user.type("match", "q_proj");
        VERIFY_CONTAINS(user.textIn("status"), "**.q_proj.**");
    }

    void aFieldThatSelectsTensorsTakesAFilter()
    {
        Driver user;
        openArrays(user, {{"fc.weight", {{2}, {1, 2}}},
                          {"head.fc.weight", {{2}, {1, 2}}},
                          {"head.fc.bias", {{1}, {1}}},
                          {"norm.weight", {{1}, {1}}}});
        const CheckpointPtr cast = apply(user, "cast", {{"match", "head params>1"}});
        QVERIFY(cast->find("head.fc.weight")->dtype != cast->find("fc.weight")->dtype);
        QVERIFY(cast->find("head.fc.bias")->dtype == cast->find("fc.weight")->dtype);

        QCOMPARE(namesOf(*apply(user, "drop", {{"patterns", "fc.weight"}})),
                 (Names{"head.fc.bias", "head.fc.weight", "norm.weight"}));
        QCOMPARE(namesOf(*apply(user, "keep", {{"patterns", "weight -norm"}})), Names{"head.fc.weight"});
    }

    void aFilterInAnEditTakesNoNeighbours()
    {
        Driver user;
        Arrays arrays;
        for (const char* name : {"ema model.w", "model.ema_decay", "-1.w", "layers.1.w", "layers.10.w"}) {
            arrays[name] = {{1}, {1}};
        }
        openArrays(user, arrays);
        for (const char* typed : {"ema model.**", "-1.**", "layers.1"}) {
            apply(user, "drop", {{"patterns", typed}});
        }
        QCOMPARE(namesOf(*user.document().current()), (Names{"layers.10.w", "model.ema_decay"}));
    }

    void tieAndUntie()
    {
        Driver user;
        Arrays arrays = wideLlama();
        arrays["lm_head.weight"] = arrays["model.embed_tokens.weight"];
        openArrays(user, arrays, wideLlamaConfig());
        QCOMPARE(apply(user, "tie")->config()->boolean("tie_word_embeddings"), std::optional(true));
        const CheckpointPtr untied = apply(user, "untie");
        QCOMPARE(untied->config()->boolean("tie_word_embeddings"), std::optional(false));
        QVERIFY(valuesOf(*untied, "lm_head.weight") == arrays["lm_head.weight"].values);
    }

    void castWithAnException()
    {
        Driver user;
        openArrays(user, {{"a.weight", {{1}, {1.001F}}}, {"norm.weight", {{1}, {1.001F}}}});
        const CheckpointPtr result = apply(user, "cast", {{"skip", "norm.*"}});
        QCOMPARE(valuesOf(*result, "a.weight"), Floats{1});
        QCOMPARE(valuesOf(*result, "norm.weight"), Floats{1.001F});
    }

    void quantizeAndDequantize()
    {
        Driver user;
        const std::string name = "model.layers.0.mlp.up_proj.weight";
        openArrays(user, wideLlama(), wideLlamaConfig());
        user.trigger("quantize");
        user.find<QComboBox>("scheme")->setCurrentText("fp8");
        user.settle();
        VERIFY_CONTAINS(user.textIn("warnings"), "transformers 5");
        user.click("apply");
        QCOMPARE(summarize(*user.document().current()).quantization, Names{"fp8"});
        const CheckpointPtr plain = apply(user, "dequantize");
        QCOMPARE(summarize(*plain).quantization, Names());
        QVERIFY(relativeError(wideLlama().at(name).values, valuesOf(*plain, name)) < 0.04);
    }

    void fuseAndSplit()
    {
        Driver user;
        openArrays(user, {{"l.gate_proj.weight", {{1, 2}, {1, 2}}}, {"l.up_proj.weight", {{2, 2}, {3, 4, 5, 6}}}});
        QCOMPARE(valuesOf(*apply(user, "fuse"), "l.gate_up_proj.weight"), (Floats{1, 2, 3, 4, 5, 6}));
        QCOMPARE(valuesOf(*apply(user, "split", {{"sizes", "2, 1"}}), "l.up_proj.weight"), (Floats{5, 6}));
    }

    void stackAndUnstack()
    {
        Driver user;
        openArrays(user, {{"l.experts.0.w1.weight", {{1, 2}, {1, 2}}}, {"l.experts.1.w1.weight", {{1, 2}, {3, 4}}}});
        QCOMPARE(valuesOf(*apply(user, "stack"), "l.switch_mlp.w1.weight"), (Floats{1, 2, 3, 4}));
        QCOMPARE(valuesOf(*apply(user, "unstack"), "l.experts.1.w1.weight"), (Floats{3, 4}));
    }

    void transpose()
    {
        Driver user;
        openArrays(user, {{"h.c_fc.weight", {{2, 3}, {1, 2, 3, 4, 5, 6}}}});
        QCOMPARE(valuesOf(*apply(user, "transpose"), "h.c_fc.weight"), (Floats{1, 4, 2, 5, 3, 6}));
    }

    void squeezeAndUnsqueeze()
    {
        Driver user;
        openArrays(user, {{"a.proj_in.weight", {{2, 1, 1, 1}, {1, 2}}}});
        QCOMPARE(apply(user, "squeeze", {{"match", "**"}, {"axes", "2, 3"}})->find("a.proj_in.weight")->shape.value(),
                 (Shape{2, 1}));
        QCOMPARE(apply(user, "unsqueeze", {{"match", "**"}, {"axes", "0"}})->find("a.proj_in.weight")->shape.value(),
                 (Shape{1, 2, 1}));
    }

    void fold()
    {
        Driver user;
        openArrays(user, {{"a.weight_orig", {{2}, {1, 2}}}, {"a.weight_mask", {{2}, {0, 1}}}});
        QCOMPARE(valuesOf(*apply(user, "fold"), "a.weight"), (Floats{0, 2}));
    }

    void resize()
    {
        Driver user;
        openArrays(user, {{"model.embed_tokens.weight", {{2, 1}, {1, 3}}}}, R"({"vocab_size": 2})");
        const CheckpointPtr result = apply(user, "resize", {{"rows", "3"}});
        QCOMPARE(valuesOf(*result, "model.embed_tokens.weight"), (Floats{1, 3, 2}));
        QCOMPARE(result->config()->integer("vocab_size").value(), 3);
    }

    void graft()
    {
        Driver user;
        const Path donor = writeArrays(user.scratch() / "donor", {{"a", {{1}, {7}}}, {"b", {{1}, {8}}}});
        openArrays(user, {{"a", {{1}, {1}}}, {"b", {{1}, {2}}}});
        const CheckpointPtr result = apply(user, "graft", {{"source", donor}, {"match", "b"}});
        QCOMPARE(valuesOf(*result, "a"), Floats{1});
        QCOMPARE(valuesOf(*result, "b"), Floats{8});
    }

    void mergeLora()
    {
        Driver user;
        openArrays(user, {{"l.q.weight", {{2, 2}, {1, 0, 0, 1}}}});
        const CheckpointPtr result =
            apply(user, "merge-lora", {{"adapter", writeKohya(user.scratch() / "lora")}, {"scale", "0.5"}});
        QCOMPARE(valuesOf(*result, "l.q.weight"), (Floats{2.5, 2, 3, 5}));
    }

    void loraToPeft()
    {
        Driver user;
        const Path base = writeModel(user.scratch() / "base", {{"l.q.weight", {2, 2}}});
        user.open({writeKohya(user.scratch() / "lora")});
        const CheckpointPtr result = apply(user, "lora-to-peft", {{"base", base}});
        QCOMPARE(valuesOf(*result, "base_model.model.l.q.lora_A.weight"), (Floats{3, 4}));
        QCOMPARE(result->config("adapter_config.json")->integer("r").value(), 1);
    }

    void setConfigAndMetadata()
    {
        Driver user;
        openArrays(user, {{"a", {{1}, {1}}}}, R"({"text_config": {"size": 1}})");
        const CheckpointPtr configured = apply(user, "set-config", {{"key", "text_config.size"}, {"value", "2"}});
        QCOMPARE(configured->config()->integer("text_config.size").value(), 2);
        const CheckpointPtr described = apply(user, "set-metadata", {{"key", "author"}, {"value", "me"}});
        QCOMPARE(described->metadata.back().key + "=" + described->metadata.back().value, std::string("author=me"));
    }
};

REGISTER_TEST(StepDialogsTest)

} // namespace shardwright::test

#include "step_dialogs_test.moc"
