"""train: pairs or a labelled table to model/."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from finetune.encoder.settings import EncoderSettings
from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_labelled
from finetune.training.settings import RecipeSettings
from searchfit.options import Options
from searchfit.results import Generated, Trained
from searchfit.run_folder import HELD_OUT, MODEL, PAIRS, TRAINING, RunFolder
from searchfit.settings import RunSettings
from searchfit_core.archive.loading import load_pairs
from searchfit_core.archive.storage import write_archive
from searchfit_core.files import fingerprint, model_identity, read_json, table_hash, write_json
from searchfit_core.pairs import Pairs
from searchfit_core.processes import together
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from finetune.labels.data import Labelled

logger = logging.getLogger(__name__)


def train(source: Any, folder: RunFolder, options: Options) -> Trained:
    if isinstance(source, Generated):
        source = source.path
    elif isinstance(source, Iterator):
        source = list(source)
    labelled = None if isinstance(source, Pairs) else read_labelled(source, options[LabelSettings])
    pairs = Pairs.of_texts(labelled.texts) if labelled else load_pairs(source)
    with folder.locked():
        folder.refuse_foreign([MODEL, TRAINING])
        if labelled:
            _train_labelled(labelled, pairs, folder, options)
        else:
            _train_retrieval(pairs, _is_own_archive(source, folder), folder, options)
        record = read_json(folder / TRAINING)
    return Trained(str(folder / MODEL), record["base"], record["loss"], record["examples"], record["curves"])


def _is_own_archive(source: Any, folder: RunFolder) -> bool:
    own = (folder.path.resolve(), (folder / PAIRS).resolve())
    return isinstance(source, str | Path) and Path(source).resolve() in own and (folder / PAIRS).is_file()


def _train_retrieval(pairs: Pairs, in_place: bool, folder: RunFolder, options: Options) -> None:
    """Pairs from elsewhere are copied in, because the later stages need their passages."""
    recipe = options[RecipeSettings]
    real = load_pairs(recipe.real_pairs) if recipe.real_pairs is not None else None
    values = options.values(RecipeSettings, EncoderSettings, ComputeSettings, RunSettings)

    def make(draft: Path) -> None:
        from finetune.training.train import train_model

        settings = recipe, options[EncoderSettings], options[ComputeSettings]
        training = train_model(
            pairs, real, draft / MODEL, *settings, folder.cache, options[RunSettings].num_gpus
        )
        write_json(draft / TRAINING, asdict(training))
        if not in_place:
            write_archive(pairs, draft / PAIRS)

    tables = [table_hash(table) for one in (pairs, real) if one for table in (one.passages, one.queries)]
    models = [model_identity(name) for name in (recipe.base, recipe.teacher) if name]
    folder.produce(
        "train",
        make,
        inputs=[PAIRS] if in_place else [],
        outputs=[MODEL, TRAINING] if in_place else [MODEL, TRAINING, PAIRS],
        settings=values,
        sources=[values, tables, pairs.manifest, models],
    )


def _train_labelled(data: "Labelled", texts: Pairs, folder: RunFolder, options: Options) -> None:
    """The table's texts become the run's corpus, for `search` and `deploy --index`."""
    base, compute = options[RecipeSettings].base, options[ComputeSettings]
    values = options.values(LabelSettings, EncoderSettings, ComputeSettings, RunSettings) | {"base": base}

    def make(draft: Path) -> None:
        from finetune.labels.stage import train_labelled
        from searchfit_core.models.embedding import lasting_name

        settings = options[EncoderSettings], compute
        job = partial(
            train_labelled, data, base, draft / MODEL, *settings, folder.cache / "training", draft / HELD_OUT
        )
        done = asdict(together(job, options[RunSettings].num_gpus, compute.device))
        summary = {
            "base": lasting_name(base),
            "examples": done["rows"]["train"],
            "curves": {"encoder": done.pop("losses")},
        }
        write_json(draft / TRAINING, summary | done)
        write_archive(texts, draft / PAIRS)

    sources = [values, fingerprint(asdict(data)), model_identity(base)]
    folder.produce(
        "train", make, outputs=[MODEL, TRAINING, HELD_OUT, PAIRS], settings=values, sources=sources
    )
