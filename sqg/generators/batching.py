"""Batches of prompts of like length."""

import logging
from collections import deque
from collections.abc import Callable, Iterator

from searchfit_core.errors import SearchfitError
from sqg.generation.settings import GenerateSettings
from sqg.generators.interface import Sample

logger = logging.getLogger(__name__)

CPU_BATCH, GPU_BATCH = 48, 256

Sampler = Callable[[list[list[int]], int], list[list[Sample]]]


def sample_in_batches(
    prompts: list[list[int]],
    sample: Sampler,
    settings: GenerateSettings,
    device: str,
    spread: float = float("inf"),
) -> list[list[Sample]]:
    """Call `sample(batch, samples of each)` until every prompt has its samples, and undo the sorting.

    The lengths in a batch differ by at most `spread` tokens. If the device runs out of memory, the samples
    that are left are drawn half as many at a time.
    """
    rows = settings.generation_batch_size or (CPU_BATCH if device == "cpu" else GPU_BATCH)
    wanted = settings.queries_per_passage
    found: list[list[Sample]] = [[] for _ in prompts]
    batches = _batches([len(prompt) for prompt in prompts], max(1, rows // wanted), spread)
    waiting = deque((batch, wanted) for batch in batches)
    while waiting:
        batch, count = waiting.popleft()
        if len(batch) * count > rows:
            waiting.extendleft(reversed(_split(batch, count, rows)))
        elif (results := _if_it_fits(sample, [prompts[index] for index in batch], count)) is None:
            rows = _halved(len(batch) * count)
            waiting.appendleft((batch, count))
        else:
            for index, samples in zip(batch, results, strict=True):
                found[index] += samples
    return found


def _split(batch: list[int], count: int, rows: int) -> list[tuple[list[int], int]]:
    """Two smaller jobs: half of the prompts each, or one prompt's first `rows` samples and its others."""
    if half := len(batch) // 2:
        return [(batch[:half], count), (batch[half:], count)]
    return [(batch, rows), (batch, count - rows)]


def _if_it_fits(sample: Sampler, batch: list[list[int]], count: int) -> list[list[Sample]] | None:
    """None if memory runs out. It returns before any retry, as the error's traceback holds the tensors."""
    try:
        return sample(batch, count)
    except RuntimeError as error:  # torch's own error is one too, and CTranslate2 has no other.
        if "out of memory" not in str(error):
            raise
        return None


def _halved(rows: int) -> int:
    if rows == 1:
        raise SearchfitError(
            "The device ran out of memory while it sampled a single question. Name a smaller --generator, "
            "lower --generator-tokens, or pass --device cpu."
        )
    logger.warning(
        "The device ran out of memory, so %d questions are sampled at once. --generation-batch-size sets "
        "that from the start.",
        rows // 2,
    )
    return rows // 2


def _batches(lengths: list[int], size: int, spread: float) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if batch and (len(batch) == size or lengths[batch[0]] - lengths[index] > spread):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
