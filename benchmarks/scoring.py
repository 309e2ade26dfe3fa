"""Scoring a finished run on a BEIR folder's real queries, which the run itself never sees."""

import argparse
import logging
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from finetune.training.record import Training
from searchfit.commands import COMMANDS
from searchfit.evaluation.bench import Bench
from searchfit.run_folder import PAIRS, TRAINING, RunFolder
from searchfit.stages.systems import current_report, models_of, recommended_system
from searchfit_core.archive.loading import load_pairs
from searchfit_core.files import read_json
from searchfit_core.logs import quieten_libraries
from searchfit_core.readers.judgments import Judgments, read_judgments
from searchfit_core.search.system import SearchSystem

SPLITS = {"test": ("test",), "dev": ("dev", "train", "test")}


def parser(description: str | None) -> argparse.ArgumentParser:
    quieten_libraries(logging.StreamHandler(), logging.INFO)
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    made.add_argument("folders", type=Path, nargs="+", help="BEIR folders")
    made.add_argument("--out", type=Path, default=Path("runs"), help="keeps queries and vectors between runs")
    made.add_argument("--set", action="append", default=[], help="a setting as TOML, such as 'seed=1'")
    return made


def settings_for(command: str, arguments: argparse.Namespace) -> dict[str, Any]:
    given = tomllib.loads("\n".join(arguments.set))
    return {name: value for name, value in given.items() if name in COMMANDS[command].fields()}


def beside(run: Path, name: str) -> Path:
    """Another run folder, which shares the stored queries and vectors of `run`."""
    folder = run.with_name(f"{run.name}-{name}")
    if not folder.exists():
        RunFolder(run).cache.mkdir(parents=True, exist_ok=True)
        folder.mkdir()
        RunFolder(folder).cache.symlink_to(RunFolder(run).cache.resolve())
    return folder


def judgments_of(beir: Path, split: str) -> tuple[Judgments, list[str]]:
    """A split's judgments, and the ids of those among its queries that took no part in development.

    A set with test queries alone is developed on every second one, starting with the first.
    """
    qrels = next(path for name in SPLITS[split] if (path := beir / "qrels" / f"{name}.tsv").exists())
    judgments = read_judgments(beir / "queries.jsonl", qrels)
    if len(list(qrels.parent.glob("*.tsv"))) > 1:
        return judgments, list(judgments.queries) * (split == "test")
    ids = pd.read_json(beir / "queries.jsonl", lines=True, dtype=str)["_id"]
    return judgments, [key for key in ids[1::2] if key in judgments.queries]


def bench_of(run: Path) -> Bench:
    folder = RunFolder(run)
    training = Training.from_json(read_json(folder / TRAINING))
    return Bench(load_pairs(folder / PAIRS), training, models_of(folder), folder.cache, "auto")


def real_scores(run: Path, judgments: Judgments) -> pd.DataFrame:
    """nDCG@10 by query and system, for the report's systems with no floor, and for `recommended` with it."""
    report, bench = current_report(RunFolder(run)), replace(bench_of(run), real=[judgments])
    systems = [SearchSystem(*named) for named in report.get("weights", {}).items()]
    trial = bench.trial("", judgments)
    scores = trial.scores(systems or bench.candidates.values())
    if not report:
        return scores
    system = recommended_system(report)
    floor = report["floors"].get(system.model, {}).get("cosine")
    floored = replace(trial, floors={str(system.model): floor})
    return scores.assign(recommended=floored.score(system), unfloored=trial.score(system))
