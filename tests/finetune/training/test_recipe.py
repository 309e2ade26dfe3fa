from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sentence_transformers import SentenceTransformer

from finetune.training import holdout
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.files import content_hash
from searchfit_core.models.cached_encoder import Encoder
from tests import tiny


@pytest.mark.parametrize(
    ("base", "options", "recipe"),
    [
        ("plain", {}, {}),
        ("plain", {}, {"lexical_weight": 0}),
        ("dot", {"pooling": "cls", "normalize": False}, {}),
        ("e5-small-v2", {}, {"head_passages": 20}),
    ],
)
def test_the_saved_model_gives_the_vectors_that_training_computed(train, tmp_path, base, options, recipe):
    train(base=str(tiny.save_encoder(tmp_path / base, **options)), **recipe)
    texts = tiny.pairs().passages["text"].tolist()
    model = SentenceTransformer(str(tmp_path / "model"))
    stored = Encoder(str(tmp_path / "model"), tmp_path / "cache", "cpu")
    stored.model.encode_document = None
    assert model.encode_document(texts) == pytest.approx(stored.encode(texts, "document"), abs=2e-4)
    assert model.get_embedding_dimension() == 32
    assert model.prompts["query"] == ("query: " if "e5" in base else "")


def test_the_head_learns_and_the_same_seed_gives_the_same_model(train, tmp_path):
    losses = train(head_steps=30).curves["head"]
    train(head_steps=30, name="again")
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    assert content_hash(tmp_path / "model") == content_hash(tmp_path / "again")


def test_real_pairs_teach_words_that_no_passage_of_theirs_has(train, tmp_path):
    texts = tiny.pairs().passages["text"].tolist()
    wanted = {"violin fever": {0, 7, 20}, "comet dough": {3, 11, 28}}
    real = load_pairs([(query, f"d{row}") for query, rows in wanted.items() for row in rows])
    ranks = {}
    for name, pairs in (("with", real), ("without", None)):
        train(real=pairs, real_weight=30, head_steps=100, name=name)
        model = SentenceTransformer(str(tmp_path / name))
        order = (-model.encode_query(list(wanted)) @ model.encode_document(texts).T).argsort().argsort()
        ranks[name] = np.mean([row[list(rows)] for row, rows in zip(order, wanted.values(), strict=True)])
    assert ranks["with"] < ranks["without"] / 2


def test_a_query_log_trains_the_head_and_not_the_encoder(train, trained_on, tmp_path):
    training = train(log=("rudder repair", "sourdough", "rudder repair"), real_weight=500)
    logged = trained_on["queries"].query("kind == 'logged'")
    assert logged["query"].tolist() == ["rudder repair", "sourdough"]
    assert set(training.curves) == {"head"}
    assert np.isfinite(training.curves["head"]).all()
    train(name="without")
    assert content_hash(tmp_path / "model") != content_hash(tmp_path / "without")


def test_no_held_out_or_toxic_query_is_trained_on(train, trained_on):
    pairs = tiny.pairs()
    pairs.queries.loc[::7, "toxicity"] = 0.3
    training = train(pairs, toxic_cutoff=0.2)
    _, held_out = holdout.split(holdout.with_documents(pairs, 0.2), training.held_out)
    assert len(held_out) > 5
    assert not set(held_out["query"]) & set(trained_on["queries"]["query"])
    assert not set(training.held_out) & set(trained_on["queries"]["doc_id"])
    assert trained_on["queries"]["toxicity"].max() < 0.2


def test_real_pairs_are_mixed_in_with_their_weight_and_train_the_head(train, trained_on):
    known = tiny.pairs().passages["text"][3]
    real = load_pairs([("by text", known), ("by id", "d5"), ("a stranger", "A passage from elsewhere.")])
    training = train(real=real, real_weight=4)
    rows = trained_on["queries"].query("kind == 'real'")
    texts = trained_on["passages"]["text"].iloc[rows["row"]].tolist()
    assert texts == [known, tiny.pairs().passages["text"][5], "A passage from elsewhere."]
    assert set(rows["weight"]) == {4}
    assert set(training.curves) == {"head"}


def test_five_passages_with_a_copy_and_forty_queries_each_train(train):
    passages = tiny.pairs(5).passages
    passages.loc[4, "text"] = passages["text"][3]
    queries = pd.concat([tiny.pairs(5).queries] * 14, ignore_index=True)
    queries["query"] += queries.index.map(" {}".format)
    training = train(replace(tiny.pairs(5), passages=passages, queries=queries), tune_encoder=True)
    assert np.isfinite([*training.curves["head"], *training.curves["encoder"]]).all()


def test_a_corpus_of_long_documents_is_read_to_the_servers_limit(train, tmp_path):
    short = tiny.pairs()
    passages = read_corpus(tiny.documents(), CorpusSettings(passage_tokens=30)).passages
    first = passages.drop_duplicates("doc_id").set_index("doc_id")["id"]
    queries = short.queries.assign(passage_id=short.queries["passage_id"].map(first))
    train(replace(short, passages=passages, queries=queries), name="long")
    train(short, name="short")
    assert [SentenceTransformer(str(tmp_path / name)).max_seq_length for name in ("long", "short")] == [
        512,
        128,
    ]


def test_too_few_queries_is_an_error(train):
    with pytest.raises(SearchfitError, match="0 of the 144 queries pass"):
        train(toxic_cutoff=0)


def test_a_base_that_gives_every_passage_one_vector_cannot_teach(train, monkeypatch):
    monkeypatch.setattr(Encoder, "encode", lambda self, texts, side: np.ones((len(texts), 32), np.float32))
    with pytest.raises(SearchfitError, match="cannot teach"):
        train()


def test_a_real_pair_may_name_a_document_that_has_no_synthetic_query(train, trained_on):
    pairs = replace(tiny.pairs(), queries=tiny.pairs().queries[:36])
    train(pairs, real=load_pairs([("one", "d40"), ("another", "d41")]), head_passages=20)
    named = trained_on["passages"].iloc[trained_on["queries"].query("kind == 'real'")["row"]]
    assert named["text"].tolist() == pairs.passages["text"][40:42].tolist()
    assert len(trained_on["passages"]) == 20


def first_weights(*paths):
    return [next(SentenceTransformer(str(path)).parameters()).detach() for path in paths]


def test_the_base_keeps_its_share_of_a_tuned_encoder(train, tiny_encoder, tmp_path):
    recipe = {"head": False, "encoder": {"learning_rate": 1e-2, "batch_size": 8}}
    train(name="whole", **recipe)
    train(name="blend", base_share=0.75, **recipe)
    base, whole, blend = first_weights(tiny_encoder, tmp_path / "whole", tmp_path / "blend")
    assert not torch.allclose(base, whole)
    assert torch.allclose(blend, 0.75 * base + 0.25 * whole, atol=1e-6)


def test_distillation_on_short_passages_is_longer_and_kept_only_if_they_have_codes(
    train, tiny_encoder, tmp_path
):
    def distil(code):
        """The number of steps, and the share of the change in the weights that is kept."""
        pairs = tiny.pairs(12)
        texts = [d["title"].split(" on ")[1] + code.format(n) for n, d in enumerate(tiny.documents(12))]
        queries = pairs.queries.drop_duplicates("passage_id").assign(query=texts)
        pairs = replace(pairs, passages=pairs.passages.assign(text=texts), queries=queries)
        recipe = {"distil_encoder": True, "head": False, "encoder": {"learning_rate": 1e-2, "batch_size": 4}}
        steps = len(train(pairs, name=f"chosen{code}", **recipe).curves["encoder"])
        train(pairs, name=f"half{code}", base_share=0.5, **recipe)
        base, chosen, half = first_weights(tiny_encoder, tmp_path / f"chosen{code}", tmp_path / f"half{code}")
        return steps, float((chosen - base).norm() / (half - base).norm()) / 2

    (plain_steps, plain_kept), (coded_steps, coded_kept) = distil(""), distil(" AB{}00")
    assert coded_steps > plain_steps
    assert 0 < plain_kept < 0.25
    assert coded_kept == pytest.approx(1, abs=0.01)
