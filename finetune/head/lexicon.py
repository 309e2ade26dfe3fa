"""The words of a text, as the lexical component sees them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from searchfit_core.models.cached_encoder import Encoder, Side
from searchfit_core.search.fusion import rarity
from searchfit_core.search.keywords import count_matrix, stemmer


class Lexicon:
    """Maps the model's tokens to weighted terms. Tokens with one stem are one term.

    Punctuation, tokens that the passages lack, and those of the model's prefixes and markers, map to nothing.

    Attributes:
        terms: For each token (a row), its weight in its term's column.
    """

    def __init__(self, encoder: Encoder, passages: Sequence[str], language: str | None) -> None:
        self._encoder = encoder
        tokenizer = encoder.model.tokenizer
        self._tokens = len(tokenizer)
        # Decoding removes the marks by which byte-level and SentencePiece tokens stand for a leading space.
        words = [word.strip().lower() for word in tokenizer.decode([[one] for one in range(self._tokens)])]
        stems = np.unique(
            stem.stemWords(words) if (stem := stemmer(language)) else words, return_inverse=True
        )[1]
        counted = np.array([any(map(str.isalnum, word)) for word in words], np.float32)
        counted[[*tokenizer.all_special_ids, *next(encoder.token_ids([""], "query"))]] = 0
        tied = sparse.csr_array((counted, (np.arange(self._tokens), stems)))
        counts = self._counts(passages, "document") @ tied
        used = np.flatnonzero(counts.sum(axis=0))
        counts = counts[:, used]
        # Pooling can only add tokens up, so a term that comes in bursts is damped here instead.
        burst = counts.sum(axis=0) / (counts > 0).sum(axis=0)
        self.terms = (tied[:, used] * (rarity(counts) / np.sqrt(burst))).tocsr().astype(np.float32)

    def features(self, texts: Sequence[str], side: Side) -> sparse.csr_array:
        """Weighted term counts over the square root of the text's length, as the model will pool them."""
        counts = self._counts(texts, side)
        return ((counts @ self.terms) / np.sqrt(counts.sum(axis=1))[:, None]).tocsr()

    def _counts(self, texts: Sequence[str], side: Side) -> sparse.csr_array:
        return count_matrix(list(self._encoder.token_ids(texts, side)), self._tokens)
