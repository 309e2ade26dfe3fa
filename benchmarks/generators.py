"""Generators side by side: how fast each writes questions, and how good a model they give.

    python benchmarks/generators.py BEIR_FOLDER --generators NAME... [--only speed|quality]

All else is `quick`. "text" is no generator at all. Quality is nDCG@10 on development queries.
"""

import time
from pathlib import Path

from scoring import beside, judgments_of, parser, real_scores

import searchfit
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.devices import resolve_device
from sqg.generation.models import load_generator
from sqg.generators.settings import GenerateSettings

TIMED_PASSAGES = 32


def speed(name: str, beir: Path) -> str:
    texts = read_corpus(beir).passages["text"].sample(TIMED_PASSAGES, random_state=0).tolist()
    write = load_generator(GenerateSettings(generator=name), 0, resolve_device("auto"))
    if write is None:
        return "no model"
    started = time.perf_counter()
    count = sum(map(len, write(texts)))
    return f"{count / (time.perf_counter() - started):.1f} questions a second"


def quality(name: str, beir: Path, out: Path) -> str:
    folder = beside(out / beir.name, Path(name).name)
    generated = searchfit.generate(beir, folder, generator=name)
    searchfit.train(generated, folder)
    judgments, unseen = judgments_of(beir, "dev")
    scores = real_scores(folder, judgments).drop(unseen).mean()
    kept = generated.kept.get("question", 0)
    return f"{kept} questions kept; tuned {scores['tuned']:.3f}, base {scores['base']:.3f}"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--generators", nargs="+", required=True)
    options.add_argument("--only", choices=["speed", "quality"])
    arguments = options.parse_args()
    for beir in arguments.folders:
        for name in arguments.generators:
            if arguments.only != "quality":
                print(f"{beir.name}, {name}: {speed(name, beir)}", flush=True)
            if arguments.only != "speed":
                print(f"{beir.name}, {name}: {quality(name, beir, arguments.out)}", flush=True)


if __name__ == "__main__":
    main()
