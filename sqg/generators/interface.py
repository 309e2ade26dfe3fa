"""What every generator offers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sqg.generators.settings import GenerateSettings


class Query(NamedTuple):
    query: str
    kind: str = "question"
    probability: float = float("nan")


class Generator(Protocol):
    def __init__(self, settings: GenerateSettings, seed: int, device: str) -> None: ...

    @staticmethod
    def handles(settings: GenerateSettings) -> bool:
        """Whether the settings name this kind of generator."""

    @classmethod
    def check(cls, settings: GenerateSettings) -> None:
        """Raise if it is unknown or cannot follow the settings. It downloads no weights."""

    def __call__(self, passages: Sequence[str]) -> Sequence[list[Query] | None]:
        """The queries of each passage, in the same order. None marks one that is to be asked about again."""
