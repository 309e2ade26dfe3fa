"""The deployed query against an application's own weighted multi_match, both in a cluster.

    python benchmarks/current_query.py BEIR_FOLDER URL --out RUN_FOLDER

The corpus goes into a new index named benchmark-*, with OpenSearch's default mapping. A default run and its
deployment see none of the real queries. Each query's model number, if it has one, is also searched alone.
Afterwards the deployment is rolled back and its indexes are deleted. The exit status is 1 unless nDCG@10
rises by 0.05 on the queries and does not fall on the model numbers.
"""

import argparse
import json
import sys
import uuid
from pathlib import Path
from typing import Any

import pandas as pd
from opensearchpy.helpers import bulk

import searchfit
from deploy.cluster.connection import Client, connect
from deploy.cluster.settings import ConnectionSettings
from deploy.query.dsl import SEARCH_TEXT, filled
from searchfit.evaluation.metrics import Qrels, interval, per_query
from searchfit_core.readers.judgments import read_judgments

CURRENT = {"query": {"multi_match": {"query": SEARCH_TEXT, "fields": ["title^3", "text"]}}}
LEAST_GAIN = 0.05
SHORTEST_MODEL_NUMBER = 5


def model_number(query: str) -> str | None:
    """Its last word of some length with both a digit and a capital."""
    words = [word for word in query.split() if len(word) >= SHORTEST_MODEL_NUMBER]
    return next((w for w in reversed(words) if any(map(str.isdigit, w)) and any(map(str.isupper, w))), None)


def scores(
    client: Client, alias: str, body: dict[str, Any], queries: dict[str, str], qrels: Qrels
) -> pd.Series:
    answers = {key: client.search(index=alias, body=filled(body, text)) for key, text in queries.items()}
    run = {key: {hit["_id"]: hit["_score"] for hit in one["hits"]["hits"]} for key, one in answers.items()}
    return per_query(run, {key: qrels[key] for key in queries})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("beir_folder", type=Path)
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True, help="the run folder; finished stages are reused")
    arguments = parser.parse_args()
    corpus, run = arguments.beir_folder / "corpus.jsonl", arguments.out
    real = read_judgments(arguments.beir_folder, None)
    numbers = {key: number for key, text in real.queries.items() if (number := model_number(text))}
    sets = {"queries": real.queries, "model numbers": numbers}
    client = connect(ConnectionSettings(url=arguments.url, request_timeout=600))
    alias = f"benchmark-{uuid.uuid4().hex[:6]}"

    searchfit.train(searchfit.generate(arguments.beir_folder, run), run)
    client.indices.create(index=f"{alias}-v1", body={"aliases": {alias: {}}})
    try:
        bulk(client, map(json.loads, corpus.read_text().splitlines()), index=alias, refresh=True)
        before = {name: scores(client, alias, CURRENT, one, real.qrels) for name, one in sets.items()}
        deployed = searchfit.deploy(run, client=client, index=alias, current_query=CURRENT)
        after = {name: scores(client, alias, deployed.query, one, real.qrels) for name, one in sets.items()}
        searchfit.rollback(run, client=client)
    finally:
        client.indices.delete(index=f"{alias}-*")

    second_half = list(real.queries)[1::2]
    for name in sets:
        for part, keys in (
            ("all", before[name].index),
            ("odd positions", before[name].index.intersection(second_half)),
        ):
            old, new = before[name][keys], after[name][keys]
            row = {"set": name, "part": part, "count": len(old), "current": round(old.mean(), 4)}
            print(json.dumps(row | {"deployed": round(new.mean(), 4), "change": interval(new - old)}))
    gains = {name: (after[name] - before[name]).mean() for name in sets}
    sys.exit(0 if gains["queries"] >= LEAST_GAIN and gains["model numbers"] >= 0 else 1)


if __name__ == "__main__":
    main()
