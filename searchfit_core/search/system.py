"""A search system: the value that evaluation scores, an export stores and a deployment serves."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar, Literal, Protocol

BASE, TUNED, BM25, NGRAMS = "base", "tuned", "bm25", "ngrams"
CURRENT, LIVE = "current", "live"
"""The application's own query, and the search that searchfit deployed earlier."""

EQUAL_WEIGHT = 0.5
WEIGHTS = (1.0, 0.85, 0.7, 0.6, EQUAL_WEIGHT, 0.3)
"""The shares of the score that evaluation tries each model with."""
DEPTH = 100
"""Hits that each retriever contributes, and the least that a k-NN graph is searched for."""
BEHIND = 1e-6
"""Takes any keyword score below any k-NN score."""
LOWEST_NORMALISED_SCORE = 0.001

# `deploy.query` has the same rule for codes in Painless.
SHORTEST_CODE, SHORTEST_IN_CAPITALS = 3, 5
_CODE = re.compile(rf"(?=.*[0-9_])[!-~]{{{SHORTEST_CODE},}}|[A-Z]{{{SHORTEST_IN_CAPITALS},}}")
SHORTEST_IN_TEXT = 5
_QUANTITY_OR_WORD = re.compile(r"[\d.,/$%-]+[a-z]*|[A-Z]+")
_PUNCTUATION = "\"'()[]{}<>.,;:!?/"

Hits = dict[str, float]
"""Scores by document id, best first."""
Mode = Literal["neural", "keyword", "hybrid", "recommended"]


@dataclass(frozen=True)
class Keywords:
    """BM25 on the text that the models read."""

    weight: float = 1.0
    kind: Literal["keywords"] = "keywords"
    name: ClassVar[str] = BM25


@dataclass(frozen=True)
class Ngrams:
    """BM25 on the character n-grams of that text. It scores the hits of every retriever in a sum."""

    weight: float = 1.0
    kind: Literal["ngrams"] = "ngrams"
    name: ClassVar[str] = NGRAMS


@dataclass(frozen=True)
class UserQuery:
    """The application's own query, whose filters hold for every retriever. Only a cluster can answer it."""

    weight: float = 1.0
    kind: Literal["user_query"] = "user_query"
    name: ClassVar[str] = CURRENT


@dataclass(frozen=True)
class Model:
    """Vector search with one of a run's models. A document scores as its best passage."""

    name: str
    weight: float = 1.0
    floor: float | None = None
    """The cosine below which its hits are dropped."""
    kind: Literal["model"] = "model"


Retriever = Keywords | Ngrams | UserQuery | Model


@dataclass(frozen=True)
class SearchSystem:
    retrievers: tuple[Retriever, ...]
    fusion: Literal["min_max", "fallback", "sum"] = "min_max"
    """OpenSearch's weighted mean of min-max scores; the first retriever's hits, and then the others'; or
    `log_sum`. See `adds_up`."""
    codes_first: bool = True
    """A model puts TN-200 beside TN-300, so keywords decide for a code, and its own document leads."""
    expanded: bool = False
    """Generated queries are blended into the model's vectors, and `Ngrams` searches them with the text."""

    @classmethod
    def weighted(cls, model: str, weight: float, floor: float | None = None) -> "SearchSystem":
        """A model with this share of the score, and keywords with the rest. At 1, they only follow it."""
        if not weight:
            return cls((Keywords(),))
        retrievers = Model(model, weight, floor), Keywords(round(1 - weight, 6))
        return cls(retrievers, "fallback" if weight == 1 else "min_max")

    @classmethod
    def with_ngrams(
        cls, model: str, weight: float, floor: float | None = None, *, expanded: bool = False
    ) -> "SearchSystem":
        """A model with this share of the score, and n-grams with the rest. Keywords only add hits."""
        retrievers = Model(model, weight, floor), Keywords(0), Ngrams(round(1 - weight, 6))
        return cls(retrievers, "sum", expanded=expanded)

    def reweighted(self, model: Model) -> "SearchSystem":
        """A system of this kind, with this model at its weight and floor."""
        if model.weight and self.has_ngrams:
            made = self.with_ngrams(model.name, model.weight, model.floor, expanded=self.expanded)
        else:
            made = self.weighted(model.name, model.weight, model.floor)
        return made.with_user_query(self.has_user_query)

    @property
    def weights(self) -> dict[str, float]:
        """The retrievers that have a share of the score."""
        return {one.name: one.weight for one in self.retrievers if one.weight}

    @property
    def name(self) -> str:
        """Such as `tuned+bm25@0.7` or `expanded:tuned+ngrams`. Equal weights are left out."""
        names, weights = "+".join(self.weights), list(self.weights.values())
        names = f"expanded:{names}" if self.expanded else names
        if len(set(weights)) == 1:
            return names
        return f"{names}@{','.join(f'{weight:g}' for weight in weights[:-1])}"

    @property
    def models(self) -> list[Model]:
        return [one for one in self.retrievers if isinstance(one, Model)]

    @property
    def model(self) -> str | None:
        """The name of the model that an export and an index hold for it."""
        return self.models[0].name if self.models else None

    @property
    def model_weight(self) -> float:
        return float(sum(one.weight for one in self.models))

    @property
    def is_keywords_alone(self) -> bool:
        """Whether it is BM25 or the application's query, which need no vectors and no fusion."""
        return len(self.retrievers) == 1 and not self.models

    @property
    def has_user_query(self) -> bool:
        return any(isinstance(one, UserQuery) for one in self.retrievers)

    @property
    def has_ngrams(self) -> bool:
        return any(isinstance(one, Ngrams) for one in self.retrievers)

    @property
    def boosts_close_matches(self) -> bool:
        """Whether n-grams do. Beside the application's query, the hits with all of its words lead already."""
        return not self.has_user_query

    @property
    def adds_up(self) -> bool:
        """Whether it is fused by `log_sum`. The application's rules survive no other fusion."""
        return len(self.retrievers) > 1 and (self.fusion == "sum" or self.has_user_query)

    def embeds(self, text: str) -> bool:
        """Whether a model takes part in the search for this text."""
        return bool(self.models) and (self.adds_up or not (self.codes_first and is_identifier(text)))

    def with_floors(self, floors: Mapping[str, float | None]) -> "SearchSystem":
        """The system with these floors, by the model's name, and no others."""
        retrievers = (
            replace(one, floor=floors.get(one.name)) if isinstance(one, Model) else one
            for one in self.retrievers
        )
        return replace(self, retrievers=tuple(retrievers))

    def with_user_query(self, wanted: bool) -> "SearchSystem":
        """The system with the application's query in place of keywords, or the other way round.

        That query and n-grams share what the model leaves.
        """
        if wanted == self.has_user_query:
            return self
        if self.has_ngrams:
            rest = round(1 - self.model_weight, 6)
            words = (UserQuery(rest / 2), Ngrams(rest / 2)) if wanted else (Keywords(0), Ngrams(rest))
            return replace(self, retrievers=(*self.models, *words))
        old, new = (Keywords, UserQuery) if wanted else (UserQuery, Keywords)
        retrievers = (new(one.weight) if isinstance(one, old) else one for one in self.retrievers)
        return replace(self, retrievers=tuple(retrievers))

    def in_mode(self, mode: Mode) -> "SearchSystem":
        """This system, or a plain one to compare it with, which has no floor and no rule for codes."""
        model = self.model or BASE
        weight = self.model_weight if 0 < self.model_weight < 1 else EQUAL_WEIGHT
        plain = {
            "keyword": SearchSystem((Keywords(),)),
            "neural": SearchSystem((Model(model),)),
            "hybrid": SearchSystem.weighted(model, weight),
        }
        if mode not in plain:
            return self
        return replace(plain[mode], codes_first=False, expanded=self.expanded and mode != "keyword")


DEFAULT_SYSTEM = SearchSystem.weighted(TUNED, EQUAL_WEIGHT)
"""What a model is served with when no report has chosen."""


@dataclass(frozen=True)
class Ranking:
    """What a system finds for one query."""

    scores: Hits
    parts: Callable[[], dict[str, Hits]]
    """Gives what each retriever adds to each score. On a cluster, that takes a request for each."""


class SearchBackend(Protocol):
    """`LocalSearch` or `ClusterSearch`."""

    def search(self, system: SearchSystem, queries: Sequence[str], depth: int = DEPTH) -> list[Ranking]:
        """The first `depth` hits for each query."""

    def texts(self, system: SearchSystem, query: str, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        """Each of these documents' whole text, and its passage that the system matched."""


def is_identifier(text: str) -> bool:
    """Whether it looks like a code: one ASCII word with a digit or an underscore, or all in capitals."""
    return _CODE.fullmatch(text.strip(" \t\r\n")) is not None


def codes_in(text: str) -> set[str]:
    """The identifiers in running text, less those that may be a quantity or a word in capitals."""
    tokens = {token.strip(_PUNCTUATION) for token in text.split()}
    return {
        token
        for token in tokens
        if len(token) >= SHORTEST_IN_TEXT and is_identifier(token) and not _QUANTITY_OR_WORD.fullmatch(token)
    }


def fuse(system: SearchSystem, found: Mapping[str, Hits], depth: int) -> Ranking:
    """Combine the hits of a system's retrievers as OpenSearch does."""
    blends = system.fusion == "min_max" and len(system.retrievers) > 1
    scores: Hits = {}
    parts: dict[str, Hits] = {}
    for place, retriever in enumerate(system.retrievers):
        hits = found[retriever.name]
        if blends:
            hits = _normalised(hits, retriever.weight)
        elif place:
            hits = {key: BEHIND**place * score for key, score in hits.items() if key not in scores}
        parts[retriever.name] = hits
        for key, score in hits.items():
            scores[key] = scores.get(key, 0) + score
    ranked = sorted(scores.items(), key=lambda hit: -hit[1]) if blends else scores.items()
    return Ranking(dict(islice(ranked, depth)), lambda: parts)


def _normalised(hits: Hits, weight: float) -> Hits:
    low, high = min(hits.values(), default=0), max(hits.values(), default=0)
    if low == high:
        return dict.fromkeys(hits, weight)
    return {
        key: weight * ((score - low) / (high - low) or LOWEST_NORMALISED_SCORE) for key, score in hits.items()
    }
