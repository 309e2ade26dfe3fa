"""Which search system to recommend, and the sentence that says so."""

from collections.abc import Iterable, Iterator

import pandas as pd

from searchfit.evaluation.verdict import Evidence
from searchfit_core.search.system import BASE, TUNED, SearchSystem


def choose(scores: pd.DataFrame, *preferred: str) -> str:
    """The first of `preferred` that no system clearly beats, or else the best.

    `scores` has a column for each system and a row for each query. The best of many systems owes some of
    its lead to luck, which is why it does not simply win.
    """
    return next(_unbeaten(scores, preferred), str(scores.mean().idxmax()))


def choose_as_served(served: pd.DataFrame, unfloored: pd.DataFrame, *preferred: str) -> str:
    """Choose by the `served` scores. A system stays preferred only if it is unbeaten without floors too.

    A floor can silence a useless model, whose system then scores as keywords do and would never be beaten.
    """
    return choose(served, *_unbeaten(unfloored, preferred))


def _unbeaten(scores: pd.DataFrame, names: Iterable[str]) -> Iterator[str]:
    return (name for name in names if not any(beats(scores, other, name) for other in scores))


def beats(scores: pd.DataFrame, one: str, other: str) -> bool:
    return Evidence.of("", scores[other], scores[one]).verdict() == "better"


def in_words(system: SearchSystem, base: str, keywords: str = "BM25") -> str:
    if system.model is None:
        return "keyword search (BM25) alone"
    model = {BASE: f"the untuned base model ({base})", TUNED: "the tuned model"}.get(
        system.model, f"the {system.model} tuned model"
    )
    if system.neural_weight == 1:
        return f"{model} alone"
    return f"{model} with {keywords}, weighted {system.neural_weight:g} to {1 - system.neural_weight:g}"


def recommendation(system: SearchSystem, baseline: SearchSystem, comparison: Evidence, base: str) -> str:
    advice = f"Deploy {in_words(system, base)}."
    if system.weights == baseline.weights:
        return f"{advice} Nothing that was tried is clearly better."
    noise = ", which is within the noise" if comparison.verdict() == "same" else ""
    if comparison.change.mean < 0:
        noise += ". That is too little evidence to leave the weights that did best in searchfit's benchmarks"
    return (
        f"{advice} It scores {comparison.tuned:.3f} against {comparison.base:.3f} "
        f"for the untuned model with BM25 at equal weights{noise}."
    )
