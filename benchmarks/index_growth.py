"""How much an index grows with generated queries, and how many survive a rewrite of every document.

    python benchmarks/index_growth.py RUN_FOLDER URL

The run must recommend an expanded system. Its corpus is deployed with that system, and with the same one
less its queries. Sizes are of the primary shards, merged to one segment. The indexes are removed afterwards.
"""

import argparse
import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from going_live import measured

from deploy.cluster.connection import Client, connect
from deploy.cluster.settings import ConnectionSettings
from deploy.export.release import Release
from deploy.index.bulk import batches, write
from deploy.index.plan import QueryPlan
from deploy.release.settings import DeploySettings
from deploy.release.status import status
from deploy.upload.lifecycle import undeploy_model
from searchfit.options import Options
from searchfit.run_folder import EXPORT, RunFolder
from searchfit.stages.deployment import corpus_of, deploy


def measure(client: Client, run: RunFolder, release: Release, row: dict[str, Any], name: str) -> None:
    with TemporaryDirectory() as folder:
        options = Options([DeploySettings], {"index": name})
        deployed = deploy(client, release, QueryPlan(), Path(folder, "deployment.json"), run, options)
    client.indices.forcemerge(index=name, max_num_segments=1, request_timeout=3600)
    client.indices.refresh(index=name)
    client.indices.flush(index=name)
    segments = client.indices.stats(index=name, metric="store")["_all"]["primaries"]
    row |= {
        "documents": deployed.documents,
        "bytes": segments["store"]["size_in_bytes"],
        "model": deployed.model_id,
    }
    if release.system.expanded:
        row["without queries"] = deployed.without_queries
        for some in batches(corpus_of(run)(), 256):
            write(client, name, [("index", {"_id": one.pop("_id")}, one) for one in some])
        row["without queries after a rewrite"] = status(client, None, name).without_queries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run_folder", type=RunFolder)
    parser.add_argument("url")
    parser.add_argument("--system")
    arguments = parser.parse_args()
    run, client = arguments.run_folder, connect(ConnectionSettings(url=arguments.url))
    release = run.release(run / EXPORT, arguments.system)
    if not release.system.expanded:
        sys.exit(f"{release.system.name} indexes no queries. Give another run or --system.")
    rows: list[dict[str, Any]] = []
    for system in (replace(release.system, expanded=False), release.system):
        rows.append(row := {"system": system.name})
        measured(client, partial(measure, client, run, replace(release, system=system), row))
        model_id = row.pop("model")
        print(json.dumps(row), flush=True)
    undeploy_model(client, model_id)
    print(json.dumps({"growth": round(rows[1]["bytes"] / rows[0]["bytes"] - 1, 3)}))


if __name__ == "__main__":
    main()
