"""Checkpoints that a kill or a full disk cannot spoil."""

import hashlib
import logging
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import get_world_size
from transformers import TrainerCallback

from finetune.encoder.settings import INCIDENTAL, EncoderSettings
from searchfit_core.files import check_json_files, fingerprint, read_json, write_json
from searchfit_core.processes import gather

logger = logging.getLogger(__name__)

LATEST = "latest.json"


def run_key(
    model: SentenceTransformer, examples: Sequence[Any], settings: EncoderSettings, *more: Any
) -> str:
    """A name for everything that decides the result of a run."""
    digest = hashlib.sha256()
    for name, tensor in model.state_dict().items():
        # Nothing reads BERT's pooler, and a checkpoint that lacks one gets a random one at each load.
        if ".pooler." not in name:
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy())
    for example in examples:
        digest.update(ascii(example).encode())
    return fingerprint(
        digest.hexdigest(),
        [repr(module) for module in list(model)[1:]],
        [model.prompts, model.similarity_fn_name, model.max_seq_length],
        settings.model_dump(exclude=INCIDENTAL),
        get_world_size(),
        more,
    )


def latest_checkpoint(folder: Path) -> str | None:
    """The newest whole checkpoint, provided that every process can read it."""
    name = str(read_json(folder / LATEST)) if (folder / LATEST).exists() else None
    if name and not (folder / name).is_dir():
        name = None
    if name:
        check_json_files(folder / name)
    if len(set(gather(name))) > 1:
        logger.warning("Training starts afresh: to resume, every machine must see the same run folder.")
        return None
    return str(folder / name) if name else None


class Checkpointing(TrainerCallback):
    """Saves on a timer, and lets go of a checkpoint only once the next is whole."""

    def __init__(self, seconds: float, steps_per_epoch: int) -> None:
        self.seconds = seconds
        self.steps_per_epoch = steps_per_epoch
        self.saved_at = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        due = gather(time.monotonic() - self.saved_at >= self.seconds)[0]
        # An epoch's last step is saved by the trainer itself, after the evaluation that belongs to it.
        if due and state.global_step % self.steps_per_epoch:
            control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        gather("written")
        if state.is_world_process_zero:
            folder, name = Path(args.output_dir), f"checkpoint-{state.global_step}"
            write_json(folder / LATEST, name)
            for old in folder.glob("checkpoint-*"):
                if old.name not in (name, f"checkpoint-{state.best_global_step}"):
                    shutil.rmtree(old)
        self.saved_at = time.monotonic()
