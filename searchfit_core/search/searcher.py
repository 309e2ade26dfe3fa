"""Searching a run's corpus from stored vectors."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from sklearn.utils import gen_batches

from searchfit_core.corpus.documents import most_alike
from searchfit_core.corpus.sampling import SAMPLE_PASSAGES
from searchfit_core.files import written_whole
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.pairs import Pairs
from searchfit_core.progress import progress, unreported
from searchfit_core.search.ranking import DEPTH, Collection, Hits, fuse
from searchfit_core.search.served import served
from searchfit_core.search.stored_keywords import StoredCollection, StoredKeywords
from searchfit_core.search.system import BM25, SearchSystem

ENCODED_AT_ONCE = 2048


class Searcher:
    """`key` identifies the corpus and the model together, and names the file of their vectors."""

    def __init__(self, pairs: Pairs, model: str, cache: Path, key: str, device: str) -> None:
        self.collection = Collection(pairs.passages, pairs.language)
        if len(pairs.passages) > SAMPLE_PASSAGES:
            self.collection = StoredCollection(pairs.passages, StoredKeywords(self.collection, cache))
        self._encoder = Encoder(model, cache, device)
        self._query = lru_cache(maxsize=1)(self._encoder.one_query)
        self._file = cache / "search" / f"{key}.npy"

    @cached_property
    def _vectors(self) -> np.ndarray:
        if not self._file.exists():
            with written_whole(self._file) as draft, draft.open("wb") as file:
                self._write_vectors(file)
        return np.load(self._file, mmap_mode="r")

    def _write_vectors(self, file: BinaryIO) -> None:
        texts = self.collection.passages["text"]
        with progress("Encoding the corpus", len(texts)) as advance:
            for rows in gen_batches(len(texts), ENCODED_AT_ONCE):
                with unreported():
                    vectors = self._encoder.for_search(texts.iloc[rows].tolist(), "document")
                if not rows.start:
                    header = np.lib.format.header_data_from_array_1_0(vectors)
                    np.lib.format.write_array_header_1_0(
                        file, header | {"shape": (len(texts), vectors.shape[1])}
                    )
                file.write(vectors.tobytes())
                advance(len(vectors))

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

    def texts(self, text: str, ids: Iterable[str], *, by_words: bool) -> dict[str, tuple[str, str]]:
        """Each document's whole text, and its passage that is nearest to `text` or has most of its words."""
        marks = self.collection.marks(ids)
        found = Collection(self.collection.passages_of(marks))
        places = np.flatnonzero(marks.repeat(self.collection.sizes))

        def best(rows: range) -> str:
            texts = found.texts[rows.start : rows.stop]
            if by_words or len(texts) == 1:
                return most_alike(text, texts) if len(texts) > 1 else texts[0]
            return texts[np.einsum("qd,pd->p", self._query(text), self._vectors[places[rows]]).argmax()]

        return {key: (found.documents[key], best(rows)) for key, rows in found.rows.items()}

    def _neural(self, text: str, depth: int) -> Hits:
        # `@` would wake BLAS's threads, which go on spinning and starve torch's for the next query.
        scores = np.einsum("qd,pd->qp", self._query(text), self._vectors)
        return self.collection.by_passages(1, lambda rows: scores[rows], depth)[0]
