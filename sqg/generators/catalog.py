"""Every kind of generator, and the choice among them."""

from sqg.generators.endpoint import EndpointGenerator
from sqg.generators.interface import Generator
from sqg.generators.local import LocalGenerator
from sqg.generators.settings import NO_MODEL, GenerateSettings

# The first that handles the settings is used. LocalGenerator takes any name, so it comes last.
GENERATORS: list[type[Generator]] = [EndpointGenerator, LocalGenerator]


def generator_for(settings: GenerateSettings) -> type[Generator] | None:
    """What writes the questions, or None when only text queries are wanted."""
    if settings.generator == NO_MODEL:
        return None
    return next(kind for kind in GENERATORS if kind.handles(settings))


def load_generator(settings: GenerateSettings, seed: int, device: str) -> Generator | None:
    kind = generator_for(settings)
    return kind(settings, seed, device) if kind else None


def check_generator(settings: GenerateSettings) -> None:
    if kind := generator_for(settings):
        kind.check(settings)
