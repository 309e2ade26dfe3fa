"""Quality on labelled data. Each command prints JSON, and exits non-zero if it misses its target.

    python benchmarks/labels.py sts DATA        # roberta-base on Quora duplicates, judged on STS-B dev
    python benchmarks/labels.py siamese DATA    # the contrastive loss on Quora's 0/1 pairs
    python benchmarks/labels.py banking DATA    # the tuners beside embetter's
    python benchmarks/labels.py export DATA     # one model of each kind through the export's vector check

DATA holds quora/pairs.csv, stsb/{train,dev}.csv and banking77/{train,test}.csv. embetter's wheel installs
a top-level `tests` package that hides this project's, so keep it apart:

    pip install --no-deps --target build/embetter embetter
    PYTHONPATH=build/embetter python benchmarks/labels.py banking DATA
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import TrainingJob
from finetune.labels.data import draw_partners
from finetune.labels.evaluation import evaluate_on_labels
from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_labelled
from finetune.labels.train import train_on_labels
from finetune.training.base_model import load_base
from finetune.tuners.contrastive import ContrastiveTuner
from finetune.tuners.contrastive_learner import ContrastiveLearner
from finetune.tuners.feed_forward import FeedForwardTuner
from finetune.tuners.folding import fold
from finetune.tuners.sentence_encoder import SentenceEncoder
from searchfit_core.files import fingerprint, model_identity
from searchfit_core.settings import ComputeSettings

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
STS_TARGET = 0.76
EXPORT_ROWS = 200


def table(args: argparse.Namespace, name: str, most: int | None = None) -> pd.DataFrame:
    rows = pd.read_csv(args.data / name, keep_default_na=False)
    most = args.rows or most
    return rows.sample(min(most, len(rows)), random_state=args.seed) if most else rows


def duplicates(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.loc[pairs["is_duplicate"] == 1, ["question1", "question2"]]


def train_and_judge(args: argparse.Namespace, rows: pd.DataFrame, name: str, **labels: Any) -> dict[str, Any]:
    data, folder = read_labelled(rows, LabelSettings(**labels)), args.out / name
    settings = EncoderSettings(epochs=args.epochs, learning_rate=args.learning_rate, pooling=args.pooling)
    compute = ComputeSettings(device=args.device, seed=args.seed)
    model, held_out = folder / "model", folder / "held-out.json"
    job = TrainingJob(load_base(args.base, folder / "cache", compute), compute, folder / "work")
    trained = train_on_labels(job, data, settings, 0, model, held_out)
    return {
        "base": args.base,
        "loss": trained.loss,
        "split": trained.rows,
        "validation": [metrics[trained.headline] for metrics in trained.metrics],
        "best_epoch": trained.best_epoch,
        **dict(zip(("systems", "evidence"), evaluate_on_labels(model, held_out, compute), strict=True)),
    }


def sts(args: argparse.Namespace) -> dict[str, Any]:
    """Held-out Quora duplicates choose the epoch. STS-B is read only to report."""
    pairs = duplicates(table(args, "quora/pairs.csv"))
    result = train_and_judge(args, pairs, "sts", test_table=args.data / "stsb/dev.csv")
    return {**result, "met": result["systems"]["tuned"]["spearman_cosine"] >= STS_TARGET}


def siamese(args: argparse.Namespace) -> dict[str, Any]:
    result = train_and_judge(args, table(args, "quora/pairs.csv"), "siamese")
    base, tuned = result["systems"]["base"], result["systems"]["tuned"]
    metrics = ("accuracy", "f1", "f1_macro", "average_precision")
    return {**result, "met": all(tuned[name] > base[name] for name in metrics)}


def cached_vectors(args: argparse.Namespace, texts: list[str]) -> np.ndarray:
    path = args.out / f"vectors-{fingerprint(model_identity(args.base), texts)}.npy"
    if not path.exists():
        np.save(path, SentenceEncoder(args.base, args.device).transform(texts))
    return np.load(path)


def banking(args: argparse.Namespace) -> dict[str, Any]:
    """Accuracy of scikit-learn's default five-neighbour classifier, with every tuner at its defaults."""
    import embetter.finetune

    train, test = table(args, "banking77/train.csv"), table(args, "banking77/test.csv")
    known, unknown = cached_vectors(args, list(train["text"])), cached_vectors(args, list(test["text"]))
    classes = train["category"].to_numpy(dtype=str)
    partners = np.hstack(draw_partners(classes, 1, 3, np.random.default_rng(args.seed))).ravel()
    alike = (classes.repeat(4) == classes[partners]).astype(float)
    pairs = known.repeat(4, axis=0), known[partners], alike

    def accuracy(transform: Any) -> float:
        voter = KNeighborsClassifier().fit(transform(known), classes)
        return voter.score(transform(unknown), test["category"])

    scores = {}
    for ours in (FeedForwardTuner, ContrastiveTuner, ContrastiveLearner):
        data = pairs if ours is ContrastiveLearner else (known, classes)
        random.seed(args.seed)
        torch.manual_seed(args.seed)
        both = {
            "searchfit": ours(random_state=args.seed),
            "embetter": getattr(embetter.finetune, ours.__name__)(),
        }
        scores[ours.__name__] = {who: accuracy(tuner.fit(*data).transform) for who, tuner in both.items()}
    raw = accuracy(np.asarray)
    level = all(each["searchfit"] >= each["embetter"] for each in scores.values())
    return {"raw": raw, **scores, "met": level and max(each["searchfit"] for each in scores.values()) > raw}


def export(args: argparse.Namespace) -> dict[str, Any]:
    """The lowest cosine between each model's vectors and its zip's. The export raises if they differ."""
    args.epochs = args.epochs or 1
    quora, texts = (
        table(args, "quora/pairs.csv", EXPORT_ROWS),
        table(args, "banking77/train.csv", EXPORT_ROWS),
    )
    tables = {
        "pairs": duplicates(quora),
        "binary": quora,
        "scored": table(args, "stsb/train.csv", EXPORT_ROWS),
        "classes": texts,
    }
    for name, rows in tables.items():
        train_and_judge(args, rows, name, class_pairs=1)
    tuners = {
        "feed-forward": (FeedForwardTuner(n_epochs=20), texts["text"], texts["category"]),
        "contrastive": (ContrastiveTuner(), texts["text"], texts["category"]),
        "learner": (ContrastiveLearner(), quora[["question1", "question2"]], quora["is_duplicate"]),
    }
    for name, (tuner, *data) in tuners.items():
        pipeline = make_pipeline(SentenceEncoder(args.base, args.device), tuner).fit(*data)
        fold(*pipeline).save(str(args.out / name / "model"), create_model_card=False)
    cosines = {
        name: export_model(
            str(args.out / name / "model"), args.out / name / "export", ExportSettings()
        ).cosine
        for name in (*tables, *tuners)
    }
    return {"cosine": cosines, "met": min(cosines.values()) > 0.999}


def main() -> None:
    commands = {command.__name__: command for command in (sts, siamese, banking, export)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("data", type=Path)
    parser.add_argument("--base", help="a hub name or a folder (default: roberta-base for sts, else MiniLM)")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, help="keeps models, checkpoints and vectors between runs")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--pooling", choices=["mean", "cls", "both"])
    parser.add_argument("--rows", type=int, help="use a random sample of each training table")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.base = args.base or ("FacebookAI/roberta-base" if args.command == "sts" else MINILM)
    with tempfile.TemporaryDirectory() as scratch:
        args.out = args.out or Path(scratch)
        args.out.mkdir(parents=True, exist_ok=True)
        result = commands[args.command](args)
    print(json.dumps(result, indent=2))
    raise SystemExit(0 if result["met"] else "The target was missed.")


if __name__ == "__main__":
    main()
