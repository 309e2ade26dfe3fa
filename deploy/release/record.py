"""deployment.json: what a run folder has deployed, oldest first. It holds no address and no secret.

It tells which alias a command means. What that alias serves is always asked of the cluster.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from deploy.cluster.calls import call
from deploy.cluster.connection import Client
from deploy.index.state import alias_of, indexes_of, our_indexes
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
    path: Path | None
    """None for a command that was given no folder."""
    stored: _File
    entries: list[Entry]
    """The part of `stored` that is about one cluster."""
    made: list[Entry]
    """What was begun or rolled back there, so that `cleanup` knows this folder's aliases and models."""

    @property
    def aliases(self) -> list[str]:
        return list(dict.fromkeys(entry.alias for entry in self.entries + self.made if entry.alias))

    @property
    def last_alias(self) -> str | None:
        """Of the last deployment that was begun, whether or not it went live."""
        return self.made[-1].alias if self.made else None

    def alias_for(self, index: str | None) -> str | None:
        """The alias of the last deployment, or of the last that was given this --index, or else `index`."""
        aliases = (one.alias for one in reversed(self.entries) if index in (None, one.requested))
        return next(filter(None, aliases), index)

    def add(self, entry: Entry) -> None:
        if entry in self.entries:
            self.entries.remove(entry)
        self.entries.append(entry)
        self.save()

    def remember(self, entry: Entry) -> None:
        if entry not in self.made:
            self.made.append(entry)
            self.save()

    def retire(self, entry: Entry) -> None:
        self.remember(entry)
        self.entries.remove(entry)
        self.save()

    def save(self) -> None:
        if self.path:
            write_json(self.path, self.stored.model_dump())


def named_alias(client: Client, name: str) -> str:
    """The alias that --index means: itself, or the one that serves a copy of a concrete index."""
    if [index.name for index in indexes_of(client, name)] != [name]:
        return name
    copies = [
        index
        for index in our_indexes(client)
        if index.state
        and name in (index.name, index.state.source, index.state.concrete and index.state.concrete.name)
    ]
    aliases = sorted({alias_of(index.name) for index in copies})
    if len(aliases) != 1:
        known = f": {' or '.join(aliases)}" if aliases else ""
        raise SearchfitError(f"'{name}' is an index. Give --index the alias that searchfit serves{known}.")
    return aliases[0]


def open_record(client: Client, path: Path | None) -> Record:
    stored = _File(format_version=1, clusters={})
    try:
        if path and path.exists():
            stored = _File.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise SearchfitError(
            f"{path} is not a deployment record that this version of searchfit reads. Move it away."
        ) from error
    cluster = call(client, "GET", "/")["cluster_uuid"]
    return Record(path, stored, stored.clusters.setdefault(cluster, []), stored.made.setdefault(cluster, []))
