"""Whether a cluster serves a run's model as it runs locally, in both formats.

    python benchmarks/cluster.py RUN_FOLDER BEIR_FOLDER URL

The run must have been made from the BEIR folder's corpus, and
evaluated. Each format is deployed to a new alias named
benchmark-*, measured on the real queries, and rolled back; its index stays on the cluster. The exit status
is 1 if a cosine is under 0.9999, a length is off by over 0.1%, or nDCG@10 differs by over 0.005.
"""

import argparse
import json
import sys
import tempfile
import uuid
from pathlib import Path
from statistics import mean

import searchfit
from deploy.cluster.connection import Client, connect
from deploy.cluster.settings import ConnectionSettings
from deploy.query.search import ClusterSearch
from deploy.upload.lifecycle import agreement, embed
from searchfit.evaluation.metrics import per_query
from searchfit.run_folder import EXPORT, MODEL, PAIRS
from searchfit_core.archive.loading import load_pairs
from searchfit_core.models.embedding import load_model, prefixes
from searchfit_core.readers.judgments import read_judgments

PASSAGES = 100
TOP = 10


def vector_agreement(client: Client, model_id: str, run: Path, queries: list[str]) -> tuple[float, float]:
    """The lowest cosine and the largest error in length, over all queries and the first passages."""
    model = load_model(str(run / MODEL), "cpu")
    passages = list(load_pairs(run / PAIRS).passages["text"][:PASSAGES])
    sides = {"query": (queries, model.encode_query), "passage": (passages, model.encode_document)}
    cosines, errors = zip(
        *(
            agreement(encode(texts), embed(client, model_id, texts, kind if any(prefixes(model)) else None))
            for kind, (texts, encode) in sides.items()
        ),
        strict=True,
    )
    return min(cosines), max(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run_folder", type=Path)
    parser.add_argument("beir_folder", type=Path)
    parser.add_argument("url")
    arguments = parser.parse_args()
    run, client = arguments.run_folder, connect(ConnectionSettings(url=arguments.url, request_timeout=600))
    judgments = read_judgments(arguments.beir_folder, None)
    queries = judgments.queries
    local = {
        key: {hit.id: hit.score for hit in searchfit.search(run, text, mode="neural", top_k=TOP)}
        for key, text in queries.items()
    }
    local_ndcg = per_query(local, judgments.qrels).mean()
    passed = True
    for model_format in ("torchscript", "onnx"):
        with tempfile.TemporaryDirectory() as folder:
            searchfit.export(str(run), out=folder, system="tuned", format=model_format)
            alias = f"benchmark-{model_format}-{uuid.uuid4().hex[:6]}"
            deployment = searchfit.deploy(Path(folder, EXPORT), client=client, index=alias, force=True)
            cosine, length_error = vector_agreement(client, deployment.model_id, run, list(queries.values()))
            search = ClusterSearch.deployed(client, alias)
            found = search.search(search.plan.system.in_mode("neural"), list(queries.values()), TOP)
            served = {key: ranking.scores for key, ranking in zip(queries, found, strict=True)}
            searchfit.rollback(folder, client=client)
        ndcg = per_query(served, judgments.qrels).mean()
        row = {
            "format": model_format,
            "lowest cosine": round(cosine, 7),
            "largest length error": round(length_error, 7),
            "local ndcg@10": round(local_ndcg, 4),
            "cluster ndcg@10": round(ndcg, 4),
            "queries": len(queries),
            "same first hit": sum(list(served[key])[:1] == list(local[key])[:1] for key in queries),
            "same top 10 in order": sum(list(served[key]) == list(local[key]) for key in queries),
            "top 10 shared": round(mean(len(served[k].keys() & local[k].keys()) / TOP for k in queries), 4),
        }
        print(json.dumps(row), flush=True)
        passed = passed and cosine >= 0.9999 and length_error <= 0.001 and abs(ndcg - local_ndcg) <= 0.005
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
