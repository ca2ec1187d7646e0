#include "support/explaining.h"
#include "support/numbers.h"

namespace shardwright::test {

/// What training leaves in a state dict beside the plain weights, or in their place.
class TrainingLeftoversTest : public QObject {
    Q_OBJECT

    static Shapes prefixed(const std::string& prefix, const Shapes& shapes, const Shapes& others = {})
    {
        Shapes result = others;
        for (const auto& [name, shape] : shapes) {
            result.emplace(prefix + name, shape);
        }
        return result;
    }

    static Shapes smallNet()
    {
        return pairsNamed({"a.weight", "a.bias", "b.weight", "b.bias", "c.weight", "c.bias", "d.weight", "d.bias"});
    }

    CheckpointPtr folded(const Arrays& arrays)
    {
        return edited(openCheckpoint(writeArrays(m_folds / std::to_string(++m_foldCount), arrays)), "{'op': 'fold'}");
    }

    Scratch m_folds;
    int m_foldCount = 0;

private Q_SLOTS:
    void weightNormIsFoldedAlongItsAxis()
    {
        const Array values{{2, 2}, {3, 4, 4, 3}};
        const auto weightWith = [&](const Array& lengths) {
            return valuesOf(*folded({{"a.weight_v", values}, {"a.weight_g", lengths}}), "a.weight");
        };
        QCOMPARE(weightWith({{2, 1}, {10, 5}}), (Floats{6, 8, 4, 3}));
        QCOMPARE(weightWith({{1, 2}, {10, 5}}), (Floats{6, 4, 8, 3}));
        VERIFY_REFUSED(weightWith({{2}, {10, 5}}), "which weight normalisation does not give");
    }

    void spectralNormFindsTheAxisOfTheOutputs()
    {
        const auto weightWith = [&](const Floats& left, const Floats& right) {
            const Arrays parts{{"a.weight_orig", {{2, 2, 1}, {1, 4, 0, 1}}},
                               {"a.weight_u", {{2}, left}},
                               {"a.weight_v", {{2}, right}}};
            return valuesOf(*folded(parts), "a.weight");
        };
        QCOMPARE(weightWith({1, 0}, {0, 1}), (Floats{0.25, 1, 0, 0.25}));
        QCOMPARE(weightWith({0, 1}, {1, 0}), (Floats{0.25, 1, 0, 0.25}));
        VERIFY_REFUSED(weightWith({-1, 0}, {1, 0}), "which of its axes");
    }

    void partsOfNoKnownFormulaAreRefused()
    {
        const Array any{{2}, {1, 2}};
        VERIFY_REFUSED(folded({{"a.parametrizations.weight.original", any}}), "do not show how");
        VERIFY_REFUSED(folded({{"a.parametrizations.weight.original0", {{1}, {1}}},
                               {"a.parametrizations.weight.original1", any},
                               {"a.parametrizations.weight.1.mask", any}}),
                       "more parts");
        VERIFY_REFUSED(folded({{"a.weight_g", any}}), "lacks a.weight_v");
        VERIFY_REFUSED(folded({{"a.weight_orig", any}, {"a.weight_mask", any}, {"a.weight_v", any}}), "more parts");
    }

    void explainFoldsWhatThePlainModelRefuses()
    {
        const Shapes pruned{{"fc.weight_orig", {2, 3}}, {"fc.weight_mask", {2, 3}}};
        const CheckpointPtr result = fixed(torchError(pruned, {{"fc.weight", {2, 3}}}), checkpointOf(pruned));
        QCOMPARE(namesOf(*result), Names{"fc.weight"});
    }

    void aParametrizationsTensorIsNotRenamedToTheWeight()
    {
        const Shapes file = pairsNamed({"fc.parametrizations.weight.1.mask", "fc.bias"});
        QVERIFY(explained(torchError(file, pairsNamed({"fc.weight", "fc.bias"})), checkpointOf(file)).renames.empty());
    }

    void buffersComeAfterTheFaultThatMatters()
    {
        const Shapes file = pairsNamed({"fc.weight", "embeddings.position_ids", "extra.weight"});
        const Explanation answer = explained(torchError(file, pairsNamed({"fc.weight"})), checkpointOf(file));
        QCOMPARE(answer.causes.at(0).id, "different-architecture");
        QCOMPARE(answer.causes.at(1).id, "stale-buffers");
    }

    void aComputedWeightIsNotRenamed_data()
    {
        QTest::addColumn<Names>("parts");
        QTest::addColumn<QString>("kind");
        QTest::newRow("weight norm") << Names{"fc.weight_g", "fc.weight_v"} << "weight normalisation";
        QTest::newRow("spectral norm") << Names{"fc.weight_orig", "fc.weight_u", "fc.weight_v"}
                                       << "spectral normalisation";
        QTest::newRow("parametrized") << Names{"fc.parametrizations.weight.original", "fc.parametrizations.weight.0._u",
                                               "fc.parametrizations.weight.0._v"}
                                      << "spectral normalisation";
        QTest::newRow("pruning") << Names{"fc.weight_orig", "fc.weight_mask"} << "pruning";
    }

    void aComputedWeightIsNotRenamed()
    {
        QFETCH(const Names, parts);
        QFETCH(const QString, kind);
        const Shapes computed = pairsNamed(parts);
        const Shapes plain = pairsNamed({"fc.weight"});

        const Explanation ofFile = explained(torchError(computed, plain), checkpointOf(computed));
        VERIFY_CONTAINS(cardOf(ofFile), "The file was saved with " + kind.toStdString());
        QVERIFY(ofFile.renames.empty());
        const Explanation ofModel = explained(torchError(plain, computed), nullptr);
        VERIFY_CONTAINS(cardOf(ofModel), "The model has " + kind.toStdString());
        QVERIFY(ofModel.recipe().empty());
    }

    void aRecurrentLayerLoadsIntoItsCell()
    {
        const Shapes layer = pairsNamed({"rnn.weight_ih_l0", "rnn.weight_hh_l0"});
        const Shapes cell = pairsNamed({"rnn.weight_ih", "rnn.weight_hh"});
        QCOMPARE(namesOf(*fixed(torchError(layer, cell), checkpointOf(layer))), namesOf(*checkpointOf(cell)));
    }

    void theUserChoosesAmongCopiesOfTheModel()
    {
        const Shapes file = prefixed("encoder_q.", smallNet(), prefixed("encoder_k.", smallNet()));
        const CheckpointPtr both = checkpointOf(file);
        const Explanation answer = explained(torchError(file, smallNet()), both);
        VERIFY_CONTAINS(cardOf(answer), "[nested] The file holds the model more than once");
        QVERIFY(answer.recipe().empty());

        const CheckpointPtr chosen = applyRecipe(answer.causes.at(0).fixes.at(1).steps, both).checkpoint;
        QCOMPARE(namesOf(*chosen), namesOf(*checkpointOf(smallNet())));
        QCOMPARE(chosen->find("a.weight")->original->name, std::string("encoder_q.a.weight"));
    }

    void theEntryToLoadAndItsTwinAreNamed()
    {
        Checkpoint file = *checkpointOf(prefixed("params.", smallNet(), prefixed("params_ema.", smallNet())));
        file.sections = {"params", "params_ema"};
        const std::string log = torchError(pairsNamed({"params", "params_ema"}), smallNet());
        VERIFY_CONTAINS(cardOf(explain(readLoaderLog(log), &file)), "params_ema would fit as well");
    }

    void anEntryGetsTheNameThatTheScriptLooksFor()
    {
        auto file = std::make_shared<Checkpoint>(*checkpointOf(pairsNamed({"model_state_dict.w"})));
        file->sections = {"model_state_dict"};
        QCOMPARE(namesOf(*fixed("KeyError: 'state_dict'", file)), Names{"state_dict.w"});
        QVERIFY(explained("KeyError: 'state_dict_ema'", file).recipe().empty());
    }

    void onlyTheClassWeightsOfALossAreDropped()
    {
        const Shapes model = pairsNamed({"fc.weight"});
        const Shapes weighted{{"fc.weight", {2}}, {"criterion.weight", {5}}};
        QCOMPARE(namesOf(*fixed(torchError(weighted, model), checkpointOf(weighted))), Names{"fc.weight"});
        const Shapes learned{{"fc.weight", {2}}, {"criterion.weight", {5, 2}}};
        QVERIFY(explained(torchError(learned, model), checkpointOf(learned)).recipe().empty());
        QVERIFY(explained(torchError(learned, model), nullptr).recipe().empty());
        const Shapes norm{{"fc.weight", {2}}, {"gloss_norm.weight", {5}}};
        QVERIFY(explained(torchError(norm, model), checkpointOf(norm)).recipe().empty());
    }

    void aSpareHeadIsDroppedOnlyAtTheUsersWord()
    {
        const Shapes file = pairsNamed({"body.weight", "v_head.summary.weight"});
        const Explanation answer = explained(torchError(file, pairsNamed({"body.weight"})), checkpointOf(file));
        QVERIFY(answer.recipe().empty());
        QCOMPARE(namesOf(*applyRecipe(answer.causes.at(0).fixes.at(0).steps, checkpointOf(file)).checkpoint),
                 Names{"body.weight"});
    }

    void runningStatisticsAreNotDropped()
    {
        const Shapes tracking = pairsNamed({"norm.weight", "norm.running_mean", "norm.running_var"});
        const Shapes plain = pairsNamed({"norm.weight"});
        const Explanation answer = explained(torchError(tracking, plain), checkpointOf(tracking));
        VERIFY_CONTAINS(cardOf(answer), "track_running_stats=True");
        QVERIFY(answer.recipe().empty());
        VERIFY_CONTAINS(cardOf(explained(torchError(plain, tracking), nullptr)), "named_parameters()");
    }

    void droppingTheCountersOfAnActivationLeavesNoGap()
    {
        const Shapes model = pairsNamed({"body.0.weight", "body.1.weight", "body.3.weight"});
        const Shapes file = prefixed("body.2.", pairsNamed({"total_ops"}), model);
        const CheckpointPtr profiled = checkpointOf(file);
        const StepResult result = applyRecipe(explained(torchError(file, model), profiled).recipe(), profiled);
        QCOMPARE(result.checkpoint->tensors.size(), 3U);
        QCOMPARE(result.notes, Names());
    }

    void aNameThatIsOnlyRecordedGetsItsCopy()
    {
        const Shapes stored = pairsNamed({"decoder.weight"});
        auto file = std::make_shared<Checkpoint>(*checkpointOf(stored));
        file->ties = {{"decoder.weight", "encoder.weight"}};
        const std::string log = torchError(stored, pairsNamed({"decoder.weight", "encoder.weight"}));
        QCOMPARE(namesOf(*fixed(log, file)), (Names{"decoder.weight", "encoder.weight"}));
    }

    void squareMatricesAreNamedAndLeftAlone()
    {
        const std::string log = "size mismatch for a.weight: copying a param with shape torch.Size([2, 3]) from "
                                "checkpoint, the shape in current model is torch.Size([3, 2]).";
        const Explanation answer = explained(log, checkpointOf({{"a.weight", {2, 3}}, {"b.weight", {3, 3}}}));
        QVERIFY(!contains(recipeJson(answer.recipe()), "b.weight"));
        VERIFY_CONTAINS(answer.causes.at(0).fixes.at(0).reason, "may need it too: b.weight");
        VERIFY_CONTAINS(recipeJson(answer.causes.at(0).fixes.at(1).steps), "b.weight");
    }
};

REGISTER_TEST(TrainingLeftoversTest)

} // namespace shardwright::test

#include "training_leftovers_test.moc"
