"""Sharing shards among the processes that Accelerate or torchrun started.

The first rank hands out the work and receives the results, so the machines need no shared disk.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object

from searchfit_core.models.devices import resolve_device

# The other ranks wait while the first reads its cache and draws text queries for a whole corpus.
PATIENCE = timedelta(hours=6)


class Ranks:
    """This process's place among its peers, and the device that it should use."""

    def __init__(self, device: str) -> None:
        self.device, self.index, self.count = resolve_device(device), 0, 1
        # PartialState is global and fixes the device for later stages, so a lone process leaves it alone.
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            on_gpu = self.device.startswith("cuda")
            state = PartialState(cpu=not on_gpu, timeout=PATIENCE)
            self.device = str(state.device) if on_gpu else "cpu"
            self.index, self.count = state.process_index, state.num_processes

    def map(self, job: Callable[[Any], Any], shards: Sequence[Any]) -> Iterator[Any]:
        """On the first rank: yield `job` of each shard in order, while every other rank is in `serve`."""
        if self.count == 1:
            yield from map(job, shards)
            return
        for start in range(0, len(shards), self.count):
            yield from self._round(job, shards[start : start + self.count])
        self._round(job, [])

    def serve(self, job: Callable[[Any], Any]) -> None:
        """On the other ranks: do this rank's share of one `map`."""
        while self._round(job, []):
            pass

    def _round(self, job: Callable[[Any], Any], shards: Sequence[Any]) -> list[Any]:
        (shards,) = broadcast_object_list([shards])
        return gather_object([job(shard) for shard in shards[self.index : self.index + 1]])
