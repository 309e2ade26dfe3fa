from collections import Counter
from dataclasses import replace

import pandas as pd
import py3langid
import pytest
from sentence_transformers import SentenceTransformer

import searchfit
from finetune.training.base_model import warn_if_unreadable
from finetune.training.settings import DEEPER_BASE, ENGLISH_BASE, MULTILINGUAL_BASE, RecipeSettings
from searchfit.options import Options
from searchfit.run_folder import RunFolder
from searchfit.stages.training import Base
from searchfit_core.archive.loading import load_pairs
from searchfit_core.archive.storage import read_made_with, write_archive
from searchfit_core.models.embedding import load_model
from searchfit_core.pairs import CorpusProfile, Pairs
from tests import tiny

ENGLISH = "The harbour stays closed in winter, because the tide is too low for the larger boats."
LONG = " ".join([ENGLISH] * 8)
GERMAN = "Der Hafen bleibt im Winter geschlossen, weil das Wasser für größere Boote zu flach ist."
THAI = "ท่าเรือปิดในฤดูหนาว เพราะน้ำตื้นเกินไปสำหรับเรือขนาดใหญ่"


def corpus(text):
    return Pairs.of_texts([text] * 3)


@pytest.mark.parametrize(
    ("text", "given", "base"),
    [
        (ENGLISH, {}, ENGLISH_BASE),
        (GERMAN, {}, MULTILINGUAL_BASE),
        (THAI, {}, MULTILINGUAL_BASE),
        (GERMAN, {"base": ENGLISH_BASE}, ENGLISH_BASE),
        (LONG, {}, ENGLISH_BASE),
        (LONG, {"preset": "thorough"}, DEEPER_BASE),
        (LONG, {"preset": "thorough", "base": ENGLISH_BASE}, ENGLISH_BASE),
        (ENGLISH, {"preset": "thorough"}, ENGLISH_BASE),
        (" ".join([GERMAN] * 8), {"preset": "thorough"}, MULTILINGUAL_BASE),
        (GERMAN, {"preset": "classic"}, "sentence-transformers/msmarco-distilbert-base-tas-b"),
    ],
)
def test_the_corpus_chooses_the_base_unless_one_is_named(text, given, base, tmp_path):
    assert Base(corpus(text), RunFolder(tmp_path), Options([RecipeSettings], given)).name == base


def test_a_base_that_lacks_the_corpuss_script_is_warned_of(tiny_encoder, tmp_path, caplog):
    options = Options([RecipeSettings], {"base": str(tiny_encoder)})
    Base(corpus(ENGLISH), RunFolder(tmp_path), options).training_job()
    assert not caplog.text
    Base(corpus(THAI), RunFolder(tmp_path), options).training_job()
    assert "[UNK]" in caplog.text
    assert MULTILINGUAL_BASE in caplog.text


@pytest.mark.parametrize(("name", "warned"), [(ENGLISH_BASE, True), (MULTILINGUAL_BASE, False)])
def test_an_english_base_for_a_german_corpus_is_warned_of(tiny_encoder, caplog, name, warned):
    warn_if_unreadable(name, load_model(str(tiny_encoder), "cpu"), [GERMAN], "de")
    assert ("knows only English" in caplog.text) == warned


def test_a_table_of_pairs_records_its_language(fast, tmp_path):
    rows = [{"query": f"Hafen {n}", "passage": f"{GERMAN} Das gilt am Tag {n}."} for n in range(12)]
    searchfit.train(rows, tmp_path, tune_encoder=False, **fast["train"])
    assert load_pairs(tmp_path).language == "de"
    assert RunFolder(tmp_path).release(tmp_path).layout["language"] == "de"


def test_a_run_warns_of_its_base_once(fast, tmp_path, caplog):
    documents = [one | {"text": f"{one['text']} {THAI * 3} {THAI} {THAI}"} for one in tiny.documents(24)]
    searchfit.run(documents, tmp_path, **fast["run"])
    assert caplog.text.count("[UNK]") == 1


def test_the_profile_has_the_commonest_language_and_the_median_length():
    assert CorpusProfile.of(pd.Series([GERMAN, ENGLISH, LONG])) == CorpusProfile("en", len(ENGLISH.split()))
    assert CorpusProfile.of(pd.Series([GERMAN, GERMAN, ENGLISH])).language == "de"


@pytest.mark.parametrize(("recorded", "language"), [({}, "de"), ({"corpus_language": "nl"}, "nl")])
def test_what_an_archive_does_not_record_is_measured(tmp_path, recorded, language):
    write_archive(replace(corpus(GERMAN), manifest=recorded), tmp_path / "pairs.zip")
    assert load_pairs(tmp_path).profile == CorpusProfile(language, len(GERMAN.split()))


def test_a_run_measures_its_corpus_once_and_loads_its_base_once(fast, tmp_path, monkeypatch):
    measured, loaded = [], Counter()
    classify, load = py3langid.classify, SentenceTransformer.__init__

    def counting(model, name=None, **options):
        loaded[name] += 1
        load(model, name, **options)

    monkeypatch.setattr(py3langid, "classify", lambda text: measured.append(text) or classify(text))
    monkeypatch.setattr(SentenceTransformer, "__init__", counting)
    # An export reads its model from disk, since tracing alters it, so the one exported here is not the base.
    searchfit.run(tiny.documents(24), tmp_path, **fast["run"], tune_encoder=True, system="tuned")
    assert (len(measured), loaded[fast["train"]["base"]]) == (24, 1)
    assert read_made_with(tmp_path / "pairs.zip")["median_words"] == 6 + 4 * 12  # A title and four sentences.
