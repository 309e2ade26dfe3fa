"""One run of the sentence-transformers trainer, with any loss that encodes its own batch."""

import logging
import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.base.evaluation import BaseEvaluator
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import PrinterCallback

from finetune.encoder.callbacks import (
    CheckpointCallback,
    ProgressCallback,
    latest_checkpoint,
    run_key,
    tracking,
)
from finetune.encoder.settings import EncoderSettings
from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.processes import launched, summed
from searchfit_core.progress import progress
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)

WEIGHTS = "weights.safetensors"
FITTED_WARMUP = 0.1


class Trainer(SentenceTransformerTrainer):
    """Hands every process the same whole batch of examples, and checkpoints bare weights."""

    def __init__(self, examples: Sequence[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.examples = examples
        self.steps_per_epoch = math.ceil(len(examples) / (self.args.train_batch_size * self.args.world_size))

    def get_train_dataloader(self) -> DataLoader:
        return DataLoader(self.examples, batch_sampler=_Batches(self), collate_fn=lambda rows: {"rows": rows})

    def collect_features(self, inputs: dict[str, Any]) -> tuple[list[Any], None]:
        return inputs["rows"], None

    def training_step(self, model: nn.Module, *args: Any, **kwargs: Any) -> Tensor:
        loss = super().training_step(model, *args, **kwargs)
        # The loss calls the bare model, as often as its share needs, so DDP's own exchange never runs.
        if launched():
            gradients = [weights.grad for weights in self.model.parameters() if weights.grad is not None]
            total = summed(torch.cat([gradient.flatten() for gradient in gradients]))
            for gradient, part in zip(gradients, total.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(part.view_as(gradient))
        return loss

    def add_model_card_callback(self, default_args_dict: dict[str, Any]) -> None:
        """The stock card quotes training texts, which may be private. searchfit writes its own."""

    def _save_checkpoint(self, model: nn.Module, trial: None) -> None:
        # After the last step there is nothing for an optimiser to resume.
        self.args.save_only_model = self.state.global_step >= self.state.max_steps
        try:
            super()._save_checkpoint(model, trial)
        except (OSError, RuntimeError, SafetensorError) as error:
            folder = Path(self.args.output_dir)
            shutil.rmtree(folder / f"checkpoint-{self.state.global_step}", ignore_errors=True)
            raise SearchfitError(
                f"Cannot write a checkpoint in {folder}: {first_line(error)}. "
                "If the disk is full, free some space. The same command resumes from the last checkpoint."
            ) from error

    def _save(self, output_dir: str, state_dict: None = None) -> None:
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        save_model(self.model, str(Path(output_dir) / WEIGHTS))

    def _load_from_checkpoint(self, checkpoint_path: str) -> None:
        load_model(self.model, Path(checkpoint_path) / WEIGHTS)


class _Batches:
    """An epoch's examples in a seeded order, in batches of even size so that the last is not tiny."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __len__(self) -> int:
        return self.trainer.steps_per_epoch

    def __iter__(self) -> Iterator[list[int]]:
        epoch = self.trainer.state.global_step // len(self)
        order = np.random.default_rng([self.trainer.args.seed, epoch]).permutation(len(self.trainer.examples))
        return (batch.tolist() for batch in np.array_split(order, len(self)))


class Arguments(SentenceTransformerTrainingArguments):
    """Keeps a single process on the device that was asked for, where the trainer would take every GPU."""

    chosen_device: str | None = None

    @property
    def device(self) -> torch.device:
        default = super().device
        return torch.device(self.chosen_device) if self.chosen_device else default

    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)


def arguments(settings: EncoderSettings, device: torch.device, folder: Path, **more: Any) -> Arguments:
    """AdamW on a linear schedule, in half precision on CUDA. This joins the process group, if any."""
    cuda = device.type == "cuda"
    bf16 = cuda and torch.cuda.is_bf16_supported(including_emulation=False)
    args = Arguments(
        output_dir=str(folder),
        num_train_epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        per_device_train_batch_size=settings.batch_size,
        use_cpu=device.type == "cpu",
        bf16=bf16,
        fp16=cuda and not bf16,
        logging_steps=1,
        logging_nan_inf_filter=False,
        save_strategy="epoch",
        disable_tqdm=True,
        dataloader_drop_last=True,  # Only quiets a warning: our own loader drops nothing.
        report_to="none",
        **more,
    )
    if args.world_size == 1:
        args.chosen_device = str(device)
    return args


def warmup_steps(warmup: float, total: int) -> int:
    """The number of warm-up steps. A fraction rounds down, since the first such step learns nothing."""
    steps = int(warmup if warmup >= 1 else warmup * total)
    if steps >= total:
        shorter = int(FITTED_WARMUP * total)
        logger.warning(
            "The run has %d steps and would never end a --warmup of %d, so it warms up for %d.",
            *(total, steps, shorter),
        )
        return shorter
    return steps


@dataclass(frozen=True)
class History:
    """The loss at each step and, with an evaluator, its metrics before training and after each epoch."""

    losses: list[float]
    metrics: list[dict[str, float]]
    best_epoch: int


def train(
    model: SentenceTransformer,
    examples: Sequence[Any],
    loss: torch.nn.Module,
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
    evaluator: BaseEvaluator | None = None,
) -> History:
    """Train `model` in place. With an evaluator, it ends with the weights of its best epoch.

    The evaluator's `repr` must tell its data from any other, since it is part of the checkpoints' key.
    """
    if compute.device != "auto":
        model.to(compute.device)
    validation = {}
    if evaluator:
        validation = {
            "eval_strategy": "epoch",
            "load_best_model_at_end": True,
            "metric_for_best_model": evaluator.primary_metric,
        }
    args = arguments(settings, model.device, work, seed=compute.seed, **validation)
    key = run_key(model, examples, settings, compute.seed, repr(evaluator))
    args.output_dir = str(work / "checkpoints" / key)
    resume = latest_checkpoint(Path(args.output_dir))
    args.eval_on_start = bool(evaluator) and not resume

    with tracking(settings.tracker, work / "curves" / key) as callbacks:
        trainer = Trainer(
            examples, model=model, args=args, loss=loss, evaluator=evaluator, callbacks=callbacks
        )
        _run(trainer, settings, resume)
    return _history(trainer)


def _run(trainer: Trainer, settings: EncoderSettings, resume: str | None) -> None:
    total = trainer.steps_per_epoch * trainer.args.num_train_epochs
    trainer.args.warmup_steps = warmup_steps(settings.warmup, total)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(CheckpointCallback(settings.checkpoint_seconds, trainer.steps_per_epoch))
    if trainer.args.device.type == "cuda":
        torch.cuda.set_device(trainer.args.device)
    try:
        with progress("Training the encoder", total) as advance:
            trainer.add_callback(ProgressCallback(advance))
            trainer.train(resume_from_checkpoint=resume)
    except torch.OutOfMemoryError as error:
        raise SearchfitError(
            "The device ran out of memory. Set a small --mini-batch-size, such as 8: the result is the "
            "same, and training resumes from its last checkpoint."
        ) from error
    finally:
        # Takes off the half-precision wrapper that Accelerate put on the model's forward.
        trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)


def _history(trainer: Trainer) -> History:
    log, state = trainer.state.log_history, trainer.state
    timings = ("eval_runtime", "eval_samples_per_second", "eval_steps_per_second", "eval_model_preparation")
    metrics = [
        {
            name.removeprefix("eval_"): value
            for name, value in entry.items()
            if name.startswith("eval_") and not name.startswith(timings)
        }
        for entry in log
        if "eval_runtime" in entry
    ]
    best_epoch = (state.best_global_step or state.global_step) // trainer.steps_per_epoch
    return History([entry["loss"] for entry in log if "loss" in entry], metrics, best_epoch)
