"""Kill each stage at random moments, run it again, and compare with a run that was left alone.

    python benchmarks/kills.py [--trials 5] [--seed 0]

The models are tiny, and each process is forked with its libraries loaded, so that the kills land in the
work and not in start-up. It exits with 1 if any result differs.
"""

import argparse
import multiprocessing
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import searchfit
from searchfit.run_folder import EXPORT, MODEL, PAIRS, REPORT
from searchfit_core.archive.loading import load_pairs
from searchfit_core.files import STAGING_PREFIX, content_hash, read_json, table_hash

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests import tiny, tiny_generators

STAGES = ("generate", "train", "evaluate", "export")
LOADED = [
    "sqg.generation.generate",
    "finetune.training.train",
    "searchfit.report.page",
    "deploy.export.exporter",
]
CONTEXT = multiprocessing.get_context("forkserver")


def tiny_settings(home: Path) -> dict[str, dict[str, Any]]:
    """Small shards and a checkpoint at every step, so that a kill finds work half done."""
    models = {
        "generator": tiny_generators.save_gpt2(home / "generator"),
        "toxicity_model": tiny_generators.save_classifier(home / "toxicity"),
    }
    return {
        "generate": models | {"shard_size": 8, "query_tokens": 4, "toxic_cutoff": 1},
        "train": {"base": str(tiny.save_encoder(home / "base")), "checkpoint_seconds": 0, "head_steps": 10},
        "evaluate": {"judge": str(tiny.save_reranker(home / "judge"))},
        "export": {},
    }


def run_stage(stage: str, run: Path, settings: dict[str, Any]) -> None:
    sources = {"generate": [tiny.documents(192)], "train": [run / PAIRS]}
    getattr(searchfit, stage)(*sources.get(stage, []), run, **settings)


def exit_code(stage: str, run: Path, settings: dict[str, Any], kill_after: float | None = None) -> int | None:
    process = CONTEXT.Process(target=run_stage, args=(stage, run, settings))
    process.start()
    process.join(kill_after)
    process.kill()
    process.join()
    return process.exitcode


def outcome(stage: str, run: Path) -> Any:
    if stage == "generate":
        return table_hash(load_pairs(run / PAIRS).queries)
    if stage == "evaluate":
        return read_json(run / REPORT)
    return content_hash(run / (MODEL if stage == "train" else EXPORT))


def survives(stage: str, run: Path, settings: dict[str, Any], trials: int, rng: random.Random) -> bool:
    """`run` holds the earlier stages' results, and gains this one's."""
    before = shutil.copytree(run, run.with_name(f"before-{stage}"))
    started = time.perf_counter()
    if exit_code(stage, run, settings):
        raise SystemExit(f"{stage} fails with no kill.")
    seconds, expected, killed, same = time.perf_counter() - started, outcome(stage, run), 0, 0
    for _ in range(trials):
        shutil.rmtree(run)
        shutil.copytree(before, run)
        killed += bool(exit_code(stage, run, settings, rng.uniform(0, seconds)))
        finished = exit_code(stage, run, settings) == 0
        same += finished and outcome(stage, run) == expected and not any(run.rglob(f"{STAGING_PREFIX}*"))
    print(f"{stage}: {killed} of {trials} killed before the end; {same} of {trials} identical", flush=True)
    return same == trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    CONTEXT.set_forkserver_preload(LOADED)
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as scratch:
        settings, run = tiny_settings(Path(scratch)), Path(scratch, "run")
        run.mkdir()
        # The first start loads the libraries and converts the models, and must not be timed.
        exit_code("generate", Path(scratch, "first"), settings["generate"])
        results = [survives(stage, run, settings[stage], arguments.trials, rng) for stage in STAGES]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
