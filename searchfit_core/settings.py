"""The base of every settings object.

A field's name, type, default and docstring become its flag, its Python argument and its TOML key.
Names share one namespace across stages, and modules that declare settings import nothing heavy.
"""

from pydantic import BaseModel, ConfigDict, Field

# For classes whose names mean nothing to a user.
HEADINGS = {
    "GeneratorTraining": "Training a generator",
    "Label": "Labelled data",
    "PassageModel": "Passages",
    "RealQuery": "Real queries",
    "Recipe": "Train",
    "Release": "Deployment overrides",
}


class Settings(BaseModel):
    """Frozen, validated settings."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )

    @classmethod
    def title(cls) -> str:
        """The heading of these settings in the help."""
        name = cls.__name__.removesuffix("Settings")
        return HEADINGS.get(name, name)


class ComputeSettings(Settings):
    """What every stage that runs a model shares."""

    seed: int = Field(0, ge=0, lt=2**32)
    """Seed for every random choice."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """Where models run: auto, cpu, cuda, cuda:N or mps."""
