"""Searching a run's corpus from stored vectors."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import DEPTH, Collection, Hits, fuse
from finetune.retrieval.served import served
from searchfit_core.corpus.matching import most_alike
from searchfit_core.files import written_whole
from searchfit_core.pairs import Pairs
from searchfit_core.search_system import BM25, SearchSystem


class Searcher:
    """`key` identifies the corpus and the model together, and names the file of their vectors."""

    def __init__(self, pairs: Pairs, model: str, cache: Path, key: str, device: str) -> None:
        self.collection = Collection(pairs.passages, pairs.language)
        self._encoder = Encoder(model, cache, device)
        self._query = lru_cache(maxsize=1)(self._encoder.one_query)
        self._file = cache / "search" / f"{key}.npy"

    @cached_property
    def _vectors(self) -> np.ndarray:
        if not self._file.exists():
            with written_whole(self._file) as draft:
                np.save(draft, self._encoder.for_search(self.collection.texts, "document"))
        return np.load(self._file, mmap_mode="r")

    def search(self, text: str, system: SearchSystem, count: int) -> Hits:
        depth = max(count, DEPTH)
        found = {
            name: self.collection.by_keywords([text], depth)[0] if name == BM25 else self._neural(text, depth)
            for name in system.weights
        }
        return dict(islice(fuse(system, found).items(), count))

    def serve(self, text: str, system: SearchSystem, count: int, floor: float | None) -> Hits:
        """As the system's deployed query would."""
        depth = max(count, DEPTH)
        found = {BM25: self.collection.by_keywords([text], depth)[0]}
        found |= {system.model: self._neural(text, depth)} if system.model else {}
        return dict(islice(served(system, text, found, floor).items(), count))

    def passages(self, text: str, ids: Iterable[str], *, by_words: bool) -> dict[str, str]:
        """Each document's passage that is nearest to the text, or that has most of its words."""

        def best(rows: range) -> str:
            texts = self.collection.texts[rows.start : rows.stop]
            if by_words or len(texts) == 1:
                return most_alike(text, texts) if len(texts) > 1 else texts[0]
            return texts[np.einsum("qd,pd->p", self._query(text), self._vectors[rows]).argmax()]

        return {key: best(self.collection.rows[key]) for key in ids}

    def _neural(self, text: str, depth: int) -> Hits:
        # `@` would wake BLAS's threads, which go on spinning and starve torch's for the next query.
        scores = np.einsum("qd,pd->qp", self._query(text), self._vectors)
        return self.collection.by_passages(1, lambda rows: scores[rows], depth)[0]
