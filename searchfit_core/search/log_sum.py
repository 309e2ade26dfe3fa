"""Fusion that one ordinary query can do: each retriever adds a logarithm of its score.

A logarithm turns a score's scale into an offset, which changes no order. So this needs no look at the best
hit, as min-max fusion does, and paging, sorting and rescoring work as in any query. `deploy.query.log_sum`
has the same arithmetic in Painless.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from searchfit_core.search.system import CURRENT, NGRAMS, Hits, Model, Ranking, SearchSystem, is_identifier

KEYWORD_SCALE = 5.0
"""The BM25 score of an ordinary good match."""
NGRAM_TERMS = 4
"""A word has about this many n-grams, and their score is as many times a word's."""
USUAL_WORDS, LEAST_EMPHASIS, MOST_EMPHASIS = 4, 0.6, 1.5
"""A few keywords mean those very words and a question does not, so n-grams count more in a short text."""
MODEL_SLOPE, DOT_SLOPE, NEAREST = 2.4, 4.0, 0.01
"""At this slope, equal weights give the model about as much say as they do in min-max fusion."""
LEAST_WEIGHT = 0.001
"""Keywords with no share of the score still order the hits that the model lacks."""
CODE_WEIGHT = 5.0
"""That of keywords and of n-grams for a text that looks like a code, so that the model only breaks ties."""
ALL_WORDS = 200.0
"""Above anything that the retrievers add up to."""


class Signal(NamedTuple):
    """What the application's query says of one document."""

    found: bool = False
    """It is a hit without the model."""
    words: float = 0
    """`keyword_term` of its score."""
    boosts: float = 0
    """What the application's boosts add to the other retrievers' terms."""
    lift: float = 0
    """Puts it ahead of others, as for holding all the words."""
    settled: float | None = None
    """Its whole score, if the application's rules alone place it."""


@dataclass(frozen=True)
class Signals:
    """For one search text, the signals of the application's best hits and of the other retrievers'."""

    documents: Mapping[str, Signal]
    unit: float = 1
    """Takes a sum to the scale of the application's scores."""
    nearest: int | None = None
    """How many hits the model may give, if fewer than usual."""
    kept: bool = False
    """The text is one that the application's query answers alone."""


def keyword_term(score: float, scale: float = KEYWORD_SCALE) -> float:
    return math.log2(1 + max(score, 0) / scale)


def emphasis(query: str) -> float:
    """What the weight of n-grams is multiplied by."""
    words = query.strip().count(" ") + 1
    return min(max(USUAL_WORDS / words, LEAST_EMPHASIS), MOST_EMPHASIS)


def closeness(similarity: float) -> float:
    """About the negative logarithm of the distance. A dot product may pass 1, and goes on by its own."""
    near = math.log1p(1 / (1 + NEAREST - min(similarity, 1)))
    return MODEL_SLOPE * (near + DOT_SLOPE * math.log(max(similarity, 1)))


def above_floor(model: Model, hits: Hits) -> Hits:
    """The model's own hits. Below its floor, it still scores the documents that something else finds."""
    return hits if model.floor is None else {key: one for key, one in hits.items() if one >= model.floor}


def add_up(
    system: SearchSystem, query: str, found: Mapping[str, Hits], signals: Signals | None, depth: int
) -> Ranking:
    """`found` has a model's similarities and the keywords' scores, and `signals` the application's part.

    Beside the application's query, n-grams only score. Their hits would swell its facets.
    """
    parts: dict[str, Hits] = {}
    hits: dict[str, None] = {}
    for one in system.retrievers:
        if isinstance(one, Model):
            near = dict(islice(found[one.name].items(), signals.nearest if signals else None))
            terms = {key: one.weight * closeness(score) for key, score in near.items()}
            hits |= dict.fromkeys(above_floor(one, near))
        elif one.name != CURRENT:
            weight, scale = max(one.weight, LEAST_WEIGHT), KEYWORD_SCALE
            if system.codes_first and is_identifier(query):
                weight = CODE_WEIGHT
            if one.name == NGRAMS:
                weight, scale = emphasis(query) * weight, NGRAM_TERMS * scale
            terms = {key: weight * keyword_term(score, scale) for key, score in found[one.name].items()}
        else:
            continue
        parts[one.name] = terms
        if not (isinstance(one, Model) or signals):
            hits |= dict.fromkeys(terms)
    if signals:
        hits = _with_signals(system, parts, hits, signals)
    scores = dict.fromkeys(hits, 0.0)
    for part in parts.values():
        for key in part.keys() & scores.keys():
            scores[key] += part[key]
    return Ranking(dict(sorted(scores.items(), key=lambda hit: -hit[1])[:depth]), lambda: parts)


def _with_signals(
    system: SearchSystem, parts: dict[str, Hits], others: Mapping[str, None], signals: Signals
) -> dict[str, None]:
    """Add the application's part to `parts`, and give the hits."""
    known, unit, weight = signals.documents, signals.unit, system.weights.get(CURRENT, 0)
    hits = {key: one for key, one in known.items() if one.found or (key in others and not signals.kept)}
    for name, part in parts.items():
        parts[name] = {
            key: unit * term for key, term in part.items() if key in hits and hits[key].settled is None
        }
    own, rest = max(weight, LEAST_WEIGHT), 1 - weight
    parts[CURRENT] = {
        key: unit * (one.lift + own * one.words + rest * one.boosts) if one.settled is None else one.settled
        for key, one in hits.items()
    }
    return dict.fromkeys(hits)
