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
