"""Finding the keyword fields whose values name a document."""

import re

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.index.catalog import Index
from deploy.index.plan import SearchPlan
from deploy.index.scanning import RAW_SEARCH, mapped_fields, whole_hits
from deploy.index.text import field_values
from deploy.query.keywords import nested_path, searchable_as
from deploy.query.shapes import Words, nodes, parse

SAMPLED_DOCUMENTS = 500
# One word, or a few with a digit among them.
CODE = re.compile(r"\S+|(?=.*\d)\S+( \S+){1,2}")


def sampled_codes(client: Client, index: Index, plan: SearchPlan) -> dict[str, list[tuple[str, str]]]:
    """The identifier fields, each with the ids and values of some documents.

    They are the searched fields that are indexed as keywords, and whose values are short and mostly differ.
    """
    fields = dict(mapped_fields(index.mappings))
    clauses = nodes(parse(plan.query.body["query"])) if plan.query.current else ()
    names = [*plan.text_fields, *(name for one in clauses if isinstance(one, Words) for name in one.fields)]
    exact = {
        name: form
        for name in (name if name in fields else name.rpartition(".")[0] for name in names)
        if name in fields and not nested_path(fields, name)
        if (form := searchable_as(name, fields[name], ("keyword",)))
    }
    if not exact:
        return {}
    shuffled = {"function_score": {"random_score": {"seed": 0, "field": "_seq_no"}}}
    body = {"size": SAMPLED_DOCUMENTS, "query": shuffled, "_source": list(exact)}
    hits = whole_hits(call(client, "POST", f"/{escaped(index.name)}/{RAW_SEARCH}", body))
    found = {}
    for name, form in exact.items():
        values = [(hit["_id"], one) for hit in hits for one in field_values(hit.get("_source"), name) if one]
        codes = [(key, value) for key, value in values if CODE.fullmatch(value)]
        if 2 * len({code for _, code in codes}) > len(values):
            found[form] = codes
    return found
