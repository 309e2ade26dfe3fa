"""Trainer callbacks: progress, curves for a tracker, and checkpoints that survive a kill or a full disk."""

import hashlib
import logging
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import get_rank, get_world_size
from transformers import TrainerCallback
from transformers.integrations import TensorBoardCallback, WandbCallback

from finetune.encoder.settings import INCIDENTAL, EncoderSettings
from searchfit_core.errors import SearchfitError, first_line, import_extra
from searchfit_core.files import check_json_files, fingerprint, read_json, write_json
from searchfit_core.processes import gather
from searchfit_core.progress import Advance

logger = logging.getLogger(__name__)

LATEST = "latest.json"


class ProgressCallback(TrainerCallback):
    """Advances the progress display, and stops a run whose loss is no longer a number."""

    def __init__(self, advance: Advance) -> None:
        self.advance = advance

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step:
            logger.info("Resuming training at step %d of %d", state.global_step, state.max_steps)
            self.advance(state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance(1)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            raise SearchfitError(
                f"The loss became {logs['loss']} at step {state.global_step}. "
                "Lower --learning-rate or --scale."
            )


@contextmanager
def tracking(tracker: str, folder: Path) -> Iterator[list[TrainerCallback]]:
    """The trainer's own callback for the tracker, with its files kept in `folder`."""
    if tracker == "none" or get_rank() != 0:
        yield []
    elif tracker == "tensorboard":
        logger.info("To see the curves: tensorboard --logdir %s", folder.parent)
        with import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter(folder) as writer:
            yield [TensorBoardCallback(writer)]
    else:
        wandb = import_extra("wandb", "wandb")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            run = wandb.init(dir=folder)
        except wandb.Error as error:
            raise SearchfitError(
                f"Weights & Biases did not start: {first_line(error)} "
                "Run `wandb login`, set WANDB_MODE=offline, or choose another --tracker."
            ) from error
        with run:
            yield [WandbCallback()]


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


class CheckpointCallback(TrainerCallback):
    """Saves on a timer, and removes a checkpoint only once the next is complete."""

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
