"""Settings from a TOML file or from the record of an earlier run."""

import json
import tomllib
from pathlib import Path
from typing import Any

from searchfit_core.errors import SearchfitError

# Its --base and --epochs are not the embedding model's, so settings outside its own table do not reach it.
SEPARATE_COMMAND = "train_generator"


def read_config(path: Path, command: str) -> dict[str, Any]:
    """The settings that the file holds for `command`: those at the top, then those in the command's table."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        found = _recorded(json.loads(text)) if path.suffix == ".json" else tomllib.loads(text)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise SearchfitError(
            f"Cannot read --config {path} as TOML settings or a run.json: {error}"
        ) from error
    found = _underscored(found)
    shared = {name: value for name, value in found.items() if not isinstance(value, dict)}
    tables = {name: _underscored(value) for name, value in found.items() if isinstance(value, dict)}
    return ({} if command == SEPARATE_COMMAND else shared) | tables.pop(command, {}) | dict.fromkeys(tables)


def _underscored(settings: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("-", "_"): value for name, value in settings.items()}


def _recorded(record: dict[str, Any]) -> dict[str, Any]:
    """Where two stages share a name, None in one of them means "as the other had it"."""
    settings: dict[str, Any] = {}
    for stage in record["stages"].values():
        settings |= {
            name: value
            for name, value in stage["settings"].items()
            if value is not None or name not in settings
        }
    return settings
