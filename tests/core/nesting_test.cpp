#include "shardwright/analysis/health.h"
#include "shardwright/base/text.h"
#include "support/containers.h"
#include "support/stored.h"

namespace shardwright::test {

/// A training file keeps its dictionaries and their keys, and a tie that is only recorded keeps its name.
class NestingTest : public QObject {
    Q_OBJECT

    static std::string view(std::string_view storage) { return py::tensor(storage, 1, {1}, {1}); }

    CheckpointPtr trainingFile() const
    {
        const std::string value = py::dict({{"model", py::dict({{"fc.weight", view("0")}})},
                                            {"ema", py::dict({{"fc.weight", view("1")}})},
                                            {"epoch", py::integer(3)}});
        return openCheckpoint(writeFile(m_scratch / "in.ckpt", torchArchive(value, {{"0", "live"}, {"1", "mean"}})));
    }

    /// As `save_model` writes it: head.weight is only recorded.
    CheckpointPtr recordedTie() const
    {
        return openCheckpoint(
            writeStored(m_scratch / "tied.safetensors",
                        {{"embed.weight", {"F32", {1}, "tied"}}, {"other.weight", {"F32", {1}, "else"}}},
                        R"({"head.weight": "embed.weight"})"));
    }

    Scratch m_scratch;

private Q_SLOTS:
    void aRenamedSectionStaysADictionary()
    {
        const CheckpointPtr result =
            saved(edited(trainingFile(), "{'op': 'rename', 'from': 'model.**', 'to': 'state_dict.**'}"),
                  {.target = m_scratch / "renamed.ckpt"});
        QCOMPARE(result->sections, (Names{"state_dict", "ema"}));
        QVERIFY(contentsOf(*result) == (Contents{{"state_dict.fc.weight", "live"}, {"ema.fc.weight", "mean"}}));
        QCOMPARE(result->metadata.at(0).key, std::string("epoch"));
    }

    void aSectionThatEndsUpInTheKeysIsTold()
    {
        const std::string toUsualName = "{'op': 'rename', 'from': 'model.**', 'to': 'state_dict.**'}";
        const CheckpointPtr nested = saved(edited(trainingFile(), toUsualName), {.target = m_scratch / "usual.ckpt"});
        const SaveOptions flat{.target = m_scratch / "flat.safetensors"};
        VERIFY_CONTAINS(join(planSave(*nested, flat).warnings, " "), "rename state_dict.** to **");

        const CheckpointPtr result = saved(nested, flat);
        const Recipe fixes = losslessFixes(result, checkHealth(*result));
        QCOMPARE(namesOf(*applyRecipe(fixes, result).checkpoint), (Names{"ema.fc.weight", "fc.weight"}));
    }

    void anIpAdapterIsMeantToBeNested()
    {
        const std::string value = py::dict({{"image_proj", py::dict({{"proj.weight", view("0")}})},
                                            {"ip_adapter", py::dict({{"1.to_k_ip.weight", view("1")}})}});
        const Path file = writeFile(m_scratch / "ip.bin", torchArchive(value, {{"0", "proj"}, {"1", "keys"}}));
        QVERIFY(checkHealth(*openCheckpoint(file)).empty());
    }

    void aFolderForTransformersGetsFlatNames()
    {
        const CheckpointPtr result = saved(edited(trainingFile(), "{'op': 'keep', 'match': 'ema.**'},"
                                                                  "{'op': 'rename', 'from': 'ema.**', 'to': 'net.**'}"),
                                           {.target = m_scratch / "folder"});
        QCOMPARE(result->sections, Names());
        QCOMPARE(namesOf(*result), Names{"net.fc.weight"});
    }

    void oneSectionTakesThePlaceOfAnother()
    {
        const CheckpointPtr result =
            saved(edited(trainingFile(), "{'op': 'drop', 'match': 'model.**'},"
                                         "{'op': 'rename', 'from': 'ema.**', 'to': 'model.**'}"),
                  {.target = m_scratch / "ema.ckpt"});
        QCOMPARE(result->sections, Names{"model"});
        QVERIFY(contentsOf(*result) == (Contents{{"model.fc.weight", "mean"}}));
    }

    void integerKeysStayIntegers()
    {
        const std::string byNumber = "}(" + py::integer(77) + view("0") + "u";
        const Path file = writeFile(m_scratch / "numbers.pt", torchArchive(byNumber, {{"0", std::string(4, '\0')}}));
        QCOMPARE(namesOf(*saved(edited(openCheckpoint(file), "{'op': 'cast', 'dtype': 'F16'}"), {.inPlace = true})),
                 Names{"77"});
        QVERIFY(!contains(readFile(file), py::text("77")));
        QVERIFY(contains(readFile(saved(openCheckpoint(writeModel(m_scratch / "text", pairsNamed({"77"}))),
                                        {.target = m_scratch / "text.pt"})
                                      ->origin),
                         py::text("77")));
    }

    void aRenameOntoARecordedNameCollides()
    {
        VERIFY_REFUSED(edited(recordedTie(), "{'op': 'rename', 'from': 'other.weight', 'to': 'head.weight'}"),
                       "head.weight");
    }

    void aGraftOntoARecordedNameEndsTheTie()
    {
        const Path donor = writeStored(m_scratch / "donor.safetensors", {{"head.weight", {"F32", {1}, "head"}}});
        const CheckpointPtr result =
            saved(edited(recordedTie(),
                         "{'op': 'graft', 'source': '" + donor.generic_string() + "', 'match': 'head.weight'}"),
                  {.target = m_scratch / "grafted.pt"});
        QVERIFY(contentsOf(*result) ==
                (Contents{{"embed.weight", "tied"}, {"head.weight", "head"}, {"other.weight", "else"}}));
    }
};

REGISTER_TEST(NestingTest)

} // namespace shardwright::test

#include "nesting_test.moc"
