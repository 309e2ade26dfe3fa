"""Whether the review page's interval holds the real change, by simulation.

    python benchmarks/review_interval.py [--trials 1000]

Each world has 1,000 queries with known grades and two noisy searches, which agree on a share of the queries.
In each trial a grader follows the page's order, by the page's own code. "Uncorrected" is Student's interval
of the same graded queries. The last column is for a grader who looks after each query from the 10th to the
60th, and stops when the page says so: how often that ends with the wrong sign, or with any sign where there
is no change. Columns that name no size are for 50 graded queries.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from searchfit.evaluation.metrics import interval, per_query
from searchfit.review.grades import Grade, GradeBook
from searchfit.review.grading import MOST_QUERIES, estimate, is_settled
from searchfit.review.sampling import DEPTH, difference, grading_order, thinned
from searchfit_core.search.decision import FEWEST_QUERIES, Interval

QUERIES, CANDIDATES, LAST_LOOK = 1000, 30, 60
SIZES = (10, 20, 50)


@dataclass(frozen=True)
class World:
    frequencies: np.ndarray
    differences: np.ndarray
    changes: np.ndarray

    @property
    def truth(self) -> float:
        return float(np.average(self.changes, weights=self.frequencies))


def make_world(gain: float, *, skew: float = 0, agreeing: float = 0.2, relevant: float = 0.4) -> World:
    """The second search follows the grades by `gain` more, and most so where it departs most from the first.

    Frequencies fall with rank to the power `skew`, and `relevant` is the share of candidates that are.
    """
    rng, runs, qrels = np.random.default_rng(0), ({}, {}), {}
    for query in map(str, range(QUERIES)):
        grades = rng.integers(1, 4, CANDIDATES) * (rng.random(CANDIDATES) < relevant)
        first = 0.5 * grades + rng.normal(size=CANDIDATES)
        departure = 0 if rng.random() < agreeing else rng.beta(1, 2)
        other = (0.5 + gain) * grades + rng.normal(size=CANDIDATES)
        for run, scores in zip(runs, (first, (1 - departure) * first + departure * other), strict=True):
            run[query] = dict.fromkeys(map(str, np.argsort(-scores)[:DEPTH]), 0.0)
        qrels[query] = {key: float(grades[int(key)]) for run in runs for key in run[query]}
    before, after = (per_query(run, qrels, "ndcg", DEPTH).to_numpy() for run in runs)
    differences = [difference(*(list(run[query]) for run in runs)) for query in qrels]
    frequencies = np.round((QUERIES / np.arange(1, QUERIES + 1)) ** skew)
    return World(frequencies, np.array(differences), after - before)


def level(world: World) -> World:
    """The world with no change at all, though single queries gain and lose as they did."""
    differs = world.differences > 0
    shift = world.truth * world.frequencies.sum() / world.frequencies[differs].sum()
    return replace(world, changes=world.changes - shift * differs)


def looks(world: World, trial: int) -> Iterator[tuple[GradeBook, dict[str, float]]]:
    """The book after each query that is graded, and the changes. Each trial has its own order."""
    texts = [f"{trial} {number}" for number in range(len(world.changes))]
    frequencies, differences, changes = (
        dict(zip(texts, one.tolist(), strict=True))
        for one in (world.frequencies, world.differences, world.changes)
    )
    kept = thinned(frequencies, MOST_QUERIES)
    book = GradeBook(order=grading_order(kept, {query: differences[query] for query in kept}), real=True)
    book.finished = [query for query in kept if not differences[query]]
    for draw in book.order:
        if differences[draw.query]:
            book.grades[draw.query] = {"": Grade(0, "")}
            book.finished.append(draw.query)
            yield book, changes


def shown(book: GradeBook, changes: dict[str, float]) -> Interval:
    graded = book.graded()
    return estimate({key: changes[text] for key, text in graded.queries.items()}, graded.weights)


def at_size(world: World, size: int, trials: int) -> pd.Series:
    """After `size` graded queries: how often each interval holds the truth, its mean, and its half-width."""
    rows = []
    for trial in range(trials):
        book, changes = next(islice(looks(world, trial), size - 1, None))
        ours, plain = shown(book, changes), interval(pd.Series([changes[query] for query in book.grades]))
        holds = [one["low"] <= world.truth <= one["high"] for one in (ours, plain)]
        rows.append([*holds, ours["mean"], plain["mean"], (ours["high"] - ours["low"]) / 2])
    return pd.DataFrame(rows, columns=["holds", "plain holds", "mean", "plain mean", "margin"]).mean()


def wrong_stops(world: World, trials: int) -> float:
    wrong = 0
    for trial in range(trials):
        seen = (shown(*one) for one in islice(looks(world, trial), FEWEST_QUERIES - 1, LAST_LOOK))
        if final := next(filter(is_settled, seen), None):
            wrong += final["mean"] * round(world.truth, 6) <= 0
    return wrong / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    worlds = {
        "A gain": make_world(1),
        "A gain, with Zipf's frequencies": make_world(1, skew=1),
        "A gain, where 70% of queries agree": make_world(1, agreeing=0.7),
        "A gain, with few relevant hits": make_world(1, relevant=0.05),
        "A loss": make_world(-0.5, skew=0.5),
        "No change": level(make_world(0)),
        "No change, with Zipf's frequencies": level(make_world(0, skew=1)),
    }
    sizes = ", ".join(map(str, SIZES))
    print(
        f"| World | Real change | Estimate | Holds at {sizes} | Margin | Uncorrected | Holds | Wrong stops |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name, world in worlds.items():
        *_, last = found = [at_size(world, size, trials) for size in SIZES]
        cells = [
            name,
            f"{world.truth:+.3f}",
            f"{last['mean']:+.3f}",
            ", ".join(f"{one['holds']:.0%}" for one in found),
            f"{last['margin']:.3f}",
            f"{last['plain mean']:+.3f}",
            f"{last['plain holds']:.0%}",
            f"{wrong_stops(world, trials):.1%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
