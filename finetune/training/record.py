"""What training leaves for the stages after it."""

from dataclasses import dataclass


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
    """

    base: str
    loss: str
    examples: int
    held_out: list[str]
    toxic_cutoff: float | None
    lexical: bool
    teacher: str | None
    curves: dict[str, list[float]]
