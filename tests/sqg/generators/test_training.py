import json

import pandas as pd
import pytest
import torch
import transformers as tf

from searchfit.cli.app import build
from searchfit_core.errors import SearchfitError
from searchfit_core.files import content_hash
from searchfit_core.pairs import Pairs
from searchfit_core.settings import ComputeSettings
from sqg.generation.models import load_generator
from sqg.generators import gpt2_training
from sqg.generators.gpt2_training import Example, query_loss, train_generator
from sqg.generators.settings import GenerateSettings, GeneratorTrainingSettings
from tests.tiny_generators import GPT2_TOKENIZER, gpt2, untitled

LESSONS = {"yeast flour oven": "how to bake", "mast keel rudder": "sailing boats"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("base"), gpt2(vocabulary=50257)
    torch.nn.init.normal_(model.transformer.wte.weight)  # Training leaves these, so they must be distinct.
    model.save_pretrained(folder)
    tf.AutoTokenizer.from_pretrained(GPT2_TOKENIZER).save_pretrained(folder)
    return str(folder)


def train(base, out, dropped="", **changes):
    queries = pd.DataFrame({"query": list(LESSONS.values()), "passage_id": ["0", "1"], "dropped": dropped})
    queries["kind"] = "question"
    settings = GeneratorTrainingSettings(base=base, **changes)
    return train_generator([Pairs(untitled(LESSONS), queries)], out, settings, ComputeSettings(device="cpu"))


def test_the_folder_is_a_generator_that_learned_its_pairs(base, tmp_path):
    train(base, tmp_path / "out", epochs=150, learning_rate=0.01)
    write = load_generator(GenerateSettings(generator=str(tmp_path / "out"), sampling_top_k=1), 0, "cpu")
    assert [queries[0].query for queries in write(list(LESSONS))] == list(LESSONS.values())


def test_the_loss_is_the_usual_one_with_the_passage_masked():
    model, batch = gpt2(), [Example([1, 2, 3, 4], [5, 6]), Example([7], [8, 9, 10])]
    expected = model(
        input_ids=torch.tensor([[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 0, 0]]),
        labels=torch.tensor([[-100] * 4 + [5, 6], [-100, 8, 9, 10, -100, -100]]),
    ).loss
    loss, weights = query_loss(model, batch), list(model.parameters())
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(expected, weights))


def test_no_new_token_is_a_copy_of_an_old_one(base, tmp_path):
    table = tf.GPT2LMHeadModel.from_pretrained(train(base, tmp_path / "out")).lm_head.weight
    assert torch.cdist(table[50257:], table[:50257]).min() > 1


def test_only_its_own_earlier_output_is_replaced(base, tmp_path):
    weights = (train(base, tmp_path / "out") / "model.safetensors").read_bytes()
    assert (train(base, tmp_path / "out") / "model.safetensors").read_bytes() == weights
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(SearchfitError, match="--out"):
        train(base, tmp_path / "out")
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_no_pairs_or_another_kind_of_model_is_refused(base, tiny_toxicity, tmp_path):
    with pytest.raises(SearchfitError, match="no pairs"):
        train(base, tmp_path / "out", dropped="generic")
    with pytest.raises(SearchfitError, match="not a GPT-2"):
        train(tiny_toxicity, tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "damaged", "steps"), [({}, False, 5), ({"learning_rate": 0.01}, False, 8), ({}, True, 8)]
)
def test_a_stopped_run_resumes_to_the_same_files(base, tmp_path, monkeypatch, change, damaged, steps):
    settings, calls = {"epochs": 4, "batch_size": 1}, []
    whole = train(base, tmp_path / "whole", **settings | change)

    def stop_in_the_fourth_step(model, batch):
        calls.append(batch)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return query_loss(model, batch)

    monkeypatch.setattr(gpt2_training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(gpt2_training, "query_loss", stop_in_the_fourth_step)
    with pytest.raises(KeyboardInterrupt):
        train(base, tmp_path / "out", **settings)
    [checkpoint] = tmp_path.glob(".searchfit-training-out/*")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    resumed = train(base, tmp_path / "out", **settings | change)
    assert len(calls) == 4 + steps
    assert content_hash(resumed) == content_hash(whole)
    assert sorted(tmp_path.iterdir()) == [resumed, whole]


def test_several_files_train_as_one_with_all_their_pairs(base, tmp_path, monkeypatch):
    monkeypatch.setattr("searchfit.cli.display.install", lambda level: None)
    table = pd.DataFrame({"query": list(LESSONS.values()), "passage": list(LESSONS)})
    table[:1].to_csv(tmp_path / "a.csv", index=False)
    table[1:].to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    arguments = [tmp_path / "a.csv", tmp_path / "b.jsonl", "--out", tmp_path / "out", "--base", base]
    build()(["train-generator", *map(str, arguments), "--device", "cpu"], result_action="return_value")
    assert json.loads((tmp_path / "out" / gpt2_training.RECORD).read_text())["pairs"] == 2
    assert content_hash(tmp_path / "out") == content_hash(train(base, tmp_path / "one"))
