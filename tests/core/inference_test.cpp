#include "shardwright/analysis/diff_tree.h"
#include "shardwright/analysis/suggestions.h"
#include "support/fixtures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>

namespace shardwright::test {

class InferenceTest : public QObject {
    Q_OBJECT

    static Shapes damaged(const Shapes& shapes, const std::vector<RenameRule>& rules)
    {
        Shapes result;
        for (const auto& [name, shape] : shapes) {
            std::string key = name;
            for (const RenameRule& rule : rules) {
                key = Renamer(rule)(key).value_or(key);
            }
            result[key] = shape;
        }
        return result;
    }

    static Names rulesFor(const Shapes& left, const Shapes& right)
    {
        Names found;
        for (const InferredRule& inferred : diffCheckpoints(checkpointOf(left), checkpointOf(right)).rules) {
            found.push_back(inferred.rule.from + " " + inferred.rule.to);
        }
        return found;
    }

    static Names undoing(const std::vector<RenameRule>& damage)
    {
        return rulesFor(damaged(llamaShapes(6), damage), llamaShapes(6));
    }

private Q_SLOTS:
    void findsTheOneRule()
    {
        QCOMPARE(undoing({{"**", "any.new_name.**"}}), Names{"any.new_name.** **"});
        QCOMPARE(undoing({{"model.**", "**"}}), Names{"{p:embed_tokens,layers,norm}.** model.{p}.**"});
        QCOMPARE(undoing({{"model.**", "model.text.**"}}), Names{"model.text.** model.**"});
        QCOMPARE(undoing({{"model.**", "backbone.**"}}), Names{"backbone.** model.**"});
        QCOMPARE(undoing({{"**.mlp.**", "**.wrapped.mlp.**"}}), Names{"**.wrapped.** **.**"});
        QCOMPARE(undoing({{"**.weight", "**.gamma"}}), Names{"**.gamma **.weight"});
        QCOMPARE(undoing({{"model.layers.{i:3..5}.**", "model.layers.{i+4}.**"}}),
                 Names{"model.layers.{i:7..9}.** model.layers.{i-4}.**"});
        QCOMPARE(undoing({{"**.layers.{i}.**", "**.layers_{i}.**"}}), Names{"model.layers_{n}.** model.layers.{n}.**"});
        QCOMPARE(undoing({}), Names());
    }

    void changesSeparatorsAndSpellings()
    {
        const auto restores = [](const std::vector<RenameRule>& damage, bool backwards = false) {
            std::array sides{checkpointOf(damaged(llamaShapes(12), damage)), checkpointOf(llamaShapes(12))};
            const Diff diff = diffCheckpoints(sides[backwards ? 1 : 0], sides[backwards ? 0 : 1]);
            return diff.rules.size() <= 6 &&
                   namesOf(*applyRecipe(diff.recipe(), diff.left).checkpoint) == namesOf(*diff.right);
        };
        const std::vector<RenameRule> kohya{{"model.layers.{i}.{a}.{b}.weight", "lora_te_layers_{i}_{a}_{b}.weight"}};
        QVERIFY(restores(kohya));
        QVERIFY(restores(kohya, true));
        QVERIFY(restores({{R"(\.)", "/", true, true}, {"weight$", "kernel", true}}));
        QVERIFY(restores({{R"(\.)", "/", true, true}}, true));
        QVERIFY(restores({{"**.layers.{i:0..9}.**", "**.layers.0{i}.**"}}));
        QVERIFY(restores({{"model.layers.{i}.**", "seq.{i+1}.**"}}));
    }

    void searchesFewExpertsAndRenamesAll()
    {
        Shapes good;
        for (int i = 0; i < 2400; ++i) {
            good[fmt::format("model.layers.{}.mlp.experts.{}.up_proj.weight", i / 200, i % 200)] = {2};
        }
        QCOMPARE(rulesFor(damaged(good, {{"**", "module.**"}}), good), Names{"module.** **"});
        // The thinned search cannot see a fault that only later experts have.
        QCOMPARE(rulesFor(damaged(good, {{"**.experts.{e:100..199}.**", "**.experts.{e+50}.**"}}), good).size(), 1U);
    }

    void generalisesAPairThatTheUserMakes()
    {
        const auto pairing = [](const std::vector<RenameRule>& damage, const char* from, const char* to) {
            const CheckpointPtr left = checkpointOf(damaged(llamaShapes(4), damage));
            const auto rules = generalisePair(keyFactsOf(*left), keyFactsOf(*checkpointOf(llamaShapes(4))), from, to);
            return rules.size() == 1 ? fmt::format("{} {} {}", rules[0].rule.from, rules[0].rule.to, rules[0].paired)
                                     : "";
        };
        QCOMPARE(pairing({{"**.k_proj.*", "**.foo.*"}, {"**.v_proj.*", "**.bar.*"}},
                         "model.layers.2.self_attn.foo.weight", "model.layers.2.self_attn.k_proj.weight"),
                 std::string("**.foo.** **.k_proj.** 4"));
        QCOMPARE(pairing({{"**.layers.{i}.**", "**.layers.{i+4}.**"}}, "model.layers.5.mlp.up_proj.weight",
                         "model.layers.1.mlp.up_proj.weight"),
                 std::string("model.layers.{i}.** model.layers.{i-4}.** 36"));
        QCOMPARE(pairing({}, "model.norm.weight", "lm_head.weight"), std::string());
    }

    void aResizedEmbeddingDoesNotHideAPrefix()
    {
        Shapes left = llamaShapes(2, "module.");
        left["module.lm_head.weight"] = {33, 8};
        const Diff diff = diffCheckpoints(checkpointOf(left), checkpointOf(llamaShapes()));
        QCOMPARE(diff.count(DiffState::Renamed), left.size());
        QCOMPARE(diff.count(DiffState::Shape), 1U);
        QVERIFY(diff.rules.at(0).confidence == Confidence::Likely);
    }

    void saysNothingRatherThanSomethingWrong()
    {
        QCOMPARE(rulesFor({{"module.w", {2, 3}}}, {{"w", {4, 5}}}), Names());
        QCOMPARE(undoing({{"**.{p}_proj.weight", "**.{p}_proj.qweight"}}), Names());
        QCOMPARE(undoing({{"lm_head.**", "classifier.**"}}), Names());
        QCOMPARE(undoing({{"**.mlp.**", "**.mlp.shared_experts.**"}}), Names());
        QCOMPARE(rulesFor({{"a", {1}}, {"one.bias", {4}}, {"one.weight", {4, 2}}},
                          {{"a", {1}}, {"two.bias", {4}}, {"two.weight", {4}}}),
                 Names());
        // Two modules of one shape, under names that do not tell which is which.
        QCOMPARE(undoing({{"**.k_proj.*", "**.foo.*"}, {"**.v_proj.*", "**.bar.*"}}), Names());
        Shapes twoCopies = llamaShapes(2, "student.");
        twoCopies.merge(llamaShapes(2, "teacher."));
        QCOMPARE(rulesFor(twoCopies, llamaShapes()), Names());
        QCOMPARE(rulesFor(llamaShapes(2), llamaShapes(5)), Names());
    }

    void recoversRandomRuleSets()
    {
        const Shapes good = llamaShapes(4);
        const std::vector<RenameRule> faults{{"**.self_attn.**", "**.self_attn.@.**"},
                                             {"**.layers.{i}.**", "**.layers.{i}.@.**"},
                                             {"**.mlp.**", "**.@.**"},
                                             {"**.weight", "**.@.weight"},
                                             {"**.layers.{i}.**", "**.layers.{i+3}.**"},
                                             {"**.layers.**", "**.@.**"},
                                             {"model.**", "model.@.**"},
                                             {"**", "@.**"}};
        for (unsigned seed = 0; seed < 40; ++seed) {
            std::mt19937 random(seed);
            std::vector<RenameRule> damage;
            std::ranges::sample(faults, std::back_inserter(damage), 1 + seed % 3, random);
            for (RenameRule& rule : damage) {
                if (const std::size_t at = rule.to.find('@'); at != std::string::npos) {
                    rule.to.replace(
                        at, 1,
                        fmt::format("{:c}{:c}z{:c}", 'a' + random() % 26, 'a' + random() % 26, 'a' + random() % 26));
                }
            }
            const Diff diff = diffCheckpoints(checkpointOf(damaged(good, damage)), checkpointOf(good));
            const std::string story = fmt::format("seed {}: {}", seed, recipeJson(diff.recipe()));
            QVERIFY2(diff.rules.size() <= damage.size(), story.c_str());
            const CheckpointPtr fixed = applyRecipe(diff.recipe(), diff.left).checkpoint;
            QVERIFY2(namesOf(*fixed) == namesOf(*diff.right), story.c_str());
            for (const TensorPtr& tensor : fixed->tensors) {
                QCOMPARE(damaged({{tensor->name, {}}}, damage).begin()->first,
                         (tensor->original ? tensor->original : tensor)->name);
            }
        }
    }

    void proposesNothingForUnrelatedKeys()
    {
        for (unsigned seed = 0; seed < 20; ++seed) {
            std::mt19937 random(seed);
            const auto word = [&] {
                return fmt::format("{:c}{:c}{:c}x", 'a' + random() % 26, 'a' + random() % 26, 'a' + random() % 26);
            };
            std::array<Shapes, 2> sides;
            for (Shapes& side : sides) {
                while (side.size() < 24) {
                    side[fmt::format("{}.{}.{}.weight", word(), random() % 3, word())] = {1 + random() % 6};
                }
            }
            QCOMPARE(rulesFor(sides[0], sides[1]), Names());
        }
    }

    void theMergedTreeSpellsEachSideItsOwnWay()
    {
        Shapes left = damaged(llamaShapes(3, "_orig_mod."), {{"**.layers.{i}.**", "**.layers.{i+2}.**"}});
        left["_orig_mod.rotary.inv_freq"] = {2};
        const auto diff =
            std::make_shared<const Diff>(diffCheckpoints(checkpointOf(left), checkpointOf(llamaShapes(3))));
        const DiffTree tree = buildDiffTree(diff);
        const KeyTree::NodeId model = tree.keys.child(KeyTree::root, 1);
        QCOMPARE((Names{tree.leftLabel(model), tree.leftLabel(tree.keys.child(model, 1))}),
                 (Names{"_orig_mod.model", "layers.{2..4}"}));

        const std::vector<Suggestion> cards = suggestFor(*diff);
        QCOMPARE(cards.size(), 3U);
        VERIFY_CONTAINS(cards[0].reason, "torch.compile");
        QCOMPARE(cards[1].steps.size(), 2U);
        VERIFY_CONTAINS(cards[2].reason, "recomputed");
    }
};

REGISTER_TEST(InferenceTest)

} // namespace shardwright::test

#include "inference_test.moc"
