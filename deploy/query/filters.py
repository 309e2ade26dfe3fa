"""The filters that keep the model's hits to documents that the application's query could return.

The model stands in for the clauses that search words, and every other clause holds as a filter. A vector
mixes all the embedded fields, so a document must pass the conditions on each of those that it has.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from deploy.query.dsl import Query, all_of, has_text
from deploy.query.mapping import Fields
from deploy.query.shapes import (
    TERM_LEVEL,
    VECTOR_KINDS,
    Fixed,
    Group,
    Join,
    Node,
    Words,
    children,
    has_words,
    is_conditional,
)

Filters = list[Query]
ELSEWHERE = ""
"""Takes a field's place for words that are looked for in the application's own vectors or in a relative."""
EVERYTHING: Query = {"match_all": {}}
NOTHING: Query = {"match_none": {}}


@dataclass(frozen=True)
class Reach:
    """What the model may find."""

    filters: Filters
    searched: set[str]
    """The fields of `_source` whose every value the query searches, under those filters."""


def model_reach(tree: Node, fields: Fields, embedded: Collection[str]) -> Reach | None:
    """None if the query has no clause that the model could stand in for."""
    for reading in _readings(fields, embedded):
        if found := reading.searched(pruned := reading.pruned(tree)):
            filters = reading.allowed(pruned, has_one=all(found.get(name) for name in embedded))
            return Reach(filters, found.keys() - reading.partly_searched(pruned) - {ELSEWHERE})
    return None


def word_filters(tree: Node, fields: Fields) -> Filters:
    """What a document must pass if every clause that has only the search text in it matched."""
    reading = _Reading(fields, lambda *_: True, relatives=True)
    return reading.allowed(reading.pruned(tree))


def is_searched_under(tree: Node, fields: Fields, source: str, filters: Sequence[Query]) -> bool:
    """Whether the query looks into this field, in any way, for all documents that pass the filters."""
    reading = _Reading(fields, lambda _, name: source in fields.sources(name))
    pruned = reading.pruned(tree)
    found = source in reading.searched(pruned).keys() - reading.partly_searched(pruned)
    return found and all(one in filters for one in reading.conditions(pruned, source))


def fixed_filters(node: Node) -> Filters:
    """The clauses without the search text that some or all hits must pass."""
    if not has_text(node.query):
        return _as_written(node)
    if isinstance(node, Words):
        return list(node.filters)
    if isinstance(node, Join):
        return [node.around(one) for one in fixed_filters(node.inner)]
    if isinstance(node, Fixed):
        return []
    optional = [one for one in node.optional if node.least or has_words(one)]
    return _unique([*_joined(map(fixed_filters, (*node.required, *optional))), *_exclusion(node)])


def _by_words(fields: Fields, leaf: Words, name: str) -> bool:
    return fields.has_words(name) or (leaf.kind == "wildcard" and leaf.text.startswith("*"))


def _readings(fields: Fields, embedded: Collection[str]) -> Iterator["_Reading"]:
    """Which clauses the model stands in for: those most like it, or failing any, the next most."""

    def in_embedded(leaf: Words, name: str) -> bool:
        fed = any(one in embedded for one in fields.sources(name))
        return fed and fields.has_words(name) and leaf.kind not in TERM_LEVEL

    def anywhere(leaf: Words, name: str) -> bool:
        return _by_words(fields, leaf, name)

    yield _Reading(fields, in_embedded, embedded)
    yield _Reading(fields, anywhere)
    yield _Reading(fields, anywhere, relatives=True)


@dataclass(frozen=True)
class _Reading:
    """One choice of the clauses that the model stands in for.

    Attributes:
        counts: Whether a clause is one of them, by a field that it searches.
        only: The fields of `_source` whose conditions matter, if not all do.
        relatives: Clauses under `has_child` and `has_parent` are among them.
        scope: The nested path that is being read.
    """

    fields: Fields
    counts: Callable[[Words, str], bool]
    only: Collection[str] | None = None
    relatives: bool = False
    scope: str | None = None

    def pruned(self, node: Node) -> Node:
        """The tree with every part that the model does not stand in for made `Fixed`."""
        if isinstance(node, Join):
            inner = self._inside(node).pruned(node.inner)
            stands = not isinstance(inner, Fixed) and (node.kind == "nested" or self.relatives)
            return replace(node, inner=inner) if stands else self._fixed(node)
        if not isinstance(node, Group):
            return node if self.searched(node) else self._fixed(node)
        required, optional = ([self.pruned(one) for one in side] for side in (node.required, node.optional))

        def demoted(pruned: list[Node], given: Sequence[Node]) -> list[Node]:
            return [
                one if _needs_words(one) else self._fixed(it) for one, it in zip(pruned, given, strict=True)
            ]

        # Beside a clause that needs the words, one that can do without them is a filter: `tenant OR code`.
        by_required, by_optional = any(map(_needs_words, required)), _some_need_words(optional, node.least)
        if by_required or by_optional:
            required = demoted(required, node.required)
        if by_required and node.least and not by_optional:
            optional = [self._fixed(one) for one in node.optional]
        elif node.least > 1 and by_optional:
            optional = demoted(optional, node.optional)
        group = replace(node, required=tuple(required), optional=tuple(optional))
        return group if has_words(group) else self._fixed(node)

    def searched(self, node: Node) -> dict[str, list[str]]:
        """Each field of `_source` that a pruned tree searches, with the names that reach its words."""
        if isinstance(node, Words):
            return self._of_leaf(node)
        if isinstance(node, Join):
            return self._inside(node).searched(node.inner) if node.kind == "nested" else {ELSEWHERE: []}
        found: dict[str, list[str]] = {}
        for child in children(node):
            for source, names in self.searched(child).items():
                found[source] = list(dict.fromkeys(found.get(source, []) + names))
        return found

    def partly_searched(self, node: Node) -> set[str]:
        """The nested fields that are searched in only some of a document's objects."""
        if isinstance(node, Join):
            return set(self.searched(node)) if is_conditional(node.inner) else set()
        return {source for child in children(node) for source in self.partly_searched(child)}

    def allowed(self, node: Node, *, has_one: bool = False) -> Filters:
        """What a document must pass. `has_one` says that it has words in some searched field for sure."""
        found = self.searched(node)
        if not found:
            return _as_written(node)
        if len(found) > 1:
            found.pop(ELSEWHERE, None)
        each = {source: self.conditions(node, source) for source in found}
        shared = _shared(list(each.values()))
        filters = list(shared)
        for source, conditions in each.items():
            own = [one for one in conditions if one not in shared]
            present = [self.fields.present(name, self.scope) for name in found[source]]
            filters += _either([own, [{"bool": {"must_not": present}}]]) if present else own
        names = list(dict.fromkeys(name for names in found.values() for name in names))
        if names and not has_one:
            filters += _either([[self.fields.present(name, self.scope, with_words=True)] for name in names])
        return _unique(filters)

    def conditions(self, node: Node, source: str) -> Filters:
        """What a document must pass to be found by its words in this one field."""
        if isinstance(node, Words):
            vectors = [name for name in node.fields if self.fields.type_of(name) == "knn_vector"]
            return [*node.filters, *(self.fields.present(name, self.scope) for name in vectors)]
        if isinstance(node, Join):
            inside, of_field = self._inside(node), node.kind == "nested" and source != ELSEWHERE
            inner = inside.conditions(node.inner, source) if of_field else inside.allowed(node.inner)
            return [node.around(all_of(inner or [EVERYTHING]))] if inner or not of_field else []
        assert isinstance(node, Group)

        def of(child: Node) -> Filters:
            return self.conditions(child, source) if source in self.searched(child) else self.allowed(child)

        filters = [*_joined(map(of, node.required)), *_exclusion(node)]
        by_optional = not any(source in self.searched(one) for one in node.required)
        if node.least > int(by_optional):
            filters += _at_least(node.least, [of(one) for one in node.optional])
        if by_optional:
            filters += _either([of(one) for one in node.optional if source in self.searched(one)])
        return _unique(filters)

    def _fixed(self, node: Node) -> Fixed:
        """A clause as a filter. A text that is an exact value has no other words, so it opens nothing."""
        if not has_text(node.query):
            return Fixed(node.query)
        if isinstance(node, Words):
            names = self.fields.searched(node.fields, self.scope)
            loose = node.kind not in TERM_LEVEL and all(map(self.fields.has_words, names))
            return Fixed(node.query if loose else NOTHING)
        if isinstance(node, Join):
            inner = self._inside(node)._fixed(node.inner).query
            return Fixed(NOTHING if inner == NOTHING else node.around(inner))
        if isinstance(node, Fixed) or any("min_score" in options for options in node.query.values()):
            return Fixed(NOTHING)
        required, optional = (
            [self._fixed(one).query for one in side] for side in (node.required, node.optional)
        )
        branches = [[one] for one in optional if one != NOTHING]
        filters = [*required, *_at_least(node.least, branches), *_exclusion(node)]
        return Fixed(NOTHING if NOTHING in filters else all_of(filters or [EVERYTHING]))

    def _of_leaf(self, leaf: Words) -> dict[str, list[str]]:
        names = self.fields.searched(leaf.fields, self.scope)
        if leaf.kind in VECTOR_KINDS and not any(map(self.fields.has_words, names)):
            return {ELSEWHERE: []}
        if not any(self.counts(leaf, name) for name in names):
            return {}
        found: dict[str, list[str]] = {}
        for name in names:
            for source in self.fields.sources(name):
                if self.only is None or source in self.only:
                    found.setdefault(source, []).extend([name] if _by_words(self.fields, leaf, name) else [])
        return found

    def _inside(self, join: Join) -> "_Reading":
        return replace(self, scope=join.query[join.kind].get("path"))


def _needs_words(node: Node) -> bool:
    if isinstance(node, Group):
        return any(map(_needs_words, node.required)) or _some_need_words(node.optional, node.least)
    return _needs_words(node.inner) if isinstance(node, Join) else isinstance(node, Words)


def _some_need_words(optional: Sequence[Node], least: int) -> bool:
    return sum(not _needs_words(one) for one in optional) < least


def _as_written(node: Node) -> Filters:
    return [] if "match_all" in node.query else [node.query]


def _exclusion(group: Group) -> Filters:
    return [{"bool": {"must_not": list(group.excluded)}}] if group.excluded else []


def _joined(lists: Iterable[Filters]) -> Filters:
    return [one for filters in lists for one in filters]


def _unique(filters: Filters) -> Filters:
    return [one for position, one in enumerate(filters) if one not in filters[:position]]


def _shared(branches: list[Filters]) -> Filters:
    return [one for one in branches[0] if all(one in branch for branch in branches)]


def _at_least(least: int, branches: list[Filters]) -> Filters:
    if least > len(branches):
        return [NOTHING]
    if sum(not branch for branch in branches) >= least:
        return []
    if least == len(branches):
        return _joined(branches)
    should = [all_of(branch or [EVERYTHING]) for branch in branches]
    return [{"bool": {"should": should, "minimum_should_match": least}}]


def _either(branches: list[Filters]) -> Filters:
    """Filters that pass what passes any one branch, with those that all branches share standing alone."""
    shared = _shared(branches)
    rests = [[one for one in branch if one not in shared] for branch in branches]
    if not all(rests):
        return shared
    return [
        *shared,
        {"bool": {"should": _unique([all_of(rest) for rest in rests]), "minimum_should_match": 1}},
    ]
