import shutil
from contextlib import contextmanager

import pytest
import torch

from finetune.encoder import trainer
from finetune.encoder.groups import Group
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import tune_encoder
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import load_model
from searchfit_core.progress import display
from searchfit_core.settings import ComputeSettings
from tests import tiny
from tests.runtimes import models

GROUPS = [Group(d["text"], (d["title"], d["text"][:40])) for d in tiny.documents(24)]
RESUMABLE = {"epochs": 2, "batch_size": 8, "learning_rate": 1e-3, "dropout": 0.1, "checkpoint_seconds": 0}


@pytest.fixture
def tune(tiny_encoder, tmp_path):
    def run(groups=GROUPS, work="work", seed=0, model=None, **settings):
        model = model or load_model(str(tiny_encoder), "cpu")
        compute = ComputeSettings(seed=seed, device="cpu")
        return model, tune_encoder(
            model, groups, EncoderSettings(**settings), compute, tmp_path / work
        ).losses

    return run


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters())


@contextmanager
def watching(stop_at=None):
    """Collect the amounts of progress, and press Ctrl-C at the given step."""
    amounts = []

    @contextmanager
    def show(label, total):
        def advance(amount):
            amounts.append(amount)
            if sum(amounts) == stop_at:
                raise KeyboardInterrupt

        yield advance

    token = display.set(show)
    try:
        yield amounts
    finally:
        display.reset(token)


def test_training_lowers_the_loss_silently_and_puts_the_model_back(tune, tiny_encoder, capfd):
    model = load_model(str(tiny_encoder), "cpu")
    capfd.readouterr()
    _, losses = tune(model=model, epochs=6, batch_size=8, learning_rate=3e-3, max_length=32)
    assert capfd.readouterr() == ("", "")
    assert len(losses) == 18
    assert sum(losses[-3:]) < 0.7 * sum(losses[:3])
    assert model.max_seq_length == 128
    assert not model.training
    assert {m.p for m in model.modules() if isinstance(m, torch.nn.Dropout)} == {0.1}


def test_the_seed_decides_the_result(tune):
    first, again, other = (tune(work=w, seed=s, **RESUMABLE)[1] for w, s in [("a", 1), ("b", 1), ("a", 2)])
    assert first == again != other


@pytest.mark.parametrize(
    "groups",
    [
        [Group(g.passage, tuple(f"{g.queries[0]} {n}" for n in range(40))) for g in GROUPS[:5]],
        GROUPS[:2] * 20,
        [*GROUPS[:2], Group("a passage with no queries", ())],
    ],
    ids=["many queries", "duplicate passages", "less than a batch"],
)
def test_awkward_data_trains_and_ends(tune, tiny_encoder, groups):
    model, losses = tune(groups)
    assert 1 <= len(losses) <= 2
    assert not torch.equal(weights(model), weights(load_model(str(tiny_encoder), "cpu")))


def test_a_group_size_of_one_makes_batches_of_pairs(tune):
    assert len(tune(group_size=1, batch_size=8)[1]) == 48 / 8


@pytest.mark.parametrize("stop_at", [2, 4, 6])
def test_a_stopped_run_resumes_to_the_same_weights(tune, stop_at):
    whole, losses = tune(work="whole", **RESUMABLE)
    with watching(stop_at), pytest.raises(KeyboardInterrupt):
        tune(**RESUMABLE)
    with watching() as amounts:
        resumed, resumed_losses = tune(**RESUMABLE)
    assert amounts == [stop_at - 1] + [1] * (7 - stop_at)
    assert resumed_losses == losses
    assert torch.equal(weights(resumed), weights(whole))


def test_a_half_written_checkpoint_is_passed_over(tune, tmp_path):
    with watching(3), pytest.raises(KeyboardInterrupt):
        tune(**RESUMABLE)
    (whole,) = tmp_path.glob("work/checkpoints/*/checkpoint-*")
    torn = shutil.copytree(whole, whole.with_name("checkpoint-3"))
    (torn / trainer.WEIGHTS).write_bytes(b"torn")
    assert tune(**RESUMABLE)[1] == tune(work="whole", **RESUMABLE)[1]


def test_a_full_disk_loses_one_checkpoint(tune, monkeypatch):
    def save(model, path, real=trainer.save_model):
        if "checkpoint-5" in path:
            raise OSError(28, "No space left on device")
        real(model, path)

    with monkeypatch.context() as patch, pytest.raises(SearchfitError, match="No space left"):
        patch.setattr(trainer, "save_model", save)
        tune(**RESUMABLE)
    with watching() as amounts:
        tune(**RESUMABLE)
    assert amounts == [4, 1, 1]


def test_checkpoints_serve_only_the_same_data_settings_and_model(tune):
    def steps_run(**changes):
        with watching() as amounts:
            model, _ = tune(**{"batch_size": 12, **changes})
        return model, amounts.count(1)

    tuned, _ = steps_run()
    reloaded, steps = steps_run(mini_batch_size=2)
    assert steps == 0
    assert torch.equal(weights(reloaded), weights(tuned))
    for change in ({"groups": GROUPS[1:]}, {"scale": 5}, {"model": tuned}):
        assert steps_run(**change)[1] == 2


def test_curves_reach_tensorboard(tune, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    _, losses = tune(tracker="tensorboard", batch_size=8)
    (folder,) = (tmp_path / "work/curves").iterdir()
    points = events.EventAccumulator(str(folder)).Reload().Scalars("train/loss")
    assert [point.value for point in points] == pytest.approx(losses)


@pytest.mark.parametrize(
    ("groups", "settings", "message"),
    [
        ([], {}, "two different passages"),
        ([Group("One text", ("a",)), Group("one  TEXT", ("b",))], {}, "two different passages"),
        (GROUPS, {"loss": "cosine"}, "Choose from: in-batch"),
        (GROUPS, {"scale": 1e39}, "--scale"),
    ],
)
def test_what_cannot_train_is_refused(tune, groups, settings, message):
    with pytest.raises(SearchfitError, match=message):
        tune(groups, **settings)


def test_only_the_top_layers_change_and_all_can_train_again(tune, tmp_path):
    model = load_model(models.save(tmp_path / "deep", "modernbert", layers=3), "cpu")
    before = {name: one.detach().clone() for name, one in model[0].model.named_parameters()}
    tune(model=model, layer_share=0.33, learning_rate=1e-3)
    changed = [name for name, one in model[0].model.named_parameters() if not one.equal(before[name])]
    assert changed
    assert all(name.startswith("layers.2.") for name in changed)
    assert all(one.requires_grad for one in model.parameters())


def test_a_warm_up_that_would_outlast_the_run_is_fitted_to_it(caplog):
    assert (trainer.warmup_steps(10_000, 20_000), caplog.text) == (10_000, "")
    assert trainer.warmup_steps(10_000, 450) == 45
    assert "warms up for 45" in caplog.text
