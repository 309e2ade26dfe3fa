import json
import random
import shutil

import pandas as pd
import pytest
from safetensors.torch import load_file

import searchfit
from searchfit import SearchfitError
from searchfit_core.archive.loading import load_pairs
from tests import tiny


def test_real_queries_decide_when_given(run, tmp_path):
    documents = tiny.documents()
    (tmp_path / "queries.tsv").write_text("".join(f"q{n}\t{d['title']}\n" for n, d in enumerate(documents)))
    (tmp_path / "qrels.txt").write_text("".join(f"q{n} 0 {d['id']} 1\n" for n, d in enumerate(documents)))
    assert json.loads((run / "report.json").read_text())["judged_by"] == "synthetic"
    report = searchfit.evaluate(run, queries=tmp_path / "queries.tsv", qrels=tmp_path / "qrels.txt")
    assert (report.judged_by, report.evidence[0]["count"]) == ("real", 48)
    # The base has random weights. As it is served, its floor leaves the search to keywords.
    assert report.evidence[0]["base"] < report.systems["base"]["ndcg@10"] == report.systems["bm25"]["ndcg@10"]


def test_training_on_shuffled_pairs_is_judged_worse_and_not_recommended(tmp_path):
    """With the real base, and no judge."""
    from searchfit.stages.demonstration import reference_sections

    passages = [" ".join(section["text"].split()[:24]) for section in reference_sections()[:200]]
    queries = [" ".join(text.split()[start : start + 8]) for text in passages for start in (2, 12)]
    random.Random(0).shuffle(queries)
    table = pd.DataFrame({"query": queries, "passage": passages * 2})
    searchfit.train(table, tmp_path)
    report = searchfit.evaluate(tmp_path)
    assert report.model_verdict == "worse"
    assert "tuned" not in report.weights[report.recommended]


def judge_worse(run):
    """Real judgments that agree with the base wherever it differs from the tuned model."""
    rows = []
    for text in (
        " ".join(d["text"].split()[start : start + 2]) for d in tiny.documents() for start in (0, 4)
    ):
        base, tuned = (
            searchfit.search(run, text, top_k=1, mode="neural", untuned=one)[0].id for one in (True, False)
        )
        rows += [{"query": text, "doc_id": base}] * (base != tuned)
    report = searchfit.evaluate(run, qrels=rows)
    assert (report.model_verdict, report.judged_by, report.recommended) == ("worse", "real", "base")


def test_a_worse_verdict_travels_with_a_copy_of_the_export(run, cluster, tmp_path):
    judge_worse(run)
    searchfit.export(run, system="tuned")
    searchfit.export(run / "model", tmp_path / "elsewhere", system="tuned")
    shutil.copytree(run / "export", tmp_path / "copy")
    moved = run.rename(tmp_path / "moved")
    for folder in (
        moved / "export",
        tmp_path / "copy",
        tmp_path / "elsewhere/export",
    ):
        with pytest.raises(SearchfitError, match="--force"):
            searchfit.deploy(folder, client=cluster)


def test_evaluating_without_queries_leaves_a_verdict_from_real_ones(run, fast):
    judge_worse(run)
    report = searchfit.evaluate(run, **fast["evaluate"])
    assert (report.model_verdict, report.judged_by) == ("worse", "real")


def test_the_cutoff_changes_without_generating_again(fast, tmp_path):
    pairs = tiny.pairs()
    pairs.queries.loc[pairs.queries["passage_id"] == "d7", "toxicity"] = 0.4
    default = searchfit.train(pairs, tmp_path, **fast["train"])
    strict = searchfit.train(tmp_path, tmp_path, **fast["train"], toxic_cutoff=0.3)
    searchfit.evaluate(tmp_path, **fast["evaluate"])
    described = json.loads((tmp_path / "report.json").read_text())["queries"]
    assert strict.examples < default.examples
    assert described["dropped"]["toxic"]["count"] == 3
    assert described["passages_that_lost_every_query"] == {"count": 1, "ids": ["d7"]}


def test_the_legacy_archive_trains(corpus, fast, tmp_path):
    generated = searchfit.generate(corpus, tmp_path / "a", **fast["generate"], legacy_archive=True)
    searchfit.train(tmp_path / "a" / "clean_synthetic_queries.zip", tmp_path / "b", **fast["train"])
    assert len(load_pairs(tmp_path / "b").queries) == sum(generated.kept.values())


def test_a_labelled_table_goes_through_the_same_stages(tiny_encoder, tmp_path):
    rows = [{"text": d["text"], "label": d["title"].split()[0]} for d in tiny.documents(90)]
    trained = searchfit.train(rows, tmp_path, base=tiny_encoder, epochs=1, class_pairs=1)
    report = searchfit.evaluate(tmp_path)
    assert trained.loss in (tmp_path / "report.html").read_text()
    assert (report.judged_by, list(report.systems)) == ("real", ["base", "tuned"])
    assert searchfit.search(tmp_path, rows[4]["text"])[0].text == rows[4]["text"]
    assert searchfit.export(tmp_path).cosine > 0.9999


def test_two_processes_share_the_encoders_training(run, fast):
    def steps(**more):
        settings = fast["train"] | {"head": False, "batch_size": 4, "device": "cpu"}
        return len(searchfit.train(run, run, **settings, **more).curves["encoder"])

    assert steps(num_gpus=2) == pytest.approx(steps() / 2, abs=1)
    with pytest.raises(SearchfitError, match="--device cpu"):
        searchfit.train(run, run, **fast["train"], epochs=1, num_gpus=99)


def test_results_show_in_a_notebook(run, corpus):
    result = searchfit.run(corpus, run, config=run / "run.json")
    assert result.trained._repr_svg_().startswith("<svg")
    assert "safe default" in result._repr_html_()
    assert "<table" in searchfit.search(run, "<b>bread")._repr_html_()


def test_a_folded_tuner_exports_from_memory(tiny_encoder, tmp_path):
    encoder, documents = searchfit.SentenceEncoder(str(tiny_encoder)), tiny.documents()
    vectors, topics = (
        encoder.transform([d["text"] for d in documents]),
        [d["title"].split()[0] for d in documents],
    )
    tuner = searchfit.ContrastiveTuner(hidden_dim=8, epochs=1).fit(vectors, topics)
    assert searchfit.export(searchfit.fold(encoder, tuner), tmp_path).dimension == 8


def test_the_estimators_import_from_the_package():
    names = ("FeedForwardTuner", "ContrastiveTuner", "ContrastiveLearner", "SbertLearner", "SentenceEncoder")
    assert [getattr(searchfit, name).__name__ for name in names] == list(names)


def test_a_labelled_table_takes_base_share_and_names_what_it_does_not_use(tiny_encoder, tmp_path, caplog):
    rows = [{"text": one["text"], "label": one["title"].split()[0]} for one in tiny.documents()]

    def moved(**settings):
        searchfit.train(rows, tmp_path, base=tiny_encoder, epochs=1, learning_rate=1e-2, **settings)
        base, tuned = (load_file(one / "model.safetensors") for one in (tiny_encoder, tmp_path / "model"))
        name = "embeddings.word_embeddings.weight"
        return float((tuned[name] - base[name]).norm())

    whole = moved()
    assert whole > 0
    assert "does not use" not in caplog.text
    assert moved(base_share=0.75, head_steps=3) == pytest.approx(whole / 4, rel=1e-3)
    assert "does not use --head-steps." in caplog.text


def test_a_record_with_settings_that_were_removed_still_repeats_its_run(run, corpus, caplog):
    record = json.loads((run / "run.json").read_text())
    record["stages"]["generate"]["settings"]["budget"] = "30m"
    record["stages"]["train"]["settings"]["teacher"] = None
    (old := run.parent / "old.json").write_text(json.dumps(record))
    assert searchfit.run(corpus, run, config=old).generated.passages == 48
    assert "--budget" in caplog.text
    assert "--teacher" not in caplog.text
