"""Each passage's nearest neighbours, which tend to be relevant to the same queries as it is."""

import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor
from torch.nn import functional

from finetune.head.arithmetic import times
from searchfit_core.search.fusion import standardise
from searchfit_core.search.ranking import score_blocks

NEIGHBOURS = 3
KEYWORD_WEIGHT = 0.7


def neighbour_means(vectors: Tensor, words: sparse.sparray) -> sparse.csr_array:
    """A square matrix whose product with a row for each passage gives the mean of its neighbours' rows.

    Neighbours are near in both the passages' `vectors` and their weighted `words`.
    """
    centred, words = functional.normalize(vectors - vectors.mean(0)), sparse.csr_array(normalize(words))
    size, count = len(vectors), min(NEIGHBOURS, len(vectors) - 1)
    nearest = []
    for rows in score_blocks(size, max(words.shape)):
        shared = times(words, torch.from_numpy(words[rows].T.toarray())).T
        close = standardise(centred[rows] @ centred.T) + KEYWORD_WEIGHT * standardise(shared)
        close.diagonal(rows.start).fill_(-torch.inf)
        nearest.append(close.topk(count).indices)
    columns = torch.cat(nearest).ravel().numpy()
    shares = torch.full(columns.shape, 1 / count).numpy()
    return sparse.csr_array((shares, columns, range(0, len(columns) + 1, count)), shape=(size, size))
