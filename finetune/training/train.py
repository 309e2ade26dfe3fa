"""The recipe for a search model: tune the encoder, fit a head to it, or both."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from finetune.encoder.groups import Group, with_negatives
from finetune.encoder.settings import INCIDENTAL, EncoderSettings
from finetune.encoder.trainer import History
from finetune.encoder.tuning import TrainingJob, tune_encoder
from finetune.head.model import save_with_head
from finetune.head.teacher import SHARPNESS
from finetune.head.train import REAL, FittedHead, fit_head, share_to_keep
from finetune.training.base_model import set_length
from finetune.training.data import TrainingSet, sample_passages, usable_passages, with_log, with_real_pairs
from finetune.training.distillation import EncoderTeacher, cluster_batches, distil_encoder, judged_share
from finetune.training.expansion import LEAST_RELEVANCE, QUERY_SHARE, relevance_of_new_words
from finetune.training.holdout import choose_documents, hold_out_whole, split, with_documents
from finetune.training.record import Training, write_card
from finetune.training.settings import RecipeSettings
from searchfit_core.cache import cached_folder
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity, read_json, write_json
from searchfit_core.models.cached_encoder import Encoder, store_vectors
from searchfit_core.models.embedding import lasting_name
from searchfit_core.pairs import GENERATED
from searchfit_core.processes import launched, together

logger = logging.getLogger(__name__)

# Short passages are quick to train on, and queries with a known answer go on teaching after the first pass.
EPOCHS_FOR_KNOWN_ANSWERS = 3
LEXICAL_NOTE = "\nIts lexical component holds statistics of the corpus's words.\n"


@dataclass(frozen=True)
class EncoderPlan:
    """How the encoder is trained. `tune` takes the `examples` and `settings`, and `loss` names its loss."""

    tune: Callable[..., History]
    examples: Sequence[Any]
    settings: EncoderSettings
    loss: str
    base_share: float


@dataclass(frozen=True)
class Recipe:
    """Trains the job's base on a corpus and its queries."""

    job: TrainingJob
    data: TrainingSet
    settings: RecipeSettings
    encoder_settings: EncoderSettings

    def train(self, out: Path) -> Training:
        """Hold out some queries, train on the rest, and save the model at `out`."""
        recipe, data, pairs, seed = self.settings, self.data, self.data.pairs, self.job.compute.seed
        cutoff = pairs.cutoff(recipe.toxic_cutoff)
        kept = with_documents(pairs, cutoff)
        corpus = usable_passages(pairs, data.real, recipe.head_passages, seed)
        real_input = bool((kept["kind"] == REAL).any() or data.negatives())
        tunes = recipe.tunes_encoder(self.encoder_settings, real_pairs=real_input)
        relevance, share = self._judge_generated(corpus, kept[kept["kind"] == GENERATED])
        others = kept[kept["kind"] != GENERATED]
        poor = relevance is not None and relevance < LEAST_RELEVANCE and not share
        left_out = poor and not tunes and others["passage_id"].nunique() > 1
        kept = others if left_out else kept
        held_out = choose_documents(kept, seed)
        queries = split(kept, held_out, share > 0)[0]
        if in_batch := relevance is not None and not poor:
            queries = queries[queries["kind"].isin([GENERATED, REAL])]
        passages, queries = with_real_pairs(corpus, queries, data.real, recipe.real_weight)
        queries, held_out_queries = hold_out_whole(queries, corpus, seed)
        asked = passages[passages["id"].isin(queries["passage_id"])]
        if not tunes and not recipe.head:
            raise SearchfitError(
                "--no-head with --no-tune-encoder leaves nothing to train. Drop one of them."
            )
        if asked["text"].nunique() < 2:
            raise SearchfitError(
                f"Training needs queries for two different passages, and {len(kept)} of the "
                f"{len(pairs.queries)} queries pass the filters. Add documents, or raise --toxic-cutoff."
            )

        encoder, curves, losses, lexical = self.job.base, {}, [], False
        if tunes:
            plan = self._plan_encoder(
                passages, *sample_passages(asked, queries, recipe.encoder_passages, seed)
            )
            encoder, curves["encoder"] = self._tuned_encoder(plan)
            losses.append(f"{plan.loss} for the encoder")
        elif self.encoder_settings.tracker != "none":
            logger.warning("--tracker records the encoder's training, and there is none. See --tune-encoder.")
        if recipe.head:
            tokens = encoder.model.max_seq_length
            sample = sample_passages(passages, queries, recipe.head_passages, seed)
            fitted = self._fit_head(encoder, *sample, distil=not in_batch)
            save_with_head(encoder.model, fitted.head, fitted.terms, out)
            if encoder.model.max_seq_length != tokens:  # Evaluation goes on with the base as it came.
                encoder.model.max_seq_length = tokens
            lexical = fitted.terms is not None
            curves |= {"head": fitted.losses} if fitted.losses else {}
            distilled = "distillation and symmetric in-batch" if recipe.symmetric_weight else "distillation"
            losses.append(f"{'symmetric in-batch' if in_batch else distilled} for the head")
        else:
            shutil.copytree(encoder.name, out)

        base, loss = lasting_name(self.job.base.name), "; ".join(losses)
        used_log = bool(data.log) and not in_batch
        examples = len(queries) + (len(set(data.log)) if recipe.head and used_log else 0)
        summary = f"{examples:,} queries for a corpus of {len(pairs.passages):,} passages. Loss: {loss}"
        write_card(out, base, summary, LEXICAL_NOTE if lexical else "")
        made = Training(base, loss, examples, held_out, cutoff, lexical, curves, held_out_queries, used_log)
        return replace(made, query_share=share, query_relevance=relevance, left_out_generated=left_out)

    def _judge_generated(self, corpus: pd.DataFrame, queries: pd.DataFrame) -> tuple[float | None, float]:
        """How relevant the generated queries are, and the share of a vector that they get in the index."""
        recipe, base = self.settings, self.job.base
        if recipe.query_share and (queries.empty or not recipe.head):
            raise SearchfitError(
                "--query-share needs a head, and generated queries. See --endpoint and --synthetic-queries."
            )
        if queries.empty or not recipe.head:
            return None, 0.0
        passages, asked = sample_passages(corpus, queries, recipe.head_passages, self.job.compute.seed)
        texts, tokens = passages["text"].tolist(), base.model.max_seq_length
        self._encode_passages(base, passages)
        vectors = base.for_search(texts, "document")
        base.model.max_seq_length = tokens
        relevance = round(relevance_of_new_words(texts, vectors, asked, self.data.pairs.language), 3)
        good = relevance >= LEAST_RELEVANCE
        share = QUERY_SHARE * good if recipe.query_share is None else recipe.query_share
        logger.log(
            logging.INFO if good else logging.WARNING,
            "The words that the generated queries add have a relevance of %.2f, and good ones have %.2f or "
            "more. They are %s.",
            relevance,
            LEAST_RELEVANCE,
            "indexed with the documents" if share else "not indexed",
        )
        return relevance, share

    def _encode_passages(self, encoder: Encoder, passages: pd.DataFrame) -> None:
        """Set the length that the encoder reads, and have any other processes share the encoding."""
        job = self.job
        set_length(encoder, passages, self.settings.model_tokens)
        if job.processes > 1 and not launched():  # Under a launcher, all encoding is shared already.
            model = encoder.name, encoder.cache, encoder.device, encoder.model.max_seq_length
            together(partial(store_vectors, *model, passages["text"].tolist()), job.processes, encoder.device)

    def _fit_head(
        self, encoder: Encoder, passages: pd.DataFrame, queries: pd.DataFrame, *, distil: bool
    ) -> FittedHead:
        recipe, job = self.settings, self.job
        self._encode_passages(encoder, passages)
        return fit_head(
            encoder,
            passages,
            with_log(queries, self.data.log, recipe.real_weight) if distil else queries,
            self.data.pairs.language,
            steps=recipe.head_steps,
            lexical_weight=recipe.lexical_weight,
            neighbour_weight=recipe.neighbour_weight,
            symmetric_weight=recipe.symmetric_weight,
            seed=job.compute.seed,
            distil=distil,
        )

    def _plan_encoder(self, corpus: pd.DataFrame, sample: pd.DataFrame, queries: pd.DataFrame) -> EncoderPlan:
        """Plain pairs, or with --distil-encoder, batches of similar passages that the teacher has ranked."""
        recipe, settings, base = self.settings, self.encoder_settings, self.job.base
        batch_size, profile = settings.for_kind("queries").batch_size or 2, self.data.pairs.profile
        groups = [
            Group(sample["text"].iloc[row], tuple(part["query"]), tuple(part["weight"]))
            for row, part in queries.groupby("row")
        ]
        groups = with_negatives(groups, self.data.negatives(), recipe.hard_negatives)
        loss = "symmetric in-batch" if settings.loss in (None, "in-batch") else str(settings.loss)
        if not recipe.distil_encoder:
            return EncoderPlan(tune_encoder, groups, settings, loss, recipe.base_share)

        own_length, texts = base.model.max_seq_length, [group.passage for group in groups]
        set_length(base, corpus, recipe.model_tokens)
        teacher = EncoderTeacher(base, texts, queries["query"].tolist(), profile.language)
        real = set(queries["query"][queries["kind"] == REAL])
        lay_out = partial(cluster_batches, groups, teacher, real, batch_size, seed=self.job.compute.seed)
        steps = lay_out(settings.epochs or 1)
        if not settings.epochs and judged_share(steps) == 1 and not profile.has_long_passages:
            steps = lay_out(EPOCHS_FOR_KNOWN_ANSWERS)
        # At this scale the base's scores are as spread out as the teacher's, so only their order changes.
        settings = settings.with_defaults(scale=float(f"{SHARPNESS / teacher.spread:.2g}"))
        share = recipe.base_share or round(1 - share_to_keep(base, texts, judged_share(steps), 1.0), 2)
        base.model.max_seq_length = own_length
        loss = f"distillation and {loss} among similar passages"
        return EncoderPlan(distil_encoder, steps, settings, loss, share)

    def _tuned_encoder(self, plan: EncoderPlan) -> tuple[Encoder, list[float]]:
        """The tuned encoder and its losses. It is cached, so a change to the head does not train it again."""
        job, how = self.job, plan.settings.model_dump(exclude=INCIDENTAL)
        base = model_identity(job.base.name)
        key = fingerprint(plan.examples, base, plan.base_share, how, job.compute, job.processes)

        def make(draft: Path) -> None:
            tune = partial(plan.tune, examples=plan.examples, settings=plan.settings)
            history = job.tune_and_save(tune, draft / "model", plan.base_share)
            write_json(draft / "losses.json", history.losses)

        folder = cached_folder(job.work / "encoders" / key, make)
        encoder = Encoder(str(folder / "model"), job.base.cache, job.base.device)
        return encoder, read_json(folder / "losses.json")
