"""How documents become passages and how searches are scored, which must match the local evaluation."""

import json
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator

from searchfit_core.migrations import upgrade_plan
from searchfit_core.readers.names import is_private
from searchfit_core.search.system import DEFAULT_SYSTEM, Keywords, SearchSystem

VECTORS = "searchfit_vectors"
"""The nested field that holds a vector for each passage of a document."""
VECTOR = f"{VECTORS}.knn"
SPAN = "span"
"""The key, beside a vector, of its passage's start and end in the document's text, in UTF-16 units."""
KEPT = "searchfit_kept"
"""A key that we add to the application's body, so that its kept searches go wherever it does."""

Served = TypeVar("Served", bound="ServedPlan")


@dataclass(frozen=True)
class Rules:
    """How the application's query ranks, for the new search to follow. Queries are JSON text."""

    scale: float = 5.0
    """Its score for an ordinary good match."""
    boosts: str | None = None
    """The query with that score in place of its words, if it has boosts."""
    settled: str = "[]"
    """Its hits that pass one of these filters come first, in its own order."""
    all_words: str | None = None
    """A filter for hits that hold all of the words, if the model may order those."""
    misspelt: str = "[]"
    """Queries for what a typing error or a half-typed word was meant to find."""
    faceted: bool = False


@dataclass(frozen=True)
class QueryPlan:
    """What the recommended search is built from. Queries are JSON text, as a mapping reorders its keys."""

    current: str | None = None
    """The application's own search body."""
    keyword: str | None = None
    """The keyword query that suits the mapping, for want of the application's."""
    identifier_fields: tuple[str, ...] = ()
    """Keyword fields whose values name a document."""
    alias_filter: str | None = None
    pipeline: str | None = None
    """The search pipeline that the body names, where the index's default one will not do."""
    default_pipeline: str | None = None
    """The application's default search pipeline, or `_none`."""
    keeps_pipeline: bool = False
    """That one is the default of a new index too, in place of a copy with our model in it."""
    many_shards: bool = False
    """Fusion in the default pipeline would often fail a plain query that one shard can rule out."""
    their_pipeline: str | None = None
    """The definition of the pipeline that the application's search runs through, as it was checked."""
    beside: str | None = None
    """The application's concrete index, if the alias was made to serve a copy beside it."""
    adapted: str | None = None
    """`current` with its conditions on `_index` made to hold on our indexes, if it has any."""
    filters: str | None = None
    """The filters of `current` for the model's hits, as a list. None until they have been worked out."""
    root_filter: bool = False
    """One of the filters is of a kind by which k-NN before 3.5 knows that they are not for the passages."""
    from_corpus: bool = False
    """The index was made from a file, and has none of its fields but the title and the text."""
    notices: tuple[str, ...] = ()
    """What fitting the query to the index changed, for the user to read."""
    version: tuple[int, int] = (2, 19)
    """OpenSearch's."""
    space: str = "cosinesimil"
    """The vector field's space type."""
    rules: Rules = Rules()

    @property
    def body(self) -> dict[str, Any]:
        """A copy of the application's search body to build on, or an empty one."""
        body = json.loads(self.adapted or self.current or "{}")
        body.pop(KEPT, None)
        return body

    @property
    def kept(self) -> list[str]:
        """The search texts that the application's query answers alone, in lower case."""
        return json.loads(self.current or "{}").get(KEPT, [])

    def keeps(self, text: str) -> bool:
        return text.strip(" \t\r\n").lower() in self.kept

    def processors(self, phase: str) -> list[tuple[str, dict[str, Any]]]:
        """The kind and options of each `request` or `response` processor in the application's pipeline."""
        listed = json.loads(self.their_pipeline or "{}").get(f"{phase}_processors", [])
        return [item for processor in listed for item in processor.items()]

    @property
    def pipeline_filters(self) -> list[dict[str, Any]]:
        return [options["query"] for kind, options in self.processors("request") if kind == "filter_query"]

    @property
    def alias_filters(self) -> list[dict[str, Any]]:
        return [json.loads(self.alias_filter)] if self.alias_filter else []


@dataclass(frozen=True)
class Reader:
    """How the cluster's model reads a text, as far as scripts and pipelines must know."""

    tokens: int
    bytewise: bool
    """A character outside ASCII may take a token for each of its bytes."""
    prefixed: bool = False
    cosine: bool = True


@dataclass(frozen=True)
class SearchPlan:
    text_fields: tuple[str, ...]
    """Dotted names of the fields whose values, joined with a space, are a document's text."""
    passage_tokens: int = 384
    passage_overlap: float = 0.2
    system: SearchSystem = DEFAULT_SYSTEM
    markup_fields: tuple[str, ...] = ()
    """Those of `text_fields` whose HTML is stripped."""
    repeated_title: str | None = None
    """The field whose text also opens every passage after the first."""
    language: str | None = None
    """Of the analyser for an index that is created from a corpus. None is English."""
    query: QueryPlan = field(default_factory=QueryPlan)
    kept_fields: tuple[tuple[str, str], ...] = ()
    """The name and kind of each field that an index made from files has beside its title and text."""
    dropped_fields: tuple[str, ...] = ()
    """What `--drop-fields` named. An update leaves them out too, even with no run folder to ask."""
    model_tokens: int | None = None
    """The most tokens in one of the run's passages. None if those are windows of words."""
    tokenizer: str | None = None
    """The model whose tokenizer counted them. None is the export's."""
    reader: Reader | None = None
    """Of the export, for a plan with `model_tokens`. A deployment fills it in."""

    def __post_init__(self) -> None:
        """The application's query is part of every system that is served with it, so that its filters are."""
        object.__setattr__(self, "system", self.system.with_user_query(bool(self.query.current)))
        object.__setattr__(self, "kept_fields", tuple(map(tuple, self.kept_fields)))
        object.__setattr__(self, "dropped_fields", tuple(self.dropped_fields))

    @property
    def private_fields(self) -> list[str]:
        """The kept fields that hits show only if the application's query names them."""
        return [
            name
            for name, kind in self.kept_fields
            if kind == "stored" or (kind != "boolean" and is_private(name))
        ]

    def with_query(self, **changes: Any) -> "SearchPlan":
        return replace(self, query=replace(self.query, **changes))

    def space_of(self, models_space: str) -> str:
        """The index's space type. Blended vectors are shorter than others, which a cosine would ignore."""
        return "innerproduct" if self.system.expanded else models_space

    def without_model(self) -> "SearchPlan":
        return replace(self, system=SearchSystem((Keywords(),)))

    def without_floor(self) -> "SearchPlan":
        return replace(self, system=self.system.with_floors({}))


class ServedPlan(BaseModel):
    """A plan and the cluster's model that it runs on, which is all that a search is built from."""

    model_id: str
    plan: Annotated[SearchPlan, BeforeValidator(upgrade_plan)]
    """It is kept in the cluster's records, so an earlier release may have written it."""

    def with_plan(self: Served, plan: SearchPlan) -> Served:
        return self.model_copy(update={"plan": plan})
