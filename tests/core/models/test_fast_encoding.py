from functools import partial

import numpy as np
import pytest
import torch

from finetune.head.model import save_with_head
from finetune.head.train import fit_head
from finetune.training.settings import ENGLISH_BASE
from searchfit_core.models import fast_encoding
from searchfit_core.models.cached_encoder import Encoder, store_vectors
from searchfit_core.models.embedding import load_model
from searchfit_core.processes import together
from tests import tiny

PASSAGES = [document["title"] + "." * number for number, document in enumerate(tiny.documents(64))]


def unused(*_):
    pytest.fail("It encoded a text again.")


def test_the_default_base_encodes_passages_in_int8_and_queries_in_full_precision(tmp_path):
    titles = [f"{document['id']} {document['title']}" for document in tiny.documents(64)]
    encoder, exact = Encoder(ENGLISH_BASE, tmp_path, "cpu"), load_model(ENGLISH_BASE, "cpu").encode(titles)
    passages = encoder.encode(titles, "document")
    assert encoder.encoding.precision == "int8"
    assert (passages * exact).sum(axis=1).min() > 0.99
    assert (exact @ passages.T).argmax(axis=1).tolist() == list(range(64))
    # Converting must leave the model's own weights alone, since they are saved with the head.
    assert encoder.encode(titles, "query") == pytest.approx(exact, abs=1e-5)


def test_a_model_that_int8_would_harm_is_encoded_in_full_precision(tmp_path, monkeypatch):
    monkeypatch.setattr(fast_encoding, "half_precision", lambda _: None)
    model = load_model(str(tiny.save_encoder(tmp_path / "model")), "cpu")
    # One huge coordinate leaves int8 no steps for the others.
    model[0].model.embeddings.word_embeddings.weight.data[:, 0] = 50
    model.save(str(tmp_path / "outlier"), create_model_card=False)
    encoder = Encoder(str(tmp_path / "outlier"), tmp_path, "cpu")
    assert encoder.encode(PASSAGES, "document") == pytest.approx(model.encode(PASSAGES), abs=1e-5)
    assert encoder.encoding.precision == "float32"


def test_half_precision_serves_an_architecture_that_int8_cannot(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(fast_encoding, "INT8_MODELS", ())
    monkeypatch.setattr(fast_encoding, "half_precision", lambda _: torch.bfloat16)
    encoder = Encoder(str(tiny_encoder), tmp_path, "cpu")
    error = abs(encoder.encode(PASSAGES, "document") - encoder.model.encode(PASSAGES)).max()
    assert encoder.encoding.precision == "bfloat16"
    assert 1e-6 < error < 0.01


def test_a_model_with_a_head_reuses_the_vectors_of_its_base(tiny_encoder, tmp_path):
    base, pairs = Encoder(str(tiny_encoder), tmp_path, "cpu"), tiny.pairs()
    passages = pairs.passages
    fitted = fit_head(
        base,
        passages,
        pairs.queries,
        "en",
        steps=0,
        lexical_weight=0.1,
        neighbour_weight=0.4,
        symmetric_weight=0,
        seed=0,
    )
    save_with_head(base.model, fitted.head, fitted.terms, tmp_path / "tuned")
    tuned, texts = Encoder(str(tmp_path / "tuned"), tmp_path, "cpu"), passages["text"].tolist()
    tuned.encoding = unused
    assert tuned.encode(texts, "document") == pytest.approx(tuned.model.encode(texts), abs=1e-4)


def test_two_processes_store_the_vectors_that_one_would(tiny_encoder, tmp_path):
    passages = PASSAGES[:33]
    together(partial(store_vectors, str(tiny_encoder), tmp_path, "cpu", 16, passages), 2, "cpu")
    encoder = Encoder(str(tiny_encoder), tmp_path, "cpu")
    encoder.model.max_seq_length, encoder.encoding = 16, unused
    assert np.allclose(encoder.encode(passages, "document"), encoder.model.encode(passages), atol=1e-5)
