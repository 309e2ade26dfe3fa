"""Searching a run's corpus from stored vectors."""

from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import DEPTH, Collection, Hits, fuse
from searchfit_core.files import written_whole
from searchfit_core.pairs import Pairs
from searchfit_core.search_system import BM25, SearchSystem


class Searcher:
    """`key` identifies the corpus and the model together, and names the file of their vectors."""

    def __init__(self, pairs: Pairs, model: str, cache: Path, key: str, device: str) -> None:
        self.collection = Collection(pairs.passages, pairs.language)
        self._encoder = Encoder(model, cache, device)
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

    def _neural(self, text: str, depth: int) -> Hits:
        # `@` would wake BLAS's threads, which go on spinning and starve torch's for the next query.
        scores = np.einsum("qd,pd->qp", self._encoder.one_query(text), self._vectors)
        return self.collection.by_passages(1, lambda rows: scores[rows], depth)[0]
