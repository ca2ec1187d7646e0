#include "core/edit/adapter_fit.h"
#include "shardwright/analysis/health.h"
#include "shardwright/analysis/summary.h"
#include "shardwright/edit/lora.h"
#include "support/explaining.h"
#include "support/stored.h"

#include <fmt/format.h>

namespace shardwright::test {

/// The adapters of mlx-lm and llama.cpp.
class ForeignAdaptersTest : public QObject {
    Q_OBJECT

    static constexpr const char* query = "model.layers.1.self_attn.q_proj";

    /// As mlx-lm leaves it, with the weights of an earlier step beside the last ones.
    Path mlxAdapterOf(const StoredTensors& tensors, const std::string& settings)
    {
        const Path folder = m_scratch / std::to_string(++m_count);
        writeStored(folder / "0000100_adapters.safetensors", {{"early.lora_a", storedFloats({1, 1}, {1})}});
        writeStored(folder / "adapters.safetensors", tensors);
        writeFile(folder / "adapter_config.json", withDoubleQuotes("{'fine_tune_type': 'lora', " + settings + "}"));
        return folder;
    }

    static StoredTensors pairFor(const std::string& module, std::uint64_t width)
    {
        return {{module + ".lora_a", storedFloats({width, 2}, noise({width, 2}, "a").values)},
                {module + ".lora_b", storedFloats({2, width}, noise({2, width}, "b").values)}};
    }

    static CheckpointPtr merged(const CheckpointPtr& base, const Path& adapter)
    {
        return mergeLoraStep(adapter)->apply(*base, {}).checkpoint;
    }

    Scratch m_scratch;
    int m_count = 0;
    const std::string m_usualSettings = "'num_layers': 1, 'lora_parameters': {'rank': 2, 'scale': 20}";

private Q_SLOTS:
    void mlxsFactorsAreTransposedAndItsScaleIsTakenWhole()
    {
        const CheckpointPtr base =
            openCheckpoint(writeArrays(m_scratch / "zeros", {{"fc.weight", {{2, 3}, Floats(6)}}}));
        const Path adapter = mlxAdapterOf({{"fc.lora_a", storedFloats({3, 2}, {1, 0, 2, 0, 3, 0})},
                                           {"fc.lora_b", storedFloats({2, 2}, {1, 10, 0, 0})}},
                                          m_usualSettings);
        const Floats wanted{20, 40, 60, 200, 400, 600};
        QCOMPARE(valuesOf(*merged(base, adapter), "fc.weight"), wanted);

        const CheckpointPtr forPeft =
            saved(fixed("KeyError: 'peft_type'", openCheckpoint(adapter)), {.target = m_scratch / "peft"});
        QCOMPARE(forPeft->entryFile, "adapter_model.safetensors");
        QCOMPARE(valuesOf(*merged(base, forPeft->origin), "fc.weight"), wanted);

        const std::optional<AdapterSummary> described = summarize(*openCheckpoint(adapter)).adapter;
        QCOMPARE(described.value().dialect, "MLX");
        QCOMPARE(described.value().alpha, 40);
    }

    void peftsAdapterIsConvertedForMlx()
    {
        const CheckpointPtr original = openCheckpoint(mlxAdapterOf(pairFor(query, 4), m_usualSettings));
        const CheckpointPtr ofPeft = saved(edited(original, "{'op': 'lora-to-peft'}"), {.target = m_scratch / "there"});
        const std::string log = "AttributeError: 'types.SimpleNamespace' object has no attribute 'num_layers'";
        const CheckpointPtr back = saved(fixed(log, ofPeft), {.target = m_scratch / "back"});
        QVERIFY(contentsOf(*back) == contentsOf(*original));
        QCOMPARE(back->entryFile, "adapters.safetensors");
        QCOMPARE(back->config("adapter_config.json")->number("lora_parameters.scale"), 20);
        QCOMPARE(back->config("adapter_config.json")->strings("lora_parameters.keys"), Names{"self_attn.q_proj"});

        const CheckpointPtr ofTower = edited(ofPeft, "{'op': 'rename', 'from': '**.layers.**', 'to': '**.visual.**'}");
        VERIFY_REFUSED(edited(ofTower, "{'op': 'lora-to-mlx'}"), "not known what mlx-lm calls");
    }

    void whatIsNotKnownOfMlxsIsRefused()
    {
        const CheckpointPtr base = openCheckpoint(writeChatModel(m_scratch / "refusing"));
        VERIFY_REFUSED(merged(base, mlxAdapterOf(pairFor(query, 256), "'num_layers': 1")), "lora_parameters.scale");
        VERIFY_REFUSED(merged(base, mlxAdapterOf(pairFor("model.embed_tokens", 256), m_usualSettings)),
                       "for an embedding");
    }

    void anAdapterFitsItsQuantizedBase()
    {
        const CheckpointPtr base = saved(
            edited(openCheckpoint(writeChatModel(m_scratch / "plain")), "{'op': 'quantize', 'scheme': 'mlx-4bit'}"),
            {.target = m_scratch / "quantized"});
        QCOMPARE(
            lora::fitOf(*openCheckpoint(mlxAdapterOf(pairFor(query, 256), m_usualSettings)), *base, {}).misfits.size(),
            0U);
        QCOMPARE(
            lora::fitOf(*openCheckpoint(mlxAdapterOf(pairFor(query, 128), m_usualSettings)), *base, {}).misfits.size(),
            1U);
    }

    void peftGetsTheNamesOfTheModelInMemory()
    {
        const std::string config =
            withDoubleQuotes("{'architectures': ['GPT2LMHeadModel'], 'model_type': 'gpt2', 'n_layer': 1}");
        const Path base = writeModel(m_scratch / "gpt2", {{"h.0.attn.c_proj.weight", {4, 4}}}, 1, config);
        const CheckpointPtr adapter =
            openCheckpoint(mlxAdapterOf(pairFor("model.h.0.attn.c_proj", 4), m_usualSettings));
        QCOMPARE(namesOf(*loraToPeftStep(base)->apply(*adapter, {}).checkpoint).at(0),
                 "base_model.model.transformer.h.0.attn.c_proj.lora_A.weight");
        VERIFY_CONTAINS(loraToPeftStep({})->apply(*adapter, {}).warnings.at(0), "keep mlx-lm's names");
    }

    void mlxsConfigFollowsItsTensors()
    {
        StoredTensors tensors = pairFor(query, 4);
        tensors.merge(pairFor("model.layers.0.self_attn.q_proj", 4));
        const CheckpointPtr tooFew = openCheckpoint(mlxAdapterOf(tensors, m_usualSettings));
        const std::string log = "  model.layers.0.self_attn.q_proj.lora_a: not an adapter parameter in the model";
        const CheckpointPtr mended = saved(fixed(log, tooFew), {.target = m_scratch / "mended"});
        QCOMPARE(mended->config("adapter_config.json")->integer("num_layers"), 2);
        QCOMPARE(mended->entryFile, "adapters.safetensors");
        QVERIFY(examine(*mended).diagnoses.empty());

        const Path otherRank = mlxAdapterOf(tensors, "'num_layers': -1, 'lora_parameters': {'rank': 8, 'scale': 20}");
        QCOMPARE(examine(*openCheckpoint(otherRank)).diagnoses.at(0).fix.at(0)->describe(),
                 "Set lora_parameters.rank to 2 in adapter_config.json");
    }

    void aGgufAdapterMergesIntoAGgufAlone()
    {
        const CheckpointPtr base = openCheckpoint(writeChatModel(m_scratch / "base"));
        const Path adapter = mlxAdapterOf(pairFor(query, 256), m_usualSettings);
        const auto asGguf = [&](const CheckpointPtr& checkpoint, const std::string& name, const std::string& fields) {
            return saved(edited(checkpoint, "{'op': 'to-gguf', 'scheme': 'f32'" + fields + "}"),
                         {.target = m_scratch / name});
        };
        const Path ggufAdapter =
            asGguf(openCheckpoint(adapter), "a.gguf", fmt::format(", 'base': '{}'", base->origin.generic_string()))
                ->origin;

        const std::string weight = "blk.1.attn_q.weight";
        const CheckpointPtr ggufBase = asGguf(base, "base.gguf", "");
        const Floats wanted = valuesOf(*asGguf(merged(base, adapter), "merged.gguf", ""), weight);
        QVERIFY(relativeError(wanted, valuesOf(*ggufBase, weight)) > 0.01);
        QVERIFY(relativeError(wanted, valuesOf(*merged(ggufBase, ggufAdapter), weight)) < 1e-6);
        VERIFY_REFUSED(merged(base, ggufAdapter), "fits only the names and the rows of a GGUF");
    }
};

REGISTER_TEST(ForeignAdaptersTest)

} // namespace shardwright::test

#include "foreign_adapters_test.moc"
