"""Scoring a finished run on a BEIR folder's real queries, which the run itself never sees."""

import argparse
import logging
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from finetune.evaluation.metrics import per_query
from finetune.evaluation.systems import SYSTEMS, Runs
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import Collection
from searchfit.commands import COMMANDS
from searchfit.run_folder import MODEL, PAIRS, TRAINING, RunFolder
from searchfit_core.archive.loading import load_pairs
from searchfit_core.files import read_json
from searchfit_core.logs import quieten_libraries
from searchfit_core.readers.judgments import read_judgments
from searchfit_core.search_system import BASE, TUNED, SearchSystem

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


def real_scores(run: Path, beir: Path, split: str, neural_weight: float) -> pd.DataFrame:
    """nDCG@10 by query and system. "dev" means "test" in a set that has no other split."""
    qrels = next(path for name in SPLITS[split] if (path := beir / "qrels" / f"{name}.tsv").exists())
    judgments, folder = read_judgments(beir / "queries.jsonl", qrels), RunFolder(run)
    pairs = load_pairs(folder / PAIRS)
    names = {BASE: read_json(folder / TRAINING)["base"], TUNED: str(folder / MODEL)}
    models = {key: Encoder(name, folder.cache, "auto") for key, name in names.items()}
    runs = Runs.search(judgments.queries, Collection(pairs.passages, pairs.language), models)
    systems = {one.name: runs.of(one) for one in (*SYSTEMS, SearchSystem.hybrid(TUNED, neural_weight))}
    return pd.DataFrame({name: per_query(hits, judgments.qrels) for name, hits in systems.items()})
