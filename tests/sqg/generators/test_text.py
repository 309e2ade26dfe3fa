import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.corpus.words import words
from sqg.generators.settings import GenerateSettings
from sqg.generators.text import MAX_CHARACTERS, TextQueries
from tests.tiny_generators import passages


def draw(text, title="", language="en", corpus=(), **changes):
    settings = GenerateSettings(sentences_per_passage=3, **changes)
    queries = TextQueries(Vocabulary([text, *corpus], language), settings, seed=0)
    found = {}
    for query in queries([(title, text)])[0]:
        found.setdefault(query.kind, []).append(query.query)
    return found


def test_a_passage_gives_its_title_sentences_and_keyword_sets():
    passage = passages().iloc[0]
    found = draw(passage.text, passage.title)
    assert found["title"] == [passage.title]
    assert len(set(found["sentence"])) == 3
    assert all(
        one.startswith("The ") and one.endswith(".") and one in passage.text for one in found["sentence"]
    )
    assert len(found["keywords"]) == 2
    assert not {"the", "and", "a"} & set(words(" ".join(found["keywords"])))
    assert list(draw(passage.text, passage.title, text_queries=("keywords",))) == ["keywords"]


def test_sentences_survive_initials_and_decimals_and_long_ones_are_cut():
    first, long = "J. Smith measured 3.5 volts\nacross the coil.", " ".join(f"w{n}" for n in range(50))
    found = draw(f"{first} {long}.")["sentence"]
    assert sorted(found) == [first.replace("\n", " "), " ".join(long.split()[:20])]


def test_a_one_sentence_text_is_never_its_own_query():
    text = "why has my new card still not arrived"
    found = draw(text)
    assert "title" not in found
    assert all(query in text and query != text for query in found["sentence"])
    assert draw("refund") == {"keywords": ["refund", "refund"]}


def test_keywords_prefer_words_that_the_rest_of_the_corpus_lacks():
    common = "annual report company figures quarter summary"
    found = draw(f"{common} zeppelin hangar helium", corpus=[common] * 40, keyword_sets_per_passage=20)
    chosen = words(" ".join(found["keywords"]))
    assert chosen.count("zeppelin") > 2 * chosen.count("report")


@pytest.mark.parametrize(
    "sentences",
    [
        ["长江是中国最长的一条河流。", "它从青藏高原一直流入东海。"],
        ["Die Straße führt über die Brücke.", " Dort öffnet täglich ein großer Markt."],
        ["गंगा भारत की सबसे लंबी नदी है।", " यह बंगाल की खाड़ी में गिरती है।"],
    ],
)
def test_other_scripts_give_sentences_and_keywords(sentences):
    text = "".join(sentences)
    found = draw(text, language="other")
    assert sorted(found["sentence"]) == sorted(sentence.strip() for sentence in sentences)
    assert all(word in text.lower() and len(word) < 9 for one in found["keywords"] for word in one.split())


@given(st.text(max_size=20), st.text(max_size=400))
def test_any_text_gives_short_single_lines(title, body):
    found = draw(f"{title} {body}", title)
    assert all(0 < len(one) <= MAX_CHARACTERS and "\n" not in one for kind in found.values() for one in kind)
    assert ("keywords" in found) == bool(words(f"{title} {body}"))
