"""The train stage for queries and passages."""

import shutil
from functools import partial
from pathlib import Path

from finetune.encoder.on_queries import LOSSES, group_queries, tune_and_save, with_teacher
from finetune.encoder.settings import EncoderSettings
from finetune.head.fitting import fit_head
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.reranker import Reranker
from finetune.training import holdout, selection
from finetune.training.model_card import write_card
from finetune.training.record import Training
from finetune.training.settings import RecipeSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity, read_json
from searchfit_core.models.embedding import lasting_name
from searchfit_core.pairs import Pairs
from searchfit_core.processes import together
from searchfit_core.settings import ComputeSettings


def train_model(
    pairs: Pairs,
    real: Pairs | None,
    out: Path,
    recipe: RecipeSettings,
    settings: EncoderSettings,
    compute: ComputeSettings,
    cache: Path,
    processes: int = 1,
) -> Training:
    """Tune the encoder, fit a head to it, or both, and save one model at `out`."""
    cutoff = pairs.cutoff(recipe.toxic_cutoff)
    kept = holdout.with_documents(pairs, cutoff)
    held_out = holdout.choose_documents(kept, compute.seed)
    passages, queries = selection.with_real(
        pairs.passages, holdout.split(kept, held_out)[0], real, recipe.real_weight
    )
    sampled, asked = pairs.sampled_passages(), passages["id"].isin(queries["passage_id"])
    passages = passages.assign(encoded=asked | passages["id"].isin(sampled["id"]))
    tunes = recipe.tunes_encoder(settings, real_pairs=bool((queries["kind"] == "real").any()))
    if not tunes and not recipe.head:
        raise SearchfitError("--no-head with --no-tune-encoder leaves nothing to train. Drop one of them.")
    if passages["text"][asked].nunique() < 2:
        raise SearchfitError(
            f"Training needs queries for two different passages, and {len(kept)} of the {len(pairs.queries)} "
            "queries pass the filters. Add documents, or raise --toxic-cutoff."
        )
    encoder = Encoder(recipe.base, cache, compute.device)
    curves, losses, fitted = {}, [], None
    if tunes:
        sample = selection.sample(passages[asked], queries, recipe.encoder_passages, compute.seed)
        groups = group_queries(sample[0]["text"].tolist(), sample[1])
        if recipe.teacher:
            teacher = Reranker(recipe.teacher, "--teacher", cache, compute.device)
            candidates = passages["text"][passages["encoded"]].tolist()
            groups = with_teacher(groups, candidates, encoder, teacher, recipe.hard_negatives)
        key = fingerprint(
            groups, model_identity(recipe.base), recipe.base_share, settings, compute, processes
        )
        tuned = cache / "encoders" / key
        if not tuned.exists():
            together(
                partial(tune_and_save, groups, recipe, settings, compute, cache / "training", tuned),
                processes,
                compute.device,
            )
        encoder = Encoder(str(tuned / "model"), cache, compute.device)
        curves["encoder"] = read_json(tuned / LOSSES)
        losses.append(
            "symmetric in-batch" + " with listwise distillation" * bool(recipe.teacher) + " for the encoder"
        )
    if recipe.head:
        most = selection.start_size(len(passages), recipe.head_passages)
        start_from = selection.varied(passages, queries, most, compute.seed)
        sample = selection.sample(passages, queries, recipe.head_passages, compute.seed)
        fitted = fit_head(encoder, *sample, pairs.language, recipe, compute.seed, start_from)
        texts = sampled["text"].tolist()
        vectors = fitted.vectors(texts)
        fitted.save(out)
        curves |= {"head": fitted.losses} if fitted.losses else {}
        losses.append(
            "soft targets" + " and symmetric in-batch" * bool(recipe.symmetric_weight) + " for the head"
        )
    else:
        shutil.copytree(encoder.name, out)

    lexical = bool(fitted and fitted.lexicon)
    base, loss = lasting_name(recipe.base), "; ".join(losses)
    training = Training(base, loss, len(queries), held_out, cutoff, lexical, recipe.teacher, curves)
    write_card(out, training, len(pairs.passages))
    if fitted:
        Encoder(str(out), cache, compute.device).remember(texts, "document", vectors)
    return training
