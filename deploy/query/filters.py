"""The part of a query that holds whatever the user types."""

from deploy.query.clauses import all_of, listed
from deploy.query.text import Query, has_text

# Queries that only rescore another, and the key that holds it.
WRAPPERS = {
    "function_score": "query",
    "script_score": "query",
    "boosting": "positive",
    "constant_score": "filter",
}
JOINS = {"nested": ("path",), "has_child": ("type",), "has_parent": ("parent_type",)}


def filters_of(query: Query) -> list[Query]:
    """What a document must pass to be a hit, if every clause with the search text in it matched."""
    if not has_text(query):
        return [] if "match_all" in query else [query]
    ((kind, options),) = query.items()
    if kind == "bool":
        return _of_bool(options)
    if kind == "dis_max":
        return _of_alternatives(listed(options["queries"]), 1)
    if kind in WRAPPERS:
        return filters_of(options.get(WRAPPERS[kind], {"match_all": {}}))
    if kind in JOINS and (inner := filters_of(options["query"])):
        return [{kind: {key: options[key] for key in JOINS[kind]} | {"query": all_of(inner)}}]
    return []


def _of_bool(options: Query) -> list[Query]:
    required = listed(options.get("must")) + listed(options.get("filter"))
    filters = [one for clause in required for one in filters_of(clause)]
    if excluded := [clause for clause in listed(options.get("must_not")) if not has_text(clause)]:
        filters.append({"bool": {"must_not": excluded}})
    least = options.get("minimum_should_match", 0)
    if str(least) == "0":
        least = 0 if required else 1
    return filters + (_of_alternatives(listed(options.get("should")), least) if least else [])


def _of_alternatives(clauses: list[Query], least: int | str) -> list[Query]:
    branches = [filters_of(clause) for clause in clauses]
    if not any(branches) or (str(least) == "1" and not all(branches)):
        return []
    if all(branch == branches[0] for branch in branches):
        return branches[0]
    should = [all_of(branch) if branch else {"match_all": {}} for branch in branches]
    return [{"bool": {"should": should, "minimum_should_match": least}}]
