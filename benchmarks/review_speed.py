"""How long the review page takes to answer a search on a large corpus.

    python benchmarks/review_speed.py RUN_FOLDER [--passages 100000] [--queries 100]

The run's documents are repeated up to that size, in a copy of its folder. Their stored vectors are random, so
that nothing is encoded but the queries, by the run's own models. The time is that of the HTTP request
for both lists, with their passages and explanations, and every query is new to the page.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import requests

import searchfit
from searchfit.run_folder import PAIRS, RunFolder
from searchfit_core.archive.loading import load_pairs
from searchfit_core.models.cached_encoder import Encoder, Side
from searchfit_core.pairs import Pairs

ENCODE = Encoder.for_search
BULK = 200
"""More texts than one search encodes."""


def repeated(pairs: Pairs, count: int) -> Pairs:
    own = pairs.passages
    copies = [
        own.assign(id=f"{number}-" + own["id"], doc_id=f"{number}-" + own["doc_id"])
        for number in range(count // len(own))
    ]
    return replace(pairs, passages=pd.concat([own, *copies], ignore_index=True)[: max(count, len(own))])


def random_in_bulk(encoder: Encoder, texts: Sequence[str], side: Side) -> np.ndarray:
    if len(texts) < BULK:
        return ENCODE(encoder, texts, side)
    shape = len(texts), encoder.one_query("a").shape[1]
    vectors = np.random.default_rng().standard_normal(shape, np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(arguments.run).copy_to(Path(scratch))
        pairs = repeated(load_pairs(folder / PAIRS), arguments.passages)
        for stored in folder.cache.glob("search/*/*.npy"):
            stored.unlink()
        queries = pairs.kept()["query"].drop_duplicates().sample(arguments.queries, random_state=0)
        with (
            patch("searchfit.stages.reviewing.load_pairs", return_value=pairs),
            patch.object(Encoder, "for_search", random_in_bulk),
            searchfit.review(folder.path, port=0, queries=["first", "second"]) as review,
        ):
            requests.get(f"{review.url}parts/changes").raise_for_status()  # It answers once all is loaded.
            seconds = []
            for query in queries:
                started = time.perf_counter()
                requests.get(f"{review.url}parts/compare", {"q": query}).raise_for_status()
                seconds.append(time.perf_counter() - started)
    median, high, most = 1000 * np.quantile(seconds, [0.5, 0.95, 1])
    print("| Passages | Median ms | 95th percentile | Slowest |\n|---|---|---|---|")
    print(f"| {len(pairs.passages):,} | {median:.0f} | {high:.0f} | {most:.0f} |")


if __name__ == "__main__":
    main()
