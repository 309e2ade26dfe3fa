"""Running a search system on a corpus in this process."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

import numpy as np

from searchfit_core.corpus.documents import most_alike
from searchfit_core.errors import SearchfitError
from searchfit_core.files import written_whole
from searchfit_core.progress import progress, unreported
from searchfit_core.search.expansion import Expansion
from searchfit_core.search.log_sum import Signals, above_floor, add_up
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import (
    BM25,
    DEPTH,
    NGRAMS,
    Hits,
    Keywords,
    Model,
    Ngrams,
    Ranking,
    Retriever,
    SearchSystem,
    UserQuery,
    fuse,
)

if TYPE_CHECKING:
    from searchfit_core.models.cached_encoder import Encoder

ENCODED_AT_ONCE = 2048
KEPT_ANSWERS, KEPT_SCORES = 64, 16


class Cluster(Protocol):
    """What answers the application's query: a `ClusterSearch`."""

    def retrieve(
        self, system: SearchSystem, one: Retriever, queries: Sequence[str], depth: int
    ) -> list[Hits]:
        """The hits of one of a system's retrievers, before fusion."""

    def signals(self, queries: Sequence[str], wanted: Sequence[Iterable[str]], depth: int) -> list[Signals]:
        """What the application's query says of its own best hits, and of these documents."""

    def rescored(self, queries: Sequence[str], rankings: Sequence[Ranking]) -> list[Ranking]:
        """The rankings after the application's rescorers and its pipeline's response processors."""


class LocalSearch:
    """A `SearchBackend`. Systems that are given the same queries share the work of their retrievers.

    `load` gives a model by its name in a system. With `store`, the passages' vectors are kept in that folder
    and not in memory. `expansion` is what an expanded system indexes.
    """

    def __init__(
        self,
        collection: Collection,
        load: Callable[[str], "Encoder"],
        cluster: Cluster | None = None,
        store: Path | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        self.collection, self._cluster, self._store = collection, cluster, store
        self.expansion, self.encoder, self._vectors = expansion, cache(load), cache(self._passage_vectors)
        self._by_keywords = lru_cache(KEPT_ANSWERS)(self._matching)
        self._keyword_scores = lru_cache(KEPT_SCORES)(self._scored)
        self._by_model = lru_cache(KEPT_ANSWERS)(self._nearest)
        self.query_vector = lru_cache(KEPT_ANSWERS)(lambda model, text: self.encoder(model).one_query(text))

    def search(self, system: SearchSystem, queries: Sequence[str], depth: int = DEPTH) -> list[Ranking]:
        if system.adds_up:
            return self._added_up(system, tuple(queries), depth)
        names = [one.name for one in system.retrievers]
        found = [self._retrieve(system, one, tuple(queries), max(depth, DEPTH)) for one in system.retrievers]
        return [fuse(system, dict(zip(names, hits, strict=True)), depth) for hits in zip(*found, strict=True)]

    def vectors(self, model: str, expanded: bool = False) -> np.ndarray:
        """Each passage's vector, as an index of that model holds it."""
        return self._vectors(model, expanded)

    def texts(self, system: SearchSystem, query: str, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        marks = self.collection.marks(ids)
        found = Collection(self.collection.passages_of(marks))
        places = np.flatnonzero(marks.repeat(self.collection.sizes))
        by_vectors = system.embeds(query) and len(found) < len(places)
        vector = self.query_vector(system.model, query)[0] if by_vectors else None

        def matched(rows: range) -> str:
            passages = found.texts[rows.start : rows.stop]
            if vector is None:
                return most_alike(query, passages)
            own = self._vectors(system.model, system.expanded)[places[rows]]
            return passages[np.einsum("d,pd->p", vector, own).argmax()]

        return {key: (found.documents[key], matched(rows)) for key, rows in found.rows.items()}

    def _added_up(self, system: SearchSystem, queries: tuple[str, ...], depth: int) -> list[Ranking]:
        each, bare = max(depth, DEPTH), system.with_floors({})
        lists = {
            one.name: self._retrieve(bare, one, queries, each)
            for one in bare.retrievers
            if not (isinstance(one, UserQuery | Ngrams) and system.has_user_query)
        }
        found = [dict(zip(lists, hits, strict=True)) for hits in zip(*lists.values(), strict=True)]
        wanted = tuple(tuple(key for model in system.models for key in hits[model.name]) for hits in found)
        if not system.has_user_query:
            for own, scores in zip(found, self._keyword_scores(False, False, queries, wanted), strict=True):
                own[BM25] = own[BM25] | scores
            self._score_ngrams(system, queries, found, [_hits_in(system, own) for own in found])
            return [add_up(system, *one, None, depth) for one in zip(queries, found, strict=True)]
        cluster, rows = self._require_cluster(), self.collection.rows
        signals = [
            replace(own, documents={key: one for key, one in own.documents.items() if key in rows})
            for own in cluster.signals(queries, wanted, each)
        ]
        self._score_ngrams(system, queries, found, [own.documents for own in signals])
        rankings = [add_up(system, *one, each) for one in zip(queries, found, signals, strict=True)]
        return [
            Ranking(dict(islice(one.scores.items(), depth)), one.parts)
            for one in cluster.rescored(queries, rankings)
        ]

    def _score_ngrams(
        self,
        system: SearchSystem,
        queries: tuple[str, ...],
        found: list[dict[str, Hits]],
        hits: Sequence[Iterable[str]],
    ) -> None:
        """Put in `found` what n-grams give each of these hits, whichever retriever found it."""
        if system.has_ngrams:
            wanted = tuple(tuple(dict.fromkeys(keys)) for keys in hits)
            scored = self._keyword_scores(system.expanded, True, queries, wanted, system.boosts_close_matches)
            for own, scores in zip(found, scored, strict=True):
                own[NGRAMS] = scores

    def _retrieve(
        self, system: SearchSystem, retriever: Retriever, queries: tuple[str, ...], depth: int
    ) -> list[Hits]:
        match retriever:
            case Keywords():
                return self._by_keywords(False, False, queries, depth)
            case Ngrams():
                return self._by_keywords(system.expanded, True, queries, depth)
            case UserQuery():
                found = self._require_cluster().retrieve(system, retriever, queries, depth)
                return [self.collection.among(hits) for hits in found]
            case Model():
                return self._model_hits(system, retriever, queries, depth)

    def _model_hits(
        self, system: SearchSystem, model: Model, queries: tuple[str, ...], depth: int
    ) -> list[Hits]:
        nearest = self._by_model(model.name, system.expanded, queries, depth)
        return [
            above_floor(model, hits) if system.embeds(query) else {}
            for query, hits in zip(queries, nearest, strict=True)
        ]

    def _matching(self, expanded: bool, ngrams: bool, queries: tuple[str, ...], depth: int) -> list[Hits]:
        return (self._expanded if expanded else self.collection).by_keywords(queries, depth, ngrams=ngrams)

    def _scored(
        self,
        expanded: bool,
        ngrams: bool,
        queries: tuple[str, ...],
        wanted: Sequence[Sequence[str]],
        boost_close: bool = False,
    ) -> list[Hits]:
        collection = self._expanded if expanded else self.collection
        return (
            collection.keyword_scores(queries, wanted, ngrams=ngrams, boost_close=boost_close)
            if queries
            else []
        )

    @cached_property
    def _expanded(self) -> Collection:
        return self.collection.expanded(self._require_expansion().queries)

    def _require_expansion(self) -> Expansion:
        if not self.expansion:
            raise SearchfitError("This run has no generated queries to index. Name another --system.")
        return self.expansion

    def _nearest(self, model: str, expanded: bool, queries: tuple[str, ...], depth: int) -> list[Hits]:
        """A lone query is one that a person has typed, so its vector is not stored."""
        lone = len(queries) == 1
        asked = (
            self.query_vector(model, *queries) if lone else self.encoder(model).for_search(queries, "query")
        )
        return self.collection.by_vectors(asked, self.vectors(model, expanded), depth)

    def _require_cluster(self) -> Cluster:
        if not self._cluster:
            raise SearchfitError("Only a cluster can answer your own query. Give its address as --url.")
        return self._cluster

    def _passage_vectors(self, model: str, expanded: bool) -> np.ndarray:
        encoder, expansion = self.encoder(model), self._require_expansion() if expanded else None

        def encode(texts: list[str]) -> np.ndarray:
            vectors = encoder.for_search(texts, "document")
            return expansion.blend(encoder, vectors, expansion.of(texts)) if expansion else vectors

        if not self._store:
            return encode(self.collection.texts)
        path = self._store / f"{encoder.identity}{f'-{expansion.share}' if expansion else ''}.npy"
        if not path.exists():
            with written_whole(path) as draft, draft.open("wb") as file:
                self._write_vectors(encode, file)
        return np.load(path, mmap_mode="r")

    def _write_vectors(self, encode: Callable[[list[str]], np.ndarray], file: BinaryIO) -> None:
        texts = self.collection.passages["text"]
        with progress("Encoding the corpus", len(texts)) as advance:
            for start in range(0, len(texts), ENCODED_AT_ONCE):
                with unreported():
                    vectors = encode(texts.iloc[start : start + ENCODED_AT_ONCE].tolist())
                if not start:
                    header = np.lib.format.header_data_from_array_1_0(vectors)
                    header["shape"] = len(texts), vectors.shape[1]
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(vectors.tobytes())
                advance(len(vectors))


def _hits_in(system: SearchSystem, found: dict[str, Hits]) -> Iterable[str]:
    """What any retriever finds."""
    return chain(*(found | {one.name: above_floor(one, found[one.name]) for one in system.models}).values())
