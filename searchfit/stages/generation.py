"""generate: a corpus to pairs.zip."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from searchfit.options import Options
from searchfit.results import Generated
from searchfit.run_folder import PAIRS, RunFolder
from searchfit.settings import RunSettings
from searchfit_core.archive.legacy import write_legacy_archive
from searchfit_core.archive.storage import write_archive
from searchfit_core.corpus.corpus import Corpus
from searchfit_core.corpus.sampling import SAMPLE_PASSAGES, varied_sample
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.files import model_identity, table_hash
from searchfit_core.pairs import Pairs
from searchfit_core.processes import together
from searchfit_core.settings import ComputeSettings
from sqg.generation.given import check_placed, placed, read_given
from sqg.generators.settings import GenerateSettings

logger = logging.getLogger(__name__)

LEGACY = "clean_synthetic_queries.zip"


def generate(corpus: Corpus, folder: RunFolder, options: Options) -> Generated:
    """Write queries for the corpus, or for a sample of a large one. The archive holds every passage."""
    settings, compute = options[GenerateSettings], options[ComputeSettings]
    values = options.values(CorpusSettings, GenerateSettings, ComputeSettings)
    named = (settings.generator, settings.toxicity_model, settings.example_queries)

    given = _given(settings, corpus.passages)

    def make(draft: Path) -> dict[str, Any]:
        from sqg.generation.generate import generate_pairs
        from sqg.generation.models import check_models

        check_models(settings)
        chosen, work = _sample(corpus.passages, given, settings, compute.seed), folder.cache / "queries"
        job = partial(generate_pairs, chosen, corpus.profile.language, settings, compute, work, given)
        made = together(job, options[RunSettings].num_gpus, compute.device)
        assert made is not None
        manifest = made.manifest | {"layout": corpus.layout(options[CorpusSettings])}
        pairs = replace(made, passages=corpus.passages, manifest=manifest).with_profile(corpus.profile)
        write_archive(pairs, draft / PAIRS)
        if settings.legacy_archive:
            write_legacy_archive(pairs, draft / LEGACY)
        return _counts(pairs)

    entry = folder.produce(
        "generate",
        make,
        outputs=[PAIRS, LEGACY] if settings.legacy_archive else [PAIRS],
        settings=values | options.values(RunSettings),
        sources=[
            values,
            table_hash(corpus.passages),
            [model_identity(str(name)) for name in named if name],
            given is not None and table_hash(given),
        ],
    )
    return Generated(str(folder / PAIRS), **entry["result"])


def _given(settings: GenerateSettings, passages: pd.DataFrame) -> pd.DataFrame | None:
    """The queries of --synthetic-queries, each with its passage."""
    if settings.synthetic_queries is None:
        return None
    given = read_given(settings.synthetic_queries)
    found = placed(given, passages, settings.most_in_passage())
    check_placed(given, found, passages)
    return found


def _sample(
    passages: pd.DataFrame, given: pd.DataFrame | None, settings: GenerateSettings, seed: int
) -> pd.DataFrame:
    """The passages that get queries: all of a small corpus, and at least as many as the generator takes."""
    count = max(SAMPLE_PASSAGES, settings.generator_passages or len(passages))
    if count < len(passages):
        logger.info(
            "Queries are written for a varied sample of %d of the %d passages. "
            "A larger --generator-passages widens it.",
            count,
            len(passages),
        )
    chosen = passages["id"].isin([] if given is None else given["passage_id"].unique()).to_numpy(copy=True)
    chosen[varied_sample(passages["text"], count, seed)] = True
    return passages[chosen].reset_index(drop=True)


def _counts(pairs: Pairs) -> dict[str, Any]:
    kept, reasons = pairs.kept(), pairs.drop_reasons()
    return {
        "passages": len(pairs.passages),
        "kept": kept["kind"].value_counts().to_dict(),
        "dropped": reasons[reasons != ""].value_counts().to_dict(),
        "passages_without_queries": len(pairs.passages) - kept["passage_id"].nunique(),
    }
