#include "core/fit/expected.h"
#include "support/explaining.h"
#include "support/numbers.h"

namespace shardwright::test {

/// The renames that a log leads to, where the names alone would suggest too many or too few.
class LogRenamesTest : public QObject {
    Q_OBJECT

    Scratch m_scratch;

private Q_SLOTS:
    void theScaleOfAQuantizedWeightDoesNotBecomeTheWeight()
    {
        const Shapes file = pairsNamed({"a.scale", "a.zero_point", "a._packed_params._packed_params", "b.scale",
                                        "b.zero_point", "b._packed_params._packed_params"});
        const Explanation answer = explained(torchError(file, pairsNamed({"a.weight", "b.weight"})), nullptr);
        VERIFY_CONTAINS(cardOf(answer), "[quantization-mismatch]");
        QVERIFY(answer.renames.empty());
    }

    void aRenameIsHeldAgainstTheShapesOfTheConfig()
    {
        const CheckpointPtr right = openCheckpoint(writeModel(m_scratch / "gated", llamaShapes(), 1, llamaConfig()));
        const CheckpointPtr file =
            edited(right, "{'op': 'rename', 'rules': [{'from': '**.up_proj.**', 'to': '**.w2.**'}, "
                          "{'from': '**.down_proj.**', 'to': '**.w3.**'}]}");
        Shapes stored;
        for (const TensorPtr& tensor : file->tensors) {
            stored[tensor->name] = tensor->shape.value();
        }
        const CheckpointPtr result = fixed(torchError(stored, llamaShapes()), file);
        for (const TensorPtr& tensor : result->tensors) {
            if (const Tensor* wanted = right->find(tensor->name)) {
                QCOMPARE(tensor->shape, wanted->shape);
            }
        }
    }

    void aPlainLayerDoesNotBecomeOneHalfOfAGatedOne()
    {
        const Shapes file = pairsNamed({"b.0.wi.weight", "b.0.wo.weight", "b.1.wi.weight", "b.1.wo.weight"});
        const Shapes model = pairsNamed({"b.0.wi_0.weight", "b.0.wi_1.weight", "b.0.wo.weight", "b.1.wi_0.weight",
                                         "b.1.wi_1.weight", "b.1.wo.weight"});
        QVERIFY(explained(torchError(file, model), checkpointOf(file)).renames.empty());
    }

    void aWrapperAlsoLeavesTheKeysThatTheLoaderRespelt()
    {
        const CheckpointPtr file = checkpointOf(pairsNamed(
            {"module.vit.encoder.layer.0.query.weight", "module.vit.norm.weight", "module.classifier.weight"}));
        const std::string log =
            "were not used when initializing M: ['module.vit.layers.0.q_proj.weight', "
            "'module.vit.norm.weight', 'module.classifier.weight']\n"
            "newly initialized: ['vit.layers.0.q_proj.weight', 'vit.norm.weight', 'classifier.weight']";
        QCOMPARE(explained(log, file).renames.size(), 3U);
        QCOMPARE(namesOf(*fixed(log, file)),
                 (Names{"classifier.weight", "vit.encoder.layer.0.query.weight", "vit.norm.weight"}));
    }

    void aWeightThatTheClassUsesIsNotTakenForAMissingOne()
    {
        const Config shared(
            "config.json",
            R"({"architectures": ["DebertaV2Model"], "model_type": "deberta-v2", "hidden_size": 8, "vocab_size": 9, "intermediate_size": 6, "num_attention_heads": 2, "num_hidden_layers": 1, "relative_attention": true, "pos_att_type": ["p2c"], "share_att_key": true})");
        Shapes shapes;
        for (const TensorPtr& tensor : expectedOf(*checkpointOf({}, shared.text())).tensors) {
            shapes[tensor->name] = tensor->shape.value();
        }
        const char* log = "newly initialized: ['encoder.layer.0.attention.self.pos_query_proj.bias', "
                          "'encoder.layer.0.attention.self.pos_query_proj.weight']";
        const Explanation answer = explained(log, checkpointOf(shapes, shared.without("share_att_key").text()));
        VERIFY_CONTAINS(cardOf(answer), "[different-architecture]");
        QVERIFY(answer.recipe().empty());
    }

    void aResizedEmbeddingIsStillRenamed()
    {
        Shapes file = llamaShapes();
        file.erase("model.embed_tokens.weight");
        file["tok_embeddings.weight"] = {40, 8};
        QVERIFY(fixed(torchError(file, llamaShapes()), checkpointOf(file, llamaConfig()))
                    ->find("model.embed_tokens.weight"));
    }

    void aWrapperAroundExpertsGoesThoughTheLoaderStackedThem()
    {
        const std::string config =
            R"({"architectures": ["MixtralForCausalLM"], "model_type": "mixtral", "hidden_size": 8, "vocab_size": 9, "intermediate_size": 6, "num_attention_heads": 2, "num_key_value_heads": 2, "num_hidden_layers": 1, "num_local_experts": 4})";
        const CheckpointPtr right = std::make_shared<const Checkpoint>(expectedOf(*checkpointOf({}, config)));
        Shapes wrapped;
        for (const TensorPtr& tensor : right->tensors) {
            wrapped["module." + tensor->name] = tensor->shape.value();
        }
        const char* log = "were not used when initializing MixtralForCausalLM: ['module.lm_head.weight', "
                          "'module.model.layers.0.mlp.experts.down_proj']\n"
                          "newly initialized: ['lm_head.weight', 'model.layers.0.mlp.experts.down_proj']";
        QCOMPARE(namesOf(*fixed(log, checkpointOf(wrapped, config))), namesOf(*right));
    }

    void aTiedHeadFollowsItsRenamedEmbedding()
    {
        const CheckpointPtr file =
            checkpointOf({{"net.model.embed_tokens.weight", {32, 8}}, {"net.model.norm.weight", {8}}},
                         llamaConfig(2, /*tied=*/true));
        const char* log = "were not used when initializing LlamaForCausalLM: ['net.model.embed_tokens.weight', "
                          "'net.model.norm.weight']\n"
                          "newly initialized: ['lm_head.weight', 'model.embed_tokens.weight', 'model.norm.weight']";
        QCOMPARE(namesOf(*fixed(log, file)), (Names{"model.embed_tokens.weight", "model.norm.weight"}));
    }

    void oneHalfOfAGatedLayerDoesNotBecomeTheWhole()
    {
        const Shapes file = pairsNamed({"block.0.wi_0.weight", "block.0.wi_1.weight", "block.0.wo.weight",
                                        "block.1.wi_0.weight", "block.1.wi_1.weight", "block.1.wo.weight"});
        const Shapes model =
            pairsNamed({"block.0.wi.weight", "block.0.wo.weight", "block.1.wi.weight", "block.1.wo.weight"});
        QVERIFY(explained(torchError(file, model), checkpointOf(file)).renames.empty());
    }

    void anEndingThatTheLoaderChangedIsNotTakenForAccepted()
    {
        const Names stored{"module.conv.weight_g", "module.conv.weight_v", "module.norm.weight", "module.fc.weight"};
        const std::string log =
            "were not used when initializing M: ['module.conv.parametrizations.weight.original0', "
            "'module.conv.parametrizations.weight.original1', 'module.norm.weight', 'module.fc.weight']\n"
            "newly initialized: ['conv.parametrizations.weight.original0', 'conv.parametrizations.weight.original1', "
            "'norm.weight', 'fc.weight']";
        QCOMPARE(namesOf(*fixed(log, checkpointOf(pairsNamed(stored)))),
                 (Names{"conv.parametrizations.weight.original0", "conv.parametrizations.weight.original1", "fc.weight",
                        "norm.weight"}));
    }

    void aWordOfTwoMeaningsGetsTwoNames()
    {
        Names inFile;
        Names inModel;
        for (const std::string layer : {"l.0.", "l.1."}) {
            inFile.insert(inFile.end(), {layer + "attention.output.dense.weight", layer + "output.dense.weight"});
            inModel.insert(inModel.end(), {layer + "attention.o_proj.weight", layer + "mlp.fc2.weight"});
        }
        const Shapes file = pairsNamed(inFile);
        QCOMPARE(namesOf(*fixed(torchError(file, pairsNamed(inModel)), checkpointOf(file))), inModel);
    }
};

REGISTER_TEST(LogRenamesTest)

} // namespace shardwright::test

#include "log_renames_test.moc"
