#include "core/model/tokenizer.h"
#include "shardwright/analysis/health.h"
#include "support/mock_hub.h"
#include "support/tokenizers.h"

namespace shardwright::test {

/// Reading a tokenizer, and the checks on tokens, newer fields and empty segments.
class TokenizerTest : public QObject {
    Q_OBJECT

    Scratch m_scratch;
    int m_count = 0;

    CheckpointPtr llamaWith(const Contents& files, const std::string& fields = {})
    {
        return openCheckpoint(writeLlamaWith(m_scratch / std::to_string(++m_count), files, fields));
    }

    /// "id text" for each token, then + if it is added and ! if it is special.
    Names tokensIn(const Contents& files)
    {
        const TokenTable tokens = readTokenizer(*llamaWith(files)).tokens;
        Names lines;
        for (std::size_t i = 0; i < tokens.size(); ++i) {
            const Token token = tokens[i];
            lines.push_back(std::to_string(token.id) + ' ' + std::string(token.text) + (token.isAdded ? "+" : "") +
                            (token.isSpecial ? "!" : ""));
        }
        return lines;
    }

    static Names verdictsOn(const CheckpointPtr& checkpoint)
    {
        Names verdicts;
        for (const Diagnosis& diagnosis : checkHealth(*checkpoint)) {
            verdicts.push_back(std::string(severityName(diagnosis.finding.severity)) + ' ' + diagnosis.finding.id +
                               (diagnosis.fix.empty() ? "" : " with a fix"));
        }
        return verdicts;
    }

    static CheckpointPtr fixed(const CheckpointPtr& checkpoint)
    {
        return applyRecipe(checkHealth(*checkpoint).at(0).fix, checkpoint).checkpoint;
    }

private Q_SLOTS:
    void everyKindOfFileIsRead()
    {
        QCOMPARE(tokensIn({}), Names());
        QCOMPARE(tokensIn({{"tokenizer.json", tokenizerJson(2, "{'id': 0, 'content': 't0', 'special': true},"
                                                               "{'id': 5, 'content': 'new', 'special': false}")}}),
                 Names({"0 t0!", "1 t1", "5 new+"}));
        QCOMPARE(tokensIn({{"tokenizer.json", "{'model': {'vocab': [['a', 0.0], ['b', -1.5]]}}"}}),
                 Names({"0 a", "1 b"}));
        QCOMPARE(tokensIn({{"vocab.json", "\xEF\xBB\xBF{'b': 1, 'a': 0,}"},
                           {"added_tokens.json", "{'<p>': 2}"},
                           {"special_tokens_map.json", "{'pad_token': {'content': '<p>'}}"}}),
                 Names({"0 a", "1 b", "2 <p>+!"}));
        QCOMPARE(tokensIn({{"vocab.txt", "a\r\nb\r\n"},
                           {"tokenizer_config.json", "{'added_tokens_decoder': {'2': {'content': 'c'}}}"}}),
                 Names({"0 a", "1 b", "2 c+"}));
        QCOMPARE(tokensIn({{"tokenizer.model", "\n\x07\n\x03<s>\x18\x03\n\x03\n\x01z\x12\x02xy"}}),
                 Names({"0 <s>!", "1 z"}));
    }

    void aDamagedFileIsNamed()
    {
        VERIFY_REFUSED(tokensIn({{"tokenizer.json", tokenizerJson(40).substr(0, 200)}}), "tokenizer.json");
        VERIFY_REFUSED(tokensIn({{"tokenizer.model", "\n\x07\n\x03<s"}}), "cut off");
        VERIFY_REFUSED(tokensIn({{"vocab.txt", "version https://git-lfs.github.com/spec/v1\n"}}), "LFS");
        QCOMPARE(verdictsOn(llamaWith({{"tokenizer.json", "{'model': "}})), Names{"warning tokenizer-mismatch"});
    }

    void aPaddedEmbeddingIsNormal()
    {
        QCOMPARE(verdictsOn(llamaWith({{"tokenizer.json", tokenizerJson(30)}}, "'pad_token_id': -1")), Names());
        QCOMPARE(verdictsOn(llamaWith({{"tokenizer.json", tokenizerJson(32)}}, "'eos_token_id': [2, 31]")), Names());
    }

    void addedTokensAreMendedByResizing()
    {
        const std::string marker = tokenizerJson(32, "{'id': 33, 'content': '<|end|>', 'special': true}");
        for (const CheckpointPtr& model :
             {llamaWith({{"tokenizer.json", tokenizerJson(32, "{'id': 33, 'content': 'word'}")}}),
              llamaWith({{"tokenizer.json", marker}, {"chat_template.jinja", "{{ text }}<|end|>"}})}) {
            QCOMPARE(verdictsOn(model), Names{"warning tokenizer-mismatch with a fix"});
            QVERIFY(fixed(model)->find("lm_head.weight")->shape == Shape({34, 8}));
            QCOMPARE(verdictsOn(fixed(model)), Names());
        }
    }

    void anotherModelsTokenizerIsNotMendedByResizing()
    {
        QCOMPARE(verdictsOn(llamaWith({{"tokenizer.json", tokenizerJson(50)}})), Names{"warning tokenizer-mismatch"});
    }

    void whatPublishedModelsHaveIsOnlyANote()
    {
        const Names note{"note tokenizer-mismatch"};
        const auto withSpare = [](const std::string& text) {
            return tokenizerJson(32, "{'id': 32, 'content': '" + text + "', 'special': true}");
        };
        QCOMPARE(verdictsOn(llamaWith({{"tokenizer.json", withSpare("<image_soft_token>")},
                                       {"chat_template.jinja", "<image_soft_token>"}})),
                 note);
        QCOMPARE(verdictsOn(llamaWith({{"vocab.json", "{'a': 0, '<mask>': 32}"}})), note);
        QCOMPARE(verdictsOn(llamaWith({}, "'eos_token_id': [2, 50256]")), note);
        QCOMPARE(verdictsOn(llamaWith({{"tokenizer.json", tokenizerJson(50)}}, "'auto_map': {'AutoModel': 'm.M'}")),
                 note);
        QCOMPARE(verdictsOn(llamaWith(
                     {{"tokenizer.json", withSpare("[PAD]")}, {"tokenizer_config.json", "{'pad_token': '[PAD]'}"}})),
                 Names{"note tokenizer-mismatch with a fix"});
    }

    void aPaddingIdWithoutARowStopsTheLoader()
    {
        QCOMPARE(verdictsOn(llamaWith({}, "'pad_token_id': 32")), Names{"error tokenizer-mismatch with a fix"});
        const CheckpointPtr model =
            llamaWith({{"tokenizer.json", tokenizerJson(32, "{'id': 32, 'content': '[PAD]', 'special': true}")}},
                      "'pad_token_id': 32");
        QCOMPARE(verdictsOn(fixed(model)), Names());
    }

    void aLargeTokenizerOnTheHubIsNotFetchedUnasked()
    {
        const MockHub hub(writeLlamaWith(m_scratch / "hub", {{"tokenizer.json", tokenizerJson(70'000)}}));
        const CheckpointPtr model = openCheckpoint(MockHub::address);
        QCOMPARE(verdictsOn(model), Names());
        QVERIFY(hub.bytesSent() < 200'000);
        QCOMPARE(readTokenizer(*model, /*fetchesAll=*/true).tokens.size(), 70'000U);
    }

    void fieldsThatOlderLoadersIgnoreAreNoted()
    {
        const Names note{"note needs-newer-loader"};
        const std::string plain = "'rope_parameters': {'rope_theta': 500000, 'rope_type': 'default'}";
        const Names noteWithFix{"note needs-newer-loader with a fix"};
        QCOMPARE(verdictsOn(llamaWith({}, plain)), noteWithFix);
        VERIFY_CONTAINS(checkHealth(*llamaWith({}, plain)).at(0).finding.remedy, "500000");
        QCOMPARE(verdictsOn(llamaWith({}, plain + ", 'rope_theta': 500000")), Names());
        QCOMPARE(verdictsOn(llamaWith({}, "'rope_theta': 1, 'rope_parameters': {'rope_type': 'yarn'}")), note);
        QCOMPARE(verdictsOn(llamaWith({}, "'dtype': 'bfloat16'")), note);
        QCOMPARE(verdictsOn(llamaWith({}, "'dtype': 'float32'")), Names());
    }

    void anEmptySegmentIsAFault()
    {
        const CheckpointPtr model = checkpointOf(pairsNamed({".a.weight", "b..weight", "c.weight.", "d.weight"}));
        QCOMPARE(verdictsOn(model), Names{"warning malformed-key with a fix"});
        QCOMPARE(namesOf(*fixed(model)), Names({"a.weight", "b.weight", "c.weight", "d.weight"}));
        QCOMPARE(verdictsOn(checkpointOf(pairsNamed({".a", "a"}))), Names{"warning malformed-key"});
    }
};

REGISTER_TEST(TokenizerTest)

} // namespace shardwright::test

#include "tokenizer_test.moc"
