"""What `train` learns from, whichever file or table it came in."""

from dataclasses import asdict, dataclass
from typing import Any

from finetune.labels.data import Labelled
from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_labelled
from searchfit_core.archive.loading import load_pairs
from searchfit_core.files import fingerprint, table_hash
from searchfit_core.pairs import Pairs


@dataclass(frozen=True)
class TrainingSet:
    """A corpus with its queries and perhaps `real` ones; or a labelled table, whose texts are the corpus."""

    pairs: Pairs
    real: Pairs | None = None
    labelled: Labelled | None = None
    log: tuple[str, ...] = ()
    """Users' queries that come with no relevant passage."""

    def identity(self) -> list[Any]:
        """What tells this set from another."""
        if self.labelled:
            return [fingerprint(asdict(self.labelled))]
        tables = [table for one in (self.pairs, self.real) if one for table in (one.passages, one.queries)]
        tables += [one.negatives for one in (self.pairs, self.real) if one and len(one.negatives)]
        return [list(map(table_hash, tables)), self.pairs.manifest, self.log]

    def negatives(self) -> dict[str, list[str]]:
        """The texts of each query's hard negatives, in the order in which its file gave them."""
        found: dict[str, list[str]] = {}
        for one in filter(None, (self.pairs, self.real)):
            texts = one.negatives["passage_id"].map(one.asked_passages().set_index("id")["text"])
            for query, text in zip(one.negatives["query"], texts, strict=True):
                found.setdefault(query, []).append(text)
        return found


def read_training_set(source: Any, settings: LabelSettings, real: Any = None) -> TrainingSet:
    if not isinstance(source, Pairs) and (labelled := read_labelled(source, settings)):
        return TrainingSet(Pairs.of_texts(labelled.texts), labelled=labelled)
    pairs = load_pairs(source, grade_column=settings.label_column)
    return TrainingSet(pairs, None if real is None else load_pairs(real, pairs.passages))
