"""A report in a few plain sentences, which open report.html and are what the terminal shows."""

from dataclasses import dataclass
from typing import Any

from searchfit.report.data import LabelReport, Report
from searchfit.report.names import in_words
from searchfit_core.search.system import CURRENT, LIVE

QUERIES_NAMED, QUERY_WIDTH = 3, 70
HEADLINES = {
    "better": "The new search is better",
    "same": "The new search is not clearly better",
    "worse": "The new search is worse",
    "not measured": "This is the safe default",
}
LABEL_HEADLINES = {
    "better": "The tuned model is better",
    "same": "The tuned model is not clearly better",
    "worse": "The tuned model is worse",
}


@dataclass(frozen=True)
class Brief:
    verdict: str
    """The report's, or "not measured"."""
    headline: str
    worse: list[str]
    cost: list[str]
    steps: list[tuple[str, str]]
    """What to do next, most pressing first: its purpose, and the arguments of its command."""


def brief(report: Report | LabelReport, folder: str) -> Brief:
    """`folder` is the run's, as it is written in a command."""
    if isinstance(report, LabelReport):
        steps = [] if report.verdict == "worse" else [("To pack it for OpenSearch", f"export {folder}")]
        return Brief(report.verdict, LABEL_HEADLINES[report.verdict], [], [], steps)
    verdict = report.verdict if report.graded_by else "not measured"
    keeps = report.recommended in (CURRENT, LIVE)
    headline = f"Keep {in_words(report.recommended)}" if keeps else HEADLINES[verdict]
    if report.recommended == report.baseline and not keeps:
        headline = "Tuning gave no clear gain"
    index = next(iter(report.current_queries), "INDEX")
    deploy = [] if keeps else [("To serve it", f"deploy {folder} --url URL --index {index}")]
    is_sure = verdict != "same" and report.graded_by == "people"
    purpose = "To see both searches side by side" if is_sure else "To compare the searches and grade hits"
    review = [(purpose, f"review {folder}{' --url URL' if report.existing else ''}")]
    return Brief(
        verdict, headline, _worse(report), _cost(report), deploy + review if is_sure else review + deploy
    )


def _worse(report: Report) -> list[str]:
    if not report.graded_by:
        lines = ["This is not known until some hits are graded."]
    elif report.losses:
        lines = [f"The largest losses are on {_quoted(report.losses)}."]
    else:
        lines = ["No graded query got worse."]
    if report.frequent:
        lines.append(f"Of the frequent searches, these change most: {_quoted(report.frequent)}.")
    if codes := report.identifiers:
        first, best = codes["first"], report.system().name
        rival = max(first, key=first.__getitem__)
        if round(first.get(best, 1), 2) < round(first[rival], 2):
            lines.append(
                f"A code such as {codes['examples'][0]} finds its document first {first[best]:.0%} of the "
                f"time, against {first[rival]:.0%} with {in_words(rival)}."
            )
    return lines


def _quoted(examples: list[dict[str, Any]]) -> str:
    queries = (one["query"] for one in examples[:QUERIES_NAMED])
    return ", ".join(f"“{one[:QUERY_WIDTH]}{'…' if one[QUERY_WIDTH:] else ''}”" for one in queries)


def _cost(report: Report) -> list[str]:
    if not (cost := report.cost):
        return []
    if not report.system().model:
        return ["It is keyword search, which needs no model to answer a query."]
    return [
        f"Each search waits for the model, which took {cost['query_ms']:.0f} ms where this report was made.",
        f"The model takes about {_size(cost['model_bytes'])} of memory on each node that runs it, and the "
        f"vectors of {cost['passages']:,} passages about {_size(cost['vector_bytes'])} in each copy.",
    ]


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(1, count / 1e6):.0f} MB"
