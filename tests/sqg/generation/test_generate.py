import json
import os
import socket
import subprocess
import sys

import pandas as pd
import pytest
from huggingface_hub.constants import HF_HOME
from pydantic import ValidationError
from torch.distributed import TCPStore

from searchfit_core.cache import RowCache
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import QUERY_COLUMNS, Query
from searchfit_core.settings import ComputeSettings
from sqg.filters.toxicity import ToxicityScorer
from sqg.generation import generate as stage
from sqg.generation import manifest
from sqg.generation.models import check_models, load_generator
from sqg.generators.local import LocalGenerator
from sqg.generators.settings import TEXT_KINDS, GenerateSettings
from tests import tiny
from tests.tiny_generators import passages, save_gpt2, untitled


@pytest.fixture
def options(tiny_gpt2, tiny_toxicity):
    return {"generator": tiny_gpt2, "toxicity_model": tiny_toxicity, "query_tokens": 4, "shard_size": 4}


@pytest.fixture
def run(options, tmp_path):
    def run(table, work="work", seed=0, **changes):
        settings = GenerateSettings(**{**options, **changes})
        return stage.generate_pairs(
            table, "en", settings, ComputeSettings(seed=seed, device="cpu"), tmp_path / work
        )

    return run


def watch(monkeypatch, worker):
    """A list of everything that `worker` is given from now on."""
    seen, call = [], worker.__call__
    monkeypatch.setattr(worker, "__call__", lambda self, inputs: seen.extend(inputs) or call(self, inputs))
    return seen


def questions(pairs):
    return pairs.queries[pairs.queries["kind"] == "question"].reset_index(drop=True)


def test_every_passage_gets_every_kind_and_kept_queries_are_scored(run, tmp_path):
    table = passages().assign(url="kept").set_axis(range(50, 38, -1))
    pairs = run(table)
    assert list(pairs.queries.columns) == QUERY_COLUMNS
    assert pairs.passages.equals(table)
    kinds = pairs.queries.groupby("passage_id")["kind"].agg(set).to_dict()
    assert kinds == {name: {"title", "sentence", "keywords", "question"} for name in table["id"]}
    assert pairs.queries["toxicity"].notna().equals(pairs.queries["dropped"] == "")
    assert questions(pairs)["probability"].between(0, 1, inclusive="right").all()
    assert str(tmp_path.parent) not in json.dumps(pairs.manifest)


def test_queries_keep_their_passage_when_some_outputs_are_empty(run, monkeypatch):
    table = untitled([f"item{n} " + "filler " * (n * 7 % 11) for n in range(13)])

    def uneven(self, texts):
        return [[Query(f"{text.split()[0]} take {n}") for n in range(len(text) % 3)] for text in texts]

    monkeypatch.setattr(LocalGenerator, "__call__", uneven)
    found = questions(run(table))
    assert len(found) == sum(len(text) % 3 for text in table["text"])
    assert (found["query"].str.split().str[0] == "item" + found["passage_id"]).all()
    asked = watch(monkeypatch, LocalGenerator)
    run(table)
    assert asked == []


def test_the_seed_alone_decides_the_queries(run, set_threads):
    first = run(passages(40), "a", shard_size=40)
    set_threads(3)
    pd.testing.assert_frame_equal(run(passages(40), "b", shard_size=40).queries, first.queries)
    assert set(questions(run(passages(40), "a", seed=1))["query"]) != set(questions(first)["query"])


def test_a_grown_corpus_costs_only_its_new_passages(run, monkeypatch):
    before = run(passages(9))
    asked, scored = watch(monkeypatch, LocalGenerator), watch(monkeypatch, ToxicityScorer)
    after = run(passages(12))
    assert sorted(asked) == sorted(passages(12)["text"][9:])
    assert after.queries[: len(before.queries)].equals(before.queries)
    assert len(scored) == len(set(scored)) > 0
    assert set(scored) <= set(after.queries["query"][len(before.queries) :])


def test_a_new_cutoff_or_way_of_adding_labels_runs_no_model(run, monkeypatch):
    before = run(passages(), toxic_cutoff=1)
    asked, scored = watch(monkeypatch, LocalGenerator), watch(monkeypatch, ToxicityScorer)
    stricter = run(passages(), toxic_cutoff=before.queries["toxicity"].median())
    summed = run(passages(), toxicity_labels="sum")
    assert asked == scored == []
    assert 0 < len(stricter.kept()) < len(before.kept())
    assert (summed.queries["toxicity"] - before.queries["toxicity"]).min() > 0


def test_another_corpus_or_new_weights_in_the_same_place_reuse_nothing(run, tmp_path):
    generator = save_gpt2(tmp_path / "model")
    run(passages(4), generator=generator)
    other = run(passages(4, seed=1), generator=generator)
    assert other.queries.equals(run(passages(4, seed=1), "fresh", generator=generator).queries)
    save_gpt2(tmp_path / "model", seed=1)
    retrained = run(passages(4, seed=1), generator=generator)
    assert set(questions(retrained)["query"]).isdisjoint(questions(other)["query"])


def test_every_setting_is_in_a_cache_key_or_known_not_to_need_one():
    keyed = (
        manifest.TEXT_FIELDS | manifest.QUESTION_FIELDS | {"generator", "example_queries", "toxicity_model"}
    )
    applied_afterwards = {
        "generator_passages",
        "drop_generic",
        "toxicity_filter",
        "toxic_cutoff",
        "toxicity_labels",
        "most_text_queries",
        "legacy_archive",
        "synthetic_queries",
    }
    pace = {"generation_batch_size", "shard_size", "endpoint_concurrency", "endpoint_requests_per_minute"}
    assert set(GenerateSettings.model_fields) == keyed | applied_afterwards | pace | {
        "endpoint",
        "endpoint_timeout",
    }


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_an_interrupted_run_loses_one_shard_and_ends_the_same(run, monkeypatch, fault):
    whole = run(passages(), "whole")
    store, stored = RowCache.put, []

    def failing(self, *arguments):
        stored.append(self.folder.name.startswith("questions"))
        if sum(stored) == 2:
            raise fault
        return store(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(fault):
        patch.setattr(RowCache, "put", failing)
        run(passages())
    asked = watch(monkeypatch, LocalGenerator)
    assert run(passages()).queries.equals(whole.queries)
    assert len(asked) == 8


def test_a_damaged_shard_is_made_again(run, tmp_path):
    whole = run(passages())
    next(tmp_path.glob("work/questions-*/*.parquet")).write_bytes(b"PAR1")
    assert run(passages()).queries.equals(whole.queries)


def test_only_a_sample_gets_questions(run):
    pairs = run(passages(), generator_passages=5)
    assert questions(pairs)["passage_id"].nunique() == 5
    assert pairs.queries["passage_id"].nunique() == 12


def test_copies_of_a_passage_are_written_for_once(run, monkeypatch):
    asked = watch(monkeypatch, LocalGenerator)
    pairs = run(untitled(["the anchor drags in the tide"] * 2))
    assert len(asked) == 1
    assert set(questions(pairs)["passage_id"]) == {"0", "1"}


@pytest.mark.parametrize("texts", [["?!"], ["...", "rudder"]])
def test_passages_with_no_words_are_named(run, caplog, texts):
    pairs = run(untitled(texts), generator="text")
    assert list(pairs.kept()["query"]) == texts[1:]
    assert "have no query, such as '0'" in caplog.text


def test_by_default_no_model_writes_questions_and_its_settings_are_reported(caplog):
    settings = GenerateSettings(toxicity_filter=False, language="German")
    check_models(settings)
    assert load_generator(settings, 0, "cpu") is None
    assert "nothing uses --language" in caplog.text


def test_the_filter_is_off_only_when_asked(run, tmp_path):
    pairs = run(passages(), generator="text", toxicity_filter=False, toxicity_model=str(tmp_path / "none"))
    assert pairs.manifest["toxic_cutoff"] is None
    assert pairs.queries["toxicity"].isna().all()


def test_a_broken_toxicity_model_fails_before_generation(run, tmp_path, monkeypatch):
    asked = watch(monkeypatch, LocalGenerator)
    with pytest.raises(SearchfitError, match="--toxicity-model"):
        run(passages(), toxicity_model=str(tmp_path / "none"))
    assert asked == []
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize("field", ["generator", "toxicity_model"])
def test_unknown_models_are_found_by_the_check(options, tmp_path, field):
    check_models(GenerateSettings(**options))
    with pytest.raises(SearchfitError, match="--" + field.replace("_", "-")):
        check_models(GenerateSettings(**{**options, field: str(tmp_path / "none")}))


@pytest.mark.parametrize(
    "bad",
    [
        {"text_queries": ("titles",)},
        {"generator": "text", "text_queries": ()},
        {"prompt": "no place for it"},
        {"endpoint": "http://user:secret@127.0.0.1/v1"},
    ],
)
def test_settings_that_cannot_work_are_refused(bad):
    with pytest.raises(ValidationError):
        GenerateSettings(**bad)


RANK = """
import json, os, sys
from pathlib import Path
from sqg.generators.settings import GenerateSettings
from sqg.generation.generate import generate_pairs
from sqg.generators.local import LocalGenerator
from searchfit_core.settings import ComputeSettings
from tests import tiny
from tests.tiny_generators import passages

out, asked, call = Path(sys.argv[1]) / os.environ["RANK"], [], LocalGenerator.__call__
LocalGenerator.__call__ = lambda self, texts: asked.extend(texts) or call(self, texts)
settings = GenerateSettings.model_validate_json(sys.argv[2])
pairs = generate_pairs(passages(), "en", settings, ComputeSettings(device="cpu"), out)
if pairs:
    pairs.queries.to_parquet(out.with_suffix(".parquet"))
out.with_suffix(".json").write_text(json.dumps(asked))
"""


def test_two_processes_cover_each_passage_once_and_match_one(run, options, tmp_path, own_cache):
    alone = run(passages())
    # As torchrun's agent does, hold the meeting point here, on a socket that listens on loopback only.
    listener = socket.create_server(("127.0.0.1", 0))
    store = TCPStore(*listener.getsockname(), is_master=True, master_listen_fd=listener.detach())
    environment = os.environ | {
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
        "XDG_CACHE_HOME": str(own_cache),
        "HF_HOME": HF_HOME,
    }
    command = [sys.executable, "-c", RANK, tmp_path, json.dumps(options)]
    ranks = [subprocess.Popen(command, env=environment | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads((tmp_path / f"{n}.json").read_text()) for n in "01")
    assert (len(first), len(second)) == (8, 4)
    assert sorted(first + second) == sorted(passages()["text"])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "0.parquet"), alone.queries)
    assert not (tmp_path / "1.parquet").exists()
    assert not (tmp_path / "1").exists()


@pytest.mark.parametrize(
    ("asked", "count", "each"),
    [({}, 30, {1, 2}), ({"most_text_queries": 18}, 18, {0, 1}), ({"keyword_sets_per_passage": 1}, 60, {3})],
)
def test_many_passages_share_a_limited_number_of_text_queries_unless_counts_are_given(
    run, monkeypatch, asked, count, each
):
    monkeypatch.setattr("sqg.generators.settings.ENOUGH_TEXT_QUERIES", 30)
    table = tiny.pairs(20).passages
    kept = run(table, generator="text", toxicity_filter=False, **asked).kept()
    assert len(kept) == count
    assert set(kept["passage_id"].value_counts().reindex(table["id"], fill_value=0)) == each
    assert set(kept["kind"]) == {"title", "sentence", "keywords"}


def test_spare_text_queries_are_not_scored_and_no_cutoff_lets_them_into_training(run, monkeypatch, caplog):
    scored = watch(monkeypatch, ToxicityScorer)
    pairs = run(tiny.pairs(20).passages, most_text_queries=5, generator_passages=4)
    kept = pairs.kept(toxic_cutoff=1)
    assert (kept["kind"] != "question").sum() == 5
    assert sorted(scored) == sorted(set(kept["query"]))
    assert set(pairs.queries["kind"][pairs.queries["dropped"] == "spare"]) == set(TEXT_KINDS)
    assert pairs.without_queries(toxic_cutoff=1).empty
    assert "have no query" not in caplog.text
