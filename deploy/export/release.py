"""A release: an exported model with its search system and evidence. A copy deploys as its run would."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from searchfit_core.errors import SearchfitError
from searchfit_core.migrations import FORMAT, export_folders, read_stored, upgrade_release
from searchfit_core.search.decision import Decision
from searchfit_core.search.system import BASE, DEFAULT_SYSTEM, TUNED, Model, SearchSystem

MODEL_ZIP, CONFIG, PROBES = "model.zip", "ml-commons_model_config.json", "probes.json"
MANIFEST = "searchfit.json"


@dataclass(frozen=True)
class Release:
    """The defaults are for a model that had no run folder."""

    folder: Path = Path()
    """The export, whose searchfit.json holds the other fields."""
    model: str = TUNED
    """Which of the run's models it holds."""
    system: SearchSystem = DEFAULT_SYSTEM
    layout: dict[str, Any] = field(default_factory=lambda: {"text_fields": ["text"]})
    """How documents became passages."""
    decision: Decision | None = None
    format: int = FORMAT

    def stored(self) -> dict[str, Any]:
        return TypeAdapter(Release).dump_python(self, mode="json", exclude={"folder"})

    def with_weight(self, weight: float) -> "Release":
        """The release with another share of the score for its model, at the floor that was found for that."""
        systems = [self.system, *(self.decision.definitions.values() if self.decision else ())]
        systems = [system for system in systems if system.expanded == self.system.expanded]
        floors = (one.floor for system in systems for one in system.models if one.name == self.model)
        return replace(self, system=self.system.reweighted(Model(self.model, weight, next(floors, None))))


def model_for(system: SearchSystem) -> str:
    """Keywords alone need no model, but an index of ours has vectors, and the base is the safe one."""
    return system.model or BASE


def open_release(export: Path, system: str | None = None) -> Release:
    """The release in an export folder, or with `system` another that its model can serve."""
    for folder in export_folders(export):
        release = Release(folder)
        if (folder / MANIFEST).exists():
            release = replace(read_stored(folder / MANIFEST, Release, upgrade_release), folder=folder)
        if system is None:
            return release
        if release.decision and (chosen := release.decision.system(system)).model in (None, release.model):
            return replace(release, system=chosen)
    raise SearchfitError(
        f"{export} lacks the model or the report for --system {system}. Deploy its run folder instead."
    )
