"""deployment.json: what a run folder has deployed, oldest first. It holds no address and no secret."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from deploy.cluster.calls import call
from deploy.cluster.connection import Client
from searchfit_core.errors import SearchfitError
from searchfit_core.files import write_json


class Entry(BaseModel):
    model_id: str
    requested: str | None = None
    """What --index named."""
    alias: str | None = None
    index: str | None = None


class _File(BaseModel):
    format_version: Literal[1]
    clusters: dict[str, list[Entry]]
    made: dict[str, list[Entry]] = {}


@dataclass(frozen=True)
class Record:
    path: Path
    stored: _File
    entries: list[Entry]
    """The part of `stored` that is about one cluster."""
    made: list[Entry]
    """What was begun or rolled back there, so that `cleanup` knows it as this folder's."""

    def add(self, entry: Entry) -> None:
        if entry in self.entries:
            self.entries.remove(entry)
        self.entries.append(entry)
        self.save()

    def note(self, entry: Entry) -> None:
        if entry not in self.made:
            self.made.append(entry)
            self.save()

    def retire(self, entry: Entry) -> None:
        self.note(entry)
        self.entries.remove(entry)
        self.save()

    def save(self) -> None:
        write_json(self.path, self.stored.model_dump())


def open_record(client: Client, path: Path) -> Record:
    try:
        stored = _File.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        stored = _File(format_version=1, clusters={})
    except (OSError, ValidationError) as error:
        raise SearchfitError(
            f"{path} is not a deployment record that this version of searchfit reads. Move it away."
        ) from error
    cluster = call(client, "GET", "/")["cluster_uuid"]
    return Record(path, stored, stored.clusters.setdefault(cluster, []), stored.made.setdefault(cluster, []))
