"""The verdict and the choice of a system, from real queries and their judgments."""

from dataclasses import replace

from searchfit.evaluation.bench import Bench
from searchfit.evaluation.choice import choose_as_served
from searchfit.evaluation.floor import calibrate_all, with_floors
from searchfit.evaluation.result import Finding
from searchfit.evaluation.verdict import does_no_harm
from searchfit_core.corpus.documents import own_documents
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.system import BASE, TUNED

# A pool has all of BM25's wrong hits and only some of a model's, which flatters a model by about this much.
POOL_BIAS = 0.02


def by_labels(bench: Bench, judgments: Judgments, kind: str) -> Finding:
    """`kind` says what the queries are, as in "real queries"."""
    own = own_documents(judgments, bench.collection.documents)
    trial = bench.trial(f"nDCG@10 on {kind}", judgments)
    trial = replace(trial, hidden={query: [key] for query, key in own.items()})
    floors = calibrate_all(bench, [trial])
    unfloored, trial = trial, with_floors(trial, floors)
    safe, tuned = bench.default_system(BASE), bench.default_system(TUNED)
    gain = trial.compare(safe, tuned)
    preferred = [tuned, safe] if does_no_harm(gain) and gain.change.mean > 0 else [safe]
    systems, bias = bench.candidates.values(), POOL_BIAS if bench.pool else 0
    handicaps = [bias * (one.neural_weight > preferred[0].neural_weight) for one in systems]
    served, bare = (one.scores(systems) - handicaps for one in (trial, unfloored))
    best = choose_as_served(served, bare, *(system.name for system in preferred))
    evidence, basis = (
        unfloored.evidence(),
        f"It rests on {len(judgments.queries)} {kind} and their judgments.",
    )
    return Finding(trial, [evidence], evidence.verdict(), bench.candidates[best], "real", basis, floors)
