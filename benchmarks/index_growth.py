"""How much an index grows with generated queries, and how many survive a rewrite of every document.

    python benchmarks/index_growth.py RUN_FOLDER URL

The run must have generated queries to index. Its corpus is deployed with vectors and plain keywords, with the
run's system less its queries, and with them. Sizes are of the primary shards, merged to one segment. The
indexes are removed afterwards.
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
from searchfit_core.search.system import Keywords, Model, SearchSystem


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
    arguments = parser.parse_args()
    run, client = arguments.run_folder, connect(ConnectionSettings(url=arguments.url))
    release = run.release(run / EXPORT)
    if not run.expansion():
        sys.exit(f"{run.path} has no generated queries to index.")
    rows: list[dict[str, Any]] = []
    plain = SearchSystem((Model(release.model, 0.5), Keywords(0.5)))
    for system in (plain, *(replace(release.system, expanded=one) for one in (False, True))):
        rows.append(row := {"system": system.name})
        measured(client, partial(measure, client, run, replace(release, system=system), row))
        model_id = row.pop("model")
        print(json.dumps(row), flush=True)
    undeploy_model(client, model_id)
    print(
        json.dumps(
            {f"growth over {it['system']}": round(rows[-1]["bytes"] / it["bytes"] - 1, 3) for it in rows[:2]}
        )
    )


if __name__ == "__main__":
    main()
