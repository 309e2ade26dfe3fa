"""Queries that are nothing but a code, which need no labels: the one document that has it is the answer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from searchfit.evaluation.bench import Bench
from searchfit.evaluation.metrics import per_query
from searchfit.evaluation.query_sets import numbered
from searchfit.evaluation.trials import Trial
from searchfit_core.corpus.words import words
from searchfit_core.files import fingerprint
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.identifiers import codes_in
from searchfit_core.search.system import SearchSystem

MEASURE = "share of identifier queries with their document first"
MOST_QUERIES, EXAMPLES = 100, 3


@dataclass(frozen=True)
class Identifiers:
    """
    Attributes:
        first: For each system as it would be served, the share of the queries with their document first.
        model_alone: The same for the model's own hits, which the deployed query does not use for a code.
    """

    count: int
    examples: list[str]
    first: dict[str, float]
    model_alone: float


def identifier_judgments(documents: Mapping[str, str], known: Mapping[str, Sequence[str]]) -> Judgments:
    """The `known` codes, and then the codes in the text that only one document has."""
    codes = {code: owners for code, keys in known.items() if (owners := [k for k in keys if k in documents])}
    owners_of = defaultdict(set)
    spelling: dict[str, str] = {}
    for key, text in documents.items():
        for token in codes_in(text):
            owners_of[plain := " ".join(words(token))].add(key)
            spelling[plain] = min(token, spelling.get(plain, token))
    found = {spelling[plain]: list(keys) for plain, keys in owners_of.items() if len(keys) == 1}
    texts = list(dict.fromkeys([*sorted(codes, key=fingerprint), *sorted(found, key=fingerprint)]))
    return numbered({text: codes.get(text) or found[text] for text in texts[:MOST_QUERIES]})


def identifier_trial(bench: Bench) -> Trial | None:
    """Scored by the first hit alone. None if the corpus has no codes."""
    asked = identifier_judgments(bench.collection.documents, bench.known_codes())
    return replace(bench.trial(MEASURE, asked), depth=1) if asked.queries else None


def summary(trial: Trial | None, systems: Sequence[SearchSystem], model: str) -> Identifiers | None:
    if not trial:
        return None
    return Identifiers(
        count=len(trial.queries),
        examples=list(trial.queries.values())[:EXAMPLES],
        first=trial.scores(systems).mean().round(4).to_dict(),
        model_alone=round(per_query(trial.runs[model], trial.qrels, "ndcg", 1).mean(), 4),
    )
