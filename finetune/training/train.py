"""The train stage: from a training set to one saved model."""

import logging
import shutil
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from finetune.encoder.loop import History
from finetune.encoder.settings import INCIDENTAL, EncoderSettings
from finetune.encoder.tuning import settle, tune_and_save
from finetune.head.fitting import FittedHead, fit_head
from finetune.labels.data import KIND_NAMES, Labelled
from finetune.labels.metrics import Judge
from finetune.labels.sampling import training_pairs
from finetune.labels.splitting import split
from finetune.training import holdout, selection
from finetune.training.base_model import set_length
from finetune.training.encoder_plan import EncoderPlan, plan_encoder
from finetune.training.model_card import write_card
from finetune.training.record import GENTLE, LabelTraining, Training
from finetune.training.settings import RecipeSettings
from finetune.training.training_set import TrainingSet
from searchfit_core.cache import cached_folder
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity, read_json, write_json
from searchfit_core.models.cached_encoder import Encoder, store_vectors
from searchfit_core.models.embedding import lasting_name
from searchfit_core.pairs import Pairs
from searchfit_core.processes import launched, together
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """How to train. `cache` keeps vectors and scores, and `work` checkpoints and tuned encoders."""

    settings: RecipeSettings
    encoder: EncoderSettings
    compute: ComputeSettings
    cache: Path
    work: Path
    processes: int = 1

    def train(self, data: TrainingSet, out: Path, held_out: Path) -> Training | LabelTraining:
        """Save a model at `out`. Labelled rows kept for the test go beside it, in the file `held_out`."""
        if data.labelled:
            return self._on_labels(data.labelled, out, held_out)
        return self._on_queries(data, out)

    def _tune(self, out: Path, settings: EncoderSettings, **how: Any) -> History:
        job = partial(tune_and_save, self.settings.base, out, self.compute, work=self.work, **how)
        return together(partial(job, settings=settings), self.processes, self.compute.device)

    def _on_labels(self, data: Labelled, out: Path, held_out: Path) -> LabelTraining:
        """Tune the encoder, and keep its best epoch."""
        used, seed, symmetric = settle(self.encoder, data.kind), self.compute.seed, data.table.symmetric
        rows, base = split(data, seed), lasting_name(self.settings.base)
        judge = Judge(rows.validation, rows.reference, seed)
        sizes = {name: len(getattr(rows, name).rows) for name in ("train", "validation", "test")}
        logger.info("Training on %d %s with the %s loss", sizes["train"], KIND_NAMES[data.kind], used.loss)
        examples = training_pairs(rows.train, data.settings.class_pairs, seed)
        history = self._tune(
            out,
            self.encoder,
            examples=examples,
            kind=data.kind,
            symmetric=symmetric,
            evaluator=judge,
            base_share=self.settings.base_share,
        )
        for_evaluation = {
            "base": base,
            "symmetric": symmetric,
            "both_poolings": used.pooling == "both",
            "settings": data.settings.model_dump(mode="json"),
            "test": asdict(rows.test),
            "reference": asdict(rows.reference),
            "seen": [row.key for row in (*rows.train.rows, *rows.validation.rows)],
        }
        write_json(held_out, for_evaluation)
        curves, outcome = {"encoder": history.losses}, (history.metrics, history.best_epoch)
        training = LabelTraining(
            base, sizes["train"], curves, data.kind, str(used.loss), sizes, judge.primary_metric, *outcome
        )
        write_card(out, training, len(data.texts), used)
        return training

    def _on_queries(self, data: TrainingSet, out: Path) -> Training:
        """Tune the encoder, fit a head to it, or both."""
        recipe, compute, cache = self.settings, self.compute, self.cache
        pairs, real = data.pairs, data.real
        cutoff = pairs.cutoff(recipe.toxic_cutoff)
        kept = holdout.with_documents(pairs, cutoff)
        held_out = holdout.choose_documents(kept, compute.seed)
        corpus = selection.within_reach(pairs, real, recipe.head_passages, compute.seed)
        passages, queries = selection.with_real(
            corpus, holdout.split(kept, held_out)[0], real, recipe.real_weight
        )
        queries, whole = holdout.hold_out_whole(queries, corpus, compute.seed)
        sampled, asked = pairs.sampled_passages(), passages["id"].isin(queries["passage_id"])
        within_budget = corpus["id"] if len(sampled) == len(pairs.passages) else sampled["id"]
        passages = passages.assign(encoded=asked | passages["id"].isin(within_budget))
        real_input = bool((kept["kind"] == "real").any() or data.negatives())
        tunes = recipe.tunes_encoder(self.encoder, real_pairs=real_input)
        if not tunes and not recipe.head:
            raise SearchfitError(
                "--no-head with --no-tune-encoder leaves nothing to train. Drop one of them."
            )
        if passages["text"][asked].nunique() < 2:
            raise SearchfitError(
                f"Training needs queries for two different passages, and {len(kept)} of the "
                f"{len(pairs.queries)} queries pass the filters. Add documents, or raise --toxic-cutoff."
            )
        encoder = Encoder(recipe.base, cache, compute.device)
        curves, losses, fitted = {}, [], None
        if tunes:
            plan = plan_encoder(encoder, data, passages, queries, recipe, self.encoder, compute.seed)
            tuned = self._tuned_encoder(plan)
            encoder = Encoder(str(tuned / "model"), cache, compute.device)
            curves["encoder"] = read_json(tuned / "losses.json")
            losses.append(f"{plan.loss} for the encoder")
        elif self.encoder.tracker != "none":
            logger.warning("--tracker records the encoder's training, and there is none. See --tune-encoder.")
        if recipe.head:
            chosen, own = selection.sample(passages, queries, recipe.head_passages, compute.seed)
            own = selection.with_log(own, data.log, recipe.real_weight)
            set_length(encoder, chosen, recipe.model_tokens)
            self._encode_in_processes(encoder, chosen["text"][chosen["encoded"]].tolist())
            fitted = fit_head(encoder, chosen, own, pairs.language, recipe, compute.seed)
            curves |= {"head": fitted.losses} if fitted.losses else {}
            losses.append(
                "distillation" + " and symmetric in-batch" * bool(recipe.symmetric_weight) + " for the head"
            )
        else:
            shutil.copytree(encoder.name, out)

        lexical = bool(fitted and fitted.lexicon)
        base, loss = lasting_name(recipe.base), "; ".join(losses)
        examples, variants = len(queries) + len(set(data.log)) * recipe.head, [GENTLE] * recipe.head
        training = Training(
            base,
            loss,
            examples,
            held_out,
            cutoff,
            lexical,
            recipe.teacher,
            curves,
            variants,
            whole,
            bool(data.log),
        )
        if fitted:
            self._save_heads(fitted, pairs, training, out)
        else:
            write_card(out, training, len(pairs.passages), self.encoder)
        return training

    def _encode_in_processes(self, encoder: Encoder, passages: list[str]) -> None:
        """Store the passages' vectors with --num-gpus processes. Under a launcher, all encoding is shared."""
        if self.processes > 1 and not launched():
            model = encoder.name, self.cache, self.compute.device
            job = partial(store_vectors, *model, encoder.model.max_seq_length, passages)
            together(job, self.processes, self.compute.device)

    def _save_heads(self, fitted: FittedHead, pairs: Pairs, training: Training, out: Path) -> None:
        """Save a whole model for each strength."""
        for folder, head in {out: fitted.head, out.with_name(f"{out.name}-{GENTLE}"): fitted.gentle}.items():
            fitted.save(head, folder)
            write_card(folder, training, len(pairs.passages), self.encoder)

    def _tuned_encoder(self, plan: EncoderPlan) -> Path:
        """It is kept, so that a change to the head alone does not train it again."""
        share, how = plan.base_share, plan.settings.model_dump(exclude=INCIDENTAL)
        key = fingerprint(
            plan.examples, model_identity(self.settings.base), share, how, self.compute, self.processes
        )

        def make(draft: Path) -> None:
            history = self._tune(
                draft / "model", plan.settings, tune=plan.tune, examples=plan.examples, base_share=share
            )
            write_json(draft / "losses.json", history.losses)

        return cached_folder(self.work / "encoders" / key, make)
