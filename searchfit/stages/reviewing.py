"""review: a run's searches, queries and documents, on a page."""

from collections import Counter
from functools import cache, partial
from typing import TYPE_CHECKING

from finetune.training.record import Training
from searchfit.evaluation.defaults import DEFAULT_WEIGHT, candidates
from searchfit.evaluation.query_sets import QUESTIONS, held_out, unseen_real
from searchfit.options import Options
from searchfit.review.changes import Known
from searchfit.review.grades import read_book
from searchfit.review.searches import Documents, Searches
from searchfit.review.server import Review
from searchfit.review.session import Session
from searchfit.run_folder import LAST_QUERIES, PAIRS, TRAINING, RunFolder
from searchfit.settings import ReviewSettings
from searchfit.stages.searching import open_search
from searchfit.stages.sources import RealQueries
from searchfit_core.archive.loading import load_pairs
from searchfit_core.migrations import read_stored
from searchfit_core.pairs import Pairs
from searchfit_core.search.system import BASE, EQUAL_WEIGHT, TUNED, SearchSystem
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from deploy.query.existing import Existing

ENOUGH_QUESTIONS = 30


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
    texts = own = [*judged.values(), *unseen_real(training, real.log, real.counts).queries.values()]
    if not own:
        questions = held_out(pairs, training, QUESTIONS)
        enough = len(questions) >= ENOUGH_QUESTIONS
        texts = list((questions if enough else held_out(pairs, training)).queries.values())
    frequencies: Counter[str] = Counter()
    for text in dict.fromkeys(texts):
        frequencies[_plain(text)] += real.counts.get(text, 1)
    qrels = {_plain(text): real.judged.qrels[key] for key, text in judged.items()} if real.judged else {}
    return Known(dict(frequencies), bool(own), qrels)


def _plain(query: str) -> str:
    """As the page's own box would send it."""
    return " ".join(query.split())
