"""Every loss that --loss can name. Each is imported only when it is used, so that --help needs no torch."""

from typing import NamedTuple


class Loss(NamedTuple):
    """`builder` takes an Embedder, the examples and the settings, and gives a module that scores a batch.

    The examples are (text, text, number) or, where `grouped`, passages with their queries.
    """

    builder: str
    suits: tuple[str, ...]
    grouped: bool = False


LOSSES = {
    "in-batch": Loss("finetune.losses.in_batch:GroupLoss", ("queries", "pairs", "binary"), grouped=True),
    "contrastive": Loss("finetune.losses.labelled_pairs:contrastive", ("binary", "classes")),
    "cosine": Loss("finetune.losses.labelled_pairs:cosine", ("binary", "scored", "classes")),
    "cosent": Loss("finetune.losses.labelled_pairs:cosent", ("binary", "scored", "classes")),
}
DEFAULT_LOSS = {
    "queries": "in-batch",
    "pairs": "in-batch",
    "binary": "contrastive",
    "scored": "cosine",
    "classes": "cosine",
}
