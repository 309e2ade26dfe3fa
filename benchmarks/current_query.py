"""The deployed search against an application's own query, both in a cluster.

    python benchmarks/current_query.py abt-buy URL --out RUN
    python benchmarks/current_query.py homedepot URL --out RUN --shape fuzzy
    python benchmarks/current_query.py homedepot URL --out RUN --shape fuzzy --synthetic-queries FILE

The corpus goes into a new index named benchmark-*. A default run and its deployment see none of the real
queries, and the new search is asked through its template. Afterwards all of it is removed from the cluster.

weighted: a multi_match on title^3 and text, with the default mapping. Each query's model number, if it has
one, is also searched alone. nDCG@10 must rise by 0.05 on the queries, and by 0.10 on the model numbers.

fuzzy: a match with the english analyser and fuzziness AUTO on text, which holds Home Depot's titles. nDCG@10
must not fall, and with --synthetic-queries it must rise by 0.03.
"""

import argparse
import json
import sys
import tomllib
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

SHAPES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "weighted": ({}, {"query": {"multi_match": {"query": SEARCH_TEXT, "fields": ["title^3", "text"]}}}),
    "fuzzy": (
        {"properties": {"title": {"type": "text"}, "text": {"type": "text", "analyzer": "english"}}},
        {"query": {"match": {"text": {"query": SEARCH_TEXT, "fuzziness": "AUTO"}}}},
    ),
}
"""Each application's mappings and search body."""
SHORTEST_MODEL_NUMBER = 5


def model_number(query: str) -> str | None:
    """Its last word of some length with both a digit and a capital."""
    words = [word for word in query.split() if len(word) >= SHORTEST_MODEL_NUMBER]
    return next((w for w in reversed(words) if any(map(str.isdigit, w)) and any(map(str.isupper, w))), None)


@contextmanager
def application(client: Client, beir_folder: Path, mappings: dict[str, Any]) -> Iterator[str]:
    """The alias of a new index with the folder's corpus. Whatever was deployed there is removed with it."""
    alias = f"benchmark-{uuid.uuid4().hex[:6]}"
    client.indices.create(index=f"{alias}-v1", body={"aliases": {alias: {}}, "mappings": mappings})
    try:
        with (beir_folder / "corpus.jsonl").open(encoding="utf-8") as lines:
            bulk(client, map(json.loads, lines), index=alias)
        client.indices.refresh(index=alias)
        yield alias
        searchfit.rollback(client=client, index=alias, yes=True)
        searchfit.cleanup(client=client, index=alias, keep_rollback=False, yes=True)
    finally:
        client.indices.delete(index=f"{alias}-*")


def scores(search: Callable[[str], Any], queries: dict[str, str], qrels: Qrels) -> pd.Series:
    run = {
        key: {hit["_id"]: -rank for rank, hit in enumerate(search(text)["hits"]["hits"])}
        for key, text in queries.items()
    }
    return per_query(run, {key: qrels[key] for key in queries})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("beir_folder", type=Path)
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True, help="the run folder; finished stages are reused")
    parser.add_argument("--shape", choices=SHAPES, default="weighted")
    parser.add_argument("--synthetic-queries", type=Path)
    parser.add_argument("--set", action="append", default=[], help="for generate, such as 'seed=1'")
    arguments = parser.parse_args()
    run, (mappings, current) = arguments.out, SHAPES[arguments.shape]
    real = read_judgments(arguments.beir_folder, None)
    sets, targets = {"queries": real.queries}, {"queries": 0.03 if arguments.synthetic_queries else 0}
    if arguments.shape == "weighted":
        sets["model numbers"] = {
            key: one for key, text in real.queries.items() if (one := model_number(text))
        }
        targets = {"queries": 0.05, "model numbers": 0.1}
    client = connect(ConnectionSettings(url=arguments.url, request_timeout=600))
    given = tomllib.loads("\n".join(arguments.set)) | {"synthetic_queries": arguments.synthetic_queries}
    searchfit.train(searchfit.generate(arguments.beir_folder, run, **given), run)

    with application(client, arguments.beir_folder, mappings) as alias:

        def old(text: str) -> Any:
            return client.search(index=alias, body=filled(current, text))

        def new(text: str) -> Any:
            return client.search_template(index=alias, body={"id": template, "params": {"text": text}})

        before = {name: scores(old, one, real.qrels) for name, one in sets.items()}
        template = searchfit.deploy(run, client=client, index=alias, current_query=current).template
        after = {name: scores(new, one, real.qrels) for name, one in sets.items()}

    second_half = list(real.queries)[1::2]
    for name in sets:
        for part, keys in (
            ("all", before[name].index),
            ("odd positions", before[name].index.intersection(second_half)),
        ):
            was, now = before[name][keys], after[name][keys]
            row = {"set": name, "part": part, "count": len(was), "current": round(was.mean(), 4)}
            print(json.dumps(row | {"deployed": round(now.mean(), 4), "change": interval(now - was)}))
    sys.exit(0 if all((after[name] - before[name]).mean() >= targets[name] for name in sets) else 1)


if __name__ == "__main__":
    main()
