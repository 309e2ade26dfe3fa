"""What a run tells the outside while it trains: progress, and curves for a tracker."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sentence_transformers.util import get_rank
from transformers import TrainerCallback
from transformers.integrations import TensorBoardCallback, WandbCallback

from searchfit_core.errors import SearchfitError, first_line, import_extra
from searchfit_core.progress import Advance

logger = logging.getLogger(__name__)


class Watch(TrainerCallback):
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
