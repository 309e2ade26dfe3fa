"""An export folder, checked before anything is sent."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deploy.export.release import CONFIG, MODEL_ZIP, PROBES
from searchfit_core.errors import SearchfitError
from searchfit_core.files import read_json, sha256

CHUNK_BYTES = 10_000_000


@dataclass(frozen=True)
class Package:
    zip: Path
    config: dict[str, Any]
    probes: list[dict[str, Any]]
    min_cosine: float
    max_length_error: float
    access: dict[str, str] = field(default_factory=dict)
    """Who may use the model, where the cluster asks."""

    @property
    def size(self) -> int:
        return self.zip.stat().st_size

    @property
    def total_chunks(self) -> int:
        return math.ceil(self.size / CHUNK_BYTES)

    @property
    def prefixed(self) -> bool:
        """ml-commons takes even an empty prefix as the mark of an asymmetric model."""
        return any(self.config["model_config"].get(k) is not None for k in ("query_prefix", "passage_prefix"))

    @property
    def passage_prefix(self) -> str:
        return self.config["model_config"].get("passage_prefix") or ""

    @property
    def dimension(self) -> int:
        return len(self.probes[0]["vector"])

    @property
    def space_type(self) -> str:
        return self.config["model_config"].get("additional_config", {}).get("space_type", "cosinesimil")

    def chunk(self, number: int) -> bytes:
        with self.zip.open("rb") as file:
            file.seek(number * CHUNK_BYTES)
            return file.read(CHUNK_BYTES)


def open_package(folder: Path, group_id: str | None = None) -> Package:
    """Read an export. The server would notice a changed zip only after the whole upload."""
    try:
        config = read_json(folder / CONFIG)
        probes = read_json(folder / PROBES)
        changed = sha256(folder / MODEL_ZIP) != config["model_content_hash_value"]
        if group_id:
            config["model_group_id"] = group_id
        package = Package(
            folder / MODEL_ZIP,
            config,
            probes["probes"],
            probes["min_cosine"],
            probes["max_length_error"],
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SearchfitError(f"{folder} is not a whole export ({error}). Run `searchfit export`.") from error
    if changed:
        raise SearchfitError(f"{package.zip} changed after it was exported. Run `searchfit export` again.")
    return package
