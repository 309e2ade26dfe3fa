"""train: pairs or a labelled table to model/."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from finetune.encoder.settings import LOGGING, EncoderSettings
from finetune.labels.settings import LabelSettings
from finetune.training.holdout import split_log
from finetune.training.record import GENTLE
from finetune.training.settings import RecipeSettings
from finetune.training.training_set import read_training_set
from searchfit.options import Options, flag
from searchfit.results import Generated, Trained
from searchfit.run_folder import HELD_OUT, MODEL, PAIRS, RECIPE_VERSIONS, TRAINING, RunFolder
from searchfit.settings import RunSettings
from searchfit.stages.bases import announce_base, recipe_for
from searchfit_core.archive.storage import write_archive
from searchfit_core.files import model_identity, read_json, write_json
from searchfit_core.pairs import Pairs
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)

# The settings of the recipe that apply to a labelled table, whose training always tunes the encoder.
FOR_LABELS = {"base", "long_base", "base_share"}


def train(
    source: Any, folder: RunFolder, options: Options, log: Sequence[str], *, announced: bool = False
) -> Trained:
    """Texts from elsewhere are copied in as pairs.zip, because the later stages need the corpus.

    Half of `log`, the user's queries without judgments, is kept from training so that it can judge the model.
    `announced` is for a caller that has already said which base the corpus gets.
    """
    if isinstance(source, Generated):
        source = source.path
    elif isinstance(source, Iterator):
        source = list(source)
    data = read_training_set(source, options[LabelSettings], options[RecipeSettings].real_pairs)
    data = replace(data, log=split_log(log)[0])
    recipe = recipe_for(data.pairs.passages, options)
    variants = [f"{MODEL}-{GENTLE}"] * (recipe.head and not data.labelled)
    in_place = _is_own_archive(source, folder)
    if not (in_place or data.pairs.language):
        data = replace(data, pairs=_with_language(data.pairs))
    if data.labelled:
        _warn_of_unused(options)

    def make(draft: Path) -> None:
        from finetune.training.train import Recipe

        if not announced:
            announce_base(data.pairs.passages, options)
        settings = recipe, options[EncoderSettings], options[ComputeSettings]
        version = RECIPE_VERSIONS["train"]  # No checkpoint of another version is resumed.
        work = folder.cache / ("training" if version == 1 else f"training-{version}")
        steps = Recipe(*settings, folder.cache, work, options[RunSettings].num_gpus)
        write_json(draft / TRAINING, asdict(steps.train(data, draft / MODEL, draft / HELD_OUT)))
        if not in_place:
            write_archive(data.pairs, draft / PAIRS)

    own = LabelSettings if data.labelled else RecipeSettings
    values = options.values(own, EncoderSettings, ComputeSettings, RunSettings) | {"base": recipe.base}
    if recipe.base_share:
        values["base_share"] = recipe.base_share
    base, *teacher = (model_identity(name) for name in (recipe.base, recipe.teacher) if name)
    unlogged = values | EncoderSettings().model_dump(include=LOGGING)
    with folder.locked():
        folder.produce(
            "train",
            make,
            inputs=[PAIRS] * in_place,
            outputs=[MODEL, *variants, TRAINING]
            + [HELD_OUT] * bool(data.labelled)
            + [PAIRS] * (not in_place),
            settings=values,
            sources=[unlogged, *data.identity(), base if data.labelled else [base, *teacher]],
        )
        record = read_json(folder / TRAINING)
    return Trained(str(folder / MODEL), record["base"], record["loss"], record["examples"], record["curves"])


def _with_language(pairs: Pairs) -> Pairs:
    """A table does not say its language, which chooses the stemmer, the judge and the index's analyser."""
    from sqg.generation.languages import corpus_language

    return replace(
        pairs, manifest=pairs.manifest | {"corpus_language": corpus_language(pairs.passages["text"])}
    )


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
