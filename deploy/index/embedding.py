"""Embedding documents on this machine, in batches, where the cluster would take one passage at a time.

The vectors are of the run's passages, and are only an offer. The ingest pipeline keeps them if a hash shows
that they are of the text that it reads in the document. Otherwise it cuts that text and asks its own model.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from pydantic_core import to_json

from deploy.cluster.connection import Client
from deploy.index.bulk import Hit, batches
from deploy.index.chunking import spans_of, splitter_for
from deploy.index.fields import document_text, document_title, text_digest
from deploy.index.ingest_pipeline import DIGEST
from deploy.index.plan import SPAN, SearchPlan
from deploy.index.reindex import OFFER
from deploy.upload.lifecycle import agreement, embed
from deploy.upload.package import Package
from searchfit_core.corpus.passages import Cut, Windows
from searchfit_core.corpus.splitter import Splitter
from searchfit_core.errors import first_line
from searchfit_core.progress import unreported

logger = logging.getLogger(__name__)

Encode = Callable[[list[str]], np.ndarray]
"""From passages, with no prefix, to their vectors."""
Loader = Callable[[Package], Encode | None]
"""Gives a way to run an export's model, if it has one."""

# A model that runs at lower precision passes these, and one that is damaged or is another does not.
MIN_COSINE, MAX_LENGTH_ERROR = 0.99, 0.03
SAMPLED_PASSAGES = 8
DIGITS = 6
PREDICTED_AT_ONCE = 16


@dataclass
class Embedder:
    client: Client
    package: Package
    model_id: str
    plan: SearchPlan
    loaders: Iterable[Loader]
    """In order of preference. None is called until there is something to embed."""
    few: int = 0
    """So many passages are left to the cluster's model, in case that spares this machine loading its own."""
    _sampled = False

    def __call__(self, hits: list[Hit]) -> list[Hit]:
        """The hits, with an offer of vectors where this machine can make one."""
        if not hits or not (self.few or self._encode):
            return hits
        texts = [document_text(hit["_source"], self.plan) for hit in hits]
        cuts = [self._cuts(text, hit) for hit, text in zip(hits, texts, strict=True)]
        passages = [cut.of(text) for text, own in zip(texts, cuts, strict=True) for cut in own]
        if not passages or (found := self._vectors(passages)) is None:
            return hits
        vectors = iter(shortened(found))
        return [
            hit | {OFFER: self._offer(text, own, islice(vectors, len(own)))} if own else hit
            for hit, text, own in zip(hits, texts, cuts, strict=True)
        ]

    def passage_texts(self, hit: Hit) -> list[str]:
        """What the vectors of a document's offer are of, in their order."""
        text = document_text(hit["_source"], self.plan)
        return [cut.of(text) for cut in self._cuts(text, hit)]

    @cached_property
    def _splitter(self) -> Splitter | Windows:
        return splitter_for(self.plan, self.package)

    def _cuts(self, text: str, hit: Hit) -> list[Cut]:
        title = document_title(hit["_source"], self.plan)
        try:
            (title + text).encode()
        except UnicodeEncodeError:  # JSON can hold half of a surrogate pair, which no tokenizer here takes.
            return []
        return self._splitter.cuts(title, text)

    def _offer(self, text: str, cuts: list[Cut], vectors: Iterable[np.ndarray]) -> dict[str, str]:
        """The vectors go as JSON text, because every script of a pipeline copies a whole document."""
        field = [{"knn": vector.tolist()} for vector in vectors]
        if self.plan.reader:
            field = [entry | {SPAN: span} for entry, span in zip(field, spans_of(text, cuts), strict=True)]
        field[0][DIGEST] = digest = text_digest(self.model_id, text)
        return {"receipt": digest, "vectors": to_json(field).decode()}

    def _vectors(self, passages: list[str]) -> np.ndarray | None:
        """The passages' vectors, or None if no way to run the model here gives the cluster's own.

        An encoder may lower its precision for a large batch, so a sample of the first one is compared too.
        """
        if len(passages) <= self.few:
            self.few -= len(passages)
            return self._in_cluster(passages)
        self.few = 0
        from searchfit_core.models.fast_encoding import FEWEST_TEXTS

        while self._encode:
            with unreported():
                vectors = self._encode(passages)
            if self._sampled or len(passages) < FEWEST_TEXTS:
                return vectors
            sample = slice(None, None, len(passages) // SAMPLED_PASSAGES)
            self._sampled = _agree(self._in_cluster(passages[sample]), vectors[sample])
            if self._sampled:
                return vectors
            del self._encode
        return None

    def _in_cluster(self, passages: list[str]) -> np.ndarray:
        return predicted(self.client, self.model_id, self.package, passages)

    @cached_property
    def _untried(self) -> Iterator[Loader]:
        return iter(self.loaders)

    @cached_property
    def _encode(self) -> Encode | None:
        """The next way to run the model here that gives the cluster's own vectors for the probes."""
        texts = [probe["text"] for probe in self.package.probes if probe["kind"] == "passage"]
        theirs = np.tile(self._in_cluster(texts), (2, 1))  # Each twice, to see that the model takes a batch.
        for load in self._untried:
            try:
                with unreported():
                    if (encode := load(self.package)) and _agree(theirs, encode(2 * texts)):
                        return encode
            except Exception as error:  # The runtimes' errors share no other base class.
                logger.warning("One way to run the model on this machine failed: %s", first_line(error))
        logger.warning("The cluster embeds the documents, which is slower.")
        return None


def predicted(client: Client, model_id: str, package: Package, passages: list[str]) -> np.ndarray:
    """The vectors that the cluster's own model gives."""
    kind = "passage" if package.prefixed else None
    return np.concatenate(
        [embed(client, model_id, some, kind) for some in batches(passages, PREDICTED_AT_ONCE)]
    )


def _agree(theirs: np.ndarray, ours: np.ndarray) -> bool:
    """Whether our vectors are near enough to the cluster's. It warns if not."""
    cosine, length_error = agreement(theirs, ours)
    if cosine >= MIN_COSINE and length_error <= MAX_LENGTH_ERROR:
        return True
    logger.warning(
        "One way to run the model on this machine is passed over: its vectors have a cosine of %.4f "
        "with the cluster's, and their lengths are off by %.1f%%.",
        cosine,
        100 * length_error,
    )
    return False


def run_export(package: Package, device: str) -> Encode:
    """A loader for the export's own zip."""
    from deploy.export.served import ServedModel
    from searchfit_core.devices import resolve_device

    model, prefix = ServedModel(package.zip, resolve_device(device)), package.passage_prefix
    return lambda texts: model.embed_in_batches([prefix + text for text in texts])


def shortened(vectors: np.ndarray) -> np.ndarray:
    """Each rounded to so many digits of its largest number. In full, its JSON would be twice as long."""
    wide = vectors.astype(np.float64)
    largest = np.abs(wide).max(axis=1, keepdims=True).clip(1e-9)
    scale = 10 ** (DIGITS - np.ceil(np.log10(largest)))
    return np.rint(wide * scale) / scale
