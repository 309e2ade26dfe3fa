import pytest

from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import TrainingJob
from finetune.training import train as stage
from finetune.training.base_model import load_base
from finetune.training.data import TrainingSet
from finetune.training.settings import RecipeSettings
from searchfit_core.settings import ComputeSettings
from tests import tiny

CPU = ComputeSettings(device="cpu")


@pytest.fixture
def train(tiny_encoder, tmp_path):
    def train(pairs=None, real=None, encoder=None, name="model", log=(), **recipe):
        recipe = RecipeSettings(**{"base": str(tiny_encoder), "head_steps": 10} | recipe)
        job = TrainingJob(load_base(recipe.base, tmp_path / "cache", CPU), CPU, tmp_path / "work")
        data = TrainingSet(pairs or tiny.pairs(), real, log=log)
        return stage.Recipe(job, data, recipe, EncoderSettings(**encoder or {})).train(tmp_path / name)

    return train


@pytest.fixture
def trained_on(monkeypatch):
    """The queries and passages that reach the head's training."""
    seen, fit = {}, stage.fit_head

    def recording(encoder, passages, queries, *rest, **settings):
        seen.update(passages=passages, queries=queries)
        return fit(encoder, passages, queries, *rest, **settings)

    monkeypatch.setattr(stage, "fit_head", recording)
    return seen
