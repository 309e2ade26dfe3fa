"""Work that several processes share.

One process leads: it reads, decides and writes. It hands the others each job that they must all run, so
the machines need no shared disk.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from searchfit_core.errors import SearchfitError

R = TypeVar("R")

# The others wait this long for their next job.
PATIENCE = timedelta(hours=24)


def launched() -> bool:
    """Whether torchrun or `accelerate launch` started this process as one of several."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ


def lead(work: Callable[[], R]) -> R | None:
    """Do `work` in the first process. The others run the jobs that it shares, and return None."""
    if not launched():
        return work()
    if os.environ["RANK"] != "0":
        while job := _broadcast(None):
            job()
        return None
    _broadcast(dict)  # An empty job, so that all join now and none times out waiting for the first real one.
    result = work()
    _broadcast(None)
    return result


def together(job: partial[R], count: int, device: str) -> R:
    """Run `job` in every process, starting `count` if no launcher has, and give the first one's result."""
    if launched():
        return _broadcast(job)()
    return _launch(job, count, device) if count > 1 else job()


def _broadcast(job: Any) -> Any:
    import torch
    from accelerate import PartialState
    from accelerate.utils import broadcast_object_list

    PartialState(cpu=not torch.cuda.is_available(), timeout=PATIENCE)
    return broadcast_object_list([job])[0]


def _launch(job: partial[R], count: int, device: str) -> R:
    """The job travels in a private file, not by fork, so that a notebook which holds a GPU can launch it."""
    import torch

    if device != "cpu" and torch.cuda.device_count() < count:
        raise SearchfitError(
            f"--num-gpus is {count}, and torch finds {torch.cuda.device_count()}. "
            "Lower it, or add --device cpu for that many CPU processes."
        )
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job").write_bytes(pickle.dumps(job))
        launcher = [
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr=127.0.0.1",
            f"--nproc-per-node={count}",
        ]
        worker = ["-m", "searchfit_core.worker", folder]
        status = subprocess.run(
            [sys.executable, "-P", *launcher, *worker], env=os.environ | hidden
        ).returncode
        if (failure := Path(folder, "failure")).exists():
            raise SearchfitError(failure.read_text(encoding="utf-8"))
        if status:
            raise SearchfitError(
                "One of the processes failed, as shown above. Run the command again to resume."
            )
        return pickle.loads(Path(folder, "result").read_bytes())
