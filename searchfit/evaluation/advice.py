"""The recommendation, and what it rests on, in words."""

from searchfit.evaluation.measuring import Measurement, Results
from searchfit.evaluation.query_sets import REAL, pool_in_words
from searchfit.evaluation.selection import Selection
from searchfit.report.names import in_words
from searchfit_core.search.decision import FEWEST_QUERIES
from searchfit_core.search.system import CURRENT, TUNED

MOST_JUDGMENTS = 1000
"""More than these are not worth asking for."""


def recommendation(found: Selection) -> str:
    sentences = [f"Deploy {in_words(found.system)}."]
    if found.model_verdict == "worse" and found.system.model != TUNED:
        sentences.append("The tuned model is worse than its base, so it is left out.")
    if not found.comparison:
        return " ".join([*sentences, "This is the safe default, and no gain was measured."])
    if found.system.name == found.baseline:
        return " ".join([*sentences, "You can have that without searchfit, and nothing tried looks better."])
    other = (
        "your current query"
        if found.baseline == CURRENT
        else f"the best free search ({in_words(found.baseline)})"
    )
    change = "{mean:+.3f} (95% interval {low:+.3f} to {high:+.3f})".format(**found.comparison["change"])
    standing = {
        "better": "It is better than",
        "same": "It is not clearly different from",
        "worse": "It is worse than",
    }
    sentences.append(f"{standing[found.verdict]} {other}: the estimated change in nDCG is {change}.")
    if more := found.more_judgments:
        sentences.append(
            f"About {more:,} more judged queries would settle that."
            if more <= MOST_JUDGMENTS
            else f"Even {MOST_JUDGMENTS:,} more judged queries are unlikely to settle so small a difference."
        )
    return " ".join(sentences)


def basis(results: Results) -> str:
    telling = [one for one in results.measurements if one.is_evidence]
    if telling:
        sentences = [f"It rests on {', and on '.join(map(_source, telling))}."]
    else:
        sentences = [
            f"Nothing could be measured: that takes {FEWEST_QUERIES} real queries, or good generated ones "
            "and an --endpoint to judge them. The choice is what did best in searchfit's benchmarks, and "
            "the tuned model was checked only for harm."
        ]
    if any(one.estimated for one in telling):
        sentences.append("Only some searches' hits were judged, so the others' grades were estimated.")
    if not any(one.graded_by == "people" and one.trial.asked.is_real for one in telling):
        has_log = any(one.trial.asked.origin == REAL for one in telling)
        wanted = "--qrels too" if has_log else "--queries, with --qrels if you can"
        sentences.append(f"For stronger evidence, pass {wanted}, or grade some hits in `searchfit review`.")
    if pool := results.bed.pool:
        sentences.append(pool_in_words(pool))
    return " ".join(sentences)


def _source(one: Measurement) -> str:
    asked = one.trial.asked
    if one.graded_by == "people" and one.graders:
        graded = sum(map(bool, one.given.qrels.values()))
        ties = f" (and {len(asked) - graded} with the same hits on both sides)" if len(asked) > graded else ""
        return f"{graded:,} {asked.origin} that were graded on {one.graders}{ties}"
    queries = f"{len(asked):,} {asked.origin}" + (
        ", weighted by how often they are asked," if asked.weights else ""
    )
    if one.graded_by == "people":
        return f"{queries} and their judgments"
    return f"{queries} with model-labelled grades from {one.graders}"
