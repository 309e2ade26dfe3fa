"""One training run, whatever the loss: set up, resume, train, keep the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator
from transformers import PrinterCallback

from finetune.encoder.reporting import Watch, tracking
from finetune.encoder.resuming import Checkpointing, latest_checkpoint, run_key
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.trainer import Trainer, arguments, warmup_steps
from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress
from searchfit_core.settings import ComputeSettings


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
    choosing = {}
    if evaluator:
        choosing = {
            "eval_strategy": "epoch",
            "load_best_model_at_end": True,
            "metric_for_best_model": evaluator.primary_metric,
        }
    args = arguments(settings, model.device, work, seed=compute.seed, **choosing)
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
    trainer.add_callback(Checkpointing(settings.checkpoint_seconds, trainer.steps_per_epoch))
    if trainer.args.device.type == "cuda":
        torch.cuda.set_device(trainer.args.device)
    try:
        with progress("Training the encoder", total) as advance:
            trainer.add_callback(Watch(advance))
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
