"""train: pairs or a labelled table to model/."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from finetune.encoder.settings import LOGGING, EncoderSettings
from finetune.labels.data import Labelled
from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_labelled
from finetune.training.data import TrainingSet
from finetune.training.holdout import split_log
from finetune.training.settings import RecipeSettings
from searchfit.options import Options, flag
from searchfit.results import Generated, Trained
from searchfit.run_folder import HELD_OUT, MODEL, PAIRS, RECIPE_VERSIONS, TRAINING, RunFolder
from searchfit.settings import RunSettings
from searchfit_core.archive.loading import load_pairs
from searchfit_core.archive.storage import write_archive
from searchfit_core.corpus.corpus import Corpus
from searchfit_core.files import fingerprint, model_identity, read_json, write_json
from searchfit_core.pairs import Pairs
from searchfit_core.settings import ComputeSettings, Settings

if TYPE_CHECKING:
    from finetune.encoder.tuning import TrainingJob
    from searchfit_core.models.cached_encoder import Encoder

logger = logging.getLogger(__name__)

TOKENIZER_SAMPLE = 200
# The settings of the recipe that apply to a labelled table, whose training always tunes the encoder.
FOR_LABELS = {"base", "long_base", "base_share"}


class Base:
    """The base model for a corpus. It is chosen once, and loaded when it is first needed."""

    def __init__(self, corpus: Corpus | Pairs, folder: RunFolder, options: Options) -> None:
        self.name = options[RecipeSettings].base_for(corpus.profile)
        self._folder, self._options, self._language = folder, options, corpus.profile.language
        self._sample = corpus.passages["text"].iloc[:: len(corpus.passages) // TOKENIZER_SAMPLE + 1].tolist()

    @cached_property
    def encoder(self) -> "Encoder":
        """The loaded model. Loading says if the corpus chose it, and warns if it cannot read the corpus."""
        from finetune.training.base_model import load_base, warn_if_unreadable

        if self.name != self._options[RecipeSettings].base:
            why = "passages are long" if self._language == "en" else f"language looks like '{self._language}'"
            logger.info("The corpus's %s, so the base is %s. --base names another.", why, self.name)
        encoder = load_base(self.name, self._folder.cache, self._options[ComputeSettings])
        warn_if_unreadable(self.name, encoder.model, self._sample, self._language)
        return encoder

    def training_job(self) -> "TrainingJob":
        from finetune.encoder.tuning import TrainingJob

        work = self._folder.cache / f"training-{RECIPE_VERSIONS['train']}"  # No other version is resumed.
        compute, processes = self._options[ComputeSettings], self._options[RunSettings].num_gpus
        return TrainingJob(self.encoder, compute, work, processes)


def train(
    source: Any, folder: RunFolder, options: Options, log: Sequence[str], base: Base | None = None
) -> Trained:
    """Train on pairs or a labelled table. Texts from elsewhere are copied in as pairs.zip, for later stages.

    Half of `log`, the user's queries without judgments, is kept from training so that it can judge the model.
    `base` is for a caller that has chosen it already.
    """
    if isinstance(source, Generated):
        source = source.path
    elif isinstance(source, Iterator):
        source = list(source)
    labelled = None if isinstance(source, Pairs) else read_labelled(source, options[LabelSettings])
    if labelled:
        _train_on_labels(labelled, folder, options)
    else:
        _train_for_search(source, folder, options, log, base)
    record = read_json(folder / TRAINING)
    return Trained(str(folder / MODEL), record["base"], record["loss"], record["examples"], record["curves"])


def _train_for_search(
    source: Any, folder: RunFolder, options: Options, log: Sequence[str], chosen: Base | None
) -> None:
    recipe, in_place = options[RecipeSettings], _is_own_archive(source, folder)
    pairs = load_pairs(source, grade_column=options[LabelSettings].label_column)
    real = None if recipe.real_pairs is None else load_pairs(recipe.real_pairs, pairs.passages)
    data = TrainingSet(pairs.with_profile(pairs.profile), real, split_log(log)[0])
    base = chosen or Base(pairs, folder, options)

    def make(draft: Path) -> None:
        from finetune.training.train import Recipe

        training = Recipe(base.training_job(), data, recipe, options[EncoderSettings]).train(draft / MODEL)
        write_json(draft / TRAINING, asdict(training))
        if not in_place:
            write_archive(data.pairs, draft / PAIRS)

    values = _recorded_settings(RecipeSettings, options, base)
    folder.produce(
        "train",
        make,
        inputs=[PAIRS] if in_place else [],
        outputs=[MODEL, TRAINING] if in_place else [MODEL, TRAINING, PAIRS],
        settings=values,
        sources=[_without_logging(values), *data.identity(), model_identity(base.name)],
    )


def _train_on_labels(data: Labelled, folder: RunFolder, options: Options) -> None:
    _warn_of_unused(options)
    settings, base_share = options[EncoderSettings].for_kind(data.kind), options[RecipeSettings].base_share
    pairs = Pairs.of_texts(data.texts)
    base = Base(pairs, folder, options)

    def make(draft: Path) -> None:
        from finetune.labels.train import train_on_labels

        job = base.training_job()
        training = train_on_labels(job, data, settings, base_share, draft / MODEL, draft / HELD_OUT)
        write_json(draft / TRAINING, asdict(training))
        write_archive(pairs.with_profile(pairs.profile), draft / PAIRS)

    values = _recorded_settings(LabelSettings, options, base)
    if base_share:
        values["base_share"] = base_share
    folder.produce(
        "train",
        make,
        outputs=[MODEL, TRAINING, HELD_OUT, PAIRS],
        settings=values,
        sources=[_without_logging(values), fingerprint(asdict(data)), model_identity(base.name)],
    )


def _recorded_settings(own: type[Settings], options: Options, base: Base) -> dict[str, Any]:
    return options.values(own, EncoderSettings, ComputeSettings, RunSettings) | {"base": base.name}


def _without_logging(values: dict[str, Any]) -> dict[str, Any]:
    """The settings, with the defaults of those that leave the model as it is."""
    return values | EncoderSettings().model_dump(include=LOGGING)


def _warn_of_unused(options: Options) -> None:
    """Name the flags that ask for something which training on a labelled table does not do."""
    usual = Options([RecipeSettings], options.values(RunSettings)).values(RecipeSettings)
    given = options.values(RecipeSettings)
    done = {name: given[name] for name in FOR_LABELS} | {"tune_encoder": True, "head": False}
    unused = [name for name, value in given.items() if value not in (usual[name], done.get(name))]
    if unused:
        logger.warning("Training on a labelled table does not use %s.", ", ".join(map(flag, unused)))


def _is_own_archive(source: Any, folder: RunFolder) -> bool:
    own = (folder.path.resolve(), (folder / PAIRS).resolve())
    return isinstance(source, str | Path) and Path(source).resolve() in own and (folder / PAIRS).is_file()
