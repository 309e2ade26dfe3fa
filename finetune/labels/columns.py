"""Which columns of a table hold its texts and its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from finetune.labels.settings import LabelSettings
from searchfit_core.readers.names import BODY, GRADE, PASSAGE, QUERY, find_column, named_column

STEMS = ("sentence", "question", "text", "sent", "query", "title", "q", "s")
TWINS = [(stem + one, stem + two) for stem in STEMS for one, two in ("12", "ab")] + [("left", "right")]
CLASSES = ("label", "category", "class", "intent", "topic", "label_text", "target")


@dataclass(frozen=True)
class Columns:
    """One or two columns of text, and the label's. `symmetric` is false for a query and a passage."""

    texts: tuple[str, ...]
    label: str | None
    symmetric: bool


def choose_columns(names: Sequence[str], settings: LabelSettings) -> Columns | None:
    """The columns that the settings name, or else those with usual names. None if there are none."""
    label = named_column(names, settings.label_column, "--label-column") if settings.label_column else None
    texts = tuple(named_column(names, name, "--text-columns") for name in settings.text_columns)
    texts = texts or _usual_texts([name for name in names if name != label], settings)
    if not texts:
        return None
    if settings.label_kind == "pairs":
        label = None
    elif label is None:
        usual = CLASSES if len(texts) == 1 else GRADE
        label = find_column([name for name in names if name not in texts], *usual)
    return Columns(texts, label, symmetric=texts != _query_and_passage(texts))


def _usual_texts(names: Sequence[str], settings: LabelSettings) -> tuple[str, ...]:
    if settings.label_kind != "classes":
        for twins in TWINS:
            first, second = (find_column(names, name) for name in twins)
            if first and second:
                return first, second
        if pair := _query_and_passage(names):
            return pair
    text = find_column(names, "sentence", "utterance", *BODY, *QUERY)
    return (text,) if text else ()


def _query_and_passage(names: Sequence[str]) -> tuple[str, ...]:
    query, passage = find_column(names, *QUERY), find_column(names, *PASSAGE)
    return (query, passage) if query and passage else ()
