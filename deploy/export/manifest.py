"""searchfit.json: what an export needs from its run, so that a copy deploys as the run itself would."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from searchfit_core.errors import SearchfitError
from searchfit_core.search.system import BASE, EQUAL_WEIGHT, TUNED, SearchSystem

MANIFEST = "searchfit.json"
RECOMMENDED = "recommended"
"""A whole export inside the tuned model's, where the recommended system has another model."""


class Manifest(BaseModel):
    model: str = TUNED
    """Which of the run's models this export holds."""
    verdict: str | None = None
    """On the tuned model."""
    system: SearchSystem = SearchSystem.hybrid(TUNED)
    """What to serve."""
    chosen: bool = False
    """Whether a report chose `system` among others."""
    neural_weight: float = EQUAL_WEIGHT
    """Of the tuned model's hybrid, for when it is served against the report's advice."""
    layout: dict[str, Any] = {"text_fields": ["text"]}
    """How documents became passages."""
    floors: dict[str, float | None] = {}
    """The similarity floor of each model."""
    existing: dict[str, dict[str, Any]] = {}
    """How `system` stands against the searches of a cluster that it was compared with."""
    current_queries: dict[str, str] = {}
    """The application's search body in that comparison, by the index or alias that it searched."""

    @property
    def served_model(self) -> str:
        """Keywords alone need no model, but an index of ours has vectors, and the base is the safe one."""
        return self.system.model or BASE


def read_manifest(export: Path) -> Manifest:
    """The defaults stand in where the model had no run folder, or the export is older than this file."""
    try:
        return Manifest.model_validate_json((export / MANIFEST).read_bytes())
    except FileNotFoundError:
        return Manifest()
    except ValidationError as error:
        raise SearchfitError(f"{export / MANIFEST} is damaged. Copy or export the model again.") from error
