"""Small records that searchfit keeps in a cluster, each as the description of an empty ingest pipeline.

That needs no shard and no further permission, works on a full disk, and is out of the way of an application
that writes its index's `_meta`.
"""

import json
from typing import Any

from deploy.cluster.calls import Request, delete_if_there, escaped, get_if_there
from deploy.cluster.connection import Client

MARK = "searchfit's record, which never runs: "


def record_path(name: str) -> str:
    return f"/_ingest/pipeline/{escaped(name)}"


def record_request(name: str, value: Any) -> Request:
    return Request("PUT", record_path(name), {"description": MARK + json.dumps(value), "processors": []})


def read_records(client: Client, pattern: str) -> dict[str, Any]:
    """The records whose name fits a name or a pattern with `*`."""
    found = get_if_there(client, record_path(pattern)) or {}
    texts = {name: pipeline.get("description", "") for name, pipeline in found.items()}
    return {name: json.loads(text[len(MARK) :]) for name, text in texts.items() if text.startswith(MARK)}


def read_record(client: Client, name: str) -> Any:
    return read_records(client, name).get(name)


def delete_record(client: Client, name: str) -> None:
    delete_if_there(client, record_path(name))
