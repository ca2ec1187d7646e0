#include "shardwright/analysis/diff.h"
#include "shardwright/analysis/suggestions.h"
#include "shardwright/base/limits.h"
#include "support/containers.h"
#include "support/numbers.h"

#include <algorithm>
#include <cmath>

namespace shardwright::test {

class SurgeryTest : public QObject {
    Q_OBJECT

    static constexpr auto fuse =
        "{'op': 'fuse', 'from': ['**.q_proj.{p}', '**.k_proj.{p}', '**.v_proj.{p}'], 'to': '**.qkv_proj.{p}'}";

    CheckpointPtr open(const Arrays& arrays, const std::string& config = {})
    {
        return openCheckpoint(writeArrays(m_scratch / std::to_string(m_count++), arrays, config));
    }

    Scratch m_scratch;
    int m_count = 0;

private Q_SLOTS:
    void untiesAllThreeKinds()
    {
        Arrays arrays = wideLlama();
        arrays.erase("lm_head.weight");
        const CheckpointPtr implied = edited(open(arrays, wideLlamaConfig(1, true)), "{'op': 'untie'}");
        QCOMPARE(valuesOf(*implied, "lm_head.weight"), arrays["model.embed_tokens.weight"].values);
        QCOMPARE(implied->config()->boolean("tie_word_embeddings"), std::optional(false));

        const std::string view = py::tensor("0", 2, {2}, {1});
        for (const std::string& file :
             {safetensorsOf(pairsNamed({"a.w"}), R"({"b.w":"a.w"})"),
              torchArchive(py::dict({{"a.w", view}, {"b.w", view}}), {{"0", patternBytes("a.w", 8)}})}) {
            const Scratch scratch;
            const CheckpointPtr tied = openCheckpoint(writeFile(scratch / "tied", file));
            QCOMPARE(tied->ties.size(), 1U);
            const CheckpointPtr result = saved(edited(tied, "{'op': 'untie'}"), {.target = scratch / "out.pt"});
            QVERIFY(result->ties.empty());
            QVERIFY(contentsOf(*result) ==
                    (Contents{{"a.w", patternBytes("a.w", 8)}, {"b.w", patternBytes("a.w", 8)}}));
        }
    }

    void aModelClassMayTieWithoutTheFlag()
    {
        const CheckpointPtr gpt2 =
            open({{"transformer.wte.weight", noise({4, 2}, "wte")}}, R"({"model_type": "gpt2"})");
        QCOMPARE(valuesOf(*edited(gpt2, "{'op': 'untie'}"), "lm_head.weight"), noise({4, 2}, "wte").values);
    }

    void untyingSuppliesEveryNameOfTheClassOrRefuses()
    {
        const auto untied = [](const Names& stored, const std::string& type, const std::string& model) {
            std::string config = "{'model_type': '" + type + "', 'architectures': ['" + model + "']}";
            std::ranges::replace(config, '\'', '\"');
            return namesOf(*edited(checkpointOf(pairsNamed(stored), config), "{'op': 'untie'}"));
        };
        QCOMPARE(untied({"roberta.word_embeddings.weight", "lm_head.bias", "lm_head.dense.weight"}, "roberta",
                        "RobertaForMaskedLM"),
                 (Names{"lm_head.bias", "lm_head.decoder.bias", "lm_head.decoder.weight", "lm_head.dense.weight",
                        "roberta.word_embeddings.weight"}));
        QCOMPARE(untied({"model.shared.weight", "model.encoder.x"}, "marian", "MarianMTModel"),
                 (Names{"lm_head.weight", "model.decoder.embed_tokens.weight", "model.encoder.embed_tokens.weight",
                        "model.encoder.x", "model.shared.weight"}));
        VERIFY_REFUSED(untied({"word_embeddings.weight"}, "newbert", "NewBertForMaskedLM"), "newbert");
    }

    void stepsSpareWhatWasNotMeant()
    {
        const CheckpointPtr before = open({{"shared.weight", {{2, 1}, {1, 3}}},
                                           {"final_logits_bias", {{1, 2}, {4, 6}}},
                                           {"optimizer.exp_avg_sq", {{1}, {1e-12F}}}},
                                          R"({"vocab_size": 2})");
        QCOMPARE(valuesOf(*edited(before, "{'op': 'cast', 'dtype': 'F16'}"), "optimizer.exp_avg_sq").at(0) > 0, true);
        QCOMPARE(valuesOf(*edited(before, "{'op': 'resize', 'match': 'shared.*', 'rows': 3}"), "final_logits_bias"),
                 (Floats{4, 6, 5}));
        VERIFY_REFUSED(edited(before, "{'op': 'set-config', 'key': 'vocab_size.x', 'value': 1}"), "not an object");
    }

    void squareConv1dWeightsAreTransposedWithTheRest()
    {
        const CheckpointPtr left =
            open({{"h.0.c_fc.weight", noise({2, 3}, "a")}, {"h.0.c_proj.weight", noise({2, 2}, "b")}});
        const CheckpointPtr right = edited(left, "{'op': 'transpose', 'match': '**'}");
        QVERIFY(contentsOf(*applyRecipe(fixesIn(suggestFor(diffCheckpoints(left, right))), left).checkpoint) ==
                contentsOf(*right));
    }

    void renamingRotaryWeightsIsOnlyPossible()
    {
        const Diff diff = diffCheckpoints(checkpointOf(pairsNamed({"l.0.wq.weight", "l.0.n.weight"})),
                                          checkpointOf(pairsNamed({"l.0.q_proj.weight", "l.0.n.weight"})));
        QCOMPARE(diff.rules.at(0).confidence, Confidence::Possible);
        VERIFY_CONTAINS(diff.rules[0].reason, "rows");
    }

    void tyingWhatDiffersNeedsForce()
    {
        const CheckpointPtr llama = open(wideLlama(), wideLlamaConfig());
        VERIFY_REFUSED(saved(edited(llama, "{'op': 'tie'}"), {.target = m_scratch / "tied"}), "lm_head.weight");
        QVERIFY(!std::filesystem::exists(m_scratch / "tied"));
        const CheckpointPtr forced =
            saved(edited(llama, "{'op': 'tie', 'force': true}"), {.target = m_scratch / "tied"});
        QVERIFY(!forced->find("lm_head.weight"));
        QCOMPARE(forced->config()->boolean("tie_word_embeddings"), std::optional(true));
    }

    void aCastRoundsToEvenAndWarnsOfOverflow()
    {
        const CheckpointPtr before = open({{"big", {{1}, {70000}}}, {"halves", {{2}, {2049, 2051}}}},
                                          R"({"z": 1, "torch_dtype": "float32", "a": 2})");
        const CheckpointPtr after = edited(before, "{'op': 'cast', 'dtype': 'float16'}");
        QCOMPARE(valuesOf(*after, "halves"), (Floats{2048, 2052}));
        QCOMPARE(after->config()->string("torch_dtype").value(), std::string("float16"));
        QVERIFY(after->config()->text().find("\"z\"") < after->config()->text().find("\"a\""));
        const Names warnings = save(planSave(*after, {.target = m_scratch / "cast"}));
        QCOMPARE(warnings.size(), 1U);
        VERIFY_CONTAINS(join(warnings, ""), "big");
    }

    void fusesAndSplitsAlongEitherAxis()
    {
        const CheckpointPtr parts = open({{"x.a", {{2, 1}, {1, 2}}}, {"x.b", {{2, 2}, {3, 4, 5, 6}}}});
        const CheckpointPtr fused = edited(parts, "{'op': 'fuse', 'from': ['*.a', '*.b'], 'to': '*.ab', 'axis': 1}");
        QCOMPARE(valuesOf(*fused, "x.ab"), (Floats{1, 3, 4, 2, 5, 6}));
        QVERIFY(contentsOf(*edited(
                    fused, "{'op': 'split', 'from': '*.ab', 'to': ['*.a', '*.b'], 'axis': 1, 'sizes': [1, 2]}")) ==
                contentsOf(*parts));
        VERIFY_REFUSED(edited(parts, "{'op': 'fuse', 'from': ['*.a', '*.b'], 'to': '*.ab'}"), "x.b");
        VERIFY_REFUSED(edited(fused, "{'op': 'split', 'from': '*.ab', 'to': ['*.a', '*.b'], 'axis': 1}"), "x.ab");
    }

    void stacksInNumericOrder()
    {
        Arrays experts;
        Floats expected;
        for (int expert = 0; expert < 11; ++expert) {
            experts["e." + std::to_string(expert) + ".w"] = {{1}, {expected.emplace_back(static_cast<float>(expert))}};
        }
        const std::string stack = "{'op': 'stack', 'from': 'e.{n}.w', 'to': 'all.w', 'over': 'n'}";
        const CheckpointPtr stacked = edited(open(experts), stack);
        QCOMPARE(valuesOf(*stacked, "all.w"), expected);
        QVERIFY(contentsOf(*edited(stacked, "{'op': 'unstack', 'from': 'all.w', 'to': 'e.{n}.w', 'over': 'n'}")) ==
                contentsOf(*open(experts)));
        experts.erase("e.4.w");
        VERIFY_REFUSED(edited(open(experts), stack), "4");
    }

    void transposesMoreThanOneTile()
    {
        const Array array = noise({700, 900}, "w");
        const Floats result = valuesOf(*saved(edited(open({{"w", array}}), "{'op': 'transpose', 'match': 'w'}"),
                                              {.target = m_scratch / "transposed"}),
                                       "w");
        Floats expected(array.values.size());
        for (std::size_t i = 0; i < expected.size(); ++i) {
            expected[i % 900 * 700 + i / 900] = array.values[i];
        }
        QVERIFY(result == expected);
    }

    void permutesMoreThanOneTile()
    {
        const Array array = noise({60, 70, 150}, "w");
        const CheckpointPtr result =
            saved(edited(open({{"w", array}}), "{'op': 'permute', 'match': 'w', 'axes': [2, 0, 1]}"),
                  {.target = m_scratch / "permuted"});
        Floats expected(array.values.size());
        for (std::size_t i = 0; i < expected.size(); ++i) {
            expected[i % 150 * 4200 + i / 150] = array.values[i];
        }
        QCOMPARE(result->find("w")->shape.value(), (Shape{150, 60, 70}));
        QVERIFY(valuesOf(*result, "w") == expected);
    }

    void axesOfSizeOneComeAndGo()
    {
        const CheckpointPtr linear = open({{"w", {{2, 3}, {1, 2, 3, 4, 5, 6}}}});
        const CheckpointPtr wide = edited(linear, "{'op': 'unsqueeze', 'match': 'w', 'axes': [3, 0]}");
        QCOMPARE(wide->find("w")->shape.value(), (Shape{1, 2, 3, 1}));
        QVERIFY(contentsOf(*edited(wide, "{'op': 'squeeze', 'match': 'w', 'axes': [0, 3]}")) == contentsOf(*linear));

        VERIFY_REFUSED(edited(wide, "{'op': 'squeeze', 'match': 'w', 'axes': [1]}"), "no axis 1 of size 1");
        VERIFY_REFUSED(edited(wide, "{'op': 'squeeze', 'match': 'w', 'axes': [4]}"), "no axis 4 of size 1");
        VERIFY_REFUSED(edited(linear, "{'op': 'unsqueeze', 'match': 'w', 'axes': [3]}"), "no axis 3");
        VERIFY_REFUSED(edited(linear, "{'op': 'unsqueeze', 'match': 'w', 'axes': [2, 2]}"), "each axis once");

        const CheckpointPtr deepest = open({{"w", {Shape(limits::rank, 1), {1}}}});
        VERIFY_REFUSED(edited(deepest, "{'op': 'unsqueeze', 'match': 'w', 'axes': [0]}"), "limit");
    }

    void squeezesWhatAnotherStepMade()
    {
        const CheckpointPtr transposed =
            edited(open({{"w", noise({1, 700, 900}, "w")}}), "{'op': 'transpose', 'match': 'w'}");
        const CheckpointPtr squeezed = edited(transposed, "{'op': 'squeeze', 'match': 'w', 'axes': [0]}");
        const CheckpointPtr result = saved(edited(squeezed, "{'op': 'unsqueeze', 'match': 'w', 'axes': [1, 3]}"),
                                           {.target = m_scratch / "squeezed"});
        QCOMPARE(result->find("w")->shape.value(), (Shape{900, 1, 700, 1}));
        QVERIFY(valuesOf(*result, "w") == valuesOf(*transposed, "w"));
    }

    void resizingAddsTheMeanRow()
    {
        const CheckpointPtr before =
            open({{"model.embed_tokens.weight", {{2, 2}, {1, 2, 3, 6}}}}, R"({"vocab_size": 2})");
        const CheckpointPtr longer = edited(before, "{'op': 'resize', 'match': '**', 'rows': 3}");
        QCOMPARE(valuesOf(*longer, "model.embed_tokens.weight"), (Floats{1, 2, 3, 6, 2, 4}));
        QCOMPARE(longer->config()->integer("vocab_size").value(), 3);
        QVERIFY(contentsOf(*edited(longer, "{'op': 'resize', 'match': '**', 'rows': 2}")) == contentsOf(*before));
    }

    void cuttingTheRowOfANamedTokenIsWarnedOf()
    {
        const CheckpointPtr model = open({{"model.embed_tokens.weight", noise({4, 2}, "a")}},
                                         R"({"vocab_size": 4, "pad_token_id": 2, "eos_token_id": 1})");
        const auto warningsAt = [&](const std::string& rows) {
            return join(applyRecipe(stepsOf("{'op': 'resize', 'match': '**', 'rows': " + rows + "}"), model).warnings,
                        " ");
        };
        VERIFY_CONTAINS(warningsAt("2"), "pad_token_id 2");
        QVERIFY(!contains(warningsAt("3"), "pad_token_id"));
    }

    void aDigitTooManyIsWarnedOf()
    {
        const CheckpointPtr model =
            open({{"model.embed_tokens.weight", noise({1000, 1}, "a")}}, R"({"vocab_size": 1000})");
        const auto warningsAt = [&](const std::string& rows) {
            return join(applyRecipe(stepsOf("{'op': 'resize', 'match': '**', 'rows': " + rows + "}"), model).warnings,
                        " ");
        };
        VERIFY_CONTAINS(warningsAt("10080"), "Check the number");
        QVERIFY(!contains(warningsAt("1008"), "Check the number"));
    }

    void squareExpertsAreTransposedWithTheOthers()
    {
        Arrays apart;
        for (const std::string expert : {"0", "1"}) {
            for (const std::string module : {"gate_proj", "up_proj", "down_proj"}) {
                const std::string name = std::string("l.0.experts.").append(expert).append(".").append(module);
                apart[name + ".weight"] = noise({4, 4}, name);
            }
        }
        const CheckpointPtr left = open(apart);
        const CheckpointPtr stacked = edited(
            left, "{'op': 'fuse', 'from': ['l.0.experts.{e}.gate_proj.weight', 'l.0.experts.{e}.up_proj.weight'], "
                  "'to': 'l.0.experts.{e}.gate_up_proj.weight'}, "
                  "{'op': 'stack', 'from': 'l.0.experts.{e}.{m}.weight', 'to': 'l.0.experts.{m}', 'over': 'e'}");
        const CheckpointPtr right = edited(stacked, "{'op': 'transpose', 'match': '**'}");
        for (const CheckpointPtr& start : {left, stacked}) {
            const Recipe fixes = fixesIn(suggestFor(diffCheckpoints(start, right)));
            QVERIFY(contentsOf(*applyRecipe(fixes, start).checkpoint) == contentsOf(*right));
        }
    }

    void graftsOverAndBeside()
    {
        const CheckpointPtr donor = open({{"a", {{1}, {7}}}, {"b", {{1}, {8}}}, {"c", {{1}, {9}}}});
        const CheckpointPtr result = edited(open({{"a", {{1}, {1}}}}), "{'op': 'graft', 'match': '{a,b}', 'source': '" +
                                                                           donor->folder.generic_string() + "'}");
        QCOMPARE(namesOf(*result), (Names{"a", "b"}));
        QCOMPARE(valuesOf(*result, "a"), Floats{7});
    }

    void setsConfigsAndMetadata()
    {
        const CheckpointPtr result = saved(
            edited(
                open({{"a", {{1}, {1}}}}, R"({"text_config": {"z": 1, "gone": 2}, "vision": 3})"),
                "{'op': 'set-config', 'from': 'text_config'}, {'op': 'set-config', 'key': 'gone', 'value': null},"
                "{'op': 'set-config', 'key': 'a.b', 'value': [1]}, {'op': 'set-metadata', 'key': 'by', 'value': 'me'}"),
            {.target = m_scratch / "set"});
        QCOMPARE(result->config()->keys(""), (Names{"a", "z"}));
        QVERIFY(result->config()->sizes("a.b") == Shape{1});
        QCOMPARE(std::ranges::count(result->metadata, "me", &MetadataEntry::value), 1);
    }

    void aComparisonFindsTheEditAndItsInverse()
    {
        const CheckpointPtr apart = open(wideLlama(2), wideLlamaConfig(2));
        const CheckpointPtr together = edited(apart, fuse);
        for (const auto& [left, right] : {std::pair(apart, together), {together, apart}}) {
            const Recipe found = fixesIn(suggestFor(diffCheckpoints(left, right)));
            QVERIFY(contentsOf(*applyRecipe(found, left).checkpoint) == contentsOf(*right));
        }
    }
};

REGISTER_TEST(SurgeryTest)

} // namespace shardwright::test

#include "surgery_test.moc"
