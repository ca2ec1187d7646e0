#include "support/containers.h"
#include "support/numbers.h"

#include <QCryptographicHash>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>

#include <algorithm>

namespace shardwright::test {

class WritersTest : public QObject {
    Q_OBJECT

    static Names metadataOf(const Checkpoint& checkpoint)
    {
        Names entries;
        for (const MetadataEntry& entry : checkpoint.metadata) {
            entries.push_back(entry.key + "=" + (entry.items ? join(*entry.items, ",") : entry.value));
        }
        return entries;
    }

    Scratch m_scratch;

private Q_SLOTS:
    void torchInOneFileAndInShards()
    {
        Shapes shapes = llamaShapes();
        shapes.insert({{"scalar", {}}, {"empty", {0, 3}}, {"é \\\\", {1}}});
        const CheckpointPtr source = openCheckpoint(writeModel(m_scratch / "source", shapes, 1, llamaConfig()));
        const CheckpointPtr single = saved(source, {.target = m_scratch / "one.pt"});
        const CheckpointPtr sharded =
            saved(source, {.target = m_scratch / "many", .maxShardBytes = 2000, .format = "torch"});
        QCOMPARE(single->format, std::string("torch"));
        QCOMPARE(sharded->entryFile, std::string("pytorch_model.bin.index.json"));
        QVERIFY(contentsOf(*single) == contentsOf(*source) && contentsOf(*sharded) == contentsOf(*source));
        // torch maps a file only if its storages are aligned.
        QCOMPARE(single->find("lm_head.weight")->data->plainRange().value().offset % 64, 0U);
    }

    void aTrainingCheckpointKeepsItsNestingAndTies()
    {
        const std::string view = py::tensor("0", 2, {2}, {1});
        const std::string file =
            torchArchive(py::dict({{"epoch", py::integer(7)},
                                   {"state_dict", py::dict({{"module.a", view}, {"module.b", view}})},
                                   {"optimizer", py::list({py::dict({{"exp_avg", py::tensor("1", 1, {1}, {1})}})})},
                                   {"args", py::object("argparse", "Namespace", {{"name", py::text("run")}})}}),
                         {{"0", "12345678"}, {"1", "abcd"}});
        const CheckpointPtr source = openCheckpoint(writeFile(m_scratch / "last.ckpt", file));
        const CheckpointPtr result =
            saved(edited(source, "{'op': 'rename', 'from': 'state_dict.module.*', 'to': 'state_dict.*'}"),
                  {.target = m_scratch / "fixed.ckpt"});
        QVERIFY(
            contentsOf(*result) ==
            (Contents{{"optimizer.0.exp_avg", "abcd"}, {"state_dict.a", "12345678"}, {"state_dict.b", "12345678"}}));
        QCOMPARE(result->ties.at(0), (Names{"state_dict.a", "state_dict.b"}));
        QCOMPARE(result->sections, source->sections);
        QCOMPARE(metadataOf(*result), metadataOf(*source));
        VERIFY_REFUSED(planSave(*source, {.format = "safetensors", .inPlace = true}), "epoch");
    }

    void ggufKeepsItsMetadataAndItsTypes()
    {
        const Path file =
            writeGguf(m_scratch / "in.gguf", {{"b.weight", noise({3, 5}, "b")}, {"a.weight", noise({2, 32}, "a")}});
        const CheckpointPtr source = openCheckpoint(file);
        const CheckpointPtr result =
            saved(edited(source, "{'op': 'set-metadata', 'key': 'llama.context_length', 'value': 4096}"),
                  {.target = m_scratch / "out.gguf"});
        QVERIFY(contentsOf(*result) == contentsOf(*source));
        QCOMPARE(metadataOf(*result), (Names{"general.name=tiny", "llama.context_length=4096", "tokens=a,é"}));
        QCOMPARE(result->metadata[1].type, source->metadata[1].type);
        VERIFY_REFUSED(saved(edited(source, "{'op': 'set-metadata', 'key': 'llama.context_length', 'value': -1}"),
                             {.target = m_scratch / "bad.gguf"}),
                       "llama.context_length");
    }

    void mlcFusesAndWritesBothManifests()
    {
        Arrays arrays = wideLlama();
        const CheckpointPtr source = openCheckpoint(writeArrays(m_scratch / "llama", arrays, wideLlamaConfig()));
        const CheckpointPtr result = saved(edited(source, "{'op': 'to-mlc', 'scheme': 'q0f16'}"),
                                           {.target = m_scratch / "mlc", .format = "mlc"});
        Floats expected = arrays["model.layers.0.mlp.gate_proj.weight"].values;
        std::ranges::copy(arrays["model.layers.0.mlp.up_proj.weight"].values, std::back_inserter(expected));
        QVERIFY(relativeError(expected, valuesOf(*result, "model.layers.0.mlp.gate_up_proj.weight")) < 1e-3);
        QCOMPARE(result->config("mlc-chat-config.json")->integer("context_window_size").value(), 512);

        const std::string manifest = readFile(m_scratch / "mlc/tensor-cache.json");
        QCOMPARE(readFile(m_scratch / "mlc/ndarray-cache.json"), manifest);
        const QByteArray shard = QByteArray::fromStdString(readFile(m_scratch / "mlc/params_shard_0.bin"));
        QCOMPARE(QJsonDocument::fromJson(manifest.c_str())["records"][0]["md5sum"].toString(),
                 QCryptographicHash::hash(shard, QCryptographicHash::Md5).toHex());
        VERIFY_REFUSED(
            edited(source,
                   "{'op': 'set-config', 'key': 'model_type', 'value': 'gemma'}, {'op': 'to-mlc', 'scheme': 'q0f16'}"),
            "gemma");
    }
};

REGISTER_TEST(WritersTest)

} // namespace shardwright::test

#include "writers_test.moc"
