#include "shardwright/analysis/shard_layout.h"
#include "shardwright/analysis/tensor_tree.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/pattern.h"
#include "support/fixtures.h"

#include <fmt/format.h>
#include <rapidcheck.h>

#include <algorithm>
#include <set>

namespace shardwright::test {

class KeyTreeTest : public QObject {
    Q_OBJECT

    static Names labels(const KeyTree& tree, KeyTree::NodeId node)
    {
        Names found;
        for (std::uint32_t row = 0; row < tree.childCount(node); ++row) {
            found.emplace_back(tree.label(tree.child(node, row)));
        }
        return found;
    }

    static Names layerLabels(int count, const std::function<std::uint64_t(int)>& width)
    {
        Shapes shapes;
        for (int i = 0; i < count; ++i) {
            shapes[fmt::format("{}.w", i)] = {width(i)};
        }
        return labels(buildTensorTree(checkpointOf(shapes)).keys, KeyTree::root);
    }

    static Names randomKeys()
    {
        const auto piece =
            rc::gen::element<std::string>("a", "b", "0", "1", "2", "10", "02", ".", ".", ".", "/", "_", "*", "{");
        std::set<std::string> keys;
        for (const Names& pieces :
             *rc::gen::container<std::vector<Names>>(rc::gen::resize(6, rc::gen::container<Names>(piece)))) {
            keys.insert("k" + join(pieces, ""));
        }
        Names sorted(keys.begin(), keys.end());
        sortNaturally(sorted);
        return sorted;
    }

private Q_SLOTS:
    void ordersNaturally()
    {
        const Names sorted{"a", "a.2", "a.2.x", "a.02", "a.10", "a.b", "a/b", "a-b", "a1", "a_b"};
        for (std::size_t i = 0; i < sorted.size(); ++i) {
            for (std::size_t j = 0; j < sorted.size(); ++j) {
                QVERIFY2(naturalLess(sorted[i], sorted[j]) == (i < j), (sorted[i] + " " + sorted[j]).c_str());
            }
        }
    }

    void foldsOnlyIdenticalLayers()
    {
        QCOMPARE(layerLabels(12, [](int) { return 4U; }), Names{"{0..11}.w"});
        QCOMPARE(layerLabels(12, [](int i) { return i == 7 ? 5U : 4U; }), (Names{"{0..6}.w", "7.w", "{8..11}.w"}));
        QCOMPARE(layerLabels(6, [](int i) { return i % 2 == 1 ? 5U : 4U; }), (Names{"{0,2,4}.w", "{1,3,5}.w"}));
        QCOMPARE(foldKeys({"fc1.w", "fc2.w", "b1.w", "b2.w", "b3.w", "b4.w"}), (Names{"b{1..4}.w", "fc1.w", "fc2.w"}));
    }

    void sumsFiltersAndSorts()
    {
        const TensorTree tree = buildTensorTree(checkpointOf(llamaShapes(3)),
                                                {TensorFilter("layers"), TreeLayout::Folded, SortKey::Bytes, true});
        const KeyTree::NodeId layers = tree.keys.child(KeyTree::root, 0);
        QCOMPARE(tree.keys.pattern(layers), std::string("model.layers.{0..2}.**"));
        QCOMPARE(labels(tree.keys, layers),
                 (Names{"mlp", "self_attn", "input_layernorm.weight", "post_attention_layernorm.weight"}));
        QCOMPARE(tree.totals[tree.keys.child(layers, 0)].parameters, MaybeSize(3 * 3 * 96));
        QVERIFY(tree.keys.identityRule(layers) == (RenameRule{"model.layers.{i:0..2}.**", "model.layers.{i}.**"}));
    }

    void aFilteredGroupStandsOnlyForWhatItShows()
    {
        const TensorTree tree = buildTensorTree(checkpointOf(llamaShapes()), {TensorFilter("**.{q,k}_proj.*")});
        QCOMPARE(tree.patternsFor(tree.keys.child(KeyTree::root, 0)),
                 (Names{"model.layers.{0..1}.self_attn.k_proj.weight", "model.layers.{0..1}.self_attn.q_proj.weight"}));
    }

    void everyNodesPatternMatchesExactlyItsKeys()
    {
        QVERIFY(rc::check([] {
            const Names keys = randomKeys();
            const KeyTree tree(std::vector<std::string_view>(keys.begin(), keys.end()),
                               std::vector<std::uint64_t>(keys.size()), TreeLayout::Folded);
            for (KeyTree::NodeId node = 1; node < tree.size(); ++node) {
                const Pattern pattern(tree.pattern(node));
                std::vector<std::uint32_t> matched;
                for (std::uint32_t key = 0; key < keys.size(); ++key) {
                    if (pattern.matches(keys[key])) {
                        matched.push_back(key);
                    }
                }
                std::vector<std::uint32_t> under = tree.keysUnder(node);
                std::ranges::sort(under);
                RC_ASSERT(matched == under);
            }
        }));
    }

    void shardsAreLaidOutInFileOrder()
    {
        const Scratch scratch;
        const ShardLayout layout =
            layOutShards(openCheckpoint(writeModel(scratch / "m", {{"x.10.big.w", {30}}, {"x.2.small.w", {10}}})), 6);
        QCOMPARE(layout.modules, (Names{"big", "small"}));
        QCOMPARE(layout.bars[0].segments[0].tensor, 1U);
        QCOMPARE(layout.bars[0].segments[0].end, 0.75);
    }
};

REGISTER_TEST(KeyTreeTest)

} // namespace shardwright::test

#include "key_tree_test.moc"
