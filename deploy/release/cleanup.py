"""Removing from a cluster what searchfit made there and no longer needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

from deploy.cluster.calls import ML, Request, delete_if_there, escaped, get_if_there, wait_for
from deploy.cluster.connection import Client
from deploy.index.catalog import Index, Note, checkpoint, look_up, our_indexes, users_writes
from deploy.query.publishing import published_paths
from deploy.release.models import model_users
from deploy.release.record import Record
from deploy.upload.serving import model_state, undeploy_model

UNDEPLOYED_WITHIN_SECONDS = 60
BUSY_STATES = ("DEPLOYING", "DEPLOYED", "PARTIALLY_DEPLOYED")


@dataclass
class Cleanup:
    """What was removed, or in a dry run would be."""

    indexes: list[str] = field(default_factory=list)
    pipelines: list[str] = field(default_factory=list)
    """Each name is that of an ingest pipeline and of a search pipeline."""
    published: list[str] = field(default_factory=list)
    """The paths of the stored template and the named pipeline of an alias that is gone."""
    models: list[str] = field(default_factory=list)
    caches: list[str] = field(default_factory=list)
    """Folders on this machine."""
    kept: dict[str, str] = field(default_factory=dict)
    """What is no longer live and stays, with the reason."""
    dry_run: bool = False

    def listing(self) -> list[str]:
        kinds = {
            "index": self.indexes,
            "pipelines": self.pipelines,
            "stored search": self.published,
            "model": self.models,
            "cache": self.caches,
        }
        return [f"{kind} {name}" for kind, names in kinds.items() for name in names]


def find_leftovers(client: Client, history: Record, *, keep_rollback: bool = True) -> Cleanup:
    """Look among what was built for the record's aliases, from this folder or another."""
    known = history.entries + history.made
    found = Cleanup()
    models = [entry.model_id for entry in known]
    own = {entry.index for entry in known if entry.index}
    for alias in dict.fromkeys(entry.alias for entry in known if entry.alias):
        if not look_up(client, alias):
            found.published += published_paths(client, alias)
        family = {it.name: (it, it.note) for it in our_indexes(client, alias) if it.note}
        for name, (index, note) in family.items():
            if index.aliases or name.rpartition("-searchfit-")[0] != alias:
                continue
            if reason := _reason_to_keep(
                client, index, note, list(family.values()), name in own, keep_rollback
            ):
                found.kept[name] = reason
            else:
                found.indexes.append(name)
                models.append(note.model_id)
    orphans = [name for name in sorted(own) if not look_up(client, name) and _has_pipeline(client, name)]
    found.pipelines = found.indexes + orphans
    going = {*found.pipelines, *(unquote(path.rpartition("/")[2]) for path in found.published)}
    alone = [entry.model_id for entry in history.entries if not entry.index]
    for model_id in dict.fromkeys(models):
        if not get_if_there(client, f"{ML}/models/{model_id}") or model_id in alone[-1:]:
            continue
        if keep_rollback and model_id in alone[-2:]:
            found.kept[model_id] = "a rollback needs it"
        elif not model_users(client, model_id) - going:
            found.models.append(model_id)
    return found


def _reason_to_keep(
    client: Client, index: Index, note: Note, family: list[tuple[Index, Note]], own: bool, keep_rollback: bool
) -> str | None:
    live = [other for it, other in family if it.aliases]
    if keep_rollback and any(other.previous == index.name for other in live):
        return "a rollback needs it"
    if note.own is None and not own:
        return "another folder may still be building it"
    followers = [other for _, other in family if other.source == index.name and not other.retired]
    trails = [*followers, *([note.undo] if note.undo else [])]
    carried = [trail.copied for trail in trails if trail.settled]
    if users_writes(client, index) and checkpoint(client, index.name) not in carried:
        return "it holds writes that no other index has"
    return None


def _has_pipeline(client: Client, name: str) -> bool:
    return any(get_if_there(client, request.path) for request in _pipeline_requests(name))


def _pipeline_requests(name: str) -> Iterator[Request]:
    return (Request("DELETE", f"/{kind}/pipeline/{escaped(name)}") for kind in ("_ingest", "_search"))


def remove_leftovers(client: Client, history: Record, found: Cleanup) -> None:
    """Older indexes go first, while those that took over their writes can still vouch for that."""
    for name in found.pipelines:
        if name in found.indexes:
            delete_if_there(client, f"/{escaped(name)}")
        for request in _pipeline_requests(name):
            delete_if_there(client, request.path)
    for path in found.published:
        delete_if_there(client, path)
    for model_id in found.models:
        _delete_model(client, model_id)
    history.entries[:] = [
        it for it in history.entries if it.index not in found.pipelines and it.model_id not in found.models
    ]
    history.made[:] = [it for it in history.made if it.model_id not in found.models]
    history.save()


def _delete_model(client: Client, model_id: str) -> None:
    undeploy_model(client, model_id)
    wait_for(
        lambda: model_state(client, model_id) not in BUSY_STATES,
        UNDEPLOYED_WITHIN_SECONDS,
        f"Model {model_id} is still deployed, so it cannot be deleted. Run cleanup again.",
    )
    delete_if_there(client, f"{ML}/models/{model_id}")
