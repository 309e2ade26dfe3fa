"""What `deploy --quantise` costs in recall, and what a vector takes on disk, with and without it.

    python benchmarks/quantisation.py BEIR_FOLDER URL [--model NAME]

The corpus is deployed both ways with an untuned model, and each index is merged into one segment and
searched with the model alone. Recall is the share of the ten hits that an exact search at full
precision would also give, where documents that tie count alike. The indexes are removed afterwards.
"""

import argparse
import json
import tempfile
import uuid
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from deploy.cluster.calls import call
from deploy.cluster.connection import Client, connect
from deploy.cluster.settings import ConnectionSettings
from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings
from deploy.index.embedding import run_export
from deploy.index.freshness import scan
from deploy.index.plan import VECTORS, SearchPlan
from deploy.query.search import ClusterSearch
from deploy.release.deployment import release
from deploy.release.settings import DeploySettings
from deploy.upload.lifecycle import embed, undeploy_model
from finetune.training.settings import ENGLISH_BASE
from searchfit.evaluation.metrics import per_query
from searchfit_core.readers.judgments import read_judgments

TOP = 10
TIE = 1e-6
# Lucene's files: the vectors in full, the quantised ones, and the graph.
FILES = {"vec": "full", "veq": "quantised", "vex": "graph"}


def recall(client: Client, index: str, queries: np.ndarray, rankings: list[dict[str, float]]) -> float:
    stored = {hit["_id"]: hit["_source"][VECTORS] for page in scan(client, index) for hit in page}
    best = {
        key: (normalize(np.array([it["knn"] for it in passages], float)) @ normalize(queries).T).max(axis=0)
        for key, passages in stored.items()
    }
    last = np.sort(list(best.values()), axis=0)[-TOP]
    found = sum(best[key][n] >= last[n] - TIE for n, ranking in enumerate(rankings) for key in ranking)
    return found / (TOP * len(rankings))


def bytes_a_vector(client: Client, index: str) -> dict[str, int]:
    stats = call(client, "GET", f"/{index}/_stats?include_segment_file_sizes=true")["_all"]["primaries"]
    vectors = stats["docs"]["count"] - client.count(index=index)["count"]
    files = stats["segments"]["file_sizes"]
    sizes = {name: files.get(kind, {}).get("size_in_bytes", 0) for kind, name in FILES.items()}
    sizes["whole index"] = sum(file["size_in_bytes"] for file in files.values())
    return {name: round(size / vectors) for name, size in sizes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("beir_folder", type=Path)
    parser.add_argument("url")
    parser.add_argument("--model", default=ENGLISH_BASE)
    arguments = parser.parse_args()
    client = connect(ConnectionSettings(url=arguments.url, request_timeout=600))
    judgments = read_judgments(arguments.beir_folder, None)
    rows = map(json.loads, (arguments.beir_folder / "corpus.jsonl").read_text().splitlines())
    corpus = [{"_id": row["_id"], "text": f"{row.get('title', '')} {row['text']}"} for row in rows]
    alias, plan, loaders = (
        f"benchmark-{uuid.uuid4().hex[:8]}",
        SearchPlan(("text",)),
        [partial(run_export, device="auto")],
    )
    with tempfile.TemporaryDirectory() as folder:
        export, record = Path(folder, "export"), Path(folder, "deployment.json")
        export_model(arguments.model, export, ExportSettings())
        queries = None
        for quantise in (False, True):
            settings = DeploySettings(index=alias, quantise=quantise)
            live = release(client, export, record, settings, plan, lambda: corpus, bool, None, loaders)
            client.indices.forcemerge(index=alias, max_num_segments=1)
            client.indices.refresh(index=alias)
            if queries is None:
                queries = embed(client, live.model_id, list(judgments.queries.values()))
            search = ClusterSearch.deployed(client, alias)
            found = search.search(search.plan.system.in_mode("neural"), list(judgments.queries.values()), TOP)
            served = {key: ranking.scores for key, ranking in zip(judgments.queries, found, strict=True)}
            row = {
                "quantised": quantise,
                "recall@10": round(recall(client, str(live.index), queries, list(served.values())), 4),
                "ndcg@10": round(per_query(served, judgments.qrels).mean(), 4),
                "bytes a vector": bytes_a_vector(client, str(live.index)),
            }
            print(json.dumps(row), flush=True)
    client.indices.delete(index=f"{alias}-*")
    for path in (
        f"/_ingest/pipeline/{alias}-*",
        f"/_search/pipeline/{alias}-*",
        f"/_scripts/{alias}-searchfit",
    ):
        call(client, "DELETE", path)
    undeploy_model(client, live.model_id)


if __name__ == "__main__":
    main()
