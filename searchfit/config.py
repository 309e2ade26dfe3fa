"""Settings from a TOML file or from the record of an earlier run."""

import json
import tomllib
from pathlib import Path
from typing import Any

from searchfit.run_folder import recorded_settings
from searchfit_core.errors import SearchfitError

Table = dict[str, Any]


def read_config(path: Path) -> tuple[Table, dict[str, Table]]:
    """The settings at the top of the file, and the table of each command."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        found = _recorded(json.loads(text)) if path.suffix == ".json" else tomllib.loads(text)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise SearchfitError(
            f"Cannot read --config {path} as TOML settings or a run.json: {error}"
        ) from error
    found = _underscored(found)
    tables = {name: _underscored(value) for name, value in found.items() if isinstance(value, dict)}
    return {name: value for name, value in found.items() if name not in tables}, tables


def _underscored(settings: Table) -> Table:
    return {name.replace("-", "_"): value for name, value in settings.items()}


def _recorded(record: Table) -> Table:
    """A table for each stage, and their settings at the top too, for commands such as `inspect`."""
    tables = {name: recorded_settings(stage) for name, stage in record["stages"].items()}
    return {key: value for one in tables.values() for key, value in one.items() if value is not None} | tables
