"""The ranking rules in an application's query: its boosts, its pins, and its index's synonyms.

Each is worked out as a query that only scores or sorts hits, so none of them can show a document.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import median, quantiles

from deploy.cluster.connection import Client
from deploy.index.plan import Rules, SearchPlan
from deploy.index.scanning import search_hits
from deploy.index.state import Index
from deploy.query.dsl import (
    SEARCH_TEXT,
    TRIAL_TEXT,
    Query,
    all_of,
    any_of,
    filled,
    has_text,
    listed,
    without_inner_hits,
)
from deploy.query.filters import EVERYTHING, NOTHING
from deploy.query.mapping import SAMPLED_DOCUMENTS, SHUFFLED, Fields
from deploy.query.parts import keyword_scale, without_fusion
from deploy.query.shapes import (
    CONSTANT_KINDS,
    MANY_FIELDS,
    TERM_LEVEL,
    VECTOR_KINDS,
    WRAPPERS,
    Group,
    Join,
    Node,
    Words,
    has_words,
    nodes,
    parse,
)
from searchfit_core.errors import SearchfitError

PROMOTED, PINNED = 1.05, 8
"""How many times the usual boost a document needs at least, to count as each."""
PINNING_CLAUSE = 20
"""A word search with this boost is a rule, as on a field of the searches that a product is pinned for."""
EXPANSIONS = 10
"""For the fuzzy words of our copies of a clause, since a query may have only 1,024 terms in all."""
SYNONYM_FILTER = re.compile(r"index\.analysis\.filter\..+\.type")
BY_OPERATOR = ("match", "match_bool_prefix", "multi_match", "combined_fields")


def fitted_rules(client: Client, plan: SearchPlan, fields: Fields, index: Index | None) -> Rules:
    """The rules of the plan's current query, with its boosts measured on a sample of the index."""
    body = plan.query.body
    tree = parse(without_fusion(body["query"]))
    reader = _Reader(fields, keyword_scale(plan))
    boosts = _plain(reader.boosts(tree.query))
    scale = _constant_score(boosts)
    exact = [_plain(one.query) for one in _outside_joins(tree) if reader.is_exact(one)]
    whole = _plain(reader.holding(tree, None))
    rules = Rules(
        scale=scale or reader.scale,
        all_words=json.dumps(_plain(replace(reader, fuzzy=False).holding(tree, None))),
        misspelt=json.dumps(_misspelt(tree, fields, plan)),
        faceted="aggs" in body or "aggregations" in body,
    )
    promoting = [boosts] if scale is None else []
    for one in (*promoting, *_rescorers(body, reader, rules.scale)):
        if not index:
            break
        usual, promoted, pinned = _levels(client, index.name, plan, one)
        most = _plain(reader.holding(tree, "-1"))
        exact += [all_of([most, _at_least(one, promoted)]), _at_least(one, pinned)]
        if one is boosts:
            rules = replace(rules, scale=usual, boosts=json.dumps(boosts))
    pinning = any(reader.boost(one) >= PINNING_CLAUSE for one in nodes(tree) if reader.is_loose(one))
    if scale is None or pinning or body.get("rescore") or (index and _has_synonyms(index)):
        return replace(rules, all_words=None, settled=json.dumps([whole, *exact]))
    return replace(rules, settled=json.dumps(exact))


@dataclass(frozen=True)
class _Reader:
    fields: Fields
    scale: float
    fuzzy: bool = True
    """Whether copies of a clause keep its fuzziness, which takes milliseconds to expand each time."""

    def is_exact(self, node: Node) -> bool:
        """Whether a clause looks for the whole text as a value, such as a code or a pinned search."""
        if isinstance(node, Group | Join) or not has_text(node.query):
            return False
        if next(iter(node.query)) in ("term", "terms", "ids"):
            return True
        if not isinstance(node, Words) or node.kind in TERM_LEVEL | VECTOR_KINDS:
            return False
        names = self.fields.searched(node.fields, None)
        return bool(names) and not any(map(self.fields.has_words, names))

    def is_loose(self, node: Node) -> bool:
        return isinstance(node, Words) and not self.is_exact(node)

    def boost(self, node: Node) -> float:
        return float(_options(node.query).get("boost", 1))

    def boosts(self, query: Query, *, required: bool = True) -> Query:
        """The query with an ordinary good score in place of each search for words.

        Conditions that are `required` of every hit are left out.
        """
        node, ((kind, options),) = parse(query, outermost=False), query.items()
        if isinstance(node, Join) and has_words(node):
            return _constant(self.scale * self.boost(node))
        if not (isinstance(node, Group) and has_words(node)):
            if isinstance(node, Group | Join) or not has_text(query):
                return query
            strongest = max(map(_field_boost, listed(_options(query).get("fields"))), default=1)
            ordinary = 1 if kind in TERM_LEVEL | VECTOR_KINDS else self.scale
            return _constant(ordinary * self.boost(node) * strongest)
        if kind in WRAPPERS:
            key = WRAPPERS[kind][0]
            inner = self.boosts(options[key], required=required)
            own = {name: one for name, one in options.items() if name not in (key, "min_score", "_name")}
            if kind == "constant_score" and _constant_score(inner):
                return _constant(self.boost(node))
            if own.keys() <= {"boost"} and kind == "function_score":
                return {"bool": {"must": [inner]} | own}
            return {kind: own | {key: inner}}
        optional = [one.query for one in node.optional if not self.is_exact(one)]
        alone = required and len(optional) == 1 and node.least > 0
        optional = [self.boosts(one, required=alone) for one in optional]
        if kind == "dis_max":
            return {kind: options | {"queries": optional or [_constant(self.scale)]}}
        must = [one for one in listed(options.get("must")) if not (required and _is_condition(one))]
        scored = {"must": [self.boosts(one, required=required) for one in must], "should": optional}
        if not required:
            filters = [self.boosts(one, required=False) for one in listed(options.get("filter"))]
            scored |= {"filter": filters, "must_not": list(node.excluded)}
        if not scored["must"]:
            scored["must"] = [_constant(0)]
        return {"bool": {key: one for key, one in scored.items() if one} | {"boost": self.boost(node)}}

    def holding(self, node: Node, least: str | None, *, required: bool = True) -> Query:
        """Matches the hits that hold all of the words, or this `minimum_should_match` of them."""
        if isinstance(node, Words):
            return self._of_words(node, least)
        if not has_words(node):
            return node.query
        if isinstance(node, Join):
            return node.around(self.holding(node.inner, least, required=False))
        assert isinstance(node, Group)
        needed = [one for one in node.required if has_words(one) or not required]
        filters = [self.holding(one, least, required=required) for one in needed]
        if node.excluded and not required:
            filters.append({"bool": {"must_not": list(node.excluded)}})
        # A condition that can stand in for the words makes a hit, but not one that holds them.
        optional = [one for one in node.optional if least or has_text(one.query)]
        if optional and (node.least or not any(map(has_words, needed))):
            filters.append(any_of([self.holding(one, least, required=False) for one in optional]))
        return all_of(filters or [EVERYTHING])

    def _of_words(self, leaf: Words, least: str | None) -> Query:
        kind, options = leaf.kind, _options(leaf.query)
        if kind in TERM_LEVEL or "phrase" in kind or "phrase" in options.get("type", ""):
            return leaf.query
        if kind not in BY_OPERATOR and not kind.endswith("query_string"):
            return NOTHING
        operator = "operator" if kind in BY_OPERATOR else "default_operator"
        options = {key: one for key, one in options.items() if key != "minimum_should_match"}
        options |= {operator: "or", "minimum_should_match": least} if least else {operator: "and"}
        if not self.fuzzy:
            options = {key: one for key, one in options.items() if not key.startswith("fuzz")}
        elif "fuzziness" in options and kind in BY_OPERATOR:
            options["max_expansions"] = min(int(options.get("max_expansions", EXPANSIONS)), EXPANSIONS)
        if kind not in MANY_FIELDS:
            return {kind: {leaf.fields[0]: options}}
        spread = kind == "multi_match" and len(self.fields.searched(leaf.fields, None)) > 1
        if not spread or options.get("type") == "cross_fields":
            return {kind: options}
        shared = ("query", "fields", "analyzer", "lenient", operator, "minimum_should_match")
        across = {key: options[key] for key in shared if key in options} | {"type": "cross_fields"}
        return any_of([{kind: options}, {kind: across}])


def _rescorers(body: Query, reader: _Reader, scale: float) -> Iterator[Query]:
    """What each rescorer that boosts some documents would make of an ordinary good score."""
    for options in (one["query"] for one in listed(body.get("rescore"))):
        try:
            boosts = _plain(reader.boosts(options["rescore_query"], required=False))
        except SearchfitError:  # Such as a learned model, which needs no understanding to be kept.
            continue
        if _constant_score(boosts) is not None:
            continue
        if options.get("score_mode") == "multiply":
            yield {"dis_max": {"queries": [boosts, _constant(1)]}}
        else:
            added = {"bool": {"must": boosts, "boost": options.get("rescore_query_weight", 1)}}
            yield {
                "bool": {"must": _constant(scale * float(options.get("query_weight", 1))), "should": added}
            }


def _misspelt(tree: Node, fields: Fields, plan: SearchPlan) -> list[Query]:
    """Matches what holds all of the words, once typing errors are mended or the last word is completed.

    Each word stands for one term of a field, which is the word itself if the field has it. So a text that is
    spelt rightly finds nothing more. Only fields that the model reads are searched, as they are safe to show.
    """
    leaves = (one for one in _outside_joins(tree) if isinstance(one, Words))
    names = [
        name
        for name in dict.fromkeys(name for one in leaves for name in fields.searched(one.fields, None))
        if fields.has_words(name)
        and fields.type_of(name) != "semantic"
        and any(one in plan.text_fields for one in fields.sources(name))
        and all(one in plan.text_fields or one == name for one in fields.sources(name))
    ]
    every = {"query": SEARCH_TEXT, "fields": names, "operator": "and"}
    mended = {"fuzziness": "AUTO:5,9", "prefix_length": 1, "max_expansions": 1}
    completed = {"type": "bool_prefix", "fuzzy_rewrite": "top_terms_1"}
    return [{"multi_match": every | one} for one in (mended, completed)] if names else []


def _levels(client: Client, index: str, plan: SearchPlan, boosts: Query) -> tuple[float, float, float]:
    """The usual score of the boosts among some hits, and the least of a promoted and of a pinned one."""
    derived = {key: one for key, one in plan.query.body.items() if key == "derived"}
    shown = [_plain(one) for one in json.loads(plan.query.filters or "[]") if not has_text(one)]
    search = derived | {"size": SAMPLED_DOCUMENTS, "_source": False}
    ids = [hit["_id"] for hit in search_hits(client, index, search | {"query": any_of([SHUFFLED], shown)})]
    query = {"bool": {"should": filled(boosts, TRIAL_TEXT), "filter": {"ids": {"values": ids}}}}
    scores = [hit["_score"] for hit in search_hits(client, index, search | {"query": query})]
    scores = [one for one in scores if one > 0] or [1.0]
    usual, twentieths = median(scores), quantiles(scores * 2, n=20, method="inclusive")
    return usual, max(PROMOTED * usual, 0.999 * twentieths[14]), max(PINNED * usual, 2 * twentieths[17])


def _has_synonyms(index: Index) -> bool:
    kinds = (value for key, value in index.settings.items() if SYNONYM_FILTER.fullmatch(key))
    return any(str(kind).startswith("synonym") for kind in kinds)


def _outside_joins(node: Node) -> Iterator[Node]:
    yield node
    for child in (*node.required, *node.optional) if isinstance(node, Group) else ():
        yield from _outside_joins(child)


def _options(query: Query) -> Query:
    """A clause's parameters, which some kinds have under the name of their field."""
    ((kind, options),) = query.items()
    if kind in MANY_FIELDS or not isinstance(parse(query, outermost=False), Words):
        return options
    inner = next(one for key, one in options.items() if key not in ("boost", "_name"))
    return inner if isinstance(inner, dict) else {"query": inner}


def _field_boost(name: str) -> float:
    return float(name.partition("^")[2] or 1)


def _is_condition(query: Query) -> bool:
    return not has_text(query) and next(iter(query)) in CONSTANT_KINDS


def _constant(score: float) -> Query:
    return {"match_all": {"boost": score}}


def _constant_score(query: Query) -> float | None:
    """The score of a query from `_Reader.boosts`, or None if documents differ in it."""
    ((kind, options),) = query.items()
    combine: dict[str, Callable[[list[float]], float]] = {"bool": sum, "dis_max": max}
    if kind == "match_all":
        return float(options.get("boost", 1))
    if kind not in combine or "must_not" in options:
        return None
    scores = [
        _constant_score(one) for key in ("must", "should", "queries") for one in listed(options.get(key))
    ]
    if None in scores or None in map(_constant_score, listed(options.get("filter"))):
        return None
    return float(options.get("boost", 1)) * combine[kind]([one or 0 for one in scores] or [1])


def _at_least(boosts: Query, score: float) -> Query:
    return {"function_score": {"query": boosts, "min_score": score}}


def _plain(query: Query) -> Query:
    """A copy that adds neither names nor inner hits to a hit."""
    return json.loads(
        json.dumps(without_inner_hits(query)),
        object_hook=lambda one: {key: one[key] for key in one if key != "_name"},
    )
