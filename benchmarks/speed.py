"""Each stage beside its peer, in turn, and whole runs beside one encode of the corpus.

    python benchmarks/speed.py BEIR_FOLDER [--gpt2 FOLDER] [--large CORPUS.jsonl] [--only NAME...]

Whole runs are the `searchfit run` command in an empty folder, start-up included, with models already
downloaded. `--large` needs 5,000 documents. Run it on a machine that is doing nothing else.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import speed_generation
from speed_training import training_rates

from finetune.training.settings import RecipeSettings
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.models.embedding import load_model
from searchfit_core.pairs import Pairs
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import BASE, Model, SearchSystem

SEARCHED_PASSAGES = 100_000
# Linux starts a child's peak memory at its parent's, and this process holds the peers' models. So a run is
# started by a small process of its own, which prints the run's peak.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def whole_run(corpus: Path, out: Path, *flags: str) -> tuple[float, float]:
    """Seconds, and peak memory in GB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "searchfit", "run", str(corpus), "--out", str(out), *flags]
    peak = int(subprocess.check_output([sys.executable, "-c", PRINT_PEAK, *command]))
    return time.perf_counter() - started, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def rates(measure: Callable[[], speed_generation.Rates]) -> str:
    found = measure()
    ratio = found.ours / found.peer
    return f"{found.ours:.1f} against {found.peer:.1f} a second: {ratio:.1f} times; {found.note}"


def training(texts: list[str]) -> str:
    return "{searchfit:.1f} against {peer:.1f} pairs a second: {ratio:.1f} times".format(
        **training_rates(texts)
    )


def quick(corpus: Path, texts: list[str], out: Path) -> str:
    model = load_model(RecipeSettings().base)
    started = time.perf_counter()
    model.encode(texts)
    encode = time.perf_counter() - started
    run, peak = whole_run(corpus, out / "quick")
    return f"a run takes {run:.0f} s and an encode {encode:.0f} s: {run / encode:.1f} times; {peak:.1f} GB"


def scaling(large: Path, out: Path) -> str:
    lines, seconds = large.read_bytes().splitlines(keepends=True), {}
    for size in (500, 5000):
        (out / f"{size}.jsonl").write_bytes(b"".join(random.Random(0).sample(lines, size)))
        seconds[size], _ = whole_run(out / f"{size}.jsonl", out / str(size))
    return f"{seconds[5000]:.0f} s against {seconds[500]:.0f} s: {seconds[5000] / seconds[500]:.1f} times"


def search(out: Path) -> str:
    """The default model's query, among stored vectors that are random: their values do not bear on speed."""
    rng, texts = np.random.default_rng(0), [f"passage {number}" for number in range(SEARCHED_PASSAGES)]
    encoder = Encoder(RecipeSettings().base, out, "cpu")
    local = LocalSearch(Collection(Pairs.of_texts(texts).passages), lambda _: encoder, store=out)
    np.save(out / f"{encoder.identity}.npy", rng.standard_normal((len(texts), 384), np.float32))
    system, queries = SearchSystem((Model(BASE),)), (f"how does yeast work {number}" for number in range(21))
    seconds = timeit.repeat(lambda: local.search(system, [next(queries)], 10), number=1, repeat=21)
    return f"{1000 * np.median(seconds):.0f} ms among {len(texts):,} passages"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--gpt2", help="a folder from train-generator")
    parser.add_argument("--large", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--out", type=Path, help="keep the runs in this new folder")
    arguments = parser.parse_args()
    texts = read_corpus(arguments.corpus).passages["text"].tolist()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        out.mkdir(exist_ok=arguments.out is None)
        stages = {
            "t5": partial(rates, partial(speed_generation.t5, texts)),
            "gpt2": partial(rates, partial(speed_generation.gpt2, texts, arguments.gpt2)),
            "toxicity": partial(rates, partial(speed_generation.toxicity, texts)),
            "training": partial(training, texts),
            "quick": partial(quick, arguments.corpus, texts, out),
            "search": partial(search, out),
        } | ({"scaling": partial(scaling, arguments.large, out)} if arguments.large else {})
        for name in arguments.only or stages:
            print(f"{name}: {stages[name]()}", flush=True)


if __name__ == "__main__":
    main()
