"""Choosing a device. No GPU is here, so torch's answers about one are set by hand."""

import pytest
import torch

from searchfit_core import devices, processes
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import load_model


@pytest.fixture
def gpu(monkeypatch):
    def install(capability, driver_fits=True):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: driver_fits)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)

    devices._best_device.cache_clear()
    yield install
    devices._best_device.cache_clear()


@pytest.mark.parametrize(
    ("card", "cause"), [(((7, 0), True), "the GPU has 7.0"), (((8, 6), False), "driver does not run")]
)
def test_a_gpu_that_torch_cannot_use_is_passed_over_or_refused(gpu, tiny_encoder, caplog, card, cause):
    gpu(*card)
    assert devices.resolve_device("auto") == load_model(str(tiny_encoder)).device.type == "cpu"
    assert caplog.text.count(cause) == 1
    with pytest.raises(SearchfitError, match=cause):
        devices.resolve_device("cuda:0")


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (12, 1)])
def test_a_gpu_that_torch_has_kernels_for_is_used(gpu, capability):
    gpu(capability)
    assert devices.resolve_device("auto") == "cuda"


@pytest.mark.parametrize(("device", "on_cpu"), [("cpu", True), ("auto", False)])
def test_launched_processes_join_for_the_device_that_was_named(gpu, monkeypatch, device, on_cpu):
    gpu((8, 0))
    joined = []
    monkeypatch.setattr("accelerate.PartialState", lambda cpu, timeout: joined.append(cpu))
    monkeypatch.setattr(processes, "launched", lambda: True)
    monkeypatch.setattr(processes, "rank", lambda: 0)
    monkeypatch.setattr(processes, "_broadcast", lambda value: value)
    processes.lead(dict, device)
    assert joined == [on_cpu]
