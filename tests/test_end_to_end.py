"""The demo, the presets and a generator of the user's own, from start to finish on tiny models."""

import json
from pydoc_data.topics import topics

import pytest
from safetensors.torch import load_file
from transformers import AutoTokenizer

import searchfit
from searchfit.cli.app import main
from tests import tiny
from tests.tiny_generators import GPT2_TOKENIZER, gpt2, own_cache, tiny_gpt2, tiny_toxicity  # noqa: F401

DOCUMENTS = tiny.documents(18)


@pytest.fixture
def models(tiny_encoder, tiny_reranker):
    return {"base": tiny_encoder, "judge": tiny_reranker}


def encoder_changed(base, tuned):
    before, after = (load_file(f"{folder}/model.safetensors") for folder in (base, tuned))
    return any(not before[name].equal(after[name]) for name in before)


def test_the_demo_shows_searches_before_and_after(models, tmp_path, monkeypatch, capsys):
    for topic in list(topics)[12:]:
        monkeypatch.delitem(topics, topic)
    flags = [f"--{name}={value}" for name, value in models.items()]
    quick = ["--generator=text", "--no-toxicity-filter", "--head-steps=5", "--judge-queries=10"]
    monkeypatch.setattr("searchfit.cli.display.install", lambda level: None)
    monkeypatch.setattr("sys.argv", ["searchfit", "demo", *flags, *quick])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stopped:
        main()
    shown = capsys.readouterr().out
    assert not stopped.value.code
    assert "Verdict: " in shown
    assert "clean up when leaving a block" in shown
    assert (tmp_path / "searchfit-demo" / "export" / "model.zip").is_file()


def test_a_trained_generator_writes_the_next_runs_questions(tmp_path):
    gpt2(vocabulary=50257).save_pretrained(tmp_path / "gpt2")
    AutoTokenizer.from_pretrained(GPT2_TOKENIZER).save_pretrained(tmp_path / "gpt2")
    pairs = [{"query": document["title"], "passage": document["text"]} for document in DOCUMENTS]
    folder = searchfit.train_generator(pairs, tmp_path / "generator", base=tmp_path / "gpt2")
    generated = searchfit.generate(
        DOCUMENTS, tmp_path / "run", generator=folder, text_queries=(), toxicity_filter=False, query_tokens=8
    )
    assert generated.queries()["passage_id"].nunique() == len(DOCUMENTS)


def test_thorough_tunes_the_encoder_and_adds_a_head(models, tiny_gpt2, tmp_path):  # noqa: F811
    models |= {"generator": tiny_gpt2}
    small = {"generator_tokens": 64, "query_tokens": 8, "head_steps": 5, "toxicity_filter": False}
    run = searchfit.run(DOCUMENTS, tmp_path, preset="thorough", **models, **small)
    assert set(run.trained.curves) == {"encoder", "head"}
    assert "similar passages" in run.trained.loss
    assert encoder_changed(models["base"], run.trained.path)
    assert run.exported.cosine > 0.999
    assert len(searchfit.search(tmp_path, "yeast and dough", top_k=3)) == 3


def test_classic_tunes_only_the_encoder_on_questions(models, tiny_gpt2, tiny_toxicity, tmp_path):  # noqa: F811
    models |= {"generator": tiny_gpt2, "toxicity_model": tiny_toxicity}
    small = {"generator_tokens": 64, "epochs": 1, "warmup": 0, "toxic_cutoff": 3}
    run = searchfit.run(DOCUMENTS, tmp_path, preset="classic", **models, **small)
    queries = run.generated.queries()
    assert queries["kind"].nunique() == 1
    assert queries.groupby("passage_id").size().max() == 10
    assert queries["toxicity"].notna().all()
    assert set(run.trained.curves) == {"encoder"}
    assert len(json.loads((tmp_path / "model" / "modules.json").read_text())) == 3
    assert encoder_changed(models["base"], run.trained.path)
    assert run.exported.cosine > 0.999
