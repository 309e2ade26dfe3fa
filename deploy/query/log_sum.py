"""A search as one ordinary query that adds up its retrievers, under the application's rules.

`searchfit_core.search.log_sum` has the same arithmetic, for the local search.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from deploy.index.plan import Rules
from deploy.query.dsl import SEARCH_TEXT, Query, any_of, listed, without_inner_hits
from deploy.query.parts import CODE_RULE, Parts, exact_match, keyword_scale, score_ngrams
from searchfit_core.search.log_sum import (
    ALL_WORDS,
    CODE_WEIGHT,
    DOT_SLOPE,
    LEAST_EMPHASIS,
    LEAST_WEIGHT,
    MODEL_SLOPE,
    MOST_EMPHASIS,
    NEAREST,
    NGRAM_TERMS,
    USUAL_WORDS,
    Signal,
    keyword_term,
)
from searchfit_core.search.system import CURRENT, Keywords, Model, Ngrams

MISSPELT, SETTLED, EXACT = ALL_WORDS / 2, 2 * ALL_WORDS, 5 * ALL_WORDS
"""With `ALL_WORDS`, the steps between kinds of hit. No sum of the retrievers' terms bridges one."""
APART = 1e12
"""Multiplies the score of a settled hit on the way, so that the other terms vanish beside it."""
STRETCH = 1e9
"""Keeps settled hits ahead under a rescorer that multiplies, which would not be fair to an offset."""
BOOST_SLOPE, MOST_BOOST = 0.5, 20
"""The model's hits feel the square root of a boost, as its scores lie closer together than keywords' do."""
WANTED = 1e7
"""Above the score of any hit that is not asked for by its id."""
NAMED = "searchfit_"
NO_FLOOR = -1e9
FOUND = 256.0
"""Marks a hit, in the score of each clause that may find one. Under a floor, the model scores but finds none.
A filter could say the same, but would run the other clauses a second time."""

# A k-NN score in each space, as the cosine or dot product `s` that the local search ranks by.
_SIMILARITY = {"cosinesimil": "2 * _score - 1", "innerproduct": "_score < 1 ? 1 - 1 / _score : _score - 1"}
_BY_DISTANCE = "1.5 - 0.5 / _score"
_CLOSENESS = (
    f"double near = Math.log1p(1 / ({1 + NEAREST} - Math.min(s, 1))) + {DOT_SLOPE} * "
    "Math.log(Math.max(s, 1)); "
    f"return (s < params.floor ? 0 : params.found) + params.weight * {MODEL_SLOPE} * near;"
)
_UNMARKED = f"_score < {FOUND} ? 0 : _score < {0.9 * APART:e} ? Math.max(_score % {FOUND}, 1e-8) : _score"
_TERM = f"Math.log1p(_score / (double) params.scale) * {1 / math.log(2)}"
_THEIRS = f"params.found + params.weight * {_TERM}"
# These run for every hit, so the rule for codes is part of them and not a filter of its own.
_WEIGHT = (
    f"{CODE_RULE}String t = ((String) params.text).trim(); "
    "double weight = isCode(t) ? params.for_code : params.weight; "
)
_KEYWORDS = f"{_WEIGHT}return params.found + weight * {_TERM};"
_NGRAMS = (
    f"{_WEIGHT}double words = 1; "
    f"for (int i = t.indexOf(' '); i >= 0 && words < {USUAL_WORDS / LEAST_EMPHASIS}; "
    "i = t.indexOf(' ', i + 1)) { words++; } "
    f"return Math.min(Math.max({USUAL_WORDS} / words, {LEAST_EMPHASIS}), {MOST_EMPHASIS}) * weight * {_TERM};"
)
_BOOSTS = (
    f"params.weight * {BOOST_SLOPE} * "
    f"Math.log(Math.max(1, Math.min(_score / params.scale * {MOST_BOOST}, {MOST_BOOST**2})))"
)
_SET_APART = f"{APART:e} * (1 + _score / params.scale)"
_FINAL = (
    f"params.scale * (_score < {0.9 * APART:e} ? _score "
    f": params.offset + params.stretch * Math.max(_score / {APART:e} - 1, 0))"
)
_IS_KEPT = "params.kept.containsKey(params.text.trim().toLowerCase(Locale.ROOT))"


@dataclass(frozen=True)
class LogSum:
    parts: Parts

    def query(self) -> Query:
        plan, parts = self.parts.plan, self.parts
        found, scoring = [self._model(one) for one in plan.system.models], []
        for one in plan.system.retrievers:
            if isinstance(one, Keywords):
                found.append(self._keywords(one))
            elif isinstance(one, Ngrams):
                scoring.append(self._by_words(score_ngrams(plan.system), _NGRAMS, one.weight, NGRAM_TERMS))
                if not plan.query.current:
                    found += _step([parts.clause(one)], self._found)
        if plan.query.current:
            weight = plan.system.weights.get(CURRENT, 0)
            found += [self._theirs(max(weight, LEAST_WEIGHT)), *self._misspelt(self._found)]
            scoring += [*self._all_words(), *self._boosts(1 - weight)]
        whole = self._hits(found)
        whole = {"bool": {"must": whole, "should": scoring}} if scoring else whole
        if self._settled:
            whole = _scripted(whole, _FINAL, scale=self.unit, offset=self._offset, stretch=self._stretch)
        queries = [any_of([whole, *self._exact()], parts.added)]
        if kept := plan.query.kept:
            is_kept = {"script": {"script": _script(_IS_KEPT, text=SEARCH_TEXT, kept=dict.fromkeys(kept, 1))}}
            theirs = any_of([without_inner_hits(parts.words)], [*parts.added, is_kept])
            queries = [{"bool": {"must": queries[0], "must_not": is_kept}}, theirs]
        # A shard could rule out a bool beforehand, and the fusion in the index's pipeline then fails.
        return {"dis_max": {"queries": queries}}

    @property
    def unit(self) -> float:
        """Where there are rules, scores are on the application's scale, so that its rescorers keep theirs."""
        return self._rules.scale if self._settled else 1

    def signal_query(self, ids: Sequence[str], *, with_hits: bool) -> Query:
        """Finds these documents, and after them the application's best hits. Its clauses have names."""

        def named(name: str, queries: Sequence[Query], boost: float | None = None) -> list[Query]:
            scored = any_of(queries)
            scored = scored if boost is None else {"constant_score": {"filter": scored, "boost": boost}}
            return [{"bool": {"must": scored, "_name": NAMED + name}}] if queries else []

        # These only choose the hits. The scores of the others are the signals.
        unit, wanted = self._rules.scale, {"ids": {"values": list(ids)}}
        finding = [
            *named("theirs", [self.parts.words]),
            *named("misspelt", self._misspelt(), unit * MISSPELT),
            *named("exact", self._exact(), unit * EXACT),
        ]
        scoring = [
            *named("all_words", self._all_words(), unit * ALL_WORDS),
            *named("settled", self._settled, unit * SETTLED),
            *named("boosts", self._boosts(1)),
        ]
        first = {"constant_score": {"filter": wanted, "boost": unit * WANTED}}
        filters = [*self.parts.added, *([] if with_hits else [wanted])]
        return {"bool": {"must": any_of([first, *finding]), "should": scoring, "filter": filters}}

    def signal(self, matched: Mapping[str, float], *, kept: bool) -> Signal:
        """From the scores of the named clauses of `signal_query` that a document matches."""
        theirs, scale = matched.get(f"{NAMED}theirs"), self._rules.scale
        if kept:
            return Signal(found=theirs is not None, settled=theirs)
        misspelt, exact = f"{NAMED}misspelt" in matched, self._exact_step * (f"{NAMED}exact" in matched)
        if theirs is not None and f"{NAMED}settled" in matched:
            return Signal(found=True, settled=scale * (self._offset + exact) + self._stretch * theirs)
        return Signal(
            found=theirs is not None or misspelt or bool(exact),
            words=keyword_term(theirs or 0, scale),
            boosts=matched.get(f"{NAMED}boosts", 0),
            lift=MISSPELT * misspelt + ALL_WORDS * (f"{NAMED}all_words" in matched) + exact,
        )

    @property
    def _rules(self) -> Rules:
        return self.parts.plan.query.rules

    @cached_property
    def _settled(self) -> list[Query]:
        return json.loads(self._rules.settled)

    @cached_property
    def _stretch(self) -> float:
        rescorers = listed(self.parts.plan.query.body.get("rescore"))
        multiplies = any(one.get("query", {}).get("score_mode") == "multiply" for one in rescorers)
        return STRETCH if multiplies else 1

    @property
    def _offset(self) -> float:
        return SETTLED if self._stretch == 1 else 0

    @property
    def _exact_step(self) -> float:
        return EXACT * self._stretch

    @cached_property
    def _found(self) -> float:
        return FOUND if any(one.floor is not None for one in self.parts.plan.system.models) else 0.0

    def _hits(self, clauses: list[Query]) -> Query:
        """The sum of these clauses, for the documents that one of them marks."""
        if not self._found:
            return any_of(clauses)
        marked = _scripted(any_of([*clauses, *_step(self._exact(), FOUND)]), _UNMARKED)
        return {"function_score": marked["function_score"] | {"min_score": 1e-9}}

    def _model(self, model: Model) -> Query:
        source = f"double s = {_SIMILARITY.get(self.parts.plan.query.space, _BY_DISTANCE)}; {_CLOSENESS}"
        parts, floor = self.parts, NO_FLOOR if model.floor is None else float(model.floor)
        nearest = replace(parts, plan=parts.plan.without_floor()).nearest()
        near = _scripted(nearest, source, weight=float(model.weight), floor=floor, found=self._found)
        return any_of([near], [*parts.own_filters, *parts.related])

    def _keywords(self, keywords: Keywords) -> Query:
        plan = self.parts.plan
        bare = replace(
            self.parts, plan=replace(plan, system=replace(plan.system, codes_first=False)), added=()
        )
        return self._by_words(bare.clause(keywords), _KEYWORDS, keywords.weight)

    def _by_words(self, query: Query, source: str, weight: float, terms_per_word: int = 1) -> Query:
        """A term of this weight, which has CODE_WEIGHT instead for a text that looks like a code."""
        plan, weight = self.parts.plan, float(max(weight, LEAST_WEIGHT))
        for_code, scale = (
            CODE_WEIGHT if plan.system.codes_first else weight,
            terms_per_word * keyword_scale(plan),
        )
        return _scripted(
            query, source, weight=weight, for_code=for_code, scale=scale, found=self._found, text=SEARCH_TEXT
        )

    def _theirs(self, weight: float) -> Query:
        scale = self._rules.scale
        functions = [
            {"script_score": {"script": _script(_THEIRS, weight=weight, scale=scale, found=self._found)}}
        ]
        if self._settled:
            apart = {"script": _script(_SET_APART, scale=scale)}
            functions.insert(0, {"filter": any_of(self._settled), "script_score": apart})
        options = {"query": self.parts.words, "functions": functions, "score_mode": "first"}
        return {"function_score": options | {"boost_mode": "replace"}}

    def _misspelt(self, found: float = 0) -> list[Query]:
        steps = _step(json.loads(self._rules.misspelt), found + MISSPELT)
        return [any_of([one], self.parts.own_filters) for one in steps]

    def _all_words(self) -> list[Query]:
        return _step(listed(json.loads(self._rules.all_words or "null")), ALL_WORDS)

    def _boosts(self, weight: float) -> list[Query]:
        if not self._rules.boosts:
            return []
        return [
            _scripted(json.loads(self._rules.boosts), _BOOSTS, weight=float(weight), scale=self._rules.scale)
        ]

    def _exact(self) -> list[Query]:
        plan = self.parts.plan
        fields = plan.query.identifier_fields if plan.system.codes_first else ()
        return [
            any_of([one], self.parts.own_filters) for one in exact_match(fields, self.unit * self._exact_step)
        ]


def similarity(score: float, space: str) -> float:
    """`_SIMILARITY`, in Python."""
    if space == "innerproduct":
        return 1 - 1 / score if score < 1 else score - 1
    return 2 * score - 1 if space == "cosinesimil" else 1.5 - 0.5 / score


def _step(queries: Sequence[Query], height: float) -> list[Query]:
    return [{"constant_score": {"filter": any_of(queries), "boost": height}}] if queries else []


def _script(source: str, **params: Any) -> dict[str, Any]:
    """Numbers go in `params`, since a cluster compiles only so many sources a minute."""
    return {"source": source, "params": params}


def _scripted(query: Query, source: str, **params: float | str) -> Query:
    script = {"script": _script(source, **params)}
    return {"function_score": {"query": query, "script_score": script, "boost_mode": "replace"}}
