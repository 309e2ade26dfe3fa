import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import close_session
from sentence_transformers import CrossEncoder

from searchfit_core import cache
from searchfit_core.errors import SearchfitError
from searchfit_core.models.cached_encoder import Encoder, Reranker
from searchfit_core.models.embedding import load_model, prefixes, uses_cosine
from tests import tiny

TEXTS = ["short text", "a longer text " * 20, "another one"]
PAIRS = [
    ("how bread rises", "Yeast makes bread rise."),
    ("how bread rises", "The mast carries the sail of a boat."),
]


def recorded(encoder, monkeypatch, fail_after=None):
    seen, encode = [], encoder.encoding

    def recording(texts, side):
        if len(seen) == fail_after:
            raise KeyboardInterrupt
        seen.extend(texts)
        return encode(texts, side)

    monkeypatch.setattr(encoder, "encoding", recording)
    return seen


def test_an_interrupted_encoding_resumes_and_encodes_nothing_twice(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "ARRAYS_IN_SHARD", 1)
    first = Encoder(str(tiny_encoder), tmp_path, "cpu")
    done = recorded(first, monkeypatch, fail_after=2)
    with pytest.raises(KeyboardInterrupt):
        first.encode(TEXTS, "document")
    second = Encoder(str(tiny_encoder), tmp_path, "cpu")
    rest = recorded(second, monkeypatch)
    vectors = second.encode(TEXTS * 2, "document")
    assert sorted(done + rest) == sorted(TEXTS)
    assert vectors == pytest.approx(load_model(str(tiny_encoder)).encode(TEXTS * 2), abs=1e-6)


def test_a_new_length_limit_encodes_only_the_texts_that_it_changes(tiny_encoder, tmp_path, monkeypatch):
    encoder = Encoder(str(tiny_encoder), tmp_path, "cpu")
    encoder.encode(TEXTS, "document")
    encoder.model.max_seq_length = 16
    seen = recorded(encoder, monkeypatch)
    encoder.encode(TEXTS, "document")
    assert seen == [TEXTS[1]]


def test_vectors_are_not_reused_after_a_local_model_changes(tmp_path):
    def vectors(pooling):
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        model = tiny.save_encoder(tmp_path / "model", pooling=pooling)
        return Encoder(str(model), tmp_path / "cache", "cpu").encode(TEXTS, "document")

    assert not np.allclose(vectors("mean"), vectors("cls"))


def test_a_downloaded_model_loads_without_a_request(monkeypatch):
    first = load_model(tiny.TOKENIZER)
    close_session()
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("It went to the network."))
    assert load_model(tiny.TOKENIZER).encode(TEXTS) == pytest.approx(first.encode(TEXTS))


def test_known_families_get_what_their_checkpoints_do_not_record(tmp_path):
    assert prefixes(load_model(str(tiny.save_encoder(tmp_path / "e5-small-v2")))) == ("query: ", "passage: ")
    tas_b = tiny.save_encoder(tmp_path / "msmarco-distilbert-base-tas-b", normalize=False)
    (tas_b / "config_sentence_transformers.json").unlink()
    assert not uses_cosine(load_model(str(tas_b)))


def test_a_reranker_gives_the_logits_of_the_real_cross_encoder(tmp_path):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    expected = CrossEncoder(name).predict(PAIRS, activation_fn=torch.nn.Identity())
    assert Reranker(name, "--judge", tmp_path, "cpu").logits("", PAIRS) == pytest.approx(expected, abs=0.4)


def test_a_checkpoint_set_to_give_probabilities_teaches_with_the_same_logits(tiny_reranker, tmp_path):
    found = []
    for activation in (torch.nn.Sigmoid(), torch.nn.Identity()):
        folder = str(tmp_path / type(activation).__name__)
        CrossEncoder(str(tiny_reranker), activation_fn=activation).save(folder, create_model_card=False)
        found.append(Reranker(folder, "--judge", tmp_path, "cpu").logits("", PAIRS))
    assert found[0] == pytest.approx(found[1])
    assert found[0].max() > 1


@pytest.mark.parametrize("weight", [0.0, float("nan")])
def test_constant_or_nan_scores_are_an_error(tiny_reranker, tmp_path, weight):
    model = CrossEncoder(str(tiny_reranker))
    model.model.classifier.weight.data.fill_(weight)
    model.save(str(tmp_path / "broken"), create_model_card=False)
    with pytest.raises(SearchfitError, match="--judge another model"):
        Reranker(str(tmp_path / "broken"), "--judge", tmp_path, "cpu").logits("", PAIRS)


def test_an_embedding_model_is_refused_as_a_reranker(tiny_encoder, tmp_path):
    with pytest.raises(SearchfitError, match="--judge"):
        Reranker(str(tiny_encoder), "--judge", tmp_path, "cpu")
