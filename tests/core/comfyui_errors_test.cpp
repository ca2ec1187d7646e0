#include "shardwright/edit/lora.h"
#include "support/explaining.h"
#include "support/numbers.h"

namespace shardwright::test {

/// Files that ComfyUI refuses or passes over, in the words that it prints.
class ComfyUiErrorsTest : public QObject {
    Q_OBJECT

    static std::string refusalOf(const CheckpointPtr& lora)
    {
        std::string log;
        for (const std::string& name : namesOf(*lora)) {
            log += "lora key not loaded: " + name + "\n";
        }
        return log;
    }

    CheckpointPtr fileOf(const Shapes& shapes)
    {
        return openCheckpoint(
            writeFile(m_scratch / (std::to_string(++m_count) + ".safetensors"), safetensorsOf(shapes)));
    }

    static Shapes vaeUnder(const std::string& prefix)
    {
        return {{prefix + "decoder.conv_in.weight", {2}}, {prefix + "decoder.conv_out.weight", {2}}};
    }

    Scratch m_scratch;
    int m_count = 0;
    const std::string m_noVae = "WARNING: No VAE weights detected, VAE not initalized.";

private Q_SLOTS:
    void aLoraWhoseAttentionAloneIsRefusedNeedsANewerComfyUi()
    {
        Names attention;
        Names all;
        for (const std::string layer : {"diffusion_model.layers.0.", "diffusion_model.layers.1."}) {
            for (const char* factor : {"lora_A.weight", "lora_B.weight"}) {
                attention.push_back(layer + "attention.to_q." + factor);
                all.insert(all.end(), {attention.back(), layer + "feed_forward.w1." + factor});
            }
        }
        const CheckpointPtr ofAttention = checkpointOf(pairsNamed(attention));
        VERIFY_CONTAINS(cardOf(explained(refusalOf(ofAttention), checkpointOf(pairsNamed(all)))), "[loader-too-old]");
        VERIFY_CONTAINS(cardOf(explained(refusalOf(ofAttention), ofAttention)), "[different-architecture]");
    }

    void aLoraGetsNamesThatComfyUiLooksFor_data()
    {
        QTest::addColumn<QString>("down");
        QTest::addColumn<QString>("up");
        QTest::addColumn<QString>("module");
        QTest::newRow("PEFT") << "base_model.model.mid_block.to_q.lora_A.weight"
                              << "base_model.model.mid_block.to_q.lora_B.weight" << "lora_unet_mid_block_to_q";
        QTest::newRow("diffusers") << "unet.mid_block.to_q.lora_A.weight" << "unet.mid_block.to_q.lora_B.weight"
                                   << "lora_unet_mid_block_to_q";
        QTest::newRow("DDP") << "module.base_model.model.transformer_blocks.0.attn.to_q.lora_A.default.weight"
                             << "module.base_model.model.transformer_blocks.0.attn.to_q.lora_B.default.weight"
                             << "transformer.transformer_blocks.0.attn.to_q";
        QTest::newRow("XLabs") << "double_blocks.0.processor.qkv_lora2.down.weight"
                               << "double_blocks.0.processor.qkv_lora2.up.weight"
                               << "diffusion_model.double_blocks.0.txt_attn.qkv";
        QTest::newRow("compiled") << "lora_unet__orig_mod_mid_block_to_q.lora_down.weight"
                                  << "lora_unet__orig_mod_mid_block_to_q.lora_up.weight" << "lora_unet_mid_block_to_q";
    }

    void aLoraGetsNamesThatComfyUiLooksFor()
    {
        QFETCH(const QString, down);
        QFETCH(const QString, up);
        QFETCH(const QString, module);
        const CheckpointPtr lora = fileOf({{down.toStdString(), {2, 8}}, {up.toStdString(), {8, 2}}});
        const CheckpointPtr result = fixed(refusalOf(lora), lora);
        QVERIFY(result->find(module.toStdString() + ".lora_down.weight"));
        QVERIFY(result->find(module.toStdString() + ".lora_up.weight"));
    }

    void aLoraOfAnUnknownPartIsNotRenamed()
    {
        const CheckpointPtr lora = fileOf(
            {{"base_model.model.net.q.lora_A.weight", {2, 8}}, {"base_model.model.net.q.lora_B.weight", {8, 2}}});
        const Explanation answer = explained(refusalOf(lora), lora);
        QVERIFY(answer.recipe().empty());
        QCOMPARE(answer.causes.at(0).furtherStep, "lora-to-comfyui");
    }

    void blocksThatSeveralCodebasesHaveTellNothing()
    {
        const std::string module = "transformer_blocks.0.attn1.to_q";
        const CheckpointPtr lora = fileOf({{module + ".lora_A.weight", {2, 8}}, {module + ".lora_B.weight", {8, 2}}});
        QVERIFY(explained(refusalOf(lora), lora).recipe().empty());
    }

    void aModuleInsideTheModelIsNotTakenForIt()
    {
        const CheckpointPtr model = fileOf({{"embedder.time_text_embed.w", {2}}, {"transformer_blocks.0.w", {2}}});
        QVERIFY(explained("ERROR UNSUPPORTED DIFFUSION MODEL video.safetensors", model).recipe().empty());
    }

    void aLoraThatCouldBeForEitherTowerIsRefused()
    {
        const std::string module = "base_model.model.encoder.layers.0.q";
        const CheckpointPtr lora = fileOf({{module + ".lora_A.weight", {2, 8}}, {module + ".lora_B.weight", {8, 2}}});
        const CheckpointPtr base = fileOf(
            {{"text_model.encoder.layers.0.q.weight", {8, 8}}, {"vision_model.encoder.layers.0.q.weight", {8, 8}}});
        VERIFY_REFUSED(applyRecipe({mergeLoraStep(lora->origin)}, base), "encoder.layers.0.q");
    }

    void diffusersNamesTheClassThatItBuilt()
    {
        const std::string log =
            "ValueError: Cannot load <class 'diffusers.models.unet_2d.UNet2DModel'> from vae because "
            "the following keys are missing: \n conv_in.weight, conv_in.bias.";
        QCOMPARE(readLoaderLog(log).modelClass, "UNet2DModel");
    }

    void whatDiffersInEachBlockIsNoHead()
    {
        const auto blocksWith = [](std::uint64_t rows) {
            return Shapes{{"joint_blocks.0.mod.weight", {rows, 4}},
                          {"joint_blocks.0.mod.bias", {rows}},
                          {"joint_blocks.1.mod.weight", {rows, 4}},
                          {"joint_blocks.1.mod.bias", {rows}}};
        };
        VERIFY_CONTAINS(cardOf(explained(torchError(blocksWith(36), blocksWith(24)), nullptr)),
                        "[different-architecture]");
    }

    void aModelIsNoLora()
    {
        const CheckpointPtr vae = fileOf(vaeUnder(""));
        VERIFY_CONTAINS(cardOf(explained(refusalOf(vae), vae)), "is no LoRA, but a VAE");
    }

    void aPrefixThatHidesAPartIsRemoved()
    {
        QCOMPARE(namesOf(*fixed(m_noVae, fileOf(vaeUnder("first_stage_model.")))), namesOf(*fileOf(vaeUnder(""))));

        const std::string log = "ERROR UNSUPPORTED DIFFUSION MODEL flux.safetensors";
        QCOMPARE(namesOf(*fixed(log, fileOf({{"transformer.double_blocks.0.w", {2}}}))), Names{"double_blocks.0.w"});
        VERIFY_CONTAINS(cardOf(explained(log, fileOf({{"model.diffusion_model.double_blocks.0.w", {2}}}))),
                        "[loader-too-old]");
    }

    void theVaeIsTakenOutOfAWholeCheckpoint()
    {
        Shapes whole = vaeUnder("first_stage_model.");
        whole.insert({{"model.diffusion_model.out.weight", {2}}, {"cond_stage_model.w", {2}}});
        QCOMPARE(namesOf(*fixed(m_noVae, fileOf(whole))), namesOf(*fileOf(vaeUnder(""))));
    }

    void aWarningOfTheWrongNodeIsNoWrongPath()
    {
        const std::string log = "Warning, This is not a checkpoint file, trying to load it as a diffusion model only.\n"
                                "RuntimeError: ERROR: Could not detect model type of: checkpoints/a.safetensors";
        VERIFY_CONTAINS(cardOf(explained(log, fileOf(vaeUnder("")))), "[wrong-component]");
    }

    void aHarmlessKeyIsNoCauseBesideAnError()
    {
        const std::string log = "clip missing: ['text_projection.weight']\ntorch.OutOfMemoryError: CUDA out of memory.";
        QCOMPARE(explained(log, nullptr).causes.size(), 1U);
    }

    void aMisleadingExtensionIsToBeChanged()
    {
        const CheckpointPtr file = openCheckpoint(writeFile(m_scratch / "vae.pt", safetensorsOf(vaeUnder(""))));
        VERIFY_CONTAINS(cardOf(explained("_pickle.UnpicklingError: invalid load key, 'x'.", file)),
                        "change it to .safetensors");
    }
};

REGISTER_TEST(ComfyUiErrorsTest)

} // namespace shardwright::test

#include "comfyui_errors_test.moc"
