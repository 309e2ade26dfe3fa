"""Teaching a GPT-2 to write queries in OpenSearch's format."""

import logging
import math
import random
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import GPT2LMHeadModel, get_linear_schedule_with_warmup

from searchfit_core.devices import resolve_device, torch_dtype
from searchfit_core.errors import SearchfitError
from searchfit_core.files import files_in, fingerprint, read_json, refuse_foreign, write_json, written_whole
from searchfit_core.models.checkpoints import Checkpoint
from searchfit_core.pairs import Pairs
from searchfit_core.progress import progress, stage
from searchfit_core.settings import ComputeSettings
from sqg.generators.gpt2 import MARKER, PAD, PROMPT, START, add_format_tokens
from sqg.generators.prompts import PASSAGE, Prompt
from sqg.generators.settings import TEXT_KINDS, GeneratorTrainingSettings

logger = logging.getLogger(__name__)

RECORD = "searchfit-generator.json"
QUERY_TOKENS = 48
CHECKPOINT_SECONDS = 120
# The embeddings stay frozen, so each new token starts from, and keeps, the mean of some related ones.
# Each needs several: a copy of one token's embedding would be written as often as that token.
RELATED_TEXT = {START: "<|endoftext|>Text:", PAD: "padding token", MARKER: " Question:"}


class Example(NamedTuple):
    prompt: list[int]
    query: list[int]


@stage("Training the generator")
def train_generator(
    sources: Sequence[Pairs], out: Path, settings: GeneratorTrainingSettings, compute: ComputeSettings
) -> Path:
    """Train on the kept pairs, with the loss on the query alone, and write a folder for --generator."""
    refuse_foreign(out, _is_generator)
    device = resolve_device(compute.device)
    kept = pd.concat(map(_texts, sources))
    if kept.empty:
        raise SearchfitError(
            "There are no pairs to train a generator on. Give a table of queries and passages."
        )
    kept = kept.sample(min(len(kept), settings.max_pairs or len(kept)), random_state=compute.seed)
    base = Checkpoint(settings.base, "--base")
    model, tokenizer = _base_model(base)
    room = model.config.n_positions - QUERY_TOKENS - 1
    before, after = PROMPT.split(PASSAGE)
    prompts = Prompt.build(tokenizer, before, after, settings.generator_tokens, room).encode(
        kept["passage"].tolist()
    )
    queries = Prompt(tokenizer, [], [tokenizer.eos_token_id], QUERY_TOKENS).encode(kept["query"].tolist())
    examples = [Example(*pair) for pair in zip(prompts, queries, strict=True)]
    batches = _batches(examples, settings, compute.seed)
    # Beside the folder, so that an earlier generator in it stays usable until this one is whole.
    unfinished = out.resolve().parent / f".searchfit-training-{out.resolve().name}"
    checkpoint = unfinished / f"{fingerprint(base.identity, settings.learning_rate, batches)}.pt"
    losses = _fit(model.to(device), batches, settings.learning_rate, checkpoint)
    refuse_foreign(out, _is_generator)
    with written_whole(out) as draft:
        model.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        files = sorted([RECORD, *files_in(draft)])
        record = {"settings": settings.model_dump(), "pairs": len(kept), "losses": losses, "files": files}
        write_json(draft / RECORD, record)
    shutil.rmtree(unfinished, ignore_errors=True)
    logger.info("Trained on %d pairs. The loss went from %.2f to %.2f.", len(kept), losses[0], losses[-1])
    return out


def query_loss(model: Any, batch: list[Example]) -> torch.Tensor:
    """Cross-entropy of the queries' tokens. The last feed-forward layer and the logits see only those."""
    rows = [torch.tensor(prompt + query[:-1]) for prompt, query in batch]
    asked = [
        torch.arange(len(row)) >= len(example.prompt) - 1 for row, example in zip(rows, batch, strict=True)
    ]
    # Padding on the right needs no mask: no real token attends to it.
    ids = pad_sequence(rows, batch_first=True).to(model.device)
    mask, last = pad_sequence(asked, batch_first=True).to(model.device), model.transformer.h[-1].mlp
    with (
        last.register_forward_pre_hook(lambda _, given: given[0][mask]),
        last.register_forward_hook(
            lambda _, __, out: out.new_zeros(*ids.shape, out.shape[-1]).index_put([mask], out)
        ),
    ):
        logits = model.lm_head(model.transformer(ids, use_cache=False).last_hidden_state[mask])
    targets = torch.tensor([token for example in batch for token in example.query], device=model.device)
    return torch.nn.functional.cross_entropy(logits.float(), targets)


def _texts(pairs: Pairs) -> pd.DataFrame:
    """Queries that were cut from the text would teach it to copy, so they are used only if all are."""
    kept, passages = pairs.kept(), pairs.passages.set_index("id")["text"]
    if not (is_cut := kept["kind"].isin(TEXT_KINDS)).all():
        kept = kept[~is_cut]
    return pd.DataFrame({"query": kept["query"], "passage": kept["passage_id"].map(passages)})


def _is_generator(out: Path) -> bool:
    return (out / RECORD).is_file() and set(files_in(out)) <= set(read_json(out / RECORD)["files"])


def _base_model(checkpoint: Checkpoint) -> tuple[Any, Any]:
    if checkpoint.config.model_type != "gpt2":
        raise SearchfitError(
            f"'{checkpoint.name}' is not a GPT-2. Give --base one, such as distilbert/distilgpt2."
        )
    model, tokenizer = checkpoint.load(GPT2LMHeadModel), checkpoint.tokenizer
    new = [token for token in RELATED_TEXT if token not in tokenizer.get_vocab()]
    add_format_tokens(tokenizer)
    table = model.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight.requires_grad_(False)
    for token in new:
        table[tokenizer.convert_tokens_to_ids(token)] = table[tokenizer.encode(RELATED_TEXT[token])].mean(0)
    for block in model.transformer.h:
        if model.config.activation_function == "gelu_new":
            block.mlp.act = torch.nn.GELU("tanh")  # The same function, in one kernel.
    return model, tokenizer


def _batches(examples: list[Example], settings: GeneratorTrainingSettings, seed: int) -> list[list[Example]]:
    """Every epoch's batches, each of like lengths, in random order."""
    rng, size, batches = random.Random(seed), settings.batch_size, []
    for _ in range(settings.epochs):
        ordered = sorted(
            examples, key=lambda example: len(example.prompt + example.query) + rng.uniform(0, 3)
        )
        epoch = [ordered[start : start + size] for start in range(0, len(ordered), size)]
        batches += rng.sample(epoch, len(epoch))
    return batches


def _fit(model: Any, batches: list[list[Example]], learning_rate: float, checkpoint: Path) -> list[float]:
    """The model stays in eval mode: dropout costs time, and a short run does not overfit."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=learning_rate, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 20, len(batches))
    parts = {"weights": torch.nn.ParameterList(weights), "optimizer": optimizer, "schedule": schedule}
    losses = _resume(checkpoint, parts)
    if losses:
        logger.info("Resuming after step %d of %d.", len(losses), len(batches))
    device, saved_at, left = model.device.type, time.monotonic(), batches[len(losses) :]
    with progress("Training the generator", len(left)) as advance:
        for batch in left:
            with torch.autocast(device, torch.bfloat16, enabled=torch_dtype(device) == torch.bfloat16):
                loss = query_loss(model, batch)
            losses.append(round(loss.item(), 4))
            if not math.isfinite(losses[-1]):
                raise SearchfitError("The generator's loss is no longer finite. Lower --learning-rate.")
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                _save(checkpoint, parts, losses)
                saved_at = time.monotonic()
            advance(1)
    return losses


def _save(checkpoint: Path, parts: dict[str, Any], losses: list[float]) -> None:
    """No step draws a random number, so these states decide the rest of the run."""
    with written_whole(checkpoint) as draft, draft.open("wb") as file:
        torch.save({name: part.state_dict() for name, part in parts.items()} | {"losses": losses}, file)


def _resume(checkpoint: Path, parts: dict[str, Any]) -> list[float]:
    """Restore each part, and give the loss of each step that was done."""
    if not checkpoint.exists():
        return []
    try:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, UnpicklingError):
        logger.warning("The checkpoint %s is damaged, so training starts again.", checkpoint)
        return []
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return saved["losses"]
