"""An index in which some documents are hidden, and ways to search it before and after a deployment."""

import json
from itertools import product

from deploy.cluster.calls import call
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.index.state import look_up
from deploy.query.body import recommended_search
from deploy.query.dsl import SEARCH_TEXT, filled
from deploy.query.fitting import servable
from deploy.query.template import self_contained
from tests.cluster.site import weighted

T = SEARCH_TEXT
TITLES, TEXTS = ("tent", "kettle"), ("leather", "wool")
UNSEEN = "zebra crossing"
"""No document has these words, so only the model finds anything for them."""
TEXT, KEYWORD = {"type": "text"}, {"type": "keyword"}
MAPPINGS = {
    "properties": {
        "title": TEXT | {"copy_to": "everything", "fields": {"english": TEXT | {"analyzer": "english"}}},
        "text": TEXT | {"copy_to": "everything"},
        "everything": TEXT,
        "blocked": TEXT,
        "sku": KEYWORD,
        "path": KEYWORD,
        "tenant": KEYWORD,
        "level": {"type": "integer"},
        "offers": {"type": "nested", "properties": {"state": TEXT, "shop": KEYWORD}},
        "family": {"type": "join", "relations": {"question": "answer"}},
    }
}
WORDS = {"multi_match": {"query": T, "fields": ["title^2", "text"]}}
TENANT = {"term": {"tenant": "a"}}
CODE = {"term": {"sku": T}}
TENANTS_WORDS = {"bool": {"must": WORDS, "filter": TENANT}}


def documents():
    """48 of them. Half are another tenant's, a third answer a question, and some lack a field or offers."""
    made = []
    for number, (tenant, level, title, text, kind) in enumerate(
        product("ab", (1, 2), TITLES, TEXTS, range(3))
    ):
        parent = f"d{number - kind}"
        document = {"_id": f"d{number}", "routing": parent, "sku": f"SK-{number}", "tenant": tenant}
        document |= {"level": level, "path": f"{tenant}/{title}", "title": title, "text": text}
        document["family"] = {"name": "answer", "parent": parent} if kind == 1 else "question"
        if number % 4 == 0:
            document["offers"] = [{"state": text, "shop": "xy"[number % 8 // 4]}]
        if number % 7 == 3:
            del document["text" if number % 2 else "title"]
        made.append(document)
    return made


def plan(body=None, weight=0.5, fields=("title", "text"), system=None):
    return SearchPlan(fields, system=system or weighted(weight), query=QueryPlan(body and json.dumps(body)))


def ids(answer):
    assert not answer["_shards"]["failed"], answer["_shards"]
    return [hit.get("_id") or hit["fields"]["_id"][0] for hit in answer["hits"]["hits"]]


def by_body(site, body, text, index=None):
    search = filled(body, text) | {"size": 100}
    return set(ids(call(site.cluster, "POST", f"/{index or site.name}/_search", search)))


def by_template(site, text, alias=None, **params):
    alias = alias or site.name
    search = {"id": f"{alias}-searchfit", "params": {"text": text, "size": 100} | params}
    return set(ids(call(site.cluster, "POST", f"/{alias}/_search/template", search)))


def returnable(site, source, body):
    """What the application's own search gives on its own index, for any of the documents' words."""
    texts = [*TITLES, *TEXTS, *map(" ".join, product(TITLES, TEXTS))]
    searches = [line for text in texts for line in ({}, filled(body, text) | {"size": 100})]
    return {
        key
        for answer in site.cluster.msearch(index=source, body=searches)["responses"]
        for key in ids(answer)
    }


class Candidate:
    """The search that deploying a query to the live index would publish, without publishing it."""

    def __init__(self, site, body, weight=0.5, system=None):
        self.site, live = site, look_up(site.cluster, site.name)
        self.plan = servable(site.cluster, plan(body, weight, system=system), site.name, live, live)
        self.index, self.state = live.name, live.state.model_copy(update={"plan": self.plan})

    def hits(self, text):
        """By its body, since a cluster compiles only 75 templates in five minutes."""
        body = recommended_search(self.plan, related=()).body
        return by_body(self.site, self_contained(body, self.state), text)
