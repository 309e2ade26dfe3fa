"""searchfit.json: what an export needs from its run, so that a copy deploys as the run itself would."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from searchfit_core.errors import SearchfitError
from searchfit_core.search_system import TUNED, SearchSystem

MANIFEST = "searchfit.json"


class Manifest(BaseModel):
    verdict: str | None = None
    system: SearchSystem = SearchSystem.hybrid(TUNED)
    layout: dict[str, Any] = {"text_fields": ["text"]}
    """How documents became passages."""


def read_manifest(export: Path) -> Manifest:
    """The defaults stand in where the model had no run folder, or the export is older than this file."""
    try:
        return Manifest.model_validate_json((export / MANIFEST).read_bytes())
    except FileNotFoundError:
        return Manifest()
    except ValidationError as error:
        raise SearchfitError(f"{export / MANIFEST} is damaged. Copy or export the model again.") from error
