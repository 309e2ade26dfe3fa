"""Scoring a finished run on a BEIR folder's real queries, which the run itself never sees."""

import argparse
import logging
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from finetune.training.record import Training
from searchfit.commands import COMMANDS
from searchfit.evaluation.query_sets import REAL, QuerySet
from searchfit.evaluation.scoring import Testbed
from searchfit.run_folder import PAIRS, TRAINING, RunFolder
from searchfit_core.archive.loading import load_pairs
from searchfit_core.logs import quieten_libraries
from searchfit_core.migrations import read_stored
from searchfit_core.readers.judgments import Judgments, read_judgments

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

    A set with test queries alone is developed on every second one, starting with the first. StackFAQ,
    whose ids are THREAD-N, is split by thread.
    """
    qrels = next(path for name in SPLITS[split] if (path := beir / "qrels" / f"{name}.tsv").exists())
    judgments = read_judgments(beir / "queries.jsonl", qrels)
    if len(list(qrels.parent.glob("*.tsv"))) > 1:
        return judgments, list(judgments.queries) * (split == "test")
    ids = pd.read_json(beir / "queries.jsonl", lines=True, dtype=str)["_id"]
    needs = (ids.str.rpartition("-")[0] if beir.name == "stackfaq" else ids).factorize()[0]
    return judgments, [key for key in ids[needs % 2 == 1] if key in judgments.queries]


def bed_of(run: Path) -> Testbed:
    folder = RunFolder(run)
    training, load = read_stored(folder / TRAINING, Training), partial(folder.encoder, device="auto")
    return Testbed(load_pairs(folder / PAIRS), training, load, folder.cache)


def query_set(judgments: Judgments) -> QuerySet:
    return QuerySet(REAL, judgments.queries, judgments.qrels, real_grades=True)


def real_scores(run: Path, judgments: Judgments) -> pd.DataFrame:
    """nDCG@10 by query and system: the candidates with no floor, and `recommended` as it is served."""
    report, asked = RunFolder(run).report(), query_set(judgments)
    trial = replace(bed_of(run), sets=[asked]).trial("", asked)
    if report:
        served = report.system()
        trial = replace(
            trial, systems={**trial.systems, "recommended": served, "unfloored": served.with_floors({})}
        )
    return trial.scores(trial.names)
