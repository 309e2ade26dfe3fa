"""The query types and parameters that searchfit understands, and a query as a tree of them.

Anything else is refused, since it might hide documents in a way that the model's hits would escape.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from deploy.query.dsl import SEARCH_TEXT, Query, has_text, listed
from searchfit_core.errors import SearchfitError

USUAL_FORM = json.dumps(
    {"bool": {"must": {"match": {"title": SEARCH_TEXT}}, "filter": {"term": {"tenant": "a"}}}}
)


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ONE_FIELD = names("match match_phrase match_phrase_prefix match_bool_prefix common")
MANY_FIELDS = names("multi_match combined_fields query_string simple_query_string more_like_this")
TERM_LEVEL = names("term prefix wildcard fuzzy")
VECTOR_KINDS = names("neural neural_sparse")
TEXT_KINDS = ONE_FIELD | MANY_FIELDS | TERM_LEVEL | VECTOR_KINDS
FIELD_KINDS = ONE_FIELD | TERM_LEVEL | names("terms terms_set range regexp")
"""These have a field's name for a key."""
CONSTANT_KINDS = names("term terms range exists ids prefix wildcard regexp match_all constant_score")
"""Every document that matches one of these gets the same score."""
# These are only ever copied whole, so their parameters need no understanding.
COPIED_KINDS = names(
    "terms terms_set range exists ids regexp match_all match_none script knn parent_id intervals "
    "geo_bounding_box geo_distance geo_polygon geo_shape xy_shape rank_feature distance_feature "
    "span_term span_near span_or span_not span_first span_multi span_containing span_within "
    "field_masking_span span_field_masking"
)
# Each query that only rescores another: the key that holds that one, and its other parameters.
WRAPPERS = {
    "constant_score": ("filter", names("")),
    "boosting": ("positive", names("negative negative_boost")),
    "script_score": ("query", names("script min_score")),
    "function_score": (
        "query",
        names(
            "functions score_mode boost_mode max_boost min_score weight script_score random_score "
            "field_value_factor gauss exp linear"
        ),
    ),
}
JOINS = {
    "nested": names("path ignore_unmapped"),
    "has_child": names("type min_children max_children ignore_unmapped"),
    "has_parent": names("parent_type ignore_unmapped"),
}
JOIN_SCORING = names("query score_mode score inner_hits")
BOOL = names("must filter should must_not mustNot minimum_should_match adjust_pure_negative")
TEXT_KEYS = ("query", "value", "query_text", "like", "term", "wildcard")
# These say how the words must match or how they score. Only a vector query's `filter` says more.
MATCHING = names(
    "fields default_field type operator default_operator minimum_should_match analyzer quote_analyzer "
    "quote_field_suffix fuzziness prefix_length max_expansions transpositions fuzzy_transpositions "
    "fuzzy_rewrite fuzzy_prefix_length fuzzy_max_expansions rewrite lenient slop phrase_slop tie_breaker "
    "zero_terms_query cutoff_frequency low_freq_operator high_freq_operator flags escape time_zone "
    "auto_generate_synonyms_phrase_query analyze_wildcard allow_leading_wildcard max_determinized_states "
    "enable_position_increments case_insensitive max_query_terms min_term_freq min_doc_freq max_doc_freq "
    "min_word_length max_word_length stop_words boost_terms fail_on_unsupported_field "
    "model_id k min_score max_distance filter method_parameters rescore expand_nested_docs "
    "max_token_score semantic_field_search_analyzer"
)
REMEDIES = {
    "wrapper": "Write the query that it encodes in its place.",
    "template": "Write the query that it produces in its place.",
    "hybrid": "Make it the outermost query, with its filters inside each of its clauses.",
    "sltr": "Move it to rescore.",
}
# In the syntax of query_string: the text with its field, brackets, quotes, wildcards, fuzziness and boost.
_STRING_PART = re.compile(rf"""\(*(?:([\w.*\\@-]+): ?)?[("*]*{SEARCH_TEXT}(?:[)"*]|[~^][\d.]*)*""")


@dataclass(frozen=True)
class Fixed:
    """A clause that the model cannot stand in for. It may have the text in it, beside something else."""

    query: Query


@dataclass(frozen=True)
class Words:
    """A clause that looks for the search text and nothing else, so the model may stand in for it."""

    query: Query
    kind: str
    fields: tuple[str, ...]
    """Names or patterns. None at all means the index's default fields."""
    text: str
    filters: tuple[Query, ...] = ()


@dataclass(frozen=True)
class Group:
    """Matches if all the required clauses do, `least` of the optional ones, and none of the excluded."""

    query: Query
    required: tuple["Node", ...] = ()
    optional: tuple["Node", ...] = ()
    least: int = 0
    excluded: tuple[Query, ...] = ()


@dataclass(frozen=True)
class Join:
    """A query of nested objects, children or the parent."""

    query: Query
    kind: str
    inner: "Node"

    def around(self, query: Query) -> Query:
        """The same join with another query in it, and nothing that scores."""
        kept = {key: value for key, value in self.query[self.kind].items() if key in JOINS[self.kind]}
        return {self.kind: kept | {"query": query}}


Node = Fixed | Words | Group | Join


def shown(clause: Any, longest: int = 200) -> str:
    text = json.dumps(clause, ensure_ascii=False)
    return text if len(text) <= longest else f"{text[:longest]}…"


def refusal(what: str, remedy: str = "") -> SearchfitError:
    remedy = remedy or f"Put each restriction in the filter of a bool query, as in {USUAL_FORM}"
    return SearchfitError(
        f"The current query has {what}. searchfit cannot carry that over to the model's hits, which might "
        f"then show hidden documents. {remedy}"
    )


def parse(query: Any, *, outermost: bool = True) -> Node:
    if not (isinstance(query, dict) and len(query) == 1 and isinstance(next(iter(query.values())), dict)):
        raise SearchfitError(f"Each clause needs exactly one query type, and {shown(query)} has not.")
    ((kind, options),) = query.items()
    if kind == "bool":
        return _bool(query, _checked(kind, options, BOOL))
    if kind == "dis_max" or (kind == "hybrid" and outermost):
        _checked(kind, options, names("queries tie_breaker filter pagination_depth"))
        return Group(query, _parsed(options.get("filter")), _parsed(options.get("queries")), 1)
    if kind in WRAPPERS:
        key, others = WRAPPERS[kind]
        group = Group(query, _parsed(_checked(kind, options, others | {key}).get(key)))
        check_threshold(group, options.get("min_score"))
        return group
    if kind in JOINS:
        inner = _checked(kind, options, JOINS[kind] | JOIN_SCORING).get("query")
        return Join(query, kind, parse(inner, outermost=False))
    if kind in TEXT_KINDS and has_text(options):
        return _text_clause(query, kind, options)
    if kind in TEXT_KINDS | COPIED_KINDS:
        return Fixed(query)
    raise refusal(f"a '{kind}' clause, {shown(query)}", REMEDIES.get(kind, ""))


def children(node: Node) -> tuple[Node, ...]:
    """The nodes just below this one, but for what `must_not` holds."""
    if isinstance(node, Group):
        return *node.required, *node.optional
    return (node.inner,) if isinstance(node, Join) else ()


def nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from nodes(child)


def has_words(node: Node) -> bool:
    return any(isinstance(one, Words) for one in nodes(node))


def check_threshold(node: Node, min_score: Any) -> None:
    """Refuse a `min_score` that can hide a document for something other than its words."""
    if min_score is not None and float(min_score) > 0 and has_words(node) and (cause := _scoring(node)):
        raise refusal(
            f"a min_score over scores that {shown(cause)} sets",
            "Take min_score out, and put whatever it is meant to hide in the filter of a bool query.",
        )


def is_conditional(node: Node) -> bool:
    """Whether matching takes anything besides the words."""
    return any(
        isinstance(one, Fixed)
        or (isinstance(one, Words) and one.filters)
        or (isinstance(one, Group) and one.excluded)
        or (isinstance(one, Join) and one.kind != "nested")
        for one in nodes(node)
    )


def _scoring(node: Node) -> Query | None:
    """A clause that scores documents unequally though their words match equally well."""
    ((kind, options),) = node.query.items()
    if isinstance(node, Fixed):
        return None if kind in CONSTANT_KINDS else node.query
    if isinstance(node, Words):
        return None
    if isinstance(node, Join):
        return _scoring(node.inner) if kind == "nested" else node.query
    if kind in WRAPPERS and options.keys() - {WRAPPERS[kind][0], "min_score", "boost", "_name"}:
        return {kind: {key: value for key, value in options.items() if key != WRAPPERS[kind][0]}}
    if len(node.optional) > node.least and (uneven := next(filter(is_conditional, node.optional), None)):
        return uneven.query
    if kind == "bool" and (unscored := next(filter(has_words, _parsed(options.get("filter"))), None)):
        return {"filter": unscored.query}
    scored = _parsed(options.get("must")) if kind == "bool" else node.required
    return next(filter(None, map(_scoring, (*scored, *node.optional))), None)


def _checked(kind: str, options: Query, known: frozenset[str]) -> Query:
    if unknown := sorted(options.keys() - known - {"boost", "_name"}):
        raise refusal(f"'{unknown[0]}' in a {kind} clause", "Take it out, or use a bool query's filter.")
    return options


def _parsed(clauses: Any) -> tuple[Node, ...]:
    return tuple(parse(clause, outermost=False) for clause in listed(clauses))


def _bool(query: Query, options: Query) -> Group:
    required = _parsed(options.get("must")) + _parsed(options.get("filter"))
    optional = _parsed(options.get("should"))
    excluded = _parsed(options.get("must_not")) + _parsed(options.get("mustNot"))
    given = options.get("minimum_should_match")
    try:
        least = 0 if given is None else _least(len(optional), str(given))
    except ValueError:
        raise refusal(f"a minimum_should_match of {shown(given)}", "Write it as a whole number.") from None
    least = max(least, int(bool(optional and not required)))
    return Group(query, required, optional, least, tuple(one.query for one in excluded))


def _least(count: int, rule: str) -> int:
    """How many of `count` clauses a minimum_should_match asks for: 2, -1, 75%, -25% or `2<-1 5<80%`."""
    if "<" in rule:
        least = count
        for step in re.sub(r"\s*<\s*", "<", rule).split():
            bound, _, then = step.partition("<")
            if count <= int(bound):
                break
            least = _least(count, then)
        return least
    rule = rule.strip()
    share = count * int(rule[:-1]) / 100 if rule.endswith("%") else int(rule)
    return max(0, count + int(share) if share < 0 else int(share))


def _text_clause(query: Query, kind: str, options: Query) -> Node:
    """A clause with fixed words or operators beside the text is a restriction, and no plain search."""
    if kind in MANY_FIELDS:
        fields = [str(name) for name in listed(options.get("fields") or options.get("default_field"))]
    else:
        fields = [name for name in options if name not in ("boost", "_name")]
        if len(fields) != 1:
            raise refusal(f"a {kind} clause of several fields, {shown(query)}", "Give each its own clause.")
        options = (
            options[fields[0]] if isinstance(options[fields[0]], dict) else {"query": options[fields[0]]}
        )
    _checked(kind, options, MATCHING | set(TEXT_KEYS))
    filters = tuple(one.query for one in _parsed(options.get("filter")))
    texts = [text for key in TEXT_KEYS for text in listed(options.get(key))]
    if len(texts) != 1 or not isinstance(texts[0], str):
        return Fixed(query)
    text = texts[0].strip()
    if kind.endswith("query_string"):
        named = _string_fields(text, options)
        if named is None or (kind == "simple_query_string" and any(named)):
            return Fixed(query)
        fields = [*filter(None, named), *([] if all(named) else fields)]
    elif text.strip('*"') != SEARCH_TEXT:
        return Fixed(query)
    return Words(query, kind, tuple(name.partition("^")[0] for name in fields), text, filters)


def _string_fields(text: str, options: Query) -> list[str] | None:
    """The field, or else "", of each alternative in a query string. None if it holds more than those."""
    spaces_join = str(options.get("default_operator", "or")).lower() != "or"
    parts = re.split(r"\s+(?:OR|\|\|?)\s+" + ("" if spaces_join else r"|(?<!:)\s+"), text)
    found = [_STRING_PART.fullmatch(part) for part in parts]
    if not all(found) or (len(parts) > 1 and "minimum_should_match" in options):
        return None
    return [(match[1] or "").replace("\\", "") for match in found if match]
