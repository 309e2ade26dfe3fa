"""Our settings in the trainer's terms."""

import logging
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformerTrainingArguments

from finetune.encoder.settings import EncoderSettings

logger = logging.getLogger(__name__)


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
    """A fraction rounds down: the first step of a warm-up learns nothing, and a tiny run has few."""
    steps = int(warmup if warmup >= 1 else warmup * total)
    if steps >= total:
        logger.warning(
            "The run has %d steps and --warmup asks for %d, so it never reaches its learning rate.",
            total,
            steps,
        )
    return steps
