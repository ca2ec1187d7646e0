#include "shardwright/analysis/health.h"
#include "shardwright/analysis/statistics.h"
#include "shardwright/analysis/summary.h"
#include "shardwright/quant/quantized.h"
#include "support/stored.h"

#include <QJsonDocument>
#include <QJsonObject>

#include <numeric>

namespace shardwright::test {

/// A weight is decoded only when its config, its metadata and all its parts are accounted for.
class ForeignQuantizationTest : public QObject {
    Q_OBJECT

    static constexpr auto dequantize = "{'op': 'dequantize', 'dtype': 'F32'}";

    static StoredTensors scaledIntegers(const StoredTensors& more = {})
    {
        StoredTensors tensors{{"a.weight", filled("I8", {2, 8}, "\3")},
                              {"a.weight_scale", storedFloats({2, 1}, {1, 2})}};
        tensors.insert(more.begin(), more.end());
        return tensors;
    }

    static StoredTensors gptq()
    {
        return {{"a.qweight", filled("I32", {1, 8}, "1234")},
                {"a.qzeros", filled("I32", {1, 1}, "wwww")},
                {"a.scales", storedFloats({1, 8}, Floats(8, 1))}};
    }

    /// The metadata that gives the module `a` this description.
    static std::string comfyMetadata(const std::string& description)
    {
        const QString layers = QString::fromStdString(withDoubleQuotes("{'layers': {'a': " + description + "}}"));
        return QJsonDocument(QJsonObject{{"_quantization_metadata", layers}}).toJson().toStdString();
    }

    CheckpointPtr modelOf(const StoredTensors& tensors, const std::string& settings = {},
                          const std::string& metadata = "{}")
    {
        const Path folder = m_scratch / std::to_string(m_count++);
        writeStored(folder / "model.safetensors", tensors, metadata);
        if (!settings.empty()) {
            writeFile(folder / "config.json", withDoubleQuotes("{'quantization_config': " + settings + "}"));
        }
        return openCheckpoint(folder);
    }

    SaveOptions newPlace() { return {.target = m_scratch / std::to_string(m_count++)}; }

    Scratch m_scratch;
    int m_count = 0;

private Q_SLOTS:
    void gpt2sConv1dIsTurnedBack()
    {
        const Path folder = m_scratch / "gpt2";
        writeStored(folder / "model.safetensors", {{"h.0.mlp.c_fc.weight", {"I8", {3, 2}, "\1\2\3\4\5\6"}},
                                                   {"h.0.mlp.c_fc.SCB", storedFloats({3}, Floats(3, 127))}});
        writeFile(folder / "config.json", R"({"model_type": "gpt2"})");
        const CheckpointPtr plain = edited(openCheckpoint(folder), dequantize);
        QCOMPARE(plain->find("h.0.mlp.c_fc.weight")->shape, (Shape{2, 3}));
        QCOMPARE(valuesOf(*plain, "h.0.mlp.c_fc.weight"), (Floats{1, 3, 5, 2, 4, 6}));
    }

    void twoGptqConfigsHaveToAgree()
    {
        const Path folder = modelOf(gptq(), "{'quant_method': 'gptq', 'checkpoint_format': 'gptq'}")->folder;
        writeFile(folder / "quantize_config.json", R"({"checkpoint_format": "gptq_v2"})");
        VERIFY_REFUSED(edited(openCheckpoint(folder), dequantize), "another gptq_v2");
    }

    void autoGptqIsToldTheNewFileName()
    {
        const Path folder = m_scratch / "autogptq";
        writeStored(folder / "gptq_model-4bit-128g.safetensors", gptq());
        writeFile(folder / "quantize_config.json", R"({"model_file_base_name": "gptq_model-4bit-128g"})");
        const CheckpointPtr copy = saved(openCheckpoint(folder), {.target = m_scratch / "autogptq-copy"});
        QCOMPARE(copy->config("quantize_config.json")->string("model_file_base_name"), "model");
    }

    void aWeightThatComfyUiFoldedGetsItsShapeBack()
    {
        Floats values(64);
        std::iota(values.begin(), values.end(), 0.0F);
        Checkpoint folded = *openCheckpoint(writeGguf(m_scratch / "unet.gguf", {{"conv.weight", {{2, 32}, values}}}));
        folded.metadata.push_back({.key = "comfy.gguf.orig_shape.conv.weight",
                                   .items = std::make_shared<const Names>(Names{"4", "4", "2", "2"})});
        const CheckpointPtr copy =
            saved(std::make_shared<const Checkpoint>(folded), {.target = m_scratch / "unet.safetensors"});
        QCOMPARE(copy->find("conv.weight")->shape, (Shape{4, 4, 2, 2}));
        QCOMPARE(valuesOf(*copy, "conv.weight"), values);
    }

    void aCastLeavesMarkersAndPositions()
    {
        const CheckpointPtr model = modelOf({{"scaled_fp8", filled("F8_E4M3", {2}, "\1")},
                                             {"position_ids", storedFloats({1}, {17})},
                                             {"norm.weight", storedFloats({1}, {1})}});
        const CheckpointPtr cast = edited(model, "{'op': 'cast', 'dtype': 'F8_E5M2'}");
        QCOMPARE(cast->find("scaled_fp8")->dtype, DType::named("F8_E4M3"));
        QCOMPARE(valuesOf(*cast, "position_ids"), Floats{17});
        QCOMPARE(cast->find("norm.weight")->dtype, DType::named("F8_E5M2"));
    }

    void whatIsNotUnderstoodIsNamedAndNotDecoded()
    {
        QCOMPARE(valuesOf(*edited(modelOf(scaledIntegers()), dequantize), "a.weight").back(), 6.0F);
        const std::map<std::string, CheckpointPtr> cases{
            {"pre_quant_scale", modelOf(scaledIntegers({{"a.pre_quant_scale", storedFloats({8}, Floats(8, 2))}}))},
            {"convrot", modelOf(scaledIntegers(
                            {{"a.comfy_quant", storedText("{'format': 'int8_tensorwise', 'convrot': true}")}}))},
            {"new_format", modelOf(scaledIntegers(), {}, comfyMetadata("{'format': 'new_format'}"))},
            {"zero points", modelOf(scaledIntegers({{"a.weight_zero_point", filled("I8", {2, 1}, "\1")}}))},
            {"quark", modelOf(scaledIntegers(), "{'quant_method': 'quark'}")},
            {"marlin", modelOf(gptq(), "{'quant_method': 'gptq', 'checkpoint_format': 'marlin'}")},
            {"8 bits", modelOf(gptq(), "{'quant_method': 'gptq', 'bits': 8}")},
            {"exponents", modelOf({{"a.weight", filled("F8_E4M3", {1, 32}, "8")},
                                   {"a.weight_scale", filled("U8", {1, 1}, "\x7F")}})}};
        for (const auto& [reason, model] : cases) {
            VERIFY_REFUSED(edited(model, dequantize), reason);
            VERIFY_CONTAINS(join(scanValues(model).warnings, " "), reason);
            const std::vector<Diagnosis> found = checkHealth(*model);
            const std::string id = reason == "8 bits" ? "quantization-mismatch" : "undecoded-quantization";
            QVERIFY(std::ranges::any_of(found, [&](const Diagnosis& each) { return each.finding.id == id; }));
            // It can still be renamed and copied, byte for byte.
            const CheckpointPtr copy = saved(edited(model, "{'op': 'rename', 'from': '**', 'to': 'm.**'}"), newPlace());
            QVERIFY(withoutPrefix(contentsOf(*copy), "m.") == contentsOf(*model));
        }
    }

    void floatsAreNeverTakenForCodes()
    {
        QVERIFY(findQuantized(*modelOf({{"attn.W_q", storedFloats({1, 1}, {1})}})).empty());
        QCOMPARE(findQuantized(*modelOf({{"attn.W_q", filled("U8", {1, 1}, "1")}})).size(), 1U);
    }

    void whatGivesTheCodesTheirMeaningIsNotLostInSilence()
    {
        VERIFY_CONTAINS(
            warningsOf(modelOf(scaledIntegers(), {}, comfyMetadata("{}")), "", {.target = m_scratch / "a.pt"}),
            "_quantization_metadata");
        const CheckpointPtr model = modelOf(scaledIntegers({{"b.weight", storedFloats({1}, {1})}}),
                                            "{'quant_method': 'compressed-tensors', 'ignore': ['re:b$']}");
        VERIFY_CONTAINS(warningsOf(model, "{'op': 'rename', 'from': 'b.*', 'to': 'c.*'}", newPlace()), "re:b$");
        QCOMPARE(warningsOf(model, "{'op': 'rename', 'from': 'a.*', 'to': 'c.*'}", newPlace()), std::string());
    }

    void aGuessIsAWarning()
    {
        QCOMPARE(warningsOf(modelOf(gptq(), "{'quant_method': 'gptq'}"), dequantize, newPlace()), std::string());
        VERIFY_CONTAINS(warningsOf(modelOf(gptq()), dequantize, newPlace()), "GPTQ's two formats");
        VERIFY_CONTAINS(warningsOf(modelOf(gptq(), "{'quant_method': 'gptq', 'twist': 3}"), dequantize, newPlace()),
                        "twist");
    }

    void aSchemeIsNotNamedAsItsRelative()
    {
        const auto schemesOf = [this](const StoredTensors& tensors) {
            return summarize(*modelOf(tensors)).quantization;
        };
        QCOMPARE(
            schemesOf({{"a.weight_packed", filled("U8", {8, 64}, "0")}, {"a.weight_scale", filled("U8", {8, 4}, "0")}}),
            Names{"mxfp4"});
        QCOMPARE(schemesOf({{"a.weight_packed", filled("I32", {1, 12}, "0000")},
                            {"a.weight_scale", storedFloats({1, 1}, {1})},
                            {"a.weight_shape", storedIntegers("I64", {2}, {1, 128})}}),
                 Names{"w3a16"});
    }

    void namesInTheMetadataFollowARename()
    {
        const auto metadataAfter = [this](const StoredTensors& tensors, const std::string& metadata) {
            Names entries;
            const CheckpointPtr renamed =
                edited(modelOf(tensors, {}, metadata), "{'op': 'rename', 'from': '**', 'to': 'm.**'}");
            for (const MetadataEntry& entry : renamed->metadata) {
                entries.push_back(entry.key + "=" + entry.value);
            }
            return entries;
        };
        QCOMPARE(metadataAfter(scaledIntegers(), comfyMetadata("{}")),
                 Names{R"(_quantization_metadata={"layers":{"m.a":{}}})"});
        QCOMPARE(metadataAfter({{"a._weight_qdata", filled("I8", {2, 2}, "1")}},
                               withDoubleQuotes("{'tensor_names': '[\\'a.weight\\']', 'a.weight': '{}'}")),
                 (Names{R"(tensor_names=["m.a.weight"])", "m.a.weight={}"}));
    }

    void aSaveWarnsOfLoadersThatWouldMisreadIt()
    {
        Arrays arrays = wideLlama();
        const CheckpointPtr llama = openCheckpoint(writeArrays(m_scratch / "llama", arrays, wideLlamaConfig()));
        VERIFY_CONTAINS(warningsOf(llama, "{'op': 'quantize', 'scheme': 'fp8'}", newPlace()), "transformers 5");
        QCOMPARE(warningsOf(llama, "{'op': 'quantize', 'scheme': 'fp8-channel'}", newPlace()), std::string());
        QCOMPARE(warningsOf(llama, "{'op': 'quantize', 'scheme': 'fp8-block'}", newPlace()), std::string());

        arrays["model.layers.0.self_attn.k_proj.weight"] = noise({192, 128}, "ragged");
        const CheckpointPtr ragged = openCheckpoint(writeArrays(m_scratch / "ragged", arrays, wideLlamaConfig()));
        VERIFY_CONTAINS(
            warningsOf(ragged, "{'op': 'quantize', 'scheme': 'fp8-block', 'match': '**.self_attn.**'}", newPlace()),
            "k_proj");
    }

    void mlcsFirstCachesCountTheirPackedValues()
    {
        const Path manifest =
            writeFile(m_scratch / "mlc/ndarray-cache.json",
                      withDoubleQuotes("{'records': [{'dataPath': 'params_shard_0.bin', 'nbytes': 144, 'records': ["
                                       "{'name': 'param_0', 'shape': [4, 8], 'dtype': 'uint32', 'format': 'raw', "
                                       "'nbytes': 128, 'byteOffset': 0},"
                                       "{'name': 'param_1', 'shape': [4, 2], 'dtype': 'float16', 'format': 'raw', "
                                       "'nbytes': 16, 'byteOffset': 128}"
                                       "]}]}"));
        QCOMPARE(summarize(*openCheckpoint(manifest)).parameters, MaybeSize(4 * 64));
    }

    void mlcGetsMistralsSlidingWindow()
    {
        const CheckpointPtr mistral =
            edited(openCheckpoint(writeArrays(m_scratch / "mistral", wideLlama(), wideLlamaConfig())),
                   "{'op': 'set-config', 'key': 'model_type', 'value': 'mistral'},"
                   "{'op': 'set-config', 'key': 'sliding_window', 'value': 256},"
                   "{'op': 'quantize', 'scheme': 'q4f16_1'}");
        QCOMPARE(mistral->config("mlc-chat-config.json")->integer("sliding_window_size").value(), 256);
    }
};

REGISTER_TEST(ForeignQuantizationTest)

} // namespace shardwright::test

#include "foreign_quantization_test.moc"
