import json

import pytest

from deploy.index.fields import with_word_fields
from deploy.index.plan import VECTOR, VECTORS, QueryPlan, SearchPlan, ServedPlan
from deploy.query.body import ranking_body, recommended_search
from deploy.query.dsl import SEARCH_TEXT, filled, under
from deploy.query.filters import model_reach
from deploy.query.mapping import Fields
from deploy.query.parts import keyword_query
from deploy.query.reach import has_root_filter
from deploy.query.shapes import parse
from deploy.query.template import self_contained
from searchfit_core.search.system import Keywords, Model, SearchSystem, is_identifier
from tests.cluster.site import weighted

WORDS = {"multi_match": {"query": SEARCH_TEXT, "fields": ["name^3", "text"]}}
STOCKED, CHEAP = {"term": {"stocked": True}}, {"range": {"price": {"lt": 5}}}
FILTERED = {"bool": {"must": WORDS, "filter": [STOCKED]}}


CODE = {"term": {"sku": SEARCH_TEXT}}
TEXT = {"type": "text"}
FIELDS = Fields(
    {
        "properties": {
            "name": TEXT,
            "text": TEXT,
            "sku": {"type": "keyword"},
            "stocked": {"type": "boolean"},
            "price": {"type": "integer"},
            "offers": {"type": "nested", "properties": {"note": TEXT, "shop": {"type": "keyword"}}},
        }
    }
)
OFFERED = {"nested": {"path": "offers", "query": {"term": {"offers.shop": "a"}}}}


def filters_of(query):
    return model_reach(parse(query), FIELDS, ["text"]).filters


def built(body=None, weight=0.5, floor=None, **query):
    body = {"query": FILTERED} | (body or {})
    filters = filters_of(body["query"])
    fitted = {
        "version": (3, 6),
        "filters": json.dumps(filters),
        "root_filter": has_root_filter(filters, FIELDS),
    }
    query = QueryPlan(current=json.dumps(body), **fitted | query)
    return recommended_search(SearchPlan(("text",), system=weighted(weight, floor), query=query))


def neural(search):
    (clause,) = under(search.body["query"], VECTOR)
    return clause


def scored(search):
    """The queries whose scores are added up."""
    return [one["query"] for one in under(search.body["query"], "function_score")]


def around_the_model(search):
    (own,) = (
        one for one in under(search.body["query"], "bool") if "filter" in one and any(under(one, VECTOR))
    )
    return own["filter"]


def said(search, words):
    return any(words in change for change in search.changes)


@pytest.mark.parametrize(
    ("query", "filters"),
    [
        (WORDS, []),
        (FILTERED, [STOCKED]),
        ({"bool": {"must": [WORDS, CHEAP], "must_not": STOCKED}}, [CHEAP, {"bool": {"must_not": [STOCKED]}}]),
        ({"bool": {"must": WORDS, "should": CHEAP}}, []),
        ({"bool": {"should": [WORDS, CHEAP]}}, []),
        ({"bool": {"should": [WORDS, WORDS], "filter": CHEAP, "minimum_should_match": 1}}, [CHEAP]),
        (
            {"bool": {"must": WORDS, "should": [CHEAP, STOCKED], "minimum_should_match": "1"}},
            [{"bool": {"should": [CHEAP, STOCKED], "minimum_should_match": 1}}],
        ),
        ({"function_score": {"query": FILTERED, "functions": [{"filter": CHEAP, "weight": 2}]}}, [STOCKED]),
        ({"boosting": {"positive": FILTERED, "negative": CHEAP}}, [STOCKED]),
        ({"dis_max": {"queries": [FILTERED, FILTERED]}}, [STOCKED]),
        ({"bool": {"should": [FILTERED, CODE]}}, [STOCKED]),
        (
            {"bool": {"must": WORDS, "filter": {"bool": {"should": [STOCKED, CODE]}}}},
            [STOCKED],
        ),
        ({"bool": {"must": WORDS, "mustNot": CODE}}, [{"bool": {"must_not": [CODE]}}]),
        ({"bool": {"filter": [WORDS, OFFERED]}}, [OFFERED]),
        ({"bool": {"should": [WORDS, {"bool": {"must": WORDS, "filter": CHEAP}}]}}, []),
        ({"bool": {"must": WORDS, "minimum_should_match": 1}}, [{"match_none": {}}]),
    ],
)
def test_filters_are_found_wherever_they_bind_and_boosts_are_not_filters(query, filters):
    assert filters_of(query) == filters


def test_their_query_is_the_keyword_part_and_the_rest_of_their_body_stays():
    rest = {"from": 140, "size": 20, "aggs": {"b": {"terms": {"field": "b"}}}, "collapse": {"field": "b"}}
    search = built(
        rest | {"_source": ["name"], "highlight": {"fields": {"name": {}}}}, alias_filter='{"a": 1}'
    )
    assert FILTERED in scored(search)
    assert neural(search)["filter"] == {"bool": {"must": [STOCKED, {"a": 1}]}}
    assert search.body.items() >= (rest | {"_source": ["name"]}).items()
    assert search.body["highlight"]["highlight_query"] == FILTERED


def test_at_the_ends_of_the_scale_nothing_is_fused():
    assert built({"rescore": {"window_size": 5}}, weight=0).body == {
        "query": FILTERED,
        "rescore": {"window_size": 5},
        "_source": {"excludes": [VECTORS]},
    }
    alone = built({"sort": ["_score", "price"]}, weight=1).body
    assert "hybrid" not in alone["query"]
    assert alone["sort"] == ["_score", "price"]


@pytest.mark.parametrize("version", [(2, 19), (3, 5)])
@pytest.mark.parametrize(
    "rest",
    [
        {"collapse": {"field": "b", "inner_hits": {"name": "n", "_source": False}}},
        {"sort": [{"_score": "desc"}, {"price": "asc"}], "search_after": [3, 1], "explain": True},
        {"rescore": {"window_size": 5, "query": {"rescore_query": CHEAP}}},
    ],
)
def test_what_a_hybrid_query_would_refuse_is_kept(rest, version):
    assert built(rest, version=version).body.items() >= rest.items()


def test_their_min_score_stays_a_keyword_score():
    search = built({"min_score": 7})
    assert "min_score" not in search.body
    assert {"function_score": {"query": FILTERED, "min_score": 7}} in scored(search)


def test_version_2_gets_a_radial_floor_in_a_hybrid_query():
    search = recommended_search(
        SearchPlan(("text",), system=SearchSystem((Model("m", 0.5, 0.4), Keywords(0.5))))
    )
    assert neural(search) == {"query_text": SEARCH_TEXT, "min_score": 0.7}


def test_version_2_gets_the_models_id_where_its_pipeline_cannot_reach():
    for version, named in (((2, 19), "id"), ((3, 0), None)):
        plan = SearchPlan(
            ("text",), query=QueryPlan(json.dumps({"query": WORDS}), filters="[]", version=version)
        )
        body = self_contained(recommended_search(plan).body, ServedPlan(model_id="id", plan=plan))
        assert [clause.get("model_id") for clause in under(body, VECTOR)] == [named]


def test_version_2_gets_no_filter_that_it_would_apply_to_passages():
    search = built({"query": {"bool": {"must": WORDS, "must_not": STOCKED}}}, version=(2, 19), floor=0.4)
    assert neural(search) == {"query_text": SEARCH_TEXT, "k": 100}
    assert around_the_model(search) == [{"bool": {"must_not": [STOCKED]}}]
    assert said(search, "after the k-NN search")


def test_their_own_hybrid_query_gives_its_keyword_clauses():
    theirs = {
        "hybrid": {"queries": [{"neural": {"v": {"query_text": SEARCH_TEXT}}}, WORDS], "filter": STOCKED}
    }
    search = built({"query": theirs})
    assert FILTERED in scored(search)
    assert neural(search)["filter"] == {"bool": {"must": [STOCKED]}}


@pytest.mark.parametrize(
    ("filters", "inside_from"),
    [
        ([STOCKED], (2, 19)),
        ([CHEAP, {"exists": {"field": "name"}}], (2, 19)),
        ([STOCKED, OFFERED], (3, 0)),
        ([OFFERED], (3, 5)),
        ([{"exists": {"field": "name"}}], (3, 5)),
        ([{"terms": {"price": [1, 2]}}], (3, 5)),
        ([{"range": {"sku": {"gt": "a"}}}], (3, 5)),
        ([{"term": {"sku": {"value": "a", "case_insensitive": True}}}], (3, 5)),
    ],
)
def test_filters_go_inside_the_nearest_search_only_where_it_reads_them_right(filters, inside_from):
    for version in ((2, 19), (3, 0), (3, 4), (3, 5)):
        search = built({"query": {"bool": {"must": WORDS, "filter": filters}}}, version=version)
        inside = neural(search).get("filter") == {"bool": {"must": filters}}
        assert inside == (version >= inside_from) != said(search, "after the k-NN search")
        assert around_the_model(search) == filters


def test_our_clause_leads_a_clause_at_which_the_pipeline_would_stop_naming_models():
    sparse = {"neural_sparse": {"tokens": {"query_text": SEARCH_TEXT, "analyzer": "bert-uncased"}}}
    theirs = {"bool": {"should": [WORDS, sparse]}}
    assert scored(built({"query": theirs})).index(theirs) == 1


def test_a_reranker_keeps_its_text_and_its_fields_when_a_search_is_judged():
    rerank = {"ml_opensearch": {"model_id": "m"}, "context": {"document_fields": ["text"]}}
    pipeline = json.dumps({"response_processors": [{"rerank": rerank}]})
    by_path = {"rerank": {"query_context": {"query_text_path": "query.bool.must.multi_match.query"}}}
    body = built({"ext": by_path, "_source": ["text"]}, their_pipeline=pipeline).body
    judged = ranking_body(body, QueryPlan(their_pipeline=pipeline))
    assert judged["ext"] == {"rerank": {"query_context": {"query_text": SEARCH_TEXT}}}
    assert judged["_source"] == ["text"]


def test_script_fields_do_not_turn_the_source_on():
    assert "_source" not in built({"script_fields": {"one": {"script": "1"}}}).body


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (False, False),
        (True, {"excludes": [VECTORS]}),
        ("*", {"includes": ["*"], "excludes": [VECTORS]}),
        ({"excludes": "cost"}, {"excludes": ["cost", VECTORS]}),
    ],
)
def test_hits_come_without_vectors(theirs, ours):
    body = built({"_source": theirs, "aggs": {"best": {"top_hits": {"_source": theirs}}}}).body
    assert body["_source"] == body["aggs"]["best"]["top_hits"]["_source"] == ours


def test_the_text_stays_text():
    text = '5" \\ {"match_all": {}} %SearchText% AND (x'
    assert filled({"match": {"a": SEARCH_TEXT}}, text) == {"match": {"a": text}}
    escaped = filled({"query_string": {"query": f"{SEARCH_TEXT}*"}}, '5" a:b OR (c\\')
    assert escaped == {"query_string": {"query": '5\\" a\\:b \\OR \\(c\\\\*'}}


def test_the_default_query_sends_words_only_to_fields_that_have_words():
    properties = {
        "name": {"type": "text", "analyzer": "english"},
        "brand": {"type": "keyword"},
        "maker": {"type": "keyword", "fields": {"words": {"type": "text"}}},
        "year": {"type": "integer"},
        "notes": {"type": "text", "index": False},
        "reviews": {"type": "nested", "properties": {"text": {"type": "text"}}},
    }
    plan = SearchPlan(("name", "brand", "maker", "year", "notes", "reviews.text"))
    mappings = with_word_fields({"properties": properties}, plan)
    assert mappings["properties"]["brand"]["fields"] == {"searchfit_words": properties["name"]}
    flat, nested, whole = keyword_query(mappings, plan.text_fields)["bool"]["should"]
    assert flat["multi_match"]["fields"] == ["name", "brand.searchfit_words", "maker.words"]
    assert (nested["nested"]["path"], list(nested["nested"]["query"]["match"])) == (
        "reviews",
        ["reviews.text"],
    )
    assert whole == {"match": {"year": {"query": SEARCH_TEXT, "lenient": True}}}


def test_codes_are_told_from_words():
    assert all(map(is_identifier, ["TN-200", " e1042\n", "404", "ERR_TIMED_OUT", "ENOENT", "0x80070005"]))
    assert not any(map(is_identifier, ["tent", "t-shirt", "USB", "4k", "tent for 2", "2人用テント", ""]))
