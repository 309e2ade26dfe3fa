"""Encoding a corpus: beside sentence-transformers, in two processes, and the effect of lower precision.

    python benchmarks/encoding.py BEIR_FOLDER [--passages 400] [--only speed processes ranking]

Loading is not timed, except that searchfit's time includes converting and checking the model. Run it on a
machine that is doing nothing else.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scoring import judgments_of

from finetune.training.settings import ENGLISH_BASE
from searchfit.evaluation.metrics import interval, per_query
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.models.embedding import load_model
from searchfit_core.processes import _launch, lead
from searchfit_core.search.ranking import Collection

WARM_UP = 128


def our_seconds(base: str, texts: list[str], warm_up: int = 0) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as cache:
        encoder = Encoder(base, Path(cache), "auto")
        encoder.encode([f"{number} {text[:100]}" for number, text in enumerate(texts[:warm_up])], "document")
        started = time.perf_counter()
        encoder.encode(texts, "document")
        return time.perf_counter() - started, encoder.encoding.precision


def speed(base: str, texts: list[str]) -> str:
    peer = load_model(base)
    peer.encode(texts[:1])
    started = time.perf_counter()
    peer.encode(texts)
    theirs, (ours, precision) = time.perf_counter() - started, our_seconds(base, texts)
    return f"{ours:.1f} s in {precision} against {theirs:.1f} s in float32: {theirs / ours:.2f} times as fast"


def in_every_process(base: str, texts: list[str]) -> float:
    found = lead(partial(our_seconds, base, texts, WARM_UP))
    return found[0] if found else 0


def processes(base: str, texts: list[str]) -> str:
    """Each process has one thread. They load and convert the model before the clock starts."""
    from encoding import in_every_process  # The workers cannot import it from __main__.

    threads = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    paths = [str(Path(__file__).parent.resolve()), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(threads, PYTHONPATH=os.pathsep.join(paths))
    one, two = (_launch(partial(in_every_process, base, texts), count, "cpu") for count in (1, 2))
    return f"{two:.1f} s in two processes against {one:.1f} s in one: {one / two:.2f} times as fast"


def ranking(base: str, beir: Path, collection: Collection) -> str:
    judgments = judgments_of(beir, "test")[0]
    with tempfile.TemporaryDirectory() as cache:
        encoder = Encoder(base, Path(cache), "auto")
        queries = encoder.for_search(list(judgments.queries.values()), "query")
        fast = encoder.for_search(collection.texts, "document")
    exact = encoder.model.encode_document(list(collection.texts), batch_size=4, normalize_embeddings=True)
    runs = [
        dict(zip(judgments.queries, collection.by_vectors(queries, vectors, 10), strict=True))
        for vectors in (exact, fast)
    ]
    before, after = (per_query(run, judgments.qrels, "ndcg", 10) for run in runs)
    change, kept = (
        interval(after - before),
        np.mean([len(runs[0][q].keys() & runs[1][q]) for q in runs[0]]),
    )
    return (
        f"in {encoder.encoding.precision}, mean cosine {(fast * exact).sum(1).mean():.4f}, "
        f"{kept:.1f} of the top ten kept, "
        f"nDCG@10 {before.mean():.4f} {change['mean']:+.4f} ({change['low']:+.4f} to {change['high']:+.4f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--base", default=ENGLISH_BASE)
    parser.add_argument("--passages", type=int, help="time only the first so many")
    parser.add_argument("--only", nargs="+")
    arguments = parser.parse_args()
    passages = read_corpus(arguments.folder).passages
    texts = passages["text"][: arguments.passages].tolist()
    measures = {
        "speed": partial(speed, arguments.base, texts),
        "ranking": lambda: ranking(arguments.base, arguments.folder, Collection(passages)),
        "processes": partial(processes, arguments.base, texts),
    }
    for name in arguments.only or measures:
        print(f"{name}: {measures[name]()}", flush=True)


if __name__ == "__main__":
    main()
