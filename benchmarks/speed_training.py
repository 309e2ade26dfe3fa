"""Pairs a second: searchfit's trainer beside the stock one with MultipleNegativesRankingLoss.

    python benchmarks/speed_training.py CORPUS.jsonl

Both train the same model on passages from the corpus with eight queries each, cut at the same length,
32 to a batch, each with its own default dropout. The stock trainer is too slow to wait for, so it gets a
random sample of the same pairs. Times include setting up the trainer, and for searchfit its checkpoint.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from datasets import Dataset
from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from transformers import PrinterCallback

from finetune.encoder.groups import Group
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import tune_encoder
from searchfit_core.models.embedding import load_model
from searchfit_core.settings import ComputeSettings

BASE = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 32
QUERIES = 8
MAX_LENGTH = 256


def make_groups(passages: list[str], count: int) -> list[Group]:
    """Queries are runs of 4 to 14 of the passage's words: only their length bears on speed."""
    rng = random.Random(0)

    def query(words: list[str]) -> str:
        start = rng.randrange(max(1, len(words) - 14))
        return " ".join(words[start : start + rng.randint(4, 14)])

    chosen = rng.sample([text for text in passages if text.strip()], count)
    return [Group(text, tuple(query(text.split()) for _ in range(QUERIES))) for text in chosen]


def searchfit_rate(base: str, groups: list[Group], device: str, work: Path, dropout: float | None) -> float:
    model = load_model(base, device)
    settings = EncoderSettings(batch_size=BATCH, percentile=100, max_length=MAX_LENGTH, dropout=dropout)
    started = time.perf_counter()
    tune_encoder(model, groups, settings, ComputeSettings(device=device), work)
    return len(groups) * QUERIES / (time.perf_counter() - started)


def stock_rate(base: str, groups: list[Group], steps: int, device: str, work: Path) -> float:
    model = load_model(base, device)
    model.max_seq_length = min(model.max_seq_length, MAX_LENGTH)
    pairs = [{"query": query, "passage": group.passage} for group in groups for query in group.queries]
    data = Dataset.from_list(random.Random(0).sample(pairs, steps * BATCH))
    started = time.perf_counter()
    args = SentenceTransformerTrainingArguments(
        str(work),
        num_train_epochs=1,
        per_device_train_batch_size=BATCH,
        use_cpu=model.device.type == "cpu",
        bf16=model.device.type == "cuda",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = SentenceTransformerTrainer(model, args, data, loss=MultipleNegativesRankingLoss(model))
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return len(data) / (time.perf_counter() - started)


def training_rates(
    passages: list[str], base: str = BASE, device: str = "cpu", steps: int = 5, dropout: float | None = None
) -> dict[str, float]:
    """Pairs a second for `searchfit` and `peer`, over `steps` steps each, and their `ratio`."""
    groups = make_groups(passages, steps * BATCH)
    with tempfile.TemporaryDirectory() as work:
        ours = searchfit_rate(base, groups, device, Path(work), dropout)
        peer = stock_rate(base, groups, steps, device, Path(work))
    return {"searchfit": ours, "peer": peer, "ratio": ours / peer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="JSON Lines with a text field")
    parser.add_argument("--base", default=BASE)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--dropout", type=float, help="searchfit's dropout; 0.1 is what the peer uses")
    args = parser.parse_args()
    with args.corpus.open(encoding="utf-8") as lines:
        passages = [json.loads(line)["text"] for line in lines]
    print(json.dumps(training_rates(passages, args.base, args.device, args.steps, args.dropout), indent=2))


if __name__ == "__main__":
    main()
