"""review: a run's searches, queries and documents, on a page."""

from collections import Counter
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from finetune.training.record import Training
from searchfit.evaluation.defaults import DEFAULT_WEIGHT, candidates
from searchfit.evaluation.query_sets import held_out, sound_questions, unseen_real
from searchfit.options import Options
from searchfit.review.changes import MODEL, Known
from searchfit.review.grades import read_book
from searchfit.review.searches import Documents, Searches
from searchfit.review.server import Review
from searchfit.review.session import Session
from searchfit.run_folder import DECIDED, LAST_QUERIES, PAIRS, TRAINING, RunFolder
from searchfit.settings import ReviewSettings
from searchfit.stages.endpoint import last_examples
from searchfit.stages.searching import open_search
from searchfit.stages.sources import RealQueries
from searchfit_core.archive.loading import load_pairs
from searchfit_core.files import read_json
from searchfit_core.migrations import read_stored
from searchfit_core.pairs import Pairs
from searchfit_core.search.system import BASE, EQUAL_WEIGHT, TUNED, SearchSystem
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from deploy.query.existing import Existing

ENOUGH_QUESTIONS = 30
LONGEST_CUT = 8
"""In words. A whole sentence of a passage is nothing that a user would type."""


def serve(folder: RunFolder, options: Options, real: RealQueries, existing: "Existing | None") -> Review:
    """Start the page. What is slow to load is loaded behind it."""
    read_book(folder)  # A damaged one is named at once.
    training, report = read_stored(folder / TRAINING, Training), folder.report()
    pairs = cache(partial(load_pairs, folder / PAIRS))
    default = SearchSystem.with_ngrams(TUNED, DEFAULT_WEIGHT, expanded=bool(training.query_share))
    searches = Searches(
        report.definitions if report else candidates(user_query=False, expanded=default.expanded),
        report.baseline if report else SearchSystem.weighted(BASE, EQUAL_WEIGHT).name,
        report.system().name if report else default.name,
        report.recommended if report else None,
        lambda: open_search(folder, pairs(), options[ComputeSettings].device, existing),
        existing,
    )
    session = Session(
        folder,
        searches,
        lambda: Documents(pairs(), training.toxic_cutoff),
        lambda: _known(folder, pairs(), training, real),
    )
    return Review(session, options[ReviewSettings].port)


def _known(folder: RunFolder, pairs: Pairs, training: Training, real: RealQueries) -> Known:
    """The given queries, or those of the last evaluation, or else generated ones that were held out."""
    if not real and (folder.cache / LAST_QUERIES).is_file():
        real = read_stored(folder.cache / LAST_QUERIES, RealQueries)
    judged = real.judged.queries if real.judged else {}
    shown = set(last_examples(folder))  # These shaped the generated queries.
    log = [one for one in real.log if one not in shown]
    texts = own = [*judged.values(), *unseen_real(training, log, real.counts).queries.values()]
    if not own:
        texts = list(sound_questions(pairs, training, bool(training.query_share)).queries.values())
    if len(texts) < ENOUGH_QUESTIONS and not own:
        cut = list(held_out(pairs, training).queries.values())
        texts += [text for text in cut if len(text.split()) <= LONGEST_CUT] or cut
    frequencies: Counter[str] = Counter()
    for text in dict.fromkeys(texts):
        frequencies[_plain(text)] += real.counts.get(text, 1)
    qrels = {_plain(text): real.judged.qrels[key] for key, text in judged.items()} if real.judged else {}
    known = Known(dict(frequencies), bool(own), qrels)
    decided = read_json(folder / DECIDED) if folder.report() and (folder / DECIDED).is_file() else {}
    if qrels or decided.get("graded_by") in (None, "people"):
        return known
    asked = {key: _plain(text) for key, text in decided["queries"].items()}
    return replace(
        known,
        qrels={text: decided["qrels"][key] for key, text in asked.items()},
        graded_by=MODEL,
        hidden={text: decided["hidden"].get(key, ()) for key, text in asked.items()},
    )


def _plain(query: str) -> str:
    """As the page's own box would send it."""
    return " ".join(query.split())
