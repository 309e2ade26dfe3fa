"""How long an index remembers its deletes, which is all that tells a late copy to leave a document deleted.

From the moment that an index is handed to its users until the last copies have arrived, it should remember
every delete of theirs, and none from before.
"""

import logging
import time

from deploy.cluster.calls import ClusterError, Request, call, escaped, send
from deploy.cluster.connection import Client
from deploy.index.catalog import checkpoint, count

logger = logging.getLogger(__name__)

MEMORY = "index.gc_deletes"
# Time to notice a deployment that was killed, and to run it again. Each delete holds some heap for as long.
LONG_MEMORY = "12h"
# A node's clock moves five times a second.
TICK_SECONDS = 0.5

Memory = dict[str, str | None]


def memory_of(client: Client, index: str) -> Memory:
    """The setting as it is now, to be set back later."""
    found = call(client, "GET", f"/{escaped(index)}/_settings/{MEMORY}?flat_settings=true")
    return {MEMORY: found.get(index, {}).get("settings", {}).get(MEMORY)}


def remember_from_now(client: Client, index: str) -> bool:
    """False if the index's settings may not be changed."""
    writes = sum(last + 1 for last in checkpoint(client, index))
    try:
        if writes > count(client, index):  # Otherwise each write made a document, so none was a delete.
            set_memory(client, index, {MEMORY: "0s"})
            time.sleep(TICK_SECONDS)
            call(client, "POST", f"/{escaped(index)}/_refresh")
        set_memory(client, index, {MEMORY: LONG_MEMORY})
    except ClusterError as error:
        if error.status != 403:
            raise
        logger.warning(
            "%s of %s cannot be changed, so a document that is both deleted and written within a minute of "
            "the switch may be lost or come back. %s",
            *(MEMORY, index, error),
        )
        return False
    return True


def set_memory(client: Client, index: str, memory: Memory) -> None:
    send(client, _request(index, memory))


def with_memory_requests(index: str, switching: list[Request]) -> list[Request]:
    """For a dry run: the requests of a switch to `index`, between those that change its memory."""
    first = _request(index, {MEMORY: f"<0s for a moment if it has had deletes, then {LONG_MEMORY}>"})
    return [first, *switching, _request(index, {MEMORY: "<as it was>"})]


def _request(index: str, memory: Memory) -> Request:
    return Request("PUT", f"/{escaped(index)}/_settings", memory)
