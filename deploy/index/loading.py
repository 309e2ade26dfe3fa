"""Making an index that was loaded from a corpus follow its files, beside what the application writes.

Each loaded document carries a mark with its id and the fields that came from the files. Only those fields
are replaced, and only such documents are deleted. Every write depends on the document being as it was read.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from deploy.cluster.connection import Client
from deploy.index.bulk import Action, Hit, address, batches, paired, write
from deploy.index.freshness import vector_state
from deploy.index.ingest_pipeline import DIGEST
from deploy.index.numbers import comparable_json, exact_json, with_exact_numbers
from deploy.index.paging import Documents
from deploy.index.plan import VECTORS
from deploy.index.reindex import OFFER, Embed, contents, copy_action
from deploy.index.scanning import LOADED
from deploy.index.state import IndexState
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.progress import progress

Document = dict[str, Any]

TEXT_FIELDS = {"title": 1, "text": 1}
WRITTEN_AT_ONCE = 256
TRIES = 20
DELETED_UNASKED = 0.1
LISTED = 3


@dataclass
class Changes:
    """How an index differs from some files, by id."""

    added: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    deleted: list[Hit] = field(default_factory=list)
    unmarked: set[str] = field(default_factory=set)
    """As the files have them, but loaded by an earlier release or written again by the application."""
    taken: set[str] = field(default_factory=set)
    """Those of `changed` that are the application's own documents."""
    renumbered: set[str] = field(default_factory=set)
    """Those of `changed` that would become what another is now, as when ids are row numbers."""
    loaded: int = 0
    """How many of the index's documents searchfit loaded."""

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.deleted)

    @property
    def counts(self) -> dict[str, Any]:
        return {"added": len(self.added), "changed": len(self.changed), "deleted": len(self.deleted)}

    @property
    def written(self) -> set[str]:
        return self.added | self.changed | self.unmarked

    def questions(self, alias: str) -> Iterator[str]:
        """What must be agreed to before anything is written."""
        if len(self.deleted) > DELETED_UNASKED * self.loaded:
            yield (
                f"The corpus lacks {len(self.deleted):,} of the {self.loaded:,} documents that searchfit "
                f"loaded into '{alias}', such as {_some(hit['_id'] for hit in self.deleted)}. Check that it "
                "is the right one. Delete them?"
            )
        if len(self.renumbered) > max(2, DELETED_UNASKED * self.loaded):  # Two may just change places.
            yield (
                f"{len(self.renumbered):,} ids of '{alias}', such as {_some(self.renumbered)}, would go to "
                "other documents, so links and clicks would name the wrong ones. For ids that last, give "
                "the corpus a column of them and `searchfit run` it with --id-field. Renumber them?"
            )
        if self.taken:
            yield (
                f"The application wrote {len(self.taken):,} documents of '{alias}' under ids that the corpus "
                f"has too, such as {_some(self.taken)}. Replace their text?"
            )


def marked(document: Document) -> Document:
    return document | {LOADED: {"id": document["_id"], "fields": _outline(document)}}


def compare(
    hits: Iterable[Hit], state: IndexState, documents: Documents, earlier: Documents | None
) -> Changes:
    """`hits` are all the index's documents. `earlier` is a corpus that it was loaded from, if known."""
    wanted = {one["_id"]: _hash(one, _outline(one)) for one in documents()}
    changes, doubtful = Changes(added=set(wanted)), {}
    replaced: set[str] = set()
    for hit in hits:
        key, fields = hit["_id"], _loaded_fields(hit)
        changes.added.discard(key)
        bare: Hit = {name: hit[name] for name in ("_id", "_routing", "_version") if name in hit}
        if not fields:
            untouched = not state.source and state.own and hit["_seq_no"] <= state.own[hit["_shard"]]
            doubtful[key] = bare, _hash(hit["_source"], TEXT_FIELDS), bool(untouched)
        elif key not in wanted:
            changes.deleted.append(bare)
        elif wanted[key] != (held := _hash(hit["_source"], fields)):
            changes.changed.add(key)
            replaced.add(held)
        changes.loaded += bool(fields)
    changes.renumbered = {key for key in changes.changed if wanted[key] in replaced}
    before, now = (_texts(source, doubtful) for source in (earlier, documents))
    for key, (bare, text, untouched) in doubtful.items():
        ours = untouched or text in (before.get(key), now.get(key))
        if key in now:
            (changes.unmarked if text == now[key] else changes.changed).add(key)
            changes.taken.update([] if ours or key in before else [key])
        elif ours:
            changes.deleted.append(bare)
        changes.loaded += ours
    return changes


def follow(
    client: Client,
    index: str,
    state: IndexState,
    changes: Changes,
    documents: Documents,
    embed: Embed,
    replacing: Callable[[Hit], None] = lambda _: None,
) -> None:
    """Write the changes, the deletes last. `replacing` is shown each document before its text is replaced."""
    due = changes.written
    with progress(f"Updating {index}", len(due) + len(changes.deleted)) as advance:
        for some in batches(
            (one for one in documents() if one["_id"] in due) if due else (), WRITTEN_AT_ONCE
        ):
            files = {one["_id"]: marked(one) for one in some}
            _until_written(client, index, some, _Replacing(state, files, embed, replacing))
            advance(len(some))
        for some in batches(changes.deleted, WRITTEN_AT_ONCE):
            _until_written(client, index, some, _deletes)
            advance(len(some))


Pairs = list[tuple[Hit, Hit | None]]


def _until_written(client: Client, index: str, due: list[Hit], plan: Callable[[Pairs], list[Action]]) -> None:
    for _ in range(TRIES):
        conflicts = write(client, index, plan(paired(client, index, due, whole=True)))
        if not (due := [hit for hit in due if hit["_id"] in conflicts]):
            return
    raise SearchfitError(
        f"The application keeps writing {_some(hit['_id'] for hit in due)} in '{index}', so that still "
        "differs from the corpus. Run the command again."
    )


@dataclass
class _Replacing:
    """Gives the writes that put the files' fields into documents as they are now. It embeds a text once."""

    state: IndexState
    files: dict[str, Document]
    embed: Embed
    replacing: Callable[[Hit], None]
    _embedded: dict[str, Hit] = field(default_factory=dict)

    def __call__(self, pairs: Pairs) -> list[Action]:
        hits = [self._merged(self.files[one["_id"]], held) for one, held in pairs]
        new = [hit for hit in hits if OFFER not in hit and hit["_id"] not in self._embedded]
        self._embedded |= {hit["_id"]: hit for hit in self.embed(new)}
        actions = []
        for hit, (_, held) in zip(hits, pairs, strict=True):
            offered = self._embedded.get(hit["_id"], {}) | hit
            operation, where, document = copy_action(offered, _as_read(held) if held else {})
            actions.append((operation if held else "create", where, document))
        return actions

    def _merged(self, document: Document, held: Hit | None) -> Hit:
        own = {key: value for key, value in document.items() if key != "_id"}
        if not held:
            return {"_id": document["_id"], "_source": own}
        theirs = _without(contents(held), (_loaded_fields(held) or {}) | {LOADED: 1})
        hit, vectors = held | {"_source": _overlaid(theirs, own)}, held["_source"].get(VECTORS)
        same_text = _hash(held["_source"], TEXT_FIELDS) == _hash(own, TEXT_FIELDS)
        if same_text and vectors and vectors[0].get(DIGEST) and vector_state(held, self.state) == "fresh":
            offer = {"receipt": vectors[0][DIGEST], "vectors": exact_json(with_exact_numbers(vectors))}
            return hit | {OFFER: offer}
        self.replacing(held)
        return hit


def _deletes(pairs: Pairs) -> list[Action]:
    """A document that has been written anew without its mark has become the application's."""
    return [
        ("delete", address(held) | _as_read(held), None)
        for hit, held in pairs
        if held and (_loaded_fields(held) or held["_version"] == hit["_version"])
    ]


def _as_read(hit: Hit) -> dict[str, int]:
    return {"if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}


def _loaded_fields(hit: Hit) -> Document | None:
    """A mark that was copied into another document does not count."""
    mark = hit["_source"].get(LOADED)
    return mark.get("fields") if isinstance(mark, dict) and mark.get("id") == hit["_id"] else None


def _texts(documents: Documents | None, ids: dict[str, Any]) -> dict[str, str]:
    found = documents() if documents and ids else ()
    return {one["_id"]: _hash(one, TEXT_FIELDS) for one in found if one["_id"] in ids}


def _outline(document: Document) -> Document:
    """Its keys, and those of the objects in it."""
    return {
        key: _outline(value) if isinstance(value, dict) and value else 1
        for key, value in document.items()
        if key != "_id"
    }


def _hash(document: Document, outline: Document) -> str:
    def chosen(value: Any, keys: Any) -> Any:
        if isinstance(value, dict) and isinstance(keys, dict):
            return {key: chosen(value.get(key), inner) for key, inner in keys.items()}
        return value

    return fingerprint(comparable_json(chosen(document, outline)))


def _without(document: Document, outline: Document) -> Document:
    rest = {}
    for key, value in document.items():
        if key not in outline:
            rest[key] = value
        elif isinstance(value, dict) and isinstance(outline[key], dict):
            rest |= {key: inner} if (inner := _without(value, outline[key])) else {}
    return rest


def _overlaid(document: Document, over: Document) -> Document:
    def value(key: str, new: Any) -> Any:
        old = document.get(key)
        return _overlaid(old, new) if isinstance(old, dict) and isinstance(new, dict) and new else new

    return document | {key: value(key, new) for key, new in over.items()}


def _some(ids: Iterable[str]) -> str:
    return ", ".join(f"'{key[:80]}'" for key in sorted(ids)[:LISTED])
