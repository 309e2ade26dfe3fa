"""Judging models on a held-out table, during training and after it."""

from typing import Any

from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator

from finetune.labels.data import KIND_NAMES, Table
from finetune.labels.metrics import OUTCOMES, Outcome
from finetune.labels.splitting import hold_out
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint


class Judge(BaseEvaluator):
    """The trainer's evaluator for any kind of table."""

    def __init__(self, table: Table, reference: Table, seed: int) -> None:
        super().__init__()
        if table.kind in ("binary", "classes") and reference.kind != table.kind:
            # Nothing else can set a threshold or lend neighbours, so half of the table does.
            reference, table = hold_out(table, 0.5, seed)
            if len({row.label for row in table.rows}) < 2:
                raise SearchfitError(
                    f"The table of {KIND_NAMES[table.kind]} is too small to judge on. Add rows."
                )
        self.table, self.reference = table, reference
        self.primary_metric = OUTCOMES[table.kind].HEADLINE

    def outcome(self, model: SentenceTransformer) -> Outcome:
        return OUTCOMES[self.table.kind](model, self.table, self.reference)

    def __call__(self, model: SentenceTransformer, **_: Any) -> dict[str, float]:
        return self.outcome(model).metrics()

    def __repr__(self) -> str:
        return f"Judge({fingerprint(self.table.rows, self.reference.rows)})"
