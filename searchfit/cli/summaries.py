"""A short account of each kind of result: lines of text, tables and other results."""

import json
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from searchfit.report.brief import brief
from searchfit.report.data import LabelReport, Report
from searchfit.report.names import PLAIN
from searchfit.results import Demo, Generated, Hits, Run, Trained

if TYPE_CHECKING:
    from deploy.cluster.doctor import Checkup
    from deploy.export.exporter import Export
    from deploy.release.cleanup import Cleanup
    from deploy.release.deployment import Deployment
    from deploy.release.rollback import Rollback
    from deploy.release.status import Status
    from deploy.release.update import Update
    from searchfit.evaluation.traffic import Traffic
    from searchfit.review.server import Review
    from searchfit_core.corpus.corpus import Corpus

OPENING = 110
KEYWORD_ONLY = 1e-4


@dataclass(frozen=True)
class Rows:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


def _corpus(corpus: "Corpus") -> Iterator[Any]:
    found, lengths = corpus.summary, corpus.summary.passage_characters
    yield f"{found.rows:,} rows give {found.documents:,} documents and {found.passages:,} passages."
    yield f"{found.split_documents:,} documents are split. Ids come from {found.id_field or 'position'}."
    yield f"Characters a passage: {lengths.shortest:,} to {lengths.longest:,}, median {lengths.median:,}."
    used = dict.fromkeys(found.fields_unused, "not searched") | dict.fromkeys(found.fields_used, "text")
    used |= {found.title_field: "title"} if found.title_field else {}
    used |= {name: f"{used[name]}, without its HTML" for name in found.markup_fields}
    used |= {found.id_field: "id and text" if found.id_field in used else "id"} if found.id_field else {}
    yield Rows(
        ["field", "rows filled", "used as"], [(n, c, used.get(n, "")) for n, c in found.fields_found.items()]
    )
    if found.kept_fields:
        kept = ", ".join(f"{name} ({kind})" for name, kind in found.kept_fields.items())
        yield f"A new index keeps these fields for filters: {kept}."
    for verb, items in (("Skipped", found.skipped), ("Kept", found.notes)):
        yield from (
            f"{verb} {item.count:,} ({item.reason}), such as {'; '.join(item.examples)}" for item in items
        )


def _generated(result: Generated) -> Iterator[Any]:
    kept, dropped = (
        ", ".join(f"{count:,} {PLAIN.get(name, name)}" for name, count in counts.items())
        for counts in (result.kept, result.dropped)
    )
    yield f"Queries for {result.passages:,} passages: {kept or 'none'}. Dropped: {dropped or 'none'}."
    yield f"Wrote {result.path}"


def _trained(result: Trained) -> Iterator[Any]:
    yield f"Tuned {result.base} on {result.examples:,} examples. Loss: {result.loss}."
    if "encoder" not in result.curves:
        yield "The encoder's weights are unchanged: only a head on top of it was fitted."
    yield f"Wrote {result.path}"


def _metrics(title: str, systems: dict[str, dict[str, float]]) -> Rows:
    names = [name for name in next(iter(systems.values())) if not name.endswith(("_low", "_high"))]
    if len(names) > len(systems):
        return Rows([title, *systems], [(name, *(one[name] for one in systems.values())) for name in names])
    return Rows(
        [title, *names], [(system, *(one[name] for name in names)) for system, one in systems.items()]
    )


def _report(report: Report | LabelReport, *, deployed: bool = False) -> Iterator[Any]:
    short = brief(report, shlex.quote(str(Path(report.path).parent)))
    yield f"\nVerdict: {short.verdict}. {report.recommendation}"
    yield f"Evidence: {report.basis}"
    for title, sentences in (("What gets worse", short.worse), ("Cost", short.cost)):
        if sentences:
            yield f"{title}: {' '.join(sentences)}"
    if isinstance(report, LabelReport):
        yield _metrics("real data", report.systems)
    elif report.cluster:
        yield _metrics("in the cluster", report.cluster)
    yield f"Report: {report.path}"
    if not deployed:
        yield from (f"{purpose}: {_program()} {arguments}" for purpose, arguments in short.steps)


def _exported(result: "Export") -> Iterator[Any]:
    yield (
        f"Exported {result.name} as {result.format}: {result.size_bytes / 1e6:.0f} MB, "
        f"{result.dimension} dimensions, "
        f"cosine {result.cosine:.5f} with its source."
    )
    yield f"Wrote {result.folder}"


def _deployed(result: "Deployment") -> Iterator[Any]:
    if result.added or result.changed or result.deleted:
        yield _followed(result, "would be" if result.min_cosine is None else "were")
    if result.min_cosine is None:
        yield "Nothing was changed. A deployment would send:"
        yield from (str(request) for request in result.requests)
        yield from _pause(result)
        yield from _new_query(result)
        return
    yield f"Model {result.model_id} is deployed. Its vectors have cosine {result.min_cosine:.5f} with ours."
    if result.undeployed:
        yield f"The previous model, {result.undeployed}, is undeployed. A rollback loads it again."
    if result.embedded_again:
        yield f"{result.embedded_again:,} documents had missing or stale vectors, and were embedded again."
    if result.alias:
        yield f"{result.alias} now serves {result.index}, with {result.documents:,} documents."
        yield from _pause(result)
        if result.cost:
            yield str(result.cost)
        yield from _new_query(result)


def _pause(result: "Deployment | Rollback") -> Iterator[Any]:
    if result.pauses_writes:
        yield (
            f"While {result.alias} moves, its writes would wait for a moment and then succeed. Searches "
            "would go on, and the incoming index would be yellow. If the cluster does not let writes wait, "
            "you would be asked before any is refused."
        )
    elif result.pause_seconds is not None:
        yield f"Writes were paused for {result.pause_seconds:.1f} s while the alias moved."


def _new_query(result: "Deployment") -> Iterator[Any]:
    if result.query:
        yield "\nThe search's body, with %SearchText% for the user's words, escaped for JSON:"
        yield f"\nGET /{result.alias}/_search\n{json.dumps(result.query)}"
    if result.template:
        stored = {"id": result.template, "params": {"text": "your query"}}
        yield "\nYour application need only call the stored template, which holds that body:"
        yield f"\nGET /{result.alias}/_search/template\n{json.dumps(stored)}"
    if result.passage_template:
        yield f"\nFor each hit's best passage in place of its text, the id is {result.passage_template}."
    if result.changes:
        yield "\nWhat differs from your query:"
        yield from (f"- {change}" for change in result.changes)


def _followed(result: "Deployment | Update", verb: str) -> str:
    return (
        f"To follow the corpus, {result.added:,} documents {verb} added, {result.changed:,} changed and "
        f"{result.deleted:,} deleted."
    )


def _updated(result: "Update") -> Iterator[Any]:
    verb = "would be" if result.dry_run else "were"
    followed = result.added or result.changed or result.deleted
    if result.dry_run:
        yield "Nothing was changed."
    if followed:
        yield _followed(result, verb)
    if result.embedded_again:
        yield f"{result.embedded_again:,} documents had missing or stale vectors, and {verb} embedded again."
    if result.given_queries:
        yield f"{result.given_queries:,} documents {verb} given generated queries."
    if result.without_queries and result.dry_run:
        yield f"Queries would be looked up or written for {result.without_queries:,} documents."
    if result.dry_run and result.cost:
        yield result.cost
    if result.without_queries and not result.dry_run:
        yield (
            f"{result.without_queries:,} documents have no generated queries. --synthetic-queries or "
            "--endpoint can give them some."
        )
    if not (
        result.dry_run
        and (followed or result.embedded_again or result.given_queries or result.without_queries)
    ):
        yield f"{result.alias} is up to date, with {result.documents:,} documents."


def _rolled_back(result: "Rollback") -> Iterator[Any]:
    if result.dry_run:
        yield f"Nothing was changed. A rollback would carry back {result.writes_carried:,} writes, and send:"
        yield from (str(request) for request in result.requests)
        yield from _pause(result)
        return
    if result.alias:
        yield (
            f"{result.alias} serves {result.index} again." if result.index else f"{result.alias} is removed."
        )
    if result.model_id:
        yield f"Model {result.model_id} is back in use."
    if result.undeployed:
        yield f"Model {result.undeployed} is undeployed."
    if result.writes_carried:
        yield f"{result.writes_carried:,} writes and deletes were carried back."
    yield from _pause(result)
    if result.left_index:
        behind = f" {result.writes_left_behind:,} writes reached only that index."
        yield f"{result.left_index} is kept." + (behind if result.writes_left_behind else "")


def _status(result: "Status") -> Iterator[Any]:
    if result.index:
        yield f"{result.alias} serves {result.index}."
    if result.model_id:
        yield f"Model {result.model_id} is {'loaded' if result.model_loaded else 'not loaded'}."
    if result.documents is not None:
        new = "" if result.new_documents is None else f"{result.new_documents:,} new since training, "
        vectors = f"{result.missing_vectors:,} with missing and {result.stale_vectors:,} with stale vectors"
        yield f"{result.documents:,} documents: {new}{vectors}."
    yield from result.advice or ["Nothing needs doing."]


def _traffic(result: "Traffic") -> Iterator[Any]:
    for side, searches in result.searches.items():
        yield f"The {side} search had {searches:,} searches by {result.users[side]:,} users."
    yield Rows(
        ["measure", "old", "new", "change", "95% interval"],
        [
            (
                one["measure"],
                f"{one['base']:.1%}",
                f"{one['tuned']:.1%}",
                f"{change['mean']:+.1%}",
                f"{change['low']:+.1%} to {change['high']:+.1%}",
            )
            for one in result.comparisons
            for change in [one["change"]]
        ],
    )


def _cleaned(result: "Cleanup") -> Iterator[Any]:
    verb = "Would remove" if result.dry_run else "Removed"
    yield from [f"{verb} {line}" for line in result.listing()] or ["There is nothing to remove."]
    yield from (f"Kept {name}: {reason}." for name, reason in result.kept.items())


def _checkup(result: "Checkup") -> Iterator[Any]:
    for finding in result.findings:
        yield f"{finding.status:8}{finding.name}: {finding.detail}"
        if finding.remedy:
            yield f"{'':8}{finding.remedy}"


def _hits(hits: Hits) -> Iterator[Any]:
    rows = [(hit.id, hit.score, " ".join((hit.passage or hit.text).split())[:OPENING]) for hit in hits]
    yield Rows(["id", "score", "text"], rows) if hits else "No hits."
    if any(0 < hit.score < KEYWORD_ONLY for hit in hits):
        yield "A hit that scores 0.000 matches by keywords alone, and follows all of the model's hits."


def _run(result: Run) -> Iterator[Any]:
    yield from (result.generated, result.trained, result.exported)
    yield from _report(result.report, deployed=result.deployed is not None)
    if result.deployed:
        yield result.deployed


def _demo(result: Demo) -> Iterator[Any]:
    yield result.run
    for search in result.searches:
        yield from (f'\n"{search.query}", before tuning:', search.before, "and after:", search.after)
    folder = shlex.quote(str(Path(result.run.report.path).parent))
    yield f"\nTo try your own queries side by side in a browser, run: {_program()} review {folder}"


def _program() -> str:
    """This command as it can be typed, which after `make demo` is not on the PATH."""
    if Path(sys.argv[0]).name != "searchfit" or shutil.which("searchfit"):
        return "searchfit"
    return shlex.quote(sys.argv[0])


def _review(result: "Review") -> Iterator[Any]:
    yield f"The review page is at {result.url}"
    yield "Press Ctrl-C to stop it. Grades are saved as they are given."


# By class name, because most of those classes are slow to import.
SUMMARIES: dict[str, Callable[[Any], Iterator[Any]]] = {
    "Corpus": _corpus,
    "Generated": _generated,
    "Trained": _trained,
    "Report": _report,
    "LabelReport": _report,
    "Export": _exported,
    "Deployment": _deployed,
    "Update": _updated,
    "Rollback": _rolled_back,
    "Status": _status,
    "Traffic": _traffic,
    "Cleanup": _cleaned,
    "Checkup": _checkup,
    "Hits": _hits,
    "Run": _run,
    "Demo": _demo,
    "Review": _review,
}
