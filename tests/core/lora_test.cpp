#include "shardwright/edit/lora.h"
#include "support/stored.h"

#include <cmath>

namespace shardwright::test {

/// The base weight is [[1, 0], [0, 1]], and B·A is [[3, 4], [6, 8]] at rank 2.
class LoraTest : public QObject {
    Q_OBJECT

    static Array down() { return {{2, 2}, {3, 4, 0, 0}}; }
    static Array up() { return {{2, 2}, {1, 0, 2, 0}}; }
    static Arrays pair()
    {
        return {{"base_model.model.l.q_proj.lora_A.weight", down()}, {"base_model.model.l.q_proj.lora_B.weight", up()}};
    }

    static Arrays kohya()
    {
        return {{"lora_unet_l_q_proj.lora_down.weight", down()},
                {"lora_unet_l_q_proj.lora_up.weight", up()},
                {"lora_unet_l_q_proj.alpha", {{}, {1}}}};
    }

    Path adapterOf(const Arrays& arrays, const std::string& config)
    {
        const Path folder = writeArrays(m_scratch / std::to_string(m_count++), arrays);
        std::filesystem::rename(folder / "model.safetensors", folder / "adapter_model.safetensors");
        return config.empty() ? folder : writeFile(folder / "adapter_config.json", config).parent_path();
    }

    Floats merged(const Path& adapter, const std::string& name = "l.q_proj.weight", double scale = 1) const
    {
        return valuesOf(*mergeLoraStep(adapter, scale)->apply(*openCheckpoint(m_base), {}).checkpoint, name);
    }

    Scratch m_scratch;
    int m_count = 0;
    Path m_base = writeArrays(m_scratch / "base",
                              {{"l.q_proj.weight", {{2, 2}, {1, 0, 0, 1}}}, {"score.weight", {{1, 2}, {0, 0}}}});

private Q_SLOTS:
    void followsPeftsScales()
    {
        QCOMPARE(merged(adapterOf(pair(), R"({"lora_alpha": 4})")), (Floats{7, 8, 12, 17}));
        QCOMPARE(merged(adapterOf(pair(), R"({"lora_alpha": 4})"), "l.q_proj.weight", -0.5), (Floats{-2, -4, -6, -7}));
        QCOMPARE(merged(adapterOf(pair(), R"({"lora_alpha": 4, "alpha_pattern": {"q_proj": 2}})")),
                 (Floats{4, 4, 6, 9}));
        QCOMPARE(merged(adapterOf(pair(), R"({"lora_alpha": 2, "fan_in_fan_out": true})")), (Floats{4, 6, 4, 9}));
        QCOMPARE(merged(adapterOf(pair(), R"({"lora_alpha": 2, "use_rslora": true})"))[1], 4 * std::sqrt(2.0F));
    }

    void doraGivesEachRowItsMagnitude()
    {
        Arrays arrays = pair();
        arrays["base_model.model.l.q_proj.lora_magnitude_vector"] = {{2},
                                                                     {std::sqrt(32.0F) / 4, std::sqrt(117.0F) / 3}};
        QVERIFY(relativeError({1, 1, 2, 3}, merged(adapterOf(arrays, R"({"lora_alpha": 2, "use_dora": true})"))) <
                1e-6);
    }

    void openClipsPackedAttentionTakesEachProjection()
    {
        const std::string block = "conditioner.embedders.1.model.transformer.resblocks.0.";
        const Path base = writeArrays(m_scratch / "sdxl", {{block + "attn.in_proj_weight", {{6, 2}, Floats(12, 1)}},
                                                           {block + "attn.out_proj.weight", {{2, 2}, Floats(4, 0)}},
                                                           {block + "mlp.c_proj.weight", {{2, 2}, Floats(4, 0)}}});
        Arrays arrays;
        for (const std::string part : {"self_attn_q_proj", "self_attn_v_proj", "mlp_fc2"}) {
            const std::string module = "lora_te2_text_model_encoder_layers_0_" + part;
            arrays[module + ".lora_down.weight"] = down();
            arrays[module + ".lora_up.weight"] = up();
            arrays[module + ".alpha"] = {{}, {part == "self_attn_v_proj" ? 4.0F : 2.0F}};
        }
        const CheckpointPtr result =
            mergeLoraStep(adapterOf(arrays, ""), 1)->apply(*openCheckpoint(base), {}).checkpoint;
        QCOMPARE(valuesOf(*result, block + "attn.in_proj_weight"), (Floats{4, 5, 7, 9, 1, 1, 1, 1, 7, 9, 13, 17}));
        QCOMPARE(valuesOf(*result, block + "mlp.c_proj.weight"), (Floats{3, 4, 6, 8}));
    }

    void aDivergedAdapterIsNotMerged()
    {
        Arrays arrays = pair();
        arrays["base_model.model.l.q_proj.lora_B.weight"] = {{2, 2}, {1, 0, std::nanf(""), 0}};
        VERIFY_REFUSED(merged(adapterOf(arrays, R"({"lora_alpha": 2})")), "NaN or infinite values");
    }

    void aMergeThatOverflowsF16IsRefused()
    {
        const CheckpointPtr half = edited(openCheckpoint(m_base), "{'op': 'cast', 'dtype': 'F16'}");
        const StepPtr merge = mergeLoraStep(adapterOf(pair(), R"({"lora_alpha": 2})"), 10000);
        VERIFY_REFUSED(valuesOf(*merge->apply(*half, {}).checkpoint, "l.q_proj.weight"), "too large for F16");
    }

    void savedModulesReplace()
    {
        Arrays arrays = pair();
        arrays["base_model.model.score.weight"] = {{1, 2}, {5, 6}};
        QCOMPARE(merged(adapterOf(arrays, R"({"modules_to_save": ["score"]})"), "score.weight"), (Floats{5, 6}));
    }

    void kohyasAlphaSurvivesConversion()
    {
        const Path adapter = adapterOf(kohya(), "");
        QCOMPARE(merged(adapter), (Floats{2.5, 2, 3, 5}));
        const CheckpointPtr peft =
            saved(edited(openCheckpoint(adapter), "{'op': 'lora-to-peft', 'base': '" + m_base.generic_string() + "'}"),
                  {.target = m_scratch / "peft"});
        QCOMPARE(namesOf(*peft), namesOf(*openCheckpoint(adapterOf(pair(), ""))));
        QCOMPARE(merged(m_scratch / "peft"), (Floats{2.5, 2, 3, 5}));
    }

    void theMergedModelHasTheAdaptersTokenizerAndNoAdapter()
    {
        const Path adapter = adapterOf(pair(), R"({"lora_alpha": 4})");
        writeFile(adapter / "tokenizer.json", R"({"added": 1})");
        const Path both = m_scratch / "both";
        for (const Path& folder : {adapter, m_base}) {
            for (const auto& [name, bytes] : snapshot(folder)) {
                writeFile(both / name, bytes);
            }
        }
        writeFile(both / "tokenizer.json", "{}");
        const CheckpointPtr result =
            edited(openCheckpoint(both), "{'op': 'merge-lora', 'adapter': '" + adapter.generic_string() + "'}");
        VERIFY_REFUSED(saved(result, {.inPlace = true}), "apply that adapter on top");
        saved(result, {.target = m_scratch / "merged"});
        QCOMPARE(snapshot(m_scratch / "merged").size(), 2U);
        QCOMPARE(readFile(m_scratch / "merged/tokenizer.json"), std::string(R"({"added": 1})"));
    }

    void leavingPeftsNamesWarnsOfTheLostAlpha()
    {
        const auto warningsAt = [this](const std::string& alpha) {
            return warningsOf(openCheckpoint(adapterOf(pair(), R"({"r": 2, "lora_alpha": )" + alpha + "}")),
                              "{'op': 'rename', 'from': 'base_model.model.**', 'to': 'transformer.**'}",
                              {.target = m_scratch / ("alpha" + alpha)});
        };
        VERIFY_CONTAINS(warningsAt("8"), "a strength of 4");
        QCOMPARE(warningsAt("2"), std::string());
    }

    void refusesWhatItCannotMerge()
    {
        VERIFY_REFUSED(merged(adapterOf(pair(), R"({"peft_type": "LOHA"})")), "LOHA");
        VERIFY_REFUSED(merged(adapterOf(pair(), R"({"init_lora_weights": "pissa"})")), "pissa");
        VERIFY_REFUSED(merged(adapterOf(pair(), R"({"init_lora_weights": "lora_ga"})")), "lora_ga");
        VERIFY_REFUSED(merged(adapterOf(pair(), R"({"use_new_trick": true})")), "use_new_trick");
        VERIFY_REFUSED(merged(adapterOf({{"other.lora_A.weight", down()}, {"other.lora_B.weight", up()}}, "{}")),
                       "no module other");
        VERIFY_REFUSED(merged(adapterOf({{"score.lora_A.weight", down()}, {"score.lora_B.weight", up()}}, "{}")),
                       "score.weight");
        VERIFY_REFUSED(merged(adapterOf({{"l.q_proj.lora_A.weight", down()}}, "{}")), "l.q_proj");
    }
};

REGISTER_TEST(LoraTest)

} // namespace shardwright::test

#include "lora_test.moc"
