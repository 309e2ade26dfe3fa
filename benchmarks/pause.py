"""How long writes wait while `deploy` and `rollback` move an alias, under steady updates and deletes.

    python benchmarks/pause.py URL [--documents 20000 200000] [--with-text N] [--model NAME]

For each size, an index of invented products with two shards is deployed and rolled back. Meanwhile four
writers send 40 writes a second in all: 70% change a price, 15% add a product with a new text and 15% delete
one. The exit status is 1 if a pause takes two seconds or more, or if the index differs from the writes.

Most of the time goes to copying vectors, which comes before the pause. With `--with-text`, only so many
products have a text and a vector, and the writers change only those. The others have just a price.
"""

import argparse
import json
import random
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from deploy.cluster.calls import call, delete_if_there
from deploy.cluster.connection import Client, connect
from deploy.cluster.settings import ConnectionSettings
from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings
from deploy.index.bulk import batches, write
from deploy.index.embedding import Encode, run_export
from deploy.index.plan import SearchPlan
from deploy.index.scanning import read_index
from deploy.release.deployment import release
from deploy.release.rollback import rollback
from deploy.release.settings import DeploySettings
from deploy.upload.package import Package
from finetune.training.settings import ENGLISH_BASE

TARGET_SECONDS = 2
WRITERS, WRITES_A_SECOND = 4, 40
WORDS = [
    "red blue green black white grey brown yellow orange pink",
    "light heavy small large folding padded warm cheap strong soft",
    "steel wool cotton leather wooden plastic glass rubber copper canvas",
    "tent kettle lamp boot chair knife rope stove jacket bottle",
]


def product(chance: random.Random, model: str = "") -> dict[str, Any]:
    words = [chance.choice(line.split()) for line in WORDS]
    return {"text": " ".join([*words, model]), "price": chance.randrange(500)}


def remembering(known: dict[str, np.ndarray], package: Package) -> Encode:
    """The export's model, run once for each text, which shortens the copy and not the pause."""
    encode = run_export(package, "auto")

    def vectors(texts: list[str]) -> np.ndarray:
        if new := list(set(texts) - known.keys()):
            known.update(zip(new, encode(new), strict=True))
        return np.array([known[text] for text in texts])

    return vectors


class Writer:
    """Writes its own share of the products, and keeps what was acknowledged."""

    def __init__(self, client: Client, alias: str, number: int, size: int, with_text: int) -> None:
        self.client, self.alias, self.chance = client, alias, random.Random(number)
        self.products = {f"{number}-{n}": product(self.chance) for n in range(with_text // WRITERS)}
        self.keys, self.slowest, self.sent = list(self.products), 0.0, 0
        self.products |= {f"{number}-{n}": {"price": n} for n in range(len(self.keys), size // WRITERS)}

    def write_until(self, done: threading.Event) -> None:
        while not done.wait(self.chance.expovariate(WRITES_A_SECOND / WRITERS)):
            lines, started = self._next(), time.perf_counter()
            if self.client.bulk(index=self.alias, body=lines)["errors"]:
                sys.exit(f"A write failed: {lines}")
            self.slowest, self.sent = max(self.slowest, time.perf_counter() - started), self.sent + 1

    def _next(self) -> list[dict[str, Any]]:
        draw, place = self.chance.random(), self.chance.randrange(len(self.keys))
        if draw < 0.7:
            self.products[key := self.keys[place]]["price"] += 1
            return [{"update": {"_id": key}}, {"script": {"source": "ctx._source.price += 1"}}]
        if draw < 0.85:
            self.keys.append(key := uuid.UUID(int=self.chance.getrandbits(128)).hex)
            self.products[key] = product(self.chance, key[:6])
            return [{"index": {"_id": key}}, self.products[key]]
        del self.products[key := self.keys.pop(place)]
        return [{"delete": {"_id": key}}]


def under_traffic(
    client: Client, alias: str, writers: list[Writer], command: Callable[[], Any]
) -> dict[str, Any]:
    done, started = threading.Event(), time.perf_counter()
    for writer in writers:
        writer.slowest, writer.sent = 0.0, 0
    with ThreadPoolExecutor(WRITERS) as pool:
        loops = [pool.submit(writer.write_until, done) for writer in writers]
        try:
            result = command()
        finally:
            done.set()
        for loop in loops:
            loop.result()
    seconds = time.perf_counter() - started
    expected = {key: one for writer in writers for key, one in writer.products.items()}
    found = {one.pop("_id"): one for one in read_index(client, alias)}
    segments = call(client, "GET", f"/{alias}/_stats/segments?include_segment_file_sizes=true")["_all"][
        "primaries"
    ]
    return {
        "pause": round(result.pause_seconds, 2),
        "slowest write": round(max(writer.slowest for writer in writers), 2),
        "writes": sum(writer.sent for writer in writers),
        "wrong documents": sum(found.get(key) != expected.get(key) for key in found.keys() | expected.keys()),
        "whole command": round(seconds),
        "bytes a document": sum(it["size_in_bytes"] for it in segments["segments"]["file_sizes"].values())
        // len(found),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--documents", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--with-text", type=int, default=sys.maxsize)
    parser.add_argument("--model", default=ENGLISH_BASE)
    arguments = parser.parse_args()
    client, passed = connect(ConnectionSettings(url=arguments.url, request_timeout=600)), True
    with tempfile.TemporaryDirectory() as folder:
        export, record = Path(folder, "export"), Path(folder, "deployment.json")
        export_model(arguments.model, export, ExportSettings())
        loaders = [partial(remembering, {})]
        for size in arguments.documents:
            alias = f"benchmark-{uuid.uuid4().hex[:8]}"
            body = {"settings": {"number_of_shards": 2}, "aliases": {alias: {}}}
            client.indices.create(index=f"{alias}-v1", body=body)
            with_text = min(size, arguments.with_text)
            writers = [Writer(client, alias, number, size, with_text) for number in range(WRITERS)]
            for items in batches((item for writer in writers for item in writer.products.items()), 10_000):
                write(client, alias, [("index", {"_id": key}, one) for key, one in items])
            settings, plan = DeploySettings(index=alias), SearchPlan(("text",))
            commands: dict[str, Callable[[], Any]] = {
                "deploy": partial(release, client, export, record, settings, plan, None, bool, None, loaders),
                "rollback": partial(rollback, client, record),
            }
            for name, command in commands.items():
                row = under_traffic(client, alias, writers, command)
                print(
                    json.dumps({"documents": size, "with text": with_text, "command": name} | row), flush=True
                )
                passed = passed and row["pause"] < TARGET_SECONDS and not row["wrong documents"]
            client.indices.delete(index=f"{alias}-*")
            for kind in ("_ingest/pipeline", "_search/pipeline"):
                delete_if_there(client, f"/{kind}/{alias}-*")
            delete_if_there(client, f"/_scripts/{alias}-searchfit")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
