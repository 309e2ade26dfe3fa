"""How an encoder is trained, and the losses that it can be trained with."""

from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from searchfit_core.errors import SearchfitError
from searchfit_core.settings import Settings


class Loss(NamedTuple):
    """A loss that --loss can name. It is imported only when it is used, so that --help needs no torch.

    Attributes:
        builder: Takes a BatchEncoder, the examples and the settings, and gives a module that scores a batch.
        suits: The kinds of example that it can learn from.
        grouped: Whether its examples are passages with their queries, and not (text, text, number).
    """

    builder: str
    suits: tuple[str, ...]
    grouped: bool = False


LOSSES = {
    "in-batch": Loss("finetune.encoder.losses:GroupLoss", ("queries", "pairs", "binary"), grouped=True),
    "contrastive": Loss("finetune.encoder.losses:contrastive", ("binary", "classes")),
    "cosine": Loss("finetune.encoder.losses:cosine", ("binary", "scored", "classes")),
    "cosent": Loss("finetune.encoder.losses:cosent", ("binary", "scored", "classes")),
}
DEFAULT_LOSS = {
    "queries": "in-batch",
    "pairs": "in-batch",
    "binary": "contrastive",
    "scored": "cosine",
    "classes": "cosine",
}
KIND_NAMES = {
    "queries": "queries with no labels or scores",
    "pairs": "positive pairs",
    "binary": "pairs labelled 0 or 1",
    "scored": "scored pairs",
    "classes": "texts with classes",
}
QUERY_DEFAULTS = {"epochs": 1, "learning_rate": 2e-5, "batch_size": 32, "percentile": 95, "dropout": 0.0}
LABEL_DEFAULTS = {"epochs": 3, "learning_rate": 3e-5, "percentile": 100, "dropout": 0.1}

LossName = Literal[*LOSSES]  # type: ignore[valid-type]
LOGGING = {"tracker", "checkpoint_seconds"}
# These leave the result as it is, so they ask for no training, and may change before a run resumes.
INCIDENTAL = LOGGING | {"mini_batch_size"}


class EncoderSettings(Settings):
    """Training of the encoder's own weights. A field left at None is chosen by the kind of data."""

    epochs: int | None = Field(default=None, ge=1)
    """Passes over the data (default: 1 for queries and passages, 3 for labelled tables)."""
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """AdamW's peak learning rate (default: 2e-5 for queries and passages, 3e-5 for labelled tables)."""
    batch_size: int | None = Field(default=None, ge=2)
    """Passages, or labelled pairs, in a step on each device (default: 32, or 64 for positive pairs)."""
    group_size: int | None = Field(default=None, ge=1)
    """Most queries that share one encoding of their passage; 1 makes a batch of plain pairs."""
    mini_batch_size: int | None = Field(default=None, ge=1)
    """Hold only this many texts' activations at a time: the same gradients in less memory."""
    layer_share: float = Field(default=1, gt=0, le=1)
    """Train only this share of the encoder's layers, from the top. Below 1, token embeddings stay too."""
    warmup: float = Field(default=0.1, ge=0)
    """Warm-up of the learning rate: a fraction of the run if below 1, otherwise a number of steps."""
    loss: LossName | None = None
    """The loss (default: the one that suits the labels)."""
    scale: float | None = Field(default=None, gt=0)
    """Multiplies similarities in the in-batch loss (default: 20 for cosine models, 1 for dot product)."""
    margin: float = Field(default=0.4, gt=0, le=2)
    """The cosine distance to which the contrastive loss pushes pairs labelled 0."""
    percentile: float | None = Field(default=None, gt=0, le=100)
    """Train on texts cut to this percentile of their lengths (default: 95, or 100 for labelled tables)."""
    max_length: int | None = Field(default=None, ge=8)
    """Most tokens of a text in training (default: the model's own limit)."""
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """Dropout in training (default: 0 for queries and passages, 0.1 for labelled tables)."""
    pooling: Literal["mean", "cls", "both"] | None = None
    """Pooling for a plain encoder; both trains the two at once and saves mean (default: the model's)."""
    tracker: Literal["none", "tensorboard", "wandb"] = "none"
    """Where training curves go."""
    checkpoint_seconds: float = Field(default=300, ge=0)
    """Seconds between checkpoints, besides the one after each epoch."""

    def with_defaults(self, **defaults: Any) -> Self:
        """These settings, with `defaults` in the fields that are None."""
        return self.model_copy(update={k: v for k, v in defaults.items() if getattr(self, k) is None})

    def for_kind(self, kind: str) -> Self:
        """These settings, with the loss and the other defaults for one of the KIND_NAMES."""
        loss = self.loss or DEFAULT_LOSS[kind]
        if kind not in LOSSES[loss].suits:
            raise SearchfitError(
                f"--loss {loss} does not suit {KIND_NAMES[kind]}. "
                f"Choose from: {', '.join(name for name, other in LOSSES.items() if kind in other.suits)}."
            )
        for_labels = LABEL_DEFAULTS | {"batch_size": 64 if LOSSES[loss].grouped else 32}
        return self.with_defaults(loss=loss, **QUERY_DEFAULTS if kind == "queries" else for_labels)
