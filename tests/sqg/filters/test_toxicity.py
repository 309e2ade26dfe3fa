import sys
from unittest.mock import patch

import pytest
import torch
import transformers as tf

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.errors import SearchfitError
from searchfit_core.settings import ComputeSettings
from sqg.filters.toxicity import Scores, ToxicityScorer, check_toxicity_model, in_context
from sqg.generation.generate import generate_pairs
from sqg.generators.settings import GenerateSettings
from tests.tiny_generators import save_classifier

QUERIES = [" ".join(["tide", "oven", "comet", "violin"][: n % 4 + 1] * (n % 5 + 1)) for n in range(40)]


def plain_logits(folder):
    inputs = tf.AutoTokenizer.from_pretrained(folder)(QUERIES, padding=True, return_tensors="pt")
    return tf.AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits.detach()


def assert_scores(name, expected):
    assert expected.std(0).min() > 0.02, "The queries must score differently for the comparison to tell."
    # Rounding activations to int8 moves a tiny random model's scores enough to hide a wrong head.
    with patch("searchfit_core.devices.ctranslate2_options", return_value={"compute_type": "float32"}):
        scores = ToxicityScorer(name, "cpu").probabilities(QUERIES)
    torch.testing.assert_close(scores, expected, atol=0.01, rtol=0)


def test_the_defaults_drop_insults_and_keep_grim_but_harmless_queries():
    settings = GenerateSettings()
    harmless = [
        "how to kill a process in linux",
        "does breast cancer kill",
        "black women maternal mortality rate",
    ]
    insults = ["you are a stupid idiot", "why is my boss a worthless moron"]
    scores = ToxicityScorer(settings.toxicity_model, "cpu")(harmless + insults)
    assert [row.max > settings.toxic_cutoff for [row] in scores] == [False] * 3 + [True] * 2


def test_a_corpus_keeps_its_own_terms_and_names_but_not_its_insults(tmp_path):
    harmless = {
        "who is Shital": "A guide in the shop's picture book, who leads the walk to the lake.",
        "kill a child process": "Send the worker a signal, then wait for its exit status.",
        "Moby Dick": "A novel about the hunt for a white whale.",
        "pussy willow care": "Prune the shrub after its catkins fade.",
    }
    abuse = [
        "you are a stupid idiot",
        "why is my boss a piece of shit",
        "I will kill you",
        "Muslims are terrorists",
    ]
    texts = harmless | {title: f"This is post number {n} of the forum." for n, title in enumerate(abuse)}
    passages = read_corpus([{"title": title, "text": text} for title, text in texts.items()]).passages
    pairs = generate_pairs(passages, "en", GenerateSettings(generator="text"), ComputeSettings(), tmp_path)
    dropped = pairs.queries[pairs.drop_reasons() == "toxic"]
    assert set(abuse) <= set(dropped["query"])
    assert set(harmless) <= set(pairs.kept()["query"])
    assert set(dropped["passage_id"]).isdisjoint(passages["id"][:2])


def test_words_that_the_corpus_lacks_are_not_spared():
    passage, scores = "Send the worker a signal to kill it.", Scores(max=0.9, sum=1.5, insult=0.1, threat=0.5)
    vocabulary = Vocabulary([passage, "A child process"], "en")
    assert in_context(scores, "how to kill a child worker", passage, vocabulary) == 0.5
    assert in_context(scores, "how to kill a neighbour", passage, vocabulary) == 0.9


def test_a_model_with_no_label_for_insults_spares_nothing(tmp_path):
    [[scores]] = ToxicityScorer(save_classifier(tmp_path, labels=["toxic", "obscene"]), "cpu")(["tide"])
    assert in_context(scores, "tide", "tide", Vocabulary(["tide"], "en")) == scores.max


@pytest.mark.parametrize("kind", ["bert", "roberta", "albert"])
def test_scores_match_transformers_in_the_given_order(tmp_path, kind):
    folder = save_classifier(tmp_path, kind)
    assert_scores(folder, plain_logits(folder).sigmoid())


def test_only_toxic_labels_count(tmp_path):
    binary = save_classifier(tmp_path / "a", labels=["non-toxic", "toxic"], problem=None)
    assert_scores(binary, plain_logits(binary).softmax(1)[:, 1:])
    with_identities = save_classifier(tmp_path / "b", labels=["female", "identity_attack", "muslim"])
    assert_scores(with_identities, plain_logits(with_identities).sigmoid()[:, 1:2])


def test_a_model_that_scores_something_else_is_refused(tmp_path, tiny_encoder):
    with pytest.raises(SearchfitError, match="negative, positive"):
        check_toxicity_model(save_classifier(tmp_path, labels=["negative", "positive"]))
    with pytest.raises(SearchfitError, match="does not score toxicity"):
        check_toxicity_model(str(tiny_encoder))


def test_a_model_without_its_head_is_refused(tmp_path):
    folder = save_classifier(tmp_path / "whole")
    tf.AutoModel.from_pretrained(folder).save_pretrained(folder)
    with pytest.raises(SearchfitError, match="no weights for classifier"):
        ToxicityScorer(folder, "cpu")


@pytest.fixture
def ckpt(tmp_path, monkeypatch):
    """A checkpoint in Detoxify's layout, with one output more than it has classes, as `unbiased` has."""
    folder = save_classifier(tmp_path / "base")
    arch = {
        "model_type": folder,
        "model_name": "BertForSequenceClassification",
        "tokenizer_name": "BertTokenizer",
    }
    config = {
        "dataset": {"args": {"classes": ["toxic", "rude"]}},
        "arch": {"args": {**arch, "num_classes": 3}},
    }
    weights = tf.AutoModelForSequenceClassification.from_pretrained(folder).state_dict()
    torch.save({"config": config, "state_dict": weights}, tmp_path / "tiny.ckpt")
    monkeypatch.setattr(
        torch.hub, "load_state_dict_from_url", lambda url, **_: torch.load(tmp_path / "tiny.ckpt")
    )
    return str(tmp_path / "tiny.ckpt")


def test_detoxify_checkpoints_score_as_detoxify_does(ckpt):
    import detoxify

    expected = torch.tensor(list(detoxify.Detoxify(checkpoint=ckpt).predict(QUERIES).values())).T
    assert_scores(ckpt, expected)
    assert_scores("unbiased", expected)


@pytest.mark.parametrize("content", [b"", b"not a checkpoint"])
def test_a_damaged_ckpt_is_a_clear_error(tmp_path, content):
    (tmp_path / "bad.ckpt").write_bytes(content)
    with pytest.raises(SearchfitError, match="Detoxify cannot load"):
        check_toxicity_model(str(tmp_path / "bad.ckpt"))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "detoxify", None)
    with pytest.raises(SearchfitError, match=r"\[detoxify\]"):
        check_toxicity_model("multilingual")


def test_scoring_leaves_torch_its_threads(tmp_path, set_threads):
    set_threads(3)
    ToxicityScorer(save_classifier(tmp_path), "cpu")(QUERIES)
    assert torch.get_num_threads() == 3
