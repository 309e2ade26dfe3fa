"""Generation and toxicity scoring beside their peers, in queries a second.

python benchmarks/speed_generation.py CORPUS.jsonl [--gpt2 FOLDER] [--only t5|gpt2|toxicity]

Both sides get the same model, prompts, lengths and sampling settings. The peers' loading is not timed.
Ours is, for generation, because it loads the model again for each shard.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification

from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.devices import resolve_device
from sqg.filters.toxicity import ToxicityCheckpoint, ToxicityScorer
from sqg.generators.gpt2 import GeneratorCheckpoint
from sqg.generators.local import LocalGenerator, prompt_for
from sqg.generators.settings import GenerateSettings
from sqg.generators.text import TextQueries

DEFAULTS = GenerateSettings()
# The sampling of OpenSearch's recipe, which both generators are timed with.
SAMPLING = {"queries_per_passage": 10, "sampling_top_k": 50, "sampling_top_p": 0.95, "query_tokens": 25}


@dataclass(frozen=True)
class Rates:
    ours: float
    peer: float
    note: str


def t5(texts: Sequence[str], generator: str = "google/flan-t5-small", passages: int = 64) -> Rates:
    return _generation(texts[:passages], GenerateSettings(generator=generator, **SAMPLING), (8, 16, 32))


def gpt2(texts: Sequence[str], generator: str | None = None, passages: int = 16) -> Rates:
    """`generator` is a folder from train-generator. Plain distilgpt2 stands in, but never stops early."""
    model = {"generator": generator or "distilbert/distilgpt2"}
    prompt = None if generator else "{passage}\nQuestion:"
    return _generation(texts[:passages], GenerateSettings(**model, prompt=prompt, **SAMPLING), (1, 2, 4))


def toxicity(texts: Sequence[str], model: str = DEFAULTS.toxicity_model, passages: int = 80) -> Rates:
    """Scores the text queries of these passages. The peer is Detoxify's way: float32, 8 at a time."""
    draw = TextQueries(Vocabulary(texts, "en"), DEFAULTS, seed=0)
    queries = [query.query for found in draw([("", text) for text in texts[:passages]]) for query in found]
    scorer, peer = ToxicityScorer(model, resolve_device("auto")), plain_scorer(model)
    for warm_up in (scorer, peer):
        warm_up(queries[:8])
    our_seconds, ours = _timed(lambda: scorer.probabilities(queries).numpy())
    peer_seconds, theirs = _timed(lambda: peer(queries))
    agree = np.mean((ours.max(1) > DEFAULTS.toxic_cutoff) == (theirs.max(1) > DEFAULTS.toxic_cutoff))
    note = f"{agree:.1%} of {len(queries)} decisions agree"
    return Rates(len(queries) / our_seconds, len(queries) / peer_seconds, note)


def plain_scorer(name: str) -> Callable[[Sequence[str]], np.ndarray]:
    checkpoint, device = ToxicityCheckpoint(name), resolve_device("auto")
    model = checkpoint.load(AutoModelForSequenceClassification).to(device)

    @torch.inference_mode()
    def score(queries: Sequence[str]) -> np.ndarray:
        batches = (
            checkpoint.tokenizer(
                list(queries[at : at + 8]), return_tensors="pt", truncation=True, padding=True
            )
            for at in range(0, len(queries), 8)
        )
        return torch.cat([model(**batch.to(device)).logits for batch in batches]).sigmoid().cpu().numpy()

    return score


def _generation(texts: Sequence[str], settings: GenerateSettings, batch_sizes: Sequence[int]) -> Rates:
    checkpoint, device = GeneratorCheckpoint(settings.generator), resolve_device("auto")
    ours = LocalGenerator(settings, 0, device)
    peer = _plain_generator(checkpoint, settings, device)
    ours(texts[:1])
    peer(texts[:1], 1)
    # Each batch size is tried on copies of one passage, so that their rates can be compared.
    middling = sorted(texts, key=len)[len(texts) // 2]
    sizes = batch_sizes if device == "cpu" else (8, 16, 32)
    best = min(sizes, key=lambda size: _timed(lambda: peer([middling] * size, size))[0] / size)
    count = len(texts) * settings.queries_per_passage
    our_seconds, peer_seconds = _timed(lambda: ours(texts))[0], _timed(lambda: peer(texts, best))[0]
    return Rates(count / our_seconds, count / peer_seconds, f"the peer's best batch is {best} passages")


def _plain_generator(checkpoint: GeneratorCheckpoint, settings: GenerateSettings, device: str) -> Callable:
    has_encoder, tokenizer = checkpoint.config.is_encoder_decoder, checkpoint.tokenizer
    model = checkpoint.load(AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM).to(device)
    prompt = prompt_for(checkpoint, settings)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def generate(texts: Sequence[str], size: int) -> None:
        prompts = sorted(prompt.encode(texts), key=len)
        for at in range(0, len(prompts), size):
            batch = tokenizer.pad(
                {"input_ids": prompts[at : at + size]},
                padding_side="right" if has_encoder else "left",
                return_tensors="pt",
            )
            output = model.generate(
                **batch.to(device),
                do_sample=True,
                num_return_sequences=settings.queries_per_passage,
                top_k=settings.sampling_top_k,
                top_p=settings.sampling_top_p,
                max_new_tokens=settings.query_tokens,
                pad_token_id=tokenizer.pad_token_id,
            )
            tokenizer.batch_decode(output[:, -settings.query_tokens :])

    return generate


def _timed(work: Callable) -> tuple:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="JSON Lines with a text field")
    parser.add_argument("--gpt2", help="a folder from train-generator")
    parser.add_argument("--only", choices=["t5", "gpt2", "toxicity"])
    arguments = parser.parse_args()
    texts = [text for text in pd.read_json(arguments.corpus, lines=True)["text"] if text]
    stages = {"t5": t5, "gpt2": lambda texts: gpt2(texts, arguments.gpt2), "toxicity": toxicity}
    for name in [arguments.only] if arguments.only else stages:
        rates = stages[name](texts)
        print(
            f"{name}: {rates.ours:.1f} against {rates.peer:.1f}, {rates.ours / rates.peer:.1f}x; {rates.note}"
        )


if __name__ == "__main__":
    main()
