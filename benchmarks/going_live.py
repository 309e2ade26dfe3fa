"""`deploy --index` against `_reindex` through `text_embedding`, with the same model, cluster and documents.

    python benchmarks/going_live.py TABLE COLUMN,... FOLDER URL [--documents 20000] [--prepare-only]

The documents are the first distinct texts in those columns of a CSV file. Untimed, and only once, a run
with the default base is made of them in FOLDER, and they are loaded into an index named benchmark-source-*,
which stays on the cluster. The model is loaded before the clock starts. Each deployment is a process of its
own, and is timed whole: it also compares every document and moves the alias. The exit status is 1 if one is
not three times as fast as `_reindex`.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

import searchfit
from deploy.cluster.calls import call
from deploy.cluster.connection import Client, connect
from deploy.cluster.settings import ConnectionSettings
from deploy.index.bulk import write
from deploy.index.state import count
from deploy.upload.lifecycle import undeploy_model
from deploy.upload.package import Package, open_package
from searchfit.run_folder import EXPORT
from searchfit_core.corpus.words import has_words
from searchfit_core.files import fingerprint

TARGET = 3
WARM_UP = 1000


def prepare(client: Client, texts: list[str], run: Path) -> str:
    """Make whatever is missing of the run and the source index, and return the index's name."""
    corpus = pd.DataFrame({"id": map(str, range(len(texts))), "text": texts})
    searchfit.generate(corpus, run, generator="text", toxicity_filter=False)
    searchfit.train(run, run)
    searchfit.export(run)
    source = f"benchmark-source-{fingerprint(texts)[:8]}"
    if not client.indices.exists(index=source):
        body = {"settings": {"number_of_replicas": 0}, "mappings": {"properties": {"text": {"type": "text"}}}}
        client.indices.create(index=source, body=body)
    if count(client, source) != len(texts):
        write(client, source, [("index", {"_id": str(n)}, {"text": text}) for n, text in enumerate(texts)])
        client.indices.refresh(index=source)
    return source


def reindex(client: Client, source: str, package: Package, model_id: str, most: int, name: str) -> None:
    """As OpenSearch's manual sets up semantic search, with the engine that searchfit uses."""
    embedding = {"text_embedding": {"model_id": model_id, "field_map": {"text": "vector"}}}
    client.ingest.put_pipeline(id=name, body={"processors": [embedding]})
    method = {"name": "hnsw", "engine": "lucene", "space_type": package.space_type}
    vector = {"type": "knn_vector", "dimension": package.dimension, "method": method}
    settings = {"index.knn": True, "number_of_replicas": 0, "default_pipeline": name}
    mappings = {"properties": {"text": {"type": "text"}, "vector": vector}}
    client.indices.create(index=name, body={"settings": settings, "mappings": mappings})
    body = {"source": {"index": source}, "dest": {"index": name}, "max_docs": most}
    answer = client.reindex(body=body, refresh=True, request_timeout=3600)
    if answer["created"] != most:
        sys.exit(f"_reindex failed: {answer['failures'][:1]}")


def deploy(url: str, source: str, run: Path, size: int, name: str) -> None:
    flags = ["--url", url, "--index", source, "--alias", name, "--force", "--json"]
    done = subprocess.run([sys.executable, "-m", "searchfit", "deploy", run, *flags], capture_output=True)
    result = {} if done.returncode else json.loads(done.stdout)
    if (result.get("documents"), result.get("without_text")) != (size, 0):
        sys.exit(f"deploy failed: {done.stderr.decode()}")


def meters(client: Client) -> dict[str, float]:
    nodes = call(client, "GET", "/_nodes/stats/process")["nodes"].values()
    own = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        "seconds": time.perf_counter(),
        "client CPU seconds": own.ru_utime + own.ru_stime,
        "cluster CPU seconds": sum(node["process"]["cpu"]["total_in_millis"] for node in nodes) / 1000,
    }


def measured(client: Client, work: Callable[[str], None]) -> dict[str, float]:
    """Do the work under a new name, and remove what it made."""
    name, before = f"benchmark-{uuid.uuid4().hex[:8]}", meters(client)
    try:
        work(name)
        return {key: round(value - before[key], 1) for key, value in meters(client).items()}
    finally:
        client.indices.delete(index=f"{name}*")
        for path in (
            f"/_ingest/pipeline/{name}*",
            f"/_search/pipeline/{name}*",
            f"/_scripts/{name}-searchfit",
        ):
            client.transport.perform_request("DELETE", path, params={"ignore": 404})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("columns")
    parser.add_argument("folder", type=Path)
    parser.add_argument("url")
    parser.add_argument("--documents", type=int, default=20_000)
    parser.add_argument("--prepare-only", action="store_true")
    arguments = parser.parse_args()
    run, client = arguments.folder, connect(ConnectionSettings(url=arguments.url))
    cells = pd.read_csv(arguments.table)[arguments.columns.split(",")].stack().dropna()
    texts = [text for text in cells.unique() if has_words(text)][: arguments.documents]
    source = prepare(client, texts, run)
    if arguments.prepare_only:
        return
    model_id = searchfit.deploy(run, client=client, force=True).model_id
    baseline = partial(reindex, client, source, open_package(run / EXPORT), model_id)
    measured(client, partial(baseline, min(WARM_UP, len(texts))))
    rows = {"_reindex": measured(client, partial(baseline, len(texts)))}
    for case, dropped in {"deploy, no vectors stored": ["vectors"], "deploy, the run's vectors": []}.items():
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(run, Path(folder, run.name), ignore=shutil.ignore_patterns(*dropped))
            rows[case] = measured(client, partial(deploy, arguments.url, source, copy, len(texts)))
    undeploy_model(client, model_id)
    ratios = {case: round(rows["_reindex"]["seconds"] / row["seconds"], 2) for case, row in rows.items()}
    print(
        json.dumps(
            {"documents": len(texts), "words each": round(len(" ".join(texts).split()) / len(texts), 1)}
        )
    )
    for case, row in rows.items():
        print(json.dumps({"case": case, "times as fast": ratios[case]} | row))
    sys.exit(int(any(ratio < TARGET for case, ratio in ratios.items() if case != "_reindex")))


if __name__ == "__main__":
    main()
