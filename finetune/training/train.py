"""The recipe for a search model: tune the encoder, fit a head to it, or both."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
HEAD_STEPS, HEAD_STEPS_ON_TEXT = 100, 40
LEXICAL_WEIGHT = 0.1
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
class ChosenQueries:
    """What is trained on. The fields that `Training` has too are described there."""

    passages: pd.DataFrame
    queries: pd.DataFrame
    held_out: list[str]
    held_out_queries: dict[str, list[str]]
    tunes_encoder: bool
    relevance: float | None
    share: float
    are_good: bool
    """They are generated queries that need no teacher."""
    left_out_generated: bool


@dataclass(frozen=True)
class Recipe:
    """Trains the job's base on a corpus and its queries."""

    job: TrainingJob
    data: TrainingSet
    settings: RecipeSettings
    encoder_settings: EncoderSettings

    def train(self, out: Path) -> Training:
        """Hold out some queries, train on the rest, and save the model at `out`."""
        recipe, pairs, seed = self.settings, self.data.pairs, self.job.compute.seed
        chosen = self._choose_queries()
        passages, queries = chosen.passages, chosen.queries
        encoder, curves, losses, lexical = self.job.base, {}, [], False
        if chosen.tunes_encoder:
            asked = passages[passages["id"].isin(queries["passage_id"])]
            plan = self._plan_encoder(
                passages, *sample_passages(asked, queries, recipe.encoder_passages, seed)
            )
            encoder, curves["encoder"] = self._tuned_encoder(plan)
            losses.append(f"{plan.loss} for the encoder")
        elif self.encoder_settings.tracker != "none":
            logger.warning("--tracker records the encoder's training, and there is none. See --tune-encoder.")
        if recipe.head:
            fitted = self._add_head(encoder, chosen, out)
            lexical = fitted.terms is not None
            curves |= {"head": fitted.losses} if fitted.losses else {}
            distilled = "distillation and symmetric in-batch" if recipe.symmetric_weight else "distillation"
            losses.append(f"{'symmetric in-batch' if chosen.are_good else distilled} for the head")
        else:
            shutil.copytree(encoder.name, out)

        base, loss = lasting_name(self.job.base.name), "; ".join(losses)
        used_log = bool(self.data.log) and not chosen.are_good
        examples = len(queries) + (len(set(self.data.log)) if recipe.head and used_log else 0)
        summary = f"{examples:,} queries for a corpus of {len(pairs.passages):,} passages. Loss: {loss}"
        write_card(out, base, summary, LEXICAL_NOTE if lexical else "")
        return Training(
            *(base, loss, examples, chosen.held_out, pairs.cutoff(recipe.toxic_cutoff), lexical, curves),
            held_out_queries=chosen.held_out_queries,
            used_log=used_log,
            query_share=chosen.share,
            query_relevance=chosen.relevance,
            left_out_generated=chosen.left_out_generated,
        )

    def _choose_queries(self) -> ChosenQueries:
        """Good generated queries take the place of those cut from the text, and poor ones are left out."""
        recipe, data, pairs, seed = self.settings, self.data, self.data.pairs, self.job.compute.seed
        kept = with_documents(pairs, pairs.cutoff(recipe.toxic_cutoff))
        corpus = usable_passages(pairs, data.real, recipe.head_passages, seed)
        real_input = bool((kept["kind"] == REAL).any() or data.negatives())
        tunes = recipe.tunes_encoder(self.encoder_settings, real_pairs=real_input)
        if not tunes and not recipe.head:
            raise SearchfitError(
                "--no-head with --no-tune-encoder leaves nothing to train. Drop one of them."
            )
        relevance, share = self._judge_generated(corpus, kept[kept["kind"] == GENERATED])
        others = kept[kept["kind"] != GENERATED]
        good = relevance is not None and (relevance >= LEAST_RELEVANCE or share > 0)
        left_out = relevance is not None and not (good or tunes) and others["passage_id"].nunique() > 1
        kept = others if left_out else kept
        held_out = choose_documents(kept, seed)
        queries = split(kept, held_out, share > 0)[0]
        if good:
            queries = queries[queries["kind"].isin([GENERATED, REAL])]
        passages, queries = with_real_pairs(corpus, queries, data.real, recipe.real_weight)
        queries, held_out_queries = hold_out_whole(queries, corpus, seed)
        if passages["text"][passages["id"].isin(queries["passage_id"])].nunique() < 2:
            raise SearchfitError(
                f"Training needs queries for two different passages, and {len(kept)} of the "
                f"{len(pairs.queries)} queries pass the filters. Add documents, or raise --toxic-cutoff."
            )
        return ChosenQueries(
            passages, queries, held_out, held_out_queries, tunes, relevance, share, good, left_out
        )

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
        texts = passages["text"].tolist()
        with self._reading(base, passages):
            vectors = base.for_search(texts, "document")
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

    @contextmanager
    def _reading(self, encoder: Encoder, passages: pd.DataFrame) -> Iterator[None]:
        """Give the encoder the length for these passages, and have any other processes share their encoding.

        Its own length comes back afterwards, since evaluation goes on with the base as it came.
        """
        job, tokens = self.job, encoder.model.max_seq_length
        set_length(encoder, passages, self.settings.model_tokens)
        if job.processes > 1 and not launched():  # Under a launcher, all encoding is shared already.
            model = encoder.name, encoder.cache, encoder.device, encoder.model.max_seq_length
            together(partial(store_vectors, *model, passages["text"].tolist()), job.processes, encoder.device)
        yield
        if encoder.model.max_seq_length != tokens:  # A static model's cannot be set.
            encoder.model.max_seq_length = tokens

    def _add_head(self, encoder: Encoder, chosen: ChosenQueries, out: Path) -> FittedHead:
        recipe, pairs, seed = self.settings, self.data.pairs, self.job.compute.seed
        passages, queries = sample_passages(chosen.passages, chosen.queries, recipe.head_passages, seed)
        # Only queries that people might type can teach which of a program's words they use.
        typed = chosen.are_good or (queries["kind"] == REAL).any()
        by_default = LEXICAL_WEIGHT if typed or not pairs.is_source_code else 0.0
        steps = HEAD_STEPS if typed or self.data.log else HEAD_STEPS_ON_TEXT
        with self._reading(encoder, passages):
            fitted = fit_head(
                encoder,
                passages,
                queries if chosen.are_good else with_log(queries, self.data.log, recipe.real_weight),
                pairs.language,
                steps=steps if recipe.head_steps is None else recipe.head_steps,
                lexical_weight=by_default if recipe.lexical_weight is None else recipe.lexical_weight,
                neighbour_weight=recipe.neighbour_weight,
                symmetric_weight=recipe.symmetric_weight,
                seed=seed,
                distil=not chosen.are_good,
            )
            save_with_head(encoder.model, fitted.head, fitted.terms, out)
        return fitted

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
