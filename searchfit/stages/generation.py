"""generate: a corpus to pairs.zip."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from finetune.encoder.settings import EncoderSettings
from finetune.training.settings import RecipeSettings
from searchfit.options import Options
from searchfit.results import Generated
from searchfit.run_folder import PAIRS, RunFolder
from searchfit.settings import ArchiveSettings, RunSettings
from searchfit_core.archive.legacy import write_legacy_archive
from searchfit_core.archive.storage import write_archive
from searchfit_core.corpus.corpus import Corpus
from searchfit_core.corpus.sampling import SAMPLE_PASSAGES
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.files import model_identity, table_hash
from searchfit_core.pairs import Pairs
from searchfit_core.processes import together
from searchfit_core.settings import ComputeSettings
from sqg.generators.settings import GenerateSettings

LEGACY = "clean_synthetic_queries.zip"


def generate(corpus: Corpus, folder: RunFolder, options: Options, *, whole_run: bool = False) -> Generated:
    """With `whole_run`, the opening estimate covers the stages to come."""
    settings, compute, archive = options[GenerateSettings], options[ComputeSettings], options[ArchiveSettings]
    values = options.values(CorpusSettings, GenerateSettings, ArchiveSettings, ComputeSettings)
    named = (settings.generator, settings.toxicity_model, settings.example_queries)
    most = _wanted_count(len(corpus.passages), options)

    def make(draft: Path) -> dict[str, Any]:
        from searchfit.stages.planning import plan
        from sqg.generation.generate import check_models, generate_pairs

        check_models(settings)
        chosen = plan(corpus.passages, most, options, whole_run)
        job = partial(generate_pairs, chosen, settings, compute, folder.cache / "queries")
        made = together(job, options[RunSettings].num_gpus, compute.device)
        assert made is not None
        notes = {
            "sampled": len(chosen) < most,
            "layout": corpus.layout(options[CorpusSettings]),
        }
        pairs = replace(made, passages=corpus.passages, manifest=made.manifest | notes)
        write_archive(pairs, draft / PAIRS)
        if archive.legacy_archive:
            write_legacy_archive(pairs, draft / LEGACY)
        return _counts(pairs)

    entry = folder.produce(
        "generate",
        make,
        outputs=[PAIRS, LEGACY] if archive.legacy_archive else [PAIRS],
        settings=values | options.values(RunSettings),
        sources=[values, table_hash(corpus.passages), [model_identity(str(name)) for name in named if name]]
        + [most] * (most < len(corpus.passages)),
    )
    return Generated(str(folder / PAIRS), **entry["result"])


def _wanted_count(passages: int, options: Options) -> int:
    """How many passages need queries: all of a small corpus, or what the generator or training takes."""
    recipe, wanted = options[RecipeSettings], [options[GenerateSettings].generator_passages]
    wanted += [recipe.head_passages] * recipe.head
    wanted += [recipe.encoder_passages] * recipe.tunes_encoder(options[EncoderSettings])
    return min(passages, max(SAMPLE_PASSAGES, *(count or passages for count in wanted)))


def _counts(pairs: Pairs) -> dict[str, Any]:
    kept, reasons = pairs.kept(), pairs.drop_reasons()
    return {
        "passages": len(pairs.passages),
        "kept": kept["kind"].value_counts().to_dict(),
        "dropped": reasons[reasons != ""].value_counts().to_dict(),
        "passages_without_queries": len(pairs.passages) - kept["passage_id"].nunique(),
    }
