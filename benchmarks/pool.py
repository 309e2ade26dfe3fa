"""Whether the bounds on a large corpus cost anything, seen by shrinking them to a share of a small one.

    python benchmarks/pool.py BEIR_FOLDER... [--share 0.2]

A default run is evaluated on the whole corpus, and on pools of that share. Real queries are put five at a
time, each five to a pool of its own, so that they have about the room that they would have at full size.
Then the head is trained on that share alone, and scored on the whole corpus.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from quality import cell
from scoring import bed_of, beside, judgments_of, parser, query_set, real_scores, settings_for

import searchfit
from searchfit.evaluation.measuring import Measurement, Results
from searchfit.evaluation.query_sets import QuerySet
from searchfit.evaluation.scoring import Testbed
from searchfit.evaluation.selection import select
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.system import DEPTH, Ranking, SearchSystem

GROUP = 5
DIFFERENCES = [
    ("tuned", "base"),
    ("tuned", "base+bm25"),
    ("tuned+bm25@0.6", "base+bm25"),
    ("base", "bm25"),
]


class InGroups:
    """Searches each few of a set's queries in a pool of their own, and any others in the whole corpus."""

    def __init__(self, whole: Testbed, asked: QuerySet, most: int) -> None:
        self._whole, self._pools, keys = whole.search, {}, list(asked.queries)
        self.encoder = whole.search.encoder
        for start in range(0, len(keys), GROUP):
            queries = {key: asked.queries[key] for key in keys[start : start + GROUP]}
            group = replace(asked, queries=queries, qrels={key: asked.qrels[key] for key in queries})
            pooled = replace(whole, sets=[group], pool_passages=most)
            self._pools |= dict.fromkeys(queries.values(), pooled.search)

    def search(self, system: SearchSystem, queries: Sequence[str], depth: int = DEPTH) -> list[Ranking]:
        return [self._pools.get(query, self._whole).search(system, [query], depth)[0] for query in queries]


def with_judgments(bed: Testbed, asked: QuerySet) -> dict[str, str]:
    trial = bed.trial("", asked)
    scores = trial.scores(trial.names)
    found = select(Results(bed, [Measurement(trial, "people", asked)], None, None, {}, []))
    return (
        {name: cell(scores[name]) for name in ("bm25", "base", "tuned")}
        | {f"{one} less {other}": cell(scores[one] - scores[other], "+") for one, other in DIFFERENCES}
        | {"with judgments": f"{found.verdict}; {found.system.name}"}
    )


def head_gain(run: Path, judgments: Judgments) -> str:
    scores = real_scores(run, judgments)
    return cell(scores["tuned"] - scores["base"], "+")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--share", type=float, default=0.2)
    arguments = options.parse_args()
    for beir in arguments.folders:
        run, settings = arguments.out / beir.name, settings_for("train", arguments)
        generated = searchfit.generate(beir, run, **settings_for("generate", arguments))
        searchfit.train(generated, run, **settings)
        judgments, most = judgments_of(beir, "test")[0], round(arguments.share * generated.passages)
        whole, asked = bed_of(run), query_set(judgments)
        groups = replace(whole)
        groups.search = InGroups(whole, asked, most)
        columns = {"whole": with_judgments(whole, asked), "pool": with_judgments(groups, asked)}
        print(beir.name, pd.DataFrame(columns).to_markdown(), sep="\n", flush=True)
        sampled = beside(run, f"head-{most}")
        searchfit.train(generated, sampled, **settings | {"head_passages": most})
        print(f"With a head that saw {most} passages, tuned less base is {head_gain(sampled, judgments)}.")


if __name__ == "__main__":
    main()
