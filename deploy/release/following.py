"""Publishing a corpus's changes to a live index, for `update` and for a deployment that copies that index."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.index.bulk import Hit, absent
from deploy.index.freshness import scan
from deploy.index.loading import Changes, compare, follow
from deploy.index.mappings import MARK_MAPPING, corpus_mappings
from deploy.index.paging import Documents, corpus_pages
from deploy.index.plan import SearchPlan
from deploy.index.reindex import Embed
from deploy.index.route import Route, survey
from deploy.index.scanning import mapped_fields
from deploy.index.state import IndexState, checkpoint, save_state
from deploy.index.switching import Confirm
from deploy.query.publishing import publish, served_state
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

Origin = Literal["given", "files", "index"]
"""What a run's corpus was read from: files that this very command was given, files earlier, or an index."""


@dataclass(frozen=True)
class Files:
    documents: Documents
    kept_fields: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Edition:
    """Files, and what an index must change to follow them."""

    files: Files
    fingerprint: str
    changes: Changes

    @classmethod
    def of(cls, files: Files, hits: Iterable[Hit], state: IndexState, run: Documents | None) -> "Edition":
        """`run` has the run's corpus. That shows what searchfit loaded, if it is the one that was loaded."""

        def loaded() -> Iterable[dict[str, object]]:
            return run() if run and survey(run)[0] == state.last_corpus else ()

        return cls(files, survey(files.documents)[0], compare(hits, state, files.documents, loaded))

    def agree(self, alias: str, confirm: Confirm, *, dry_run: bool) -> None:
        for question in self.changes.questions(alias):
            if dry_run:
                logger.warning("You would be asked: %s", question)
            elif not confirm(question):
                raise SearchfitError("Nothing was changed.")

    def publish(
        self,
        client: Client,
        alias: str,
        index: str,
        state: IndexState,
        embed: Embed,
        replacing: Callable[[Hit], None] = lambda _: None,
    ) -> None:
        """A new field is mapped, and hidden by the stored search if it is private, before anything has it."""
        if not (self.changes or self.changes.unmarked):
            return
        mappings = call(client, "GET", f"/{escaped(index)}/_mapping")[index]["mappings"]
        known = dict(mapped_fields(mappings))
        unmapped = tuple(field for field in self.files.kept_fields if field[0] not in known)
        gained = corpus_mappings(replace(state.plan, kept_fields=unmapped))["properties"] | MARK_MAPPING
        if gained := {name: it for name, it in gained.items() if name not in known or "properties" in it}:
            call(client, "PUT", f"/{escaped(index)}/_mapping", {"properties": gained})
        if (plan := with_fields(state.plan, self.files.kept_fields)) != state.plan:
            served = served_state(client, alias, state)
            publish(client, alias, served.with_plan(with_fields(served.plan, plan.kept_fields)))
            state.plan = plan
            save_state(client, index, state)
        follow(client, index, state, self.changes, self.files.documents, embed, replacing)
        checkpoint(client, index)


def with_fields(plan: SearchPlan, fields: Iterable[tuple[str, str]]) -> SearchPlan:
    """The plan with these kept fields too. Those that it has keep their kinds."""
    known = dict(plan.kept_fields)
    return replace(
        plan, kept_fields=(*plan.kept_fields, *(field for field in fields if field[0] not in known))
    )


def edition_to_deploy(client: Client, route: Route, files: Files, origin: Origin | None) -> Edition | None:
    """What a deployment that copies an index must then change, so that it has the run's corpus.

    Files that an earlier command read and deployed are not published again, since `update` may have followed.
    """
    if not (source := route.source) or origin not in ("given", "files"):
        return None
    if not ((state := source.state) and state.joined):
        if origin == "given":
            lacking = sum(len(absent(client, source.name, hits)) for hits in corpus_pages(files.documents))
            logger.warning(
                "'%s' has the application's documents, which stay as they are. The corpus only tunes the "
                "model, and %s of its ids are not in that index.",
                *(source.name, f"{lacking:,}"),
            )
        return None
    if origin == "files" and survey(files.documents)[0] == state.last_corpus:
        return None
    hits = (hit for page in scan(client, source.name, whole=False) for hit in page)
    return Edition.of(files, hits, state, files.documents)
