"""How documents become passages and how searches are scored, which must match the local evaluation."""

from dataclasses import dataclass, field

VECTORS = "searchfit_vectors"
"""The nested field that holds a vector for each passage of a document."""
VECTOR = f"{VECTORS}.knn"
DEPTH = 100
"""Hits that each side of a hybrid search contributes, and the least that the k-NN graph is searched for."""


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
    floor: float | None = None
    """The cosine below which the model's hits are dropped."""
    pipeline: str | None = None
    """The search pipeline that the body names, where the index's default one will not do."""
    foreign_fusion: bool = False
    """The index's default pipeline fuses scores as the application set it to, and not by our weights."""
    version: tuple[int, int] = (2, 19)
    """OpenSearch's."""


@dataclass(frozen=True)
class SearchPlan:
    text_fields: tuple[str, ...]
    """Dotted names of the fields whose values, joined with a space, are a document's text."""
    passage_tokens: int = 384
    passage_overlap: float = 0.2
    neural_weight: float = 0.5
    """The model's share of the score. At 0 keywords serve alone, and at 1 their hits follow the model's."""
    markup_fields: tuple[str, ...] = ()
    """Those of `text_fields` whose HTML is stripped."""
    repeated_title: str | None = None
    """The field whose text also opens every passage after the first."""
    language: str | None = None
    """Of the analyser for an index that is created from a corpus. None is English."""
    query: QueryPlan = field(default_factory=QueryPlan)
