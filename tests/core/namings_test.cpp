#include "core/compare/naming_change.h"
#include "core/edit/gguf_steps.h"
#include "core/model/namings.h"
#include "core/tasks/explaining.h"
#include "shardwright/open/open.h"
#include "support/explaining.h"
#include "support/ranks.h"
#include "support/stored.h"

#include <fmt/format.h>

namespace shardwright::test {

/// One model under the names of two libraries.
class NamingsTest : public QObject {
    Q_OBJECT

    /// A model of one layer. Each row of the table has another width, by which a test can follow it.
    static Shapes tensorsOf(const namings::Model& model, const namings::Naming& naming)
    {
        Shapes shapes;
        for (std::size_t row = 0; row < naming.places.size(); ++row) {
            std::size_t parts = 1;
            for (const namings::Naming& other : model.namings) {
                parts = std::max(parts, other.places[row].patterns.size());
            }
            const namings::Place& place = naming.places[row];
            Shape shape{parts / place.patterns.size(), row + 4};
            if (place.axes == namings::Axes::Transposed) {
                std::ranges::reverse(shape);
            } else if (place.axes == namings::Axes::Convolution) {
                shape.resize(4, 1);
            }
            for (const std::string& pattern : place.patterns) {
                QString name = QString::fromStdString(pattern);
                shapes[name.replace("{n}", "0").replace("{s}", "0").replace("*", "weight").toStdString()] = shape;
            }
        }
        return shapes;
    }

    static Shapes timmVit(const std::string& prefix = "")
    {
        return {{prefix + "cls_token", {1, 1, 4}},
                {prefix + "blocks.0.norm1.weight", {4}},
                {prefix + "blocks.0.attn.qkv.weight", {12, 4}},
                {prefix + "blocks.0.mlp.fc2.weight", {4, 16}}};
    }

    static Shapes transformersVit()
    {
        return {{"embeddings.cls_token", {1, 1, 4}},
                {"encoder.layer.0.layernorm_before.weight", {4}},
                {"encoder.layer.0.attention.attention.query.weight", {4, 4}},
                {"encoder.layer.0.attention.attention.key.weight", {4, 4}},
                {"encoder.layer.0.attention.attention.value.weight", {4, 4}},
                {"encoder.layer.0.output.dense.weight", {4, 16}}};
    }

    static std::string logOf(const Shapes& inModel, const Shapes& inFile)
    {
        const auto onlyIn = [](const Shapes& side, const Shapes& other) {
            Names keys;
            for (const auto& [name, shape] : side) {
                if (!other.contains(name)) {
                    keys.push_back('"' + name + '"');
                }
            }
            return join(keys, ", ");
        };
        return fmt::format("Missing key(s) in state_dict: {}.\nUnexpected key(s) in state_dict: {}.",
                           onlyIn(inModel, inFile), onlyIn(inFile, inModel));
    }

    static Shapes shapesOf(const CheckpointPtr& checkpoint)
    {
        Shapes shapes;
        for (const TensorPtr& tensor : checkpoint->tensors) {
            shapes[tensor->name] = tensor->shape.value();
        }
        return shapes;
    }

    static bool isConverted(const Shapes& from, const Shapes& to)
    {
        const CheckpointPtr target = checkpointOf(to);
        return findNamingChange(checkpointOf(from), keyFactsOf(*target), {}).has_value();
    }

private Q_SLOTS:
    void eachNamingLeadsToEachOfAnotherLibrary()
    {
        for (const namings::Model& model : namings::allModels()) {
            for (const namings::Naming& source : model.namings) {
                for (const namings::Naming& target : model.namings) {
                    if (source.library == target.library) {
                        continue;
                    }
                    const Shapes from = tensorsOf(model, source);
                    const Shapes to = tensorsOf(model, target);
                    const CheckpointPtr file = checkpointOf(from);
                    const std::string pair = fmt::format("{}: {} to {}", model.name, source.sign, target.sign);

                    const std::vector<Suggestion> ofDiff = suggestFor(diffCheckpoints(file, checkpointOf(to)));
                    QVERIFY2(ofDiff.size() == 1 && ofDiff.front().title.starts_with("Convert"), pair.c_str());
                    QVERIFY2(shapesOf(applyRecipe(fixesIn(ofDiff), file).checkpoint) == to, pair.c_str());
                    QVERIFY2(shapesOf(fixed(logOf(to, from), file)) == to, pair.c_str());
                }
            }
        }
    }

    void theLogAloneGivesTheWholeConversion()
    {
        const Explanation answer = explained(logOf(transformersVit(), timmVit("module.")), nullptr);
        QCOMPARE(answer.causes.size(), 1U);
        QVERIFY(contains(cardOf(answer), "[renamed] This is ViT with the names of timm"));
        QVERIFY(contains(cardOf(answer), "epsilon"));
        QVERIFY(contains(cardOf(answer), "encoder.layer.0.attention.attention.key.weight"));
        QCOMPARE(answer.causes.front().fixes.at(0).confidence, Confidence::Likely);
        QCOMPARE(shapesOf(applyRecipe(answer.recipe(), checkpointOf(timmVit("module."))).checkpoint),
                 transformersVit());
    }

    void anotherModelIsNotConverted()
    {
        QVERIFY(isConverted(timmVit(), transformersVit()));
        const auto with = [](Shapes shapes, const std::string& name, const Shape& shape) {
            shapes[name] = shape;
            return shapes;
        };
        QVERIFY(!isConverted(with(timmVit(), "blocks.0.attn.q_norm.weight", {4}), transformersVit()));
        QVERIFY(isConverted(with(timmVit(), "criterion.weight", {4}), transformersVit()));
        QVERIFY(!isConverted(with(timmVit(), "dist_token", {1, 1, 4}), transformersVit()));
        QVERIFY(!isConverted(with(timmVit(), "cls_token", {1, 2, 4}), transformersVit()));
        QVERIFY(!isConverted(with(timmVit(), "blocks.1.norm1.weight", {4}), transformersVit()));
        QVERIFY(!isConverted(with(timmVit(), "blocks.0.mlp.fc2.weight", {4, 8}), transformersVit()));
        QVERIFY(!isConverted(timmVit(), with(transformersVit(), "encoder.layer.1.layernorm_before.weight", {4})));
    }

    void tensorsLeaveTheirDictionaryBeforeTheyGetAPrefix()
    {
        auto file = std::make_shared<Checkpoint>(*checkpointOf(timmVit("state_dict.")));
        file->sections = {"state_dict"};
        const CheckpointPtr result = fixed(logOf(transformersVit(), {{"state_dict", {}}}), file);
        QCOMPARE(shapesOf(result), transformersVit());
        QVERIFY(result->sections.empty());
    }

    void oneOfTwoCopiesIsNotChosen()
    {
        Shapes both = timmVit("student.");
        both.merge(timmVit("teacher."));
        QVERIFY(!isConverted(both, transformersVit()));
    }

    void aHeadThatIsLeftOverHasItsOwnCard()
    {
        Shapes inFile = timmVit();
        inFile["head.weight"] = {5, 4};
        const Explanation answer = explained(logOf(transformersVit(), inFile), checkpointOf(inFile));
        QCOMPARE(answer.causes.size(), 2U);
        QCOMPARE(answer.causes.back().id, "different-head");
        const Recipe dropping = answer.causes.back().fixes.at(0).steps;
        QCOMPARE(shapesOf(applyRecipe(dropping, checkpointOf(inFile)).checkpoint), transformersVit());
    }

    void aPartBesideTheModelIsLeftOutOnlyByChoice()
    {
        Shapes inFile = timmVit("backbone.");
        inFile["decoder.0.weight"] = {4, 4};
        const CheckpointPtr file = checkpointOf(inFile);
        const Explanation answer = explained(logOf(timmVit(), inFile), file);
        QCOMPARE(answer.causes.size(), 2U);
        QVERIFY(contains(answer.causes.back().message, "also has decoder"));
        QCOMPARE(shapesOf(applyRecipe(answer.causes.back().fixes.at(0).steps, file).checkpoint), timmVit());
        QVERIFY(applyRecipe(answer.recipe(), file).checkpoint->find("decoder.0.weight"));
        QCOMPARE(fixesLeftToChoose(answer), Names{"Leave out 1 tensor"});
    }

    void theEndOfADeeperModelIsNoSparePart()
    {
        const Shapes inModel{{"layer1.0.weight", {4}}, {"layer2.0.weight", {4}}};
        const Shapes inFile{
            {"module.layer1.0.weight", {4}}, {"module.layer2.0.weight", {4}}, {"module.layer3.0.weight", {4}}};
        const Explanation answer = explained(logOf(inModel, inFile), checkpointOf(inFile));
        QCOMPARE(answer.causes.back().id, "different-architecture");
        QVERIFY(answer.causes.back().fixes.empty());
    }

    void aSpareTokenInsideTheModelIsNoEntryBesideIt()
    {
        Shapes inFile = timmVit("model.");
        inFile["model.mask_token"] = {4};
        auto file = std::make_shared<Checkpoint>(*checkpointOf(inFile));
        file->sections = {"model"};
        QVERIFY(fixed(logOf(timmVit(), {{"model", {}}}), file)->find("mask_token"));
    }

    void metasLlamaIsConvertedAndNotRenamed()
    {
        const Scratch scratch;
        Shapes inFile;
        for (const auto& [name, array] : metaLlama()) {
            inFile[name] = array.shape;
        }
        writeFile(scratch / "meta/consolidated.safetensors", safetensorsOf(inFile));
        writeFile(scratch / "meta/params.json", metaParams);
        const CheckpointPtr file = openCheckpoint(scratch / "meta");
        const Recipe conversion{toTransformersStep()};
        const CheckpointPtr wanted = applyRecipe(conversion, file).checkpoint;

        QCOMPARE(recipeJson(explained(logOf(shapesOf(wanted), inFile), file).recipe()), recipeJson(conversion));
        QCOMPARE(recipeJson(fixesIn(suggestFor(diffCheckpoints(file, wanted)))), recipeJson(conversion));
    }

    void aSecondNameOfTheEmbeddingIsDropped()
    {
        auto file =
            std::make_shared<Checkpoint>(*checkpointOf({{"embed_tokens.weight", {9, 4}}, {"proj_out.weight", {9, 4}}}));
        const std::string log = R"(Unexpected key(s) in state_dict: "proj_out.weight".)";
        QVERIFY(!cardOf(explained(log, file)).starts_with("[tied]"));
        file->ties = {{"embed_tokens.weight", "proj_out.weight"}};
        QVERIFY(cardOf(explained(log, file)).starts_with("[tied]"));
        QCOMPARE(namesOf(*fixed(log, file)), Names{"embed_tokens.weight"});
    }
};

REGISTER_TEST(NamingsTest)

} // namespace shardwright::test

#include "namings_test.moc"
