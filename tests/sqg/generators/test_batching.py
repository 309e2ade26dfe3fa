import pytest
import torch

from searchfit_core.errors import SearchfitError
from sqg.generators.engines import Sample, sample_in_batches
from sqg.generators.settings import GenerateSettings

PROMPTS = [[number] * (1 + number % 4) for number in range(30)]


def sampled(room, error, wanted=10):
    def sample(batch, count):
        if len(batch) * count > room:
            raise error
        return [[Sample(prompt)] * count for prompt in batch]

    return sample_in_batches(PROMPTS, sample, GenerateSettings(queries_per_passage=wanted), "cuda")


@pytest.mark.parametrize("room", [1, 7, 100])
@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUDA failed with error out of memory")],
)
def test_batches_shrink_until_they_fit_and_every_prompt_gets_its_samples(room, error, caplog):
    found = sampled(room, error)
    assert [[one.tokens for one in samples] for samples in found] == [[prompt] * 10 for prompt in PROMPTS]
    assert "--generation-batch-size" in caplog.text


def test_a_model_that_never_fits_is_a_message_and_other_errors_pass():
    with pytest.raises(SearchfitError, match="smaller --generator"):
        sampled(0, torch.OutOfMemoryError("CUDA out of memory."))
    with pytest.raises(RuntimeError, match="no such kernel"):
        sampled(0, RuntimeError("no such kernel"))
