"""Choosing a search system, with and without labels, and serving it."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import load_file, save_file

import searchfit
from finetune.training import holdout
from finetune.training.record import Training
from searchfit import SearchfitError
from searchfit.commands import _resolve
from searchfit.evaluation import scoring
from searchfit.evaluation.defaults import default_systems
from searchfit.evaluation.judge import BI_ENCODERS, ENGLISH_JUDGE, MULTILINGUAL_JUDGE, SmallJudge, judge_for
from searchfit.evaluation.measuring import Results
from searchfit.evaluation.metrics import compare, summarise
from searchfit.evaluation.selection import select
from searchfit.options import Options
from searchfit.run_folder import PAIRS, TRAINING, RunFolder
from searchfit.settings import EvaluateSettings, RealQuerySettings
from searchfit.stages import evaluation
from searchfit.stages.sources import RealQueries, read_real_queries
from searchfit_core.archive.loading import load_pairs
from searchfit_core.migrations import read_stored
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from tests import tiny

TEXTS = [" ".join(d["text"].split()[start : start + 3]) for d in tiny.documents() for start in (0, 4)]
LOG = list(dict.fromkeys(TEXTS))


def ranking(folder, text, **how):
    return [hit.id for hit in searchfit.search(folder, text, **how)]


def agreeing_with(run, **how):
    """Judgments under which the search `how` is perfect."""
    return [{"query": text, "doc_id": ranking(run, text, **how)[0]} for text in LOG]


@pytest.mark.parametrize(
    ("how", "name"),
    [({"mode": "keyword"}, "bm25"), ({"untuned": True}, "base"), ({"mode": "neural"}, "tuned")],
)
def test_the_system_that_real_judgments_favour_is_recommended_and_searched(run, how, name):
    report = searchfit.evaluate(run, qrels=agreeing_with(run, **how))
    assert (report.recommended, report.systems[name]["ndcg@10"]) == (name, 1)
    free = max(report.systems[one]["ndcg@10"] for one in ("bm25", "base", "base+bm25"))
    assert report.comparison["base"] == free
    assert report.verdict == ("better" if name == "tuned" else "same")
    assert report.comparison["tuned"] == 1
    assert ranking(run, LOG[0]) == ranking(run, LOG[0], **how)
    exported = json.loads((run / "export" / "searchfit.json").read_text())["model"]
    assert exported == ("tuned" if name == "tuned" else "base")


def test_a_query_that_is_itself_a_document_is_left_out_of_its_own_hits(run):
    queries = [{"_id": d["id"], "text": d["text"]} for d in tiny.documents()[:3]]
    hits = {query["_id"]: ranking(run, query["text"], mode="keyword") for query in queries}
    assert [found[0] for found in hits.values()] == list(hits)
    qrels = [{"query_id": key, "doc_id": found[1]} for key, found in hits.items()]
    assert searchfit.evaluate(run, queries=queries, qrels=qrels).systems["bm25"]["ndcg@10"] == 1


def test_too_few_queries_give_the_safe_default_and_no_gain(run):
    default = json.loads((run / "report.json").read_text())["recommended"]
    report = searchfit.evaluate(run, qrels=agreeing_with(run, mode="keyword")[:5])
    assert (report.verdict, report.recommended, report.comparison) == ("same", default, None)


def test_judged_queries_count_as_often_as_the_log_has_them(run):
    favoured = agreeing_with(run, mode="keyword")[:12] + agreeing_with(run, untuned=True)[12:]
    log = [*LOG, *LOG[:12] * 100]
    equal, weighted = (searchfit.evaluate(run, queries=one, qrels=favoured) for one in (LOG, log))
    assert equal.scores["bm25"] < equal.scores["base"]
    assert weighted.scores["bm25"] > max(0.9, equal.scores["bm25"])


def test_deploy_serves_the_untuned_base_from_a_run_or_a_copy_and_force_only_skips_the_gate(
    run, cluster, unique_name, tmp_path
):
    searchfit.export(run, model_name=unique_name)
    assert searchfit.evaluate(run, qrels=agreeing_with(run, untuned=True)).model_verdict == "worse"
    deployed = searchfit.deploy(run, client=cluster, index=unique_name)
    for text in LOG[:3]:
        served = ranking(run, text, mode="recommended", client=cluster)
        assert served == ranking(run, text, untuned=True) != ranking(run, text, mode="neural")
    copy = shutil.copytree(run / "export", tmp_path / "copy")
    assert searchfit.deploy(copy, client=cluster).model_id == deployed.model_id
    assert searchfit.deploy(run, client=cluster, force=True).model_id == deployed.model_id
    with pytest.raises(SearchfitError, match="lacks the model"):
        searchfit.deploy(copy, client=cluster, system="tuned", force=True)
    with pytest.raises(SearchfitError, match=r"'worse'.*--force"):
        searchfit.deploy(run, client=cluster, system="tuned")
    assert searchfit.deploy(run, client=cluster, system="tuned", force=True).model_id != deployed.model_id
    assert searchfit.deploy(run, client=cluster).model_id == deployed.model_id


def test_half_of_a_query_log_trains_and_the_other_half_judges(corpus, fast, finished, tmp_path):
    (tmp_path / "log.txt").write_text("\n".join(LOG))
    trained_on, judged_on = holdout.split_log(LOG)
    result = searchfit.run(corpus, tmp_path / "run", queries=tmp_path / "log.txt", **fast["run"])
    without = json.loads((finished / "training.json").read_text())["examples"]
    assert result.trained.examples == without + len(trained_on)
    assert result.report.evidence[0]["count"] == len(judged_on) == len(LOG) - len(trained_on)
    assert f"{len(judged_on)} real queries" in result.report.basis
    assert searchfit.evaluate(tmp_path / "run", **fast["evaluate"]).basis == result.report.basis


def test_a_log_that_training_never_saw_judges_whole(run, fast):
    assert searchfit.evaluate(run, queries=LOG, **fast["evaluate"]).evidence[0]["count"] == len(LOG)


def test_ubi_queries_and_clicks_are_read_from_the_cluster(cluster, unique_name):
    files = {
        name: Path(__file__).parents[1] / "samples" / "ubi" / f"ubi_{name}.jsonl"
        for name in ("queries", "events")
    }
    for name, file in files.items():
        rows = [json.loads(line) for line in file.read_text().splitlines()]
        body = [one for row in rows for one in ({"index": {}}, row.get("_source", row))]
        cluster.bulk(index=f"{unique_name}-{name}", body=body, refresh=True)
    named = RealQuerySettings(queries=f"{unique_name}-queries", qrels=f"{unique_name}-events")
    assert read_real_queries(named, cluster).judged.qrels == {"s1": {"p1": 1}, "s2": {"p2": 1}}
    assert "boil water outdoors" in read_real_queries(RealQuerySettings(queries=named.queries), cluster).log


def test_judged_queries_are_never_trained_on(run, fast):
    before = json.loads((run / "training.json").read_text())["examples"]
    assert searchfit.train(run, run, queries=agreeing_with(run), **fast["train"]).examples == before


def test_a_click_log_has_whole_queries_held_out_with_all_their_passages(fast, tmp_path):
    texts, rng = [d["text"] for d in tiny.documents(120)], np.random.default_rng(0)
    rows = [(f"query {n}", texts[row]) for n in range(150) for row in rng.choice(120, 3, replace=False)]
    table = pd.DataFrame(rows, columns=["query", "passage"])
    trained = searchfit.train(table, tmp_path, tune_encoder=False, **fast["train"])
    held_out = json.loads((tmp_path / "training.json").read_text())["held_out_queries"]
    assert [len(documents) for documents in held_out.values()] == [3] * 15
    assert trained.examples == 3 * (150 - 15)
    assert searchfit.evaluate(tmp_path, **fast["evaluate"]).evidence[0]["count"] == 15


def test_the_judge_reads_the_passage_that_matched_to_its_end(tiny_encoder, tmp_path):
    filler = "The committee met again on Tuesday and approved the minutes of the last meeting. " * 20
    answer = "Yeast makes dough rise by turning sugar into carbon dioxide."
    rows = [
        ("late", filler),
        ("late", filler + answer),
        ("near", "Bread is sold in shops."),
        ("none", filler),
    ]
    collection = Collection(pd.DataFrame(rows, columns=["doc_id", "text"]))
    judge = SmallJudge(
        ENGLISH_JUDGE, LocalSearch(collection, lambda _: Encoder(str(tiny_encoder), tmp_path, "cpu"))
    )
    run = {"q": dict.fromkeys(["near", "none", "late"], 1.0)}
    grades = judge.grade({"q": "why does dough rise"}, [run])["q"]
    assert grades["late"] > grades["near"] > grades["none"]


@pytest.mark.parametrize(
    ("named", "language", "used"),
    [
        ({}, "de", MULTILINGUAL_JUDGE),
        ({}, "en", ENGLISH_JUDGE),
        ({"judge": ENGLISH_JUDGE}, "de", ENGLISH_JUDGE),
    ],
)
def test_the_default_judge_knows_the_corpuss_language(named, language, used):
    assert judge_for(EvaluateSettings(**named).judge, language) == used


def test_the_judges_bi_encoder_is_never_the_base_under_another_name(
    tiny_encoder, tiny_reranker, tmp_path, monkeypatch
):
    copy, other = (shutil.copytree(tiny_encoder, tmp_path / name) for name in ("copy", "other"))
    weights = load_file(other / "model.safetensors")
    save_file({name: 2 * value for name, value in weights.items()}, other / "model.safetensors")
    monkeypatch.setitem(BI_ENCODERS, name := str(tiny_reranker), (str(copy), str(other)))
    judge = SmallJudge(
        name,
        LocalSearch(Collection(tiny.pairs().passages), lambda _: Encoder(str(tiny_encoder), tmp_path, "cpu")),
    )
    assert judge.names == [name, str(other)]


def test_the_report_scores_every_system_as_search_serves_it(fast, tmp_path):
    """A third of the queries are codes that no keyword matches, and the floor cuts the hits of the others."""
    documents = [one | {"text": f"KX-TS{100 + n} {one['text']}"} for n, one in enumerate(tiny.documents())]
    answers = {text: one["id"] for one in documents[:12] for text in (one["title"], one["text"][9:60])}
    answers |= {f"KXTS{100 + n}": one["id"] for n, one in enumerate(documents[:12])}
    qrels = [{"query": text, "doc_id": key} for text, key in answers.items()]
    searchfit.train(searchfit.generate(documents, tmp_path, **fast["generate"]), tmp_path, **fast["train"])
    report = searchfit.evaluate(tmp_path, qrels=qrels)
    assert any(floor["cosine"] for floor in report.floors.values())

    def served(system):
        run = {text: dict.fromkeys(ranking(tmp_path, text, system=system, top_k=100)) for text in answers}
        return summarise(run, {text: {key: 1} for text, key in answers.items()})

    assert served(None) == pytest.approx(report.systems[report.recommended], abs=1e-3)
    for name in ("base", "tuned", "tuned+bm25"):
        assert served(name) == pytest.approx(report.systems[name], abs=1e-3), name
        assert report.scores[name] == report.systems[name]["ndcg@10"]


def test_a_log_of_codes_that_find_nothing_shows_no_change(run, fast):
    report = searchfit.evaluate(run, queries=[f"KXTS{n}" for n in range(100, 140)], **fast["evaluate"])
    assert (report.evidence[0]["count"], report.evidence[0]["tuned"]) == (40, 0)


def test_a_flag_at_its_default_value_replaces_the_last_evaluations(run, fast):
    def evaluate_again(**given):
        options = Options([EvaluateSettings], given)
        return evaluation.evaluate_search(RunFolder(run), options, RealQueries(), None, again=True).evidence[
            0
        ]["count"]

    searchfit.evaluate(run, queries=LOG, judge_queries=10, **fast["evaluate"])
    assert evaluate_again() == 10
    assert evaluate_again(judge_queries=200) == len(LOG)


@pytest.mark.parametrize(("version", "judge"), [(3, None), (4, ENGLISH_JUDGE)])
def test_an_older_record_of_the_english_judge_names_none(run, version, judge):
    record = json.loads((run / "run.json").read_text())
    record["stages"]["evaluate"]["recipe"] = version
    record["stages"]["evaluate"]["settings"]["judge"] = ENGLISH_JUDGE
    (run / "run.json").write_text(json.dumps(record))
    assert RunFolder(run).last_settings("evaluate")["judge"] == judge
    assert _resolve("run", {"config": run / "run.json"})[EvaluateSettings].judge == judge


def test_an_evaluation_that_deploy_starts_runs_on_its_device(run, cluster):
    (run / "report.json").unlink()
    with pytest.raises(SearchfitError, match="no device 'cuda:99'"):
        searchfit.deploy(run, client=cluster, device="cuda:99")
    assert not (run / "report.json").exists()


def test_a_run_deploys_on_the_device_of_its_deploy_table(run, corpus, fast, cluster, unique_name, tmp_path):
    (config := tmp_path / "settings.toml").write_text('[deploy]\ndevice = "cuda:99"')
    with pytest.raises(SearchfitError, match="no device 'cuda:99'"):
        searchfit.run(corpus, run, client=cluster, index=unique_name, config=config, **fast["run"])


def test_an_unknown_system_is_refused_with_the_names_that_there_are(run):
    with pytest.raises(SearchfitError, match=r"no system 'best'.*tuned\+bm25@0.7"):
        searchfit.export(run, system="best")


def test_the_default_suits_source_code_and_other_languages(run, fast, tmp_path):
    def default_for(name, form):
        documents = [form(*one["text"].split()[:6]) for one in tiny.documents()]
        generated = searchfit.generate(documents, folder := tmp_path / name, **fast["generate"])
        searchfit.train(generated, folder, **fast["train"])
        return default_systems(bed := bed_of(folder))[0].name, bed.training.lexical

    assert default_systems(bed_of(run))[0].name == "tuned+ngrams@0.6"
    code = "def {}({}):\n    {} = {}({})\n    return {}".format
    assert default_for("code", code) == ("base+ngrams@0.85", False)
    german = "Das ist eine kurze Beschreibung (für {}, {} und {}), die auch {} {} {} erwähnt.".format
    assert default_for("german", german) == ("tuned+ngrams@0.45", True)


@pytest.mark.parametrize(("tuned", "verdict"), [(0.7, "same"), (0.4, "worse")])
def test_a_model_is_harmful_only_if_it_strays_further_from_the_consensus_than_bm25(run, tuned, verdict):
    noise = np.random.default_rng(0).normal(0, 0.05, (3, 50))
    scores = {
        name: pd.Series(mean + one)
        for (name, mean), one in zip({"base": 0.8, "bm25": 0.55, "tuned": tuned}.items(), noise, strict=True)
    }
    consensus = SimpleNamespace(compare=lambda old, new: compare("", scores[old], scores[new]))
    assert select(Results(bed_of(run), [], None, consensus, {}, [])).model_verdict == verdict


def bed_of(path):
    folder = RunFolder(path)
    training = read_stored(folder / TRAINING, Training)
    return scoring.Testbed(load_pairs(folder / PAIRS), training, folder.encoder, folder.cache)
