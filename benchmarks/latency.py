"""The latency of the deployed search beside the application's query, with one client, for each export format.

    python benchmarks/latency.py homedepot-large URL --cache FOLDER

The query is current_query.py's fuzzy one. The untuned base stands for a run's model, whose head adds one
small matrix. The corpus is embedded once, into --cache, and each format then serves the same index. The
searches take turns on the real queries, after a round that warms the caches. The exit status is 1 if the
default format's 95th percentile is more than 25 ms above that of the application's query.
"""

import argparse
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from current_query import SHAPES, application

from deploy.cluster.calls import ML, call
from deploy.cluster.connection import Client, connect
from deploy.cluster.settings import ConnectionSettings
from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings
from deploy.index.plan import VECTOR, QueryPlan, SearchPlan
from deploy.query.cost import Latency
from deploy.query.dsl import filled, under
from deploy.release.deployment import release
from deploy.release.settings import DeploySettings
from deploy.upload.lifecycle import undeploy_request
from finetune.training.settings import ENGLISH_BASE
from searchfit.evaluation.defaults import DEFAULT_WEIGHT
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.readers.judgments import read_judgments
from searchfit_core.search.system import TUNED, SearchSystem

MOST_ADDED_MS, WARMING = 25, 100
FLOOR = 0.6
"""A run usually gives its model a similarity floor, which adds clauses to the query."""
FORMATS = {"torchscript": ExportSettings(format="torchscript"), "onnx": ExportSettings(format="onnx")}


def timed(client: Client, alias: str, bodies: list[dict[str, Any]], texts: list[str]) -> list[Latency]:
    def seconds(body: dict[str, Any], text: str) -> float:
        started = time.perf_counter()
        client.search(index=alias, body=filled(body, text))
        return time.perf_counter() - started

    rows = [[seconds(body, text) for body in bodies] for text in texts[-WARMING:] + texts][-len(texts) :]
    return [Latency.of(list(column)) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("beir_folder", type=Path)
    parser.add_argument("url")
    parser.add_argument("--cache", type=Path, required=True, help="keeps the corpus's vectors between runs")
    parser.add_argument("--model", default=ENGLISH_BASE)
    parser.add_argument("--queries", type=int, default=400)
    arguments = parser.parse_args()
    client = connect(ConnectionSettings(url=arguments.url, request_timeout=600))
    texts = list(read_judgments(arguments.beir_folder, None).queries.values())[: arguments.queries]
    mappings, current = SHAPES["fuzzy"]
    system = SearchSystem.with_ngrams(TUNED, DEFAULT_WEIGHT, FLOOR)
    plan = SearchPlan(("text",), system=system, query=QueryPlan(json.dumps(current)))
    loaders = [lambda _: partial(Encoder(arguments.model, arguments.cache, "auto").encode, side="document")]
    default, added = ExportSettings().format, {}
    with (
        application(client, arguments.beir_folder, mappings) as alias,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name in sorted(FORMATS, key=lambda one: one != default):
            export, record = Path(folder, name), Path(folder, f"{name}.json")
            export_model(arguments.model, export, FORMATS[name].model_copy(update={"model_name": alias}))
            settings = DeploySettings(index=alias if name == default else None)
            live = release(client, export, record, settings, plan, None, bool, None, loaders)
            if live.query:
                body = live.query
                print(live.cost, flush=True)
            for clause in under(body["query"], VECTOR):
                clause["model_id"] = live.model_id
            old, new = timed(client, alias, [current, body], texts)
            added[name] = round(new.p95 - old.p95, 1)
            row = {"format": name, "documents": client.count(index=alias)["count"], "current": vars(old)}
            print(json.dumps(row | {"deployed": vars(new), "added to p95": added[name]}), flush=True)
            if name != default:
                call(client, "POST", undeploy_request(live.model_id).path)
                call(client, "DELETE", f"{ML}/models/{live.model_id}")
    sys.exit(0 if added[default] <= MOST_ADDED_MS else 1)


if __name__ == "__main__":
    main()
