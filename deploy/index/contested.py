"""Documents that may lack an acknowledged write, because a request that no hold keeps came too early.

What is right for them cannot be worked out. An `_update` that changed nothing leaves only a count on its
shard, and a stored document does not show which fields its writer meant to set. So the command fails and
names them, and so does `status`, until a later command is told that they have been checked.
"""

import logging
from collections.abc import Callable, Iterator

from deploy.cluster.connection import Client
from deploy.index.state import Index, SyncState, family_of, save_state, state_name
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

SHOWN_IDS = 100


def contested(indexes: list[Index]) -> Iterator[tuple[Index, SyncState, str]]:
    """Each record of such documents, with the index that keeps it and a sentence that names them."""
    for index, state in ((index, index.state) for index in indexes if index.state):
        for sync, other in ((state, state.source), (state.undo, state.previous)):
            if sync and (ids := sync.contested):
                named = ", ".join(ids[:SHOWN_IDS])
                if len(ids) > SHOWN_IDS:
                    named += f", and more that GET /_ingest/pipeline/{state_name(index.name)} lists"
                fault = (
                    "A request did not wait while the alias moved, so these documents may lack an "
                    f"acknowledged write: {named}. Compare them in {other} and {index.name}, and write the "
                    "right version through the alias."
                )
                yield index, sync, fault


def raise_if_contested(client: Client, alias: str) -> None:
    faults = []
    for index, sync, fault in contested(family_of(client, alias)):
        assert index.state
        sync.reported = True
        save_state(client, index.name, index.state)
        faults.append(fault)
    if faults:
        raise SearchfitError(f"{' '.join(faults)} Then run this command again to finish it.")


def confirm_checked(client: Client, indexes: list[Index], confirm: Callable[[str], bool]) -> None:
    """Forget the documents that an earlier command named, once the user has seen to them."""
    for index, sync, fault in contested(indexes):
        if not sync.reported:
            continue
        if not confirm(f"{fault} Is that done?"):
            raise SearchfitError(f"{fault} Then run this command again, and say that it is done.")
        logger.warning("These documents are taken as checked: %s", ", ".join(sync.contested[:SHOWN_IDS]))
        assert index.state
        sync.contested, sync.reported = [], False
        save_state(client, index.name, index.state)
