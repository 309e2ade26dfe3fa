import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import searchfit
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.splitter import Splitter, sections
from searchfit_core.corpus.tokenizer import tokens_read
from searchfit_core.corpus.words import has_words, word_starts
from searchfit_core.errors import SearchfitError
from tests import tiny

ENGLISH = "ibm-granite/granite-embedding-30m-english"
PROSE = [one["text"] for one in tiny.documents(12)]
CODE = "```sh\n# Not a heading\n" + "curl -XPUT localhost:9200/pages\n" * 3 + "```"
PAGE = (
    f"## Install\n\n{PROSE[0]}\n\n### On Linux\n\n{PROSE[1]}\n\n{CODE}\n\n{PROSE[2]}\n\n{PROSE[3]}\n\n"
    f"Upgrade\n-------\n\n{PROSE[4]}"
)
PIECES = [
    "\n\n## Keel\n",
    "\n# \n",
    "\n\n",
    "\r\n",
    "```\n",
    "\n---\n",
    "    ",
    "oven mast. ",
    "東京タワー",
    "ภาษาไทย",
]
PIECES += ["👩‍👩‍👧", "Zq9x" * 60, "?!" * 40, "\u3000", "| a | b |\n", "- tide\n", PROSE[0]]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join).map(str.strip)


@pytest.fixture(scope="module")
def splitter():
    return Splitter.for_model(ENGLISH, CorpusSettings(), 96)


def cut(splitter, rows):
    return read_corpus(rows, fit=lambda _: splitter).passages


def test_a_page_is_cut_at_its_headings_and_blocks_and_each_part_says_where_it_is(splitter):
    passages = cut(splitter, [{"id": "a", "title": "Guide", "text": PAGE}])
    assert [text.strip() for text in passages["text"]] == [
        f"Guide ## Install\n\n{PROSE[0]}",
        f"Guide > Install ### On Linux\n\n{PROSE[1]}",
        f"Guide > Install > On Linux {CODE}",
        f"Guide > Install > On Linux {PROSE[2]}",
        f"Guide > Install > On Linux {PROSE[3]}",
        f"Guide Upgrade\n-------\n\n{PROSE[4]}",
    ]
    assert passages["id"].tolist() == [f"a#{number}" for number in range(1, 7)]


def test_a_section_keeps_its_subsections_if_they_fit_and_no_heading_stands_alone(splitter):
    text = f"## A\n\n### B\n\n{PROSE[0]}\n\n### C\n\nShort.\n\n## D\n\n### E\n\n{' '.join(PROSE[:3])}"
    first, second, *_ = (one.of(text) for one in splitter.cuts("", text))
    assert first == text[: text.index("## D")]
    assert second.startswith("## D\n\n### E\n\nThe ")


def test_a_fence_right_after_the_title_hides_what_it_holds():
    found = sections(f"Guide {CODE}\n\n## Real", "Guide")
    assert [one.headings for one in found] == [(), ("Real",)]


def test_a_document_that_fits_is_its_one_passage_up_to_the_last_token(splitter):
    rows = [
        {"id": str(count), "title": "Guide", "text": "## A\n\nb" + " the" * count} for count in range(80, 99)
    ]
    fitting = [row for row in rows if len(splitter.tokenizer.encode(f"Guide {row['text']}")) <= 96]
    passages = cut(splitter, rows)
    assert 0 < len(fitting) < len(rows)
    assert passages.iloc[: len(fitting)].equals(read_corpus(fitting).passages)
    assert passages["id"].iloc[len(fitting) :].str.contains("#").all()


@given(st.sampled_from(["", "Guide", "ภาษาไทย" * 20]), TEXTS.filter(has_words), st.sampled_from([3, 384]))
def test_passages_fit_the_model_and_give_back_their_document(splitter, title, text, words):
    rows = [{"id": "a", "title": title, "text": text}]
    passages = cut(replace(splitter, words=words), rows)
    assert max(len(splitter.tokenizer.encode(one.rstrip())) for one in passages["text"]) <= 96
    (whole,), (before,) = documents(passages), documents(read_corpus(rows).passages)
    assert whole["text"] == before["text"]
    assert whole["title"] == title or len(title) > 100


@pytest.mark.parametrize("overlap", [0, 0.5])
def test_the_flags_bound_a_passages_words_and_what_it_repeats(overlap):
    settings = CorpusSettings(passage_tokens=40, passage_overlap=overlap)
    text = " ".join(PROSE)
    cuts = Splitter.for_model(ENGLISH, settings).cuts("", text)
    assert 30 < max(len(word_starts(one.of(text))) for one in cuts) <= 40
    repeated = [len(word_starts(text[later.start : one.end])) for one, later in pairwise(cuts)]
    assert 20 * overlap <= min(repeated) <= max(repeated) <= 40 * overlap


def test_the_limit_is_the_models_own_within_its_positions_and_opensearchs(tiny_encoder):
    assert tokens_read(ENGLISH) == 512
    assert [tokens_read(str(tiny_encoder), wanted) for wanted in (None, 300, 9000)] == [128, 300, 512]


def test_commands_cut_for_the_base_that_will_be_trained(tiny_encoder, tmp_path):
    rows = [{"text": " ".join(PROSE[:5])}]
    assert searchfit.inspect(rows).summary.passages == 1
    assert searchfit.inspect(rows, base=tiny_encoder).summary.passages > 1
    with pytest.raises(SearchfitError, match="--base"):
        searchfit.inspect(rows, base=tmp_path)


def test_with_no_tokenizer_to_be_had_passages_are_windows_of_words(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr("finetune.training.settings.RecipeSettings.base_for", lambda *_: str(tmp_path))
    corpus = searchfit.inspect(PROSE, passage_tokens=20)
    assert "cut by words alone" in caplog.text
    assert corpus.passages.equals(read_corpus(PROSE, CorpusSettings(passage_tokens=20)).passages)
    assert "model_tokens" not in corpus.layout(CorpusSettings())


def test_inspect_needs_no_torch():
    code = "import sys, searchfit; assert searchfit.inspect(['The oven is hot. ' * 500]).splitter"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
