"""Tiny generators and toxicity models with random weights, and the fixtures that share them."""

import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import pandas as pd
import pytest
import torch
import transformers as tf

from searchfit_core.models import checkpoints
from searchfit_core.pairs import PASSAGE_COLUMNS
from sqg.generators import gpt2 as opensearch_gpt2
from tests import tiny

GPT2_TOKENIZER = "distilbert/distilgpt2"
TOXIC_LABELS = ["toxic", "insult", "threat"]


def passages(count=12, seed=0):
    rows = [(d["id"], d["id"], d["title"], f"{d['title']} {d['text']}") for d in tiny.documents(count, seed)]
    return pd.DataFrame(rows, columns=PASSAGE_COLUMNS)


def untitled(texts):
    return pd.DataFrame([(str(n), str(n), "", text) for n, text in enumerate(texts)], columns=PASSAGE_COLUMNS)


def gpt2(vocabulary=opensearch_gpt2.VOCABULARY_SIZE, seed=0):
    torch.manual_seed(seed)
    config = tf.GPT2Config(vocab_size=vocabulary, n_embd=32, n_layer=1, n_head=2, n_positions=128)
    return tf.GPT2LMHeadModel(config).eval()


def save_gpt2(folder, seed=0):
    gpt2(seed=seed).save_pretrained(folder)
    opensearch_gpt2.add_format_tokens(tf.AutoTokenizer.from_pretrained(GPT2_TOKENIZER)).save_pretrained(
        folder
    )
    return str(folder)


def save_classifier(folder, kind="bert", labels=TOXIC_LABELS, problem="multi_label_classification"):
    torch.manual_seed(0)
    tokenizer = tf.AutoTokenizer.from_pretrained(
        "FacebookAI/roberta-base" if kind == "roberta" else tiny.TOKENIZER
    )
    config = tf.AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.2,
        id2label=dict(enumerate(labels)),
        problem_type=problem,
    )
    tf.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@contextmanager
def serving(handler):
    """Yield the URL of a loopback server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    """Keep conversions of throwaway models out of the user's cache."""
    folder = tmp_path_factory.getbasetemp() / "model-cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints.platformdirs, "user_cache_path", lambda name: folder / name)
        yield folder


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    return save_gpt2(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="session")
def tiny_toxicity(tmp_path_factory):
    return save_classifier(tmp_path_factory.mktemp("toxicity"))
