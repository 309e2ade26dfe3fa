"""What generated queries gain, in nDCG@10 on real queries that the runs never see.

    python benchmarks/expansion.py BEIR_FOLDER... [--parts gain ablation new generators]

Each folder has its generated queries in generated.jsonl. The parts are:

gain        the recommended system, on all queries and on those kept from development
ablation    the default system without each use of the queries in turn
new         a tenth of the documents are added after training, with no queries
generators  a run without generated queries, and one for each generated-NAME.jsonl in the folder

Prints a Markdown table, and exits with 1 if a target is missed.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scoring import bed_of, beside, judgments_of, parser, query_set, real_scores, settings_for

import searchfit
from searchfit.evaluation.scoring import Trial
from searchfit.run_folder import RunFolder
from searchfit_core.archive.loading import load_pairs
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.expansion import Expansion
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import SearchSystem

UNTUNED = "the better of the base and its hybrid"
FIVE = ["stackfaq", "homedepot", "cosqa", "melo-de", "cranfield"]
LEAST_MEAN, LEAST_ON_ABT_BUY, FAIR_SHARES = 0.670, 0.945, (0.07, 0.13)


@dataclass(frozen=True)
class VectorsOnly(Expansion):
    """Blends the queries of `source`, and gives keywords none."""

    source: Expansion

    def of(self, passages: Sequence[str]) -> list[Sequence[str]]:
        return self.source.of(passages)


def finished(corpus: Any, run: Path, queries: Any, arguments: argparse.Namespace, **training: Any) -> Path:
    given = settings_for("generate", arguments) | ({} if queries is None else {"synthetic_queries": queries})
    searchfit.train(
        searchfit.generate(corpus, run, **given), run, **settings_for("train", arguments) | training
    )
    searchfit.evaluate(run, **settings_for("evaluate", arguments))
    return run


def trial_of(search: LocalSearch, system: SearchSystem, judgments: Judgments) -> Trial:
    return Trial("", query_set(judgments), search, {"": system})


def served(run: Path) -> SearchSystem:
    report = RunFolder(run).report()
    assert report
    return report.system()


def ablation(beir: Path, run: Path, judgments: Judgments, arguments: argparse.Namespace) -> dict[str, float]:
    def score(run: Path, system: SearchSystem, expansion: Expansion | None = None) -> float:
        bed = bed_of(run)
        search = LocalSearch(bed.collection, bed.load, expansion=expansion or bed.expansion)
        return trial_of(search, system.with_floors({}), judgments).score("").mean()

    system, whole = served(run), RunFolder(run).expansion()
    assert whole
    untrained = beside(run, "untrained")
    searchfit.train(run, untrained, **settings_for("train", arguments) | {"head_steps": 0})
    plain = replace(system, expanded=False)
    return {
        "the head before training, with nothing indexed": score(untrained, plain),
        "with the symmetric loss only": score(run, plain),
        "without the symmetric loss": score(untrained, system),
        "without the keywords": score(run, system, VectorsOnly({}, whole.share, whole)),
        "without the vectors": score(run, system, replace(whole, share=0)),
    }


def new_documents(
    beir: Path, run: Path, judgments: Judgments, arguments: argparse.Namespace
) -> dict[str, float]:
    documents = pd.read_json(beir / "corpus.jsonl", lines=True, dtype={"_id": str})
    old = documents.sample(frac=0.9, random_state=0).sort_index()
    queries = pd.read_json(beir / "generated.jsonl", lines=True, dtype=str)
    earlier = finished(old, beside(run, "earlier"), queries[queries["doc_id"].isin(old["_id"])], arguments)
    bed, everything = bed_of(earlier), load_pairs(run / "pairs.zip")
    search = LocalSearch(
        Collection(everything.passages, everything.language), bed.load, expansion=bed.expansion
    )
    trial, seen = trial_of(search, served(earlier), judgments), set(old["_id"])
    firsts = [key not in seen for hits in trial.hits("").values() for key in list(hits)[:10]]
    return {"with a tenth new": trial.score("").mean(), "their share of the top ten": float(np.mean(firsts))}


def generators(
    beir: Path, run: Path, judgments: Judgments, arguments: argparse.Namespace
) -> dict[str, float]:
    files = {path.stem.removeprefix("generated-"): path for path in sorted(beir.glob("generated-*.jsonl"))}
    found = {}
    for name, queries in ({"no generator": None} | files).items():
        other = finished(beir, beside(run, name.replace(" ", "-")), queries, arguments)
        found[name] = trial_of(bed_of(other).search, served(other), judgments).score("").mean()
        if queries:
            found[f"{name}, relevance of new words"] = bed_of(other).training.query_relevance
    return found


def missed(table: pd.DataFrame) -> list[str]:
    checks = {"recommended is below an untuned search": (table.loc["recommended"] < table.loc[UNTUNED]).any()}
    if set(FIVE) <= set(table):
        checks["the mean of five"] = table.loc["recommended", FIVE].mean() < LEAST_MEAN
    if "abt-buy" in table:
        checks["Abt-Buy"] = table.loc["recommended", "abt-buy"] < LEAST_ON_ABT_BUY
    if "with a tenth new" in table.index:
        checks["new documents' share"] = (
            not table.loc["their share of the top ten"].between(*FAIR_SHARES).all()
        )
        checks["new documents' score"] = (table.loc["with a tenth new"] < table.loc[UNTUNED]).any()
    if "flan-t5-small" in table.index:
        checks["poor queries"] = (table.loc["no generator"] - table.loc["flan-t5-small"] > 0.005).any()
    return [name for name, failed in checks.items() if failed]


def main() -> None:
    parts = {"ablation": ablation, "new": new_documents, "generators": generators}
    options = parser(__doc__)
    options.add_argument("--parts", nargs="*", choices=["gain", *parts], default=list(parts))
    arguments, columns = options.parse_args(), {}
    for beir in arguments.folders:
        run = finished(beir, arguments.out / beir.name, beir / "generated.jsonl", arguments)
        judgments, unseen = judgments_of(beir, "test")
        scores = real_scores(run, judgments)
        untuned = scores[["base", "base+bm25"]].mean().idxmax()
        column = columns[beir.name] = {
            UNTUNED: scores[untuned].mean(),
            "recommended": scores["recommended"].mean(),
            "the better untuned, on queries kept from development": scores[untuned][unseen].mean(),
            "recommended, on those": scores["recommended"][unseen].mean(),
            "relevance of new words": bed_of(run).training.query_relevance,
        }
        for name in (name for name in arguments.parts if name in parts):
            column |= parts[name](beir, run, judgments, arguments)
        print(beir.name, served(run), column, flush=True)
    table = pd.DataFrame(columns)
    means = {"mean of five": table[FIVE].mean(axis=1, skipna=False)} if set(FIVE) <= set(table) else {}
    print(table.assign(**means).to_markdown(floatfmt=".3f"))
    if failed := missed(table):
        raise SystemExit(f"Missed: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
