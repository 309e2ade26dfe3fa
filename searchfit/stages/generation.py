"""generate: a corpus to pairs.zip."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from searchfit.options import Options
from searchfit.results import Generated
from searchfit.run_folder import PAIRS, RunFolder
from searchfit.settings import PassageModelSettings, RunSettings
from searchfit.stages.endpoint import ENDPOINT_KEY, endpoint_queries, query_cache
from searchfit.stages.later_queries import LaterQueries
from searchfit.stages.sources import RealQueries
from searchfit_core.archive.legacy import write_legacy_archive
from searchfit_core.archive.storage import write_archive
from searchfit_core.corpus.corpus import Corpus
from searchfit_core.corpus.sampling import SAMPLE_PASSAGES, varied_sample
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.files import model_identity, table_hash
from searchfit_core.pairs import Pairs
from searchfit_core.processes import together
from searchfit_core.settings import ComputeSettings
from sqg.generation.given import given_queries
from sqg.generators.settings import GenerateSettings

logger = logging.getLogger(__name__)

LEGACY = "clean_synthetic_queries.zip"


def generate(
    corpus: Corpus, folder: RunFolder, options: Options, real: RealQueries | None = None
) -> Generated:
    """Write queries for the corpus, or for a sample of a large one. The archive holds every passage."""
    settings, passages = options[GenerateSettings], corpus.passages
    given, record = None, {}
    if settings.synthetic_queries is not None:
        given = given_queries(settings.synthetic_queries, passages, settings.most_in_passage())
    with folder.locked():
        if settings.endpoint:
            folder.refuse_foreign([PAIRS])
            bare = passages if given is None else passages[~passages["id"].isin(given["passage_id"])]
            bought, key = endpoint_queries(bare, corpus.profile.language, _searches(real), folder, options)
            record = {ENDPOINT_KEY: key} if given is None else {}
            given = pd.concat([given, bought], ignore_index=True)
        return _archive(corpus, given, record, folder, options)


def later_queries(folder: RunFolder, passages: pd.DataFrame, options: Options) -> LaterQueries:
    """The queries of passages that came after the run, and their cost."""
    return LaterQueries(folder, passages, options)


def _archive(
    corpus: Corpus, given: pd.DataFrame | None, record: dict[str, str], folder: RunFolder, options: Options
) -> Generated:
    """Add the queries that this machine writes to those that are `given`, filter them all, and store them."""
    settings, compute = options[GenerateSettings], options[ComputeSettings]
    values = options.values(CorpusSettings, GenerateSettings, ComputeSettings)
    base = options[PassageModelSettings].base
    named = (settings.generator, settings.toxicity_model, settings.example_queries)

    def make(draft: Path) -> dict[str, Any]:
        from sqg.generation.generate import generate_pairs
        from sqg.generation.models import check_models

        check_models(settings)
        chosen, work = _sample(corpus.passages, given, settings, compute.seed), query_cache(folder)
        job = partial(generate_pairs, chosen, corpus.profile.language, settings, compute, work, given)
        made = together(job, options[RunSettings].num_gpus, compute.device)
        assert made is not None
        manifest = made.manifest | record | {"layout": corpus.layout(options[CorpusSettings])}
        manifest["read_from"] = corpus.read_from
        pairs = replace(made, passages=corpus.passages, manifest=manifest).with_profile(corpus.profile)
        write_archive(pairs, draft / PAIRS)
        if settings.legacy_archive:
            write_legacy_archive(pairs, draft / LEGACY)
        return _counts(pairs)

    entry = folder.produce(
        "generate",
        make,
        outputs=[PAIRS, LEGACY] if settings.legacy_archive else [PAIRS],
        settings=values | options.values(RunSettings) | ({"base": base} if base else {}),
        sources=[
            values,
            table_hash(corpus.passages),
            corpus.read_from,
            corpus.layout(options[CorpusSettings]),
            [model_identity(str(name)) for name in named if name],
            given is not None and table_hash(given),
        ],
    )
    return Generated(str(folder / PAIRS), **entry["result"])


def _searches(real: RealQueries | None) -> dict[str, float]:
    """The half of a query log that training may see, with frequencies. The other half judges the result."""
    from finetune.training.holdout import split_log

    return {text: real.counts.get(text, 1) for text in split_log(real.log)[0]} if real else {}


def _sample(
    passages: pd.DataFrame, given: pd.DataFrame | None, settings: GenerateSettings, seed: int
) -> pd.DataFrame:
    """The passages that get queries: all of a small corpus, and at least as many as the generator takes.

    Any others that have `given` queries come too, and are not `sampled`.
    """
    written_here = given is None or settings.has_local_generator()
    count = max(SAMPLE_PASSAGES, (settings.generator_passages or len(passages)) if written_here else 0)
    if count < len(passages):
        logger.info(
            "Queries are cut from the text of a varied sample of %d of the %d passages.",
            count,
            len(passages),
        )
    sampled = np.zeros(len(passages), bool)
    sampled[varied_sample(passages["text"], count, seed)] = True
    chosen = sampled | passages["id"].isin([] if given is None else given["passage_id"].unique()).to_numpy()
    return passages[chosen].assign(sampled=sampled[chosen]).reset_index(drop=True)


def _counts(pairs: Pairs) -> dict[str, Any]:
    kept, reasons = pairs.kept(), pairs.drop_reasons()
    return {
        "passages": len(pairs.passages),
        "kept": kept["kind"].value_counts().to_dict(),
        "dropped": reasons[reasons != ""].value_counts().to_dict(),
        "passages_without_queries": len(pairs.without_queries()),
    }
