import pandas as pd
import pytest

import searchfit
from finetune.training.base_model import warn_if_unreadable
from finetune.training.settings import DEEPER_BASE, ENGLISH_BASE, MULTILINGUAL_BASE, RecipeSettings
from searchfit.options import Options
from searchfit.run_folder import RunFolder
from searchfit.stages.bases import announce_base, recipe_for
from searchfit.stages.exporting import describe
from searchfit_core.archive.loading import load_pairs
from searchfit_core.models.embedding import load_model
from tests import tiny

ENGLISH = "The harbour stays closed in winter, because the tide is too low for the larger boats."
LONG = " ".join([ENGLISH] * 8)
GERMAN = "Der Hafen bleibt im Winter geschlossen, weil das Wasser für größere Boote zu flach ist."
THAI = "ท่าเรือปิดในฤดูหนาว เพราะน้ำตื้นเกินไปสำหรับเรือขนาดใหญ่"


def corpus(text):
    return pd.DataFrame({"text": [text] * 3})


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
def test_the_corpus_chooses_the_base_unless_one_is_named(text, given, base):
    assert recipe_for(corpus(text), Options([RecipeSettings], given)).base == base


def test_a_base_that_lacks_the_corpuss_script_is_warned_of(tiny_encoder, caplog):
    options = Options([RecipeSettings], {"base": str(tiny_encoder)})
    announce_base(corpus(ENGLISH), options)
    assert not caplog.text
    announce_base(corpus(THAI), options)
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
    assert describe(RunFolder(tmp_path)).layout["language"] == "de"


def test_a_run_warns_of_its_base_once(fast, tmp_path, caplog):
    documents = [one | {"text": f"{one['text']} {THAI * 3} {THAI} {THAI}"} for one in tiny.documents(24)]
    searchfit.run(documents, tmp_path, **fast["run"])
    assert caplog.text.count("[UNK]") == 1
