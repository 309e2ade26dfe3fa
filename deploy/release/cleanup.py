"""Removing from a cluster what searchfit made there and no longer needs."""

from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import unquote

from deploy.cluster.calls import ML, delete_if_there, escaped, get_if_there, wait_for
from deploy.cluster.connection import Client
from deploy.cluster.records import delete_record, read_records
from deploy.index.reindex import holds_all
from deploy.index.state import (
    INFIX,
    Index,
    IndexState,
    alias_of,
    checkpoint,
    indexes_of,
    is_emptied,
    last_deployed,
    our_indexes,
    source_of,
    state_name,
    users_writes,
)
from deploy.query.publishing import published_paths
from deploy.release.models import alone_name, is_alone, names_in_use
from deploy.release.record import Record
from deploy.upload.lifecycle import model_state, undeploy_model

UNDEPLOYED_WITHIN_SECONDS = 60
BUSY_STATES = ("DEPLOYING", "DEPLOYED", "PARTIALLY_DEPLOYED")
FOR_ROLLBACK = "a rollback needs it"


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


def find_leftovers(
    client: Client, aliases: Collection[str], history: Record, *, keep_rollback: bool = True
) -> Cleanup:
    """Look among what was built for these aliases, from any folder, and among the record's own models."""
    found = Cleanup()
    known = [entry for entry in history.entries + history.made if not entry.alias or entry.alias in aliases]
    built = {entry.index: entry.model_id for entry in known if entry.index}
    for alias in aliases:
        family, serving = our_indexes(client, alias), indexes_of(client, alias)
        for index in (index for index in family if not index.aliases):
            if reason := _reason_to_keep(client, index, family, serving, keep_rollback):
                found.kept[index.name] = reason
            else:
                found.indexes.append(index.name)
        if not serving and all(index.name in found.indexes for index in family):
            found.published += published_paths(client, alias)
        built |= _recorded_models(client, alias) | {it.name: it.state.model_id for it in family if it.state}
    unused = [name for name in built if name in found.indexes or not indexes_of(client, name)]
    published = [unquote(path.rpartition("/")[2]) for path in found.published]
    used = names_in_use(client, found.indexes, {*unused, *published})
    for name in (name for name in unused if name in found.indexes or _has_pipeline(client, name)):
        if used is None or name in used:
            found.kept[f"the pipelines {name}"] = _why_in_use(used)
        else:
            found.pipelines.append(name)
    paths = zip(found.published, published, strict=True)
    found.published = [path for path, name in paths if name not in (used or ())]
    own = [entry.model_id for entry in known if not entry.index]
    others = [built[name] for name in unused if not is_alone(client, built[name])]
    _sort_models(client, [*own, *others], history, used, found, keep_rollback)
    return found


def _sort_models(
    client: Client,
    models: list[str],
    history: Record,
    used: set[str] | None,
    found: Cleanup,
    keep_rollback: bool,
) -> None:
    """Put each model among those to remove or those to keep, unless it is gone or in use."""
    alone = [entry.model_id for entry in history.entries if not entry.index]
    for model_id in dict.fromkeys(models):
        if model_id in (*alone[-1:], *(used or ())) or not get_if_there(client, f"{ML}/models/{model_id}"):
            continue
        if keep_rollback and model_id in alone[-2:]:
            found.kept[model_id] = FOR_ROLLBACK
        elif used is None:
            found.kept[model_id] = _why_in_use(used)
        else:
            found.models.append(model_id)


def _why_in_use(used: set[str] | None) -> str:
    return "this user cannot see what else may use it" if used is None else "something else uses them"


def _recorded_models(client: Client, alias: str) -> dict[str, str]:
    """The model of each index that has a record, whether or not the index is still there."""
    states = read_records(client, state_name(f"{alias}{INFIX}*"))
    models = {name.removesuffix(state_name("")): state["model_id"] for name, state in states.items()}
    return {index: model_id for index, model_id in models.items() if alias_of(index) == alias}


def _reason_to_keep(
    client: Client, index: Index, family: list[Index], serving: list[Index], keep_rollback: bool
) -> str | None:
    state, current = index.state, last_deployed(family)
    assert state
    if any(it.state and (it.state.pause or it.state.rolling_back) for it in family):
        return "a command was stopped halfway, and `status` says how to finish it"
    if not serving and index == current:
        return "it was live until its alias was taken off"
    live = [it.state for it in family if it.state and (it.aliases or (not serving and it == current))]
    if keep_rollback and any(other.previous == index.name for other in live):
        return FOR_ROLLBACK
    written = users_writes(client, index)
    if not state.source and not written:  # It holds a corpus, as the user's files do.
        return None
    holder = serving[0] if len(serving) == 1 else None if serving else source_of(client, state)
    if holder:
        heir = holder.uuid in _heirs(client, index, state, family)
        if (heir and not is_emptied(client, holder.name, index.name)) or holds_all(
            client, holder.name, index.name
        ):
            return None
    holds = (
        "documents or writes that the live index lacks" if serving else "what may be the last copy of a write"
    )
    return f"it holds {holds}. If you need none of it, send DELETE /{index.name} and run cleanup again"


def _heirs(client: Client, index: Index, state: IndexState, family: list[Index]) -> set[str]:
    """The uuids of the indexes that took over all that this one holds, at first hand or later."""
    now, uuids = checkpoint(client, index.name), {it.name: it.uuid for it in family}
    handovers = []
    for it, other in ((it, it.state) for it in family if it.state):
        if other.source and other.settled and not other.contested:
            handovers.append((other.origin, it.uuid, other.copied))
        if (undo := other.undo) and undo.settled and not (undo.contested or undo.left_out):
            heir = other.origin if other.previous == other.source else uuids.get(other.previous or "", "")
            handovers.append((it.uuid, heir, undo.copied))
    heirs = {heir for giver, heir, copied in handovers if giver == index.uuid and copied == now}
    if not users_writes(client, index) and not (state.undo and state.undo.left_out):
        heirs.add(state.origin)
    while more := {heir for giver, heir, _ in handovers if giver in heirs - {index.uuid}} - heirs:
        heirs |= more
    return heirs


def _has_pipeline(client: Client, name: str) -> bool:
    return any(get_if_there(client, path) for path in _pipeline_paths(name))


def _pipeline_paths(name: str) -> list[str]:
    """The index's record is last, so that a cleanup that is stopped finds the others again."""
    return [
        f"/{kind}/pipeline/{escaped(it)}"
        for kind, it in (("_ingest", name), ("_search", name), ("_ingest", state_name(name)))
    ]


def remove_leftovers(client: Client, history: Record, found: Cleanup) -> None:
    """Older indexes go first, while those that took over their writes can still vouch for that."""
    for name in found.indexes:
        delete_if_there(client, f"/{escaped(name)}")
    for model_id in found.models:
        _delete_model(client, model_id)
    for path in (*found.published, *(path for name in found.pipelines for path in _pipeline_paths(name))):
        delete_if_there(client, path)
    gone = {*found.indexes, *found.pipelines, *found.models}
    history.entries[:] = [it for it in history.entries if it.index not in gone and it.model_id not in gone]
    history.made[:] = [it for it in history.made if it.model_id not in gone]
    history.save()


def _delete_model(client: Client, model_id: str) -> None:
    undeploy_model(client, model_id)
    wait_for(
        lambda: model_state(client, model_id) not in BUSY_STATES,
        UNDEPLOYED_WITHIN_SECONDS,
        f"Model {model_id} is still deployed, so it cannot be deleted. Run cleanup again.",
    )
    delete_if_there(client, f"{ML}/models/{model_id}")
    delete_record(client, alone_name(model_id))
