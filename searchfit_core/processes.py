"""Work that several processes share, through Accelerate.

One process leads: it reads, decides and writes. It hands the others each job that they must all run, so
the machines need no shared disk.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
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


def process_count() -> int:
    return int(os.environ["WORLD_SIZE"]) if launched() else 1


def rank() -> int:
    return int(os.environ["RANK"]) if launched() else 0


def lead(work: Callable[[], R], device: str = "auto") -> R | None:
    """Do `work` in the first process. The others run the jobs that it shares, and return None."""
    if not launched():
        return work()
    _state(device)
    if rank():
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
        return everywhere(job)
    return _launch(job, count, device) if count > 1 else job()


def everywhere(job: partial[R], **own: Any) -> R:
    """In the first process: run `job` in all of them. Only this one's call gets the arguments `own`."""
    return _broadcast(job)(**own)


def share_out(job: Callable[[Any], R], shards: Sequence[Any]) -> Iterator[R]:
    """In the first process: yield `job` of each shard in order, while every other process is in `serve`."""
    count = process_count()
    for start in range(0, len(shards), count):
        yield from _round(job, shards[start : start + count])
    _round(job, [])


def serve(job: Callable[[Any], Any]) -> None:
    """In the other processes: do this one's share of one `share_out`."""
    while _round(job, []):
        pass


def gather(value: R) -> list[R]:
    """Each process's `value`, in rank order. It also waits for all of them."""
    return _operations().gather_object([value]) if launched() else [value]


def summed(tensor: R) -> R:
    """The sum of every process's tensor."""
    return _operations().reduce(tensor, "sum")


def own_device(device: str) -> str:
    """Each of several processes has a GPU of its own."""
    return str(_state().device) if launched() and device.startswith("cuda") else device


def _round(job: Callable[[Any], R], shards: Sequence[Any]) -> list[R]:
    own = [job(shard) for shard in _broadcast(shards)[rank() : rank() + 1]]
    return [result for results in gather(own) for result in results]


def _broadcast(value: Any) -> Any:
    return _operations().broadcast_object_list([value])[0] if launched() else value


def _state(device: str = "auto") -> Any:
    """Joins the others. It is global and fixes the device for later stages, so a lone process avoids it.

    The first call's device chooses the backend, since NCCL carries only tensors that are on a GPU.
    """
    from accelerate import PartialState

    from searchfit_core.devices import resolve_device

    return PartialState(cpu=not resolve_device(device).startswith("cuda"), timeout=PATIENCE)


def _operations() -> Any:
    from accelerate.utils import operations

    _state()
    return operations


def _launch(job: partial[R], count: int, device: str) -> R:
    """The job travels in a private file, not by fork, so that a notebook which holds a GPU can launch it."""
    import torch

    if device != "cpu" and torch.cuda.device_count() < count:
        raise SearchfitError(
            f"--num-gpus is {count}, and torch finds {torch.cuda.device_count()}. "
            "Lower it, or add --device cpu for that many CPU processes."
        )
    # Without the safe path, a user's finetune.py in the working folder would hide our package.
    environment = {"TORCH_CPP_LOG_LEVEL": "ERROR"} | os.environ | {"PYTHONSAFEPATH": "1"}
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job").write_bytes(pickle.dumps(job))
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        workers = [f"--nproc-per-node={count}", "-m", "searchfit_core.worker", folder]
        status = subprocess.run([*launcher, *workers], env=environment).returncode
        if (failure := Path(folder, "failure")).exists():
            raise SearchfitError(failure.read_text(encoding="utf-8"))
        if status:
            raise SearchfitError(
                "One of the processes failed, as shown above. Run the command again to resume."
            )
        return pickle.loads(Path(folder, "result").read_bytes())
