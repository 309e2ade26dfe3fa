"""What training leaves for the stages after it."""

from dataclasses import dataclass, field

GENTLE = "gentle"


@dataclass(frozen=True)
class Training:
    """How a retrieval model was made.

    Attributes:
        loss: The losses that trained it, in words.
        examples: How many queries there were to train on.
        held_out: The documents whose queries were kept from it.
        lexical: Whether the model has a lexical component.
        teacher: The cross-encoder that taught it, if one did.
        curves: The loss at each step, for each part that was trained.
        variants: The names of the same model at other strengths. Each is in the folder `model-NAME`.
        held_out_queries: The real queries that were kept from it, each with its relevant documents.
        used_log: Whether it learned from half of a query log.
    """

    base: str
    loss: str
    examples: int
    held_out: list[str]
    toxic_cutoff: float | None
    lexical: bool
    teacher: str | None
    curves: dict[str, list[float]]
    variants: list[str] = field(default_factory=list)
    held_out_queries: dict[str, list[str]] = field(default_factory=dict)
    used_log: bool = False


@dataclass(frozen=True)
class LabelTraining:
    """How a model was made from labels. `metrics[n]` is validation after epoch n, or before any for 0."""

    base: str
    examples: int
    curves: dict[str, list[float]]
    kind: str
    loss: str
    rows: dict[str, int]
    headline: str
    metrics: list[dict[str, float]]
    best_epoch: int
