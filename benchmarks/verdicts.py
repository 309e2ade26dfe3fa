"""How well the rule chooses, and whether what it says is true, by each set's real judgments.

    python benchmarks/verdicts.py BEIR_FOLDER... [--only TABLE...] [--split dev] [--draws 200]

default    The search that a run with no labels serves, against the better of the base and its equal hybrid.
weights    Its lead at each weight, and at the weight that the other sets of its kind would choose.
judged     The rule on 20 and 50 judged queries, scored on the others; on 50 that were judged only where
           BM25 ranks a document in its top ten; and on all.
generated  The rule on 50 judged queries and on all, for a second run with the set's generated.jsonl.
harmful    Damaged copies of the run's model, with no labels and with 50 judged queries.
judge      A judge's grades for real queries: the small judge's, or with --set 'endpoint="URL"' and
           --set 'generator="NAME"' a language model's. It prints the error that `ERRORS` should hold.

A run that is already in OUT/SET is used as it is.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scoring import bed_of, beside, judgments_of, parser, query_set, settings_for
from sklearn.metrics import roc_auc_score

import searchfit
from searchfit.evaluation.defaults import MODELS, NGRAM_WEIGHTS, default_systems
from searchfit.evaluation.floors import cosines
from searchfit.evaluation.judge import SmallJudge, judge_for
from searchfit.evaluation.language_judge import LanguageJudge
from searchfit.evaluation.measuring import Given, Judges, Measurement, by_judge, by_people, measure
from searchfit.evaluation.query_sets import QuerySet
from searchfit.evaluation.scoring import Testbed
from searchfit.evaluation.selection import FREE, UNTUNED_HYBRID, Selection, select
from searchfit.run_folder import RunFolder
from searchfit_core.files import fingerprint
from searchfit_core.models.cached_encoder import Encoder, Side
from searchfit_core.search.keywords import rarity
from searchfit_core.search.system import BASE, BM25, TUNED, Ranking, SearchSystem
from sqg.generators.chat import ChatClient
from sqg.generators.settings import GenerateSettings

Row = dict[str, Any]
POINT, LARGE_GAIN, MOST_QUERIES = 0.01, 0.05, 1000
DAMAGE = {"rank 192": (192, 0.0), "rank 48": (48, 0.0), "half lexical": (0, 0.5), "all lexical": (0, 0.95)}
"""The size of a random projection of the vectors, and the share that is given to a bag of words."""


class Damaged:
    """A model whose head has lost most of its rank, or has been overrun by its lexical component."""

    def __init__(self, model: Encoder, bed: Testbed, rank: int, lexical: float) -> None:
        self.model, self._encoder, self._rank, self._lexical = model.model, model, rank, lexical
        self._keywords = bed.collection.passage_keywords
        self._centre = model.for_search(bed.collection.texts, "document").mean(0)

    def for_search(self, texts: list[str], side: Side) -> np.ndarray:
        vectors, rng = self._encoder.for_search(texts, side), np.random.default_rng(0)
        if self._rank:
            return unit(vectors @ rng.standard_normal((vectors.shape[1], self._rank), np.float32))
        table = rng.standard_normal((self._keywords.weights.shape[1], vectors.shape[1]), np.float32)
        words = self._keywords.terms(texts) @ (table * rarity(self._keywords.weights)[:, None])
        parts = unit(vectors - self._centre) * (1 - self._lexical) ** 0.5, unit(words) * self._lexical**0.5
        return unit(np.hstack(parts))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


class Remembered:
    """A backend that searches each system once, for all of a set's queries."""

    def __init__(self, bed: Testbed, asked: QuerySet) -> None:
        texts = list(asked.queries.values())
        self._found = cache(lambda system: dict(zip(texts, bed.search.search(system, texts), strict=True)))

    def search(self, system: SearchSystem, queries: Sequence[str]) -> list[Ranking]:
        return list(map(self._found(system).__getitem__, queries))


class Case:
    """A run with no labels, and the real score of each of its systems, as served, for each query."""

    def __init__(self, bed: Testbed, asked: QuerySet) -> None:
        self.results = measure(bed, Given(), Judges(0))
        self.bed, self.asked = self.results.bed, asked
        self.bare = replace(self.bed.trial("", asked), backend=Remembered(self.bed, asked))
        self.served = self.bare.with_floors(cosines(self.results.floors))
        self.scores, self.free = self.served.scores(self.served.names), self.bare.scores(FREE).mean()

    def choose(self, *measurements: Measurement) -> Selection:
        return select(replace(self.results, measurements=list(measurements)))

    def draws(self, size: int, count: int, grade: Callable[[QuerySet], Measurement] | None = None) -> Row:
        """The mean outcome of so many draws of `size` judged queries."""
        rng, rows = np.random.default_rng(0), []
        for _ in range(count):
            keys = rng.permutation(list(self.asked.queries)).tolist()
            asked = self.asked.only(keys[:size])
            judged = grade(asked) if grade else by_people(self.served.on(asked))
            rows.append(self.outcome(self.choose(judged), keys[size:]))
        return pd.DataFrame(rows).astype(float).mean().to_dict()

    def whole(self) -> Row:
        """The outcome with every query judged, which leaves no others to score it on."""
        row = self.outcome(self.choose(by_people(self.served)), list(self.asked.queries))
        return {name: float(value) for name, value in row.items() if name.endswith("better")}

    def judged_where_found(self, asked: QuerySet) -> Measurement:
        """As if raters saw only BM25's first page."""
        pages = {query: list(hits)[:10] for query, hits in self.bare.on(asked).hits(BM25).items()}
        qrels = {
            query: {key: asked.qrels[query].get(key, 0) for key in page} for query, page in pages.items()
        }
        return by_people(self.served.on(replace(asked, qrels=qrels)))

    def outcome(self, found: Selection, others: list[str]) -> Row:
        """The regret is on the `others`. Claims are about all queries, since the judged ones are real too."""
        name, real = found.system.name, self.scores.mean()
        rest, gain = self.scores.loc[others].mean(), real[name] - self.free.max()
        row = {
            "regret": rest.max() - rest[name],
            "falsely better": found.verdict == "better" and gain <= -POINT,
        }
        if found.comparison and name != found.baseline:
            change = found.comparison["change"]
            row["interval holds"] = change["low"] <= real[name] - real[found.baseline] <= change["high"]
        return row | ({"large gain called better": found.verdict == "better"} if gain >= LARGE_GAIN else {})


def default(case: Case, _: argparse.Namespace) -> Iterator[Row]:
    found, scores = case.choose(), case.scores.mean()
    name = found.system.name
    lead = scores[name] - case.free[[BASE, UNTUNED_HYBRID]].max()
    yield {
        "case": name,
        "score": scores[name],
        "lead": lead,
        "floor's cost": case.bare.score(name).mean() - scores[name],
    }


def weights(case: Case, _: argparse.Namespace) -> Iterator[Row]:
    usual, scores = default_systems(case.bed)[0], case.scores.mean()
    (model,), free = usual.models, case.free[[BASE, UNTUNED_HYBRID]].max()
    names = {one: usual.reweighted(replace(model, weight=one)).name for one in NGRAM_WEIGHTS}
    yield {"case": usual.name} | {weight: scores[name] - free for weight, name in names.items()}


def left_out(frame: pd.DataFrame) -> pd.Series:
    """Each set's lead at the best weight of the others that have its default, if there are any."""
    leads = frame[list(NGRAM_WEIGHTS)]
    others = leads.groupby(frame["case"]).transform("sum") - leads
    chosen = leads.to_numpy()[np.arange(len(leads)), others.to_numpy().argmax(1)]
    return pd.Series(chosen).where(frame["case"].duplicated(keep=False))


def judged(case: Case, arguments: argparse.Namespace) -> Iterator[Row]:
    few = max(1, arguments.draws // 4)
    yield {"case": "50 queries"} | case.draws(50, arguments.draws)
    yield {"case": "20 queries"} | case.draws(20, few)
    yield {"case": "50, BM25's hits"} | case.draws(50, few, case.judged_where_found)
    yield {"case": "all"} | case.whole()


def generated(case: Case, arguments: argparse.Namespace) -> Iterator[Row]:
    yield {"case": "50 queries"} | case.draws(50, arguments.draws)
    yield {"case": "all"} | case.whole()


def harmful(case: Case, arguments: argparse.Namespace) -> Iterator[Row]:
    for name, damage in DAMAGE.items():
        models = {BASE: case.bed.load(BASE), TUNED: Damaged(case.bed.load(TUNED), case.bed, *damage)}
        damaged = Case(replace(case.bed, load=models.__getitem__), case.asked)
        found, alone, scores = damaged.choose(), damaged.bare.scores(MODELS).mean(), damaged.scores.mean()
        yield {
            "case": name,
            "real change": alone[TUNED] - alone[BASE],
            "caught with no labels": found.model_verdict == "worse",
            "lead with no labels": scores[found.system.name] - case.free[[BASE, UNTUNED_HYBRID]].max(),
        } | damaged.draws(50, max(1, arguments.draws // 8))


def judge(case: Case, arguments: argparse.Namespace) -> Iterator[Row]:
    """The error is in units of the differences between systems, as `Evidence.error` is."""
    settings, search = settings_for("evaluate", arguments), case.bed.search
    if "endpoint" in settings:
        chat = GenerateSettings(endpoint=settings["endpoint"], generator=settings["generator"])
        client = ChatClient(chat.model_copy(update={"sampling_temperature": 0}), 0)
        grader, kind = (
            LanguageJudge(chat.generator, client, search.encoder(BASE).cache, search),
            "language model",
        )
    else:
        grader, kind = SmallJudge(judge_for(None, case.bed.pairs.language), search), "small judge"
    sample = case.asked.first(settings.get("judge_queries", 100))
    blank = replace(sample, qrels={key: {} for key in sample.queries}, real_grades=False)
    measured = by_judge(case.bed, grader, kind, blank, case.results.floors)
    seen, real = measured.trial.scores(case.served.names).mean(), case.scores.mean()
    pairs = [
        (grade, sample.qrels[query].get(key, 0) > 0)
        for query, grades in measured.given.qrels.items()
        for key, grade in grades.items()
    ]
    yield {
        "case": kind,
        "pairs": len(pairs),
        "agreement": np.mean([(grade > max(pairs)[0] / 2) == relevant for grade, relevant in pairs]),
        "AUC of pairs": roc_auc_score([one[1] for one in pairs], [one[0] for one in pairs]),
        "correlation of systems": seen.corr(real),
        "error": (seen - real).std() / real.std(),
        "regret of the default": real.max() - real[case.choose().system.name],
    } | case.outcome(case.choose(measured), list(case.asked.queries))


TABLES = {one.__name__: one for one in (default, weights, judged, generated, harmful, judge)}


def case_of(beir: Path, run: Path, arguments: argparse.Namespace, **settings: Any) -> Case:
    if not RunFolder(run).stages().get("train"):
        pairs = searchfit.generate(beir, run, **settings_for("generate", arguments) | settings)
        searchfit.train(pairs, run, **settings_for("train", arguments))
    judgments, unseen = judgments_of(beir, arguments.split)
    keys = sorted(judgments.queries.keys() - {*(unseen if arguments.split == "dev" else ())}, key=fingerprint)
    return Case(bed_of(run), query_set(judgments).only(keys[:MOST_QUERIES]))


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--only", nargs="+", choices=TABLES, default=[one for one in TABLES if one != "judge"]
    )
    options.add_argument("--split", choices=("dev", "test"), default="test")
    options.add_argument("--draws", type=int, default=200)
    arguments = options.parse_args()
    rows: dict[str, list[Row]] = {name: [] for name in arguments.only}
    for beir in arguments.folders:
        run, good = arguments.out / beir.name, beir / "generated.jsonl"
        cases = dict.fromkeys([one for one in rows if one != "generated"], case_of(beir, run, arguments))
        if "generated" in rows and good.exists():
            cases["generated"] = case_of(beir, beside(run, "generated"), arguments, synthetic_queries=good)
        for name, case in cases.items():
            for row in TABLES[name](case, arguments):
                rows[name].append({"set": beir.name} | row)
                print(rows[name][-1], flush=True)
    for name, table in rows.items():
        if not table:
            continue
        frame = pd.DataFrame(table)
        if name == "weights":
            frame["chosen on the others"] = left_out(frame)
        means = frame.groupby("case" if name != "default" else lambda _: "mean").mean(numeric_only=True)
        print(name, *(one.to_markdown(floatfmt=".4f") for one in (frame, means)), sep="\n\n")


if __name__ == "__main__":
    main()
