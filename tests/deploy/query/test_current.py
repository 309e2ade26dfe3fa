import json

import pytest

from deploy.query.current import CurrentQuery, read_current_query
from searchfit_core.errors import SearchfitError

BODY = {"query": {"match": {"café": "%SearchText%"}}, "size": 5}
TEXT = json.dumps(BODY, indent=2, ensure_ascii=False)
CONFIGURATION = {"name": "shop", "index": "products", "query": TEXT, "searchPipeline": "own"}
NAMED = CurrentQuery(BODY | {"search_pipeline": "own"}, "products")


def read(tmp_path, content, encoding="utf-8"):
    path = tmp_path / "query.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
    return read_current_query(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_is_read_as_any_editor_saves_it(tmp_path, encoding):
    assert (
        read(tmp_path, TEXT.replace("\n", "\r\n"), encoding) == read_current_query(BODY) == CurrentQuery(BODY)
    )


@pytest.mark.parametrize(
    "content",
    [
        CONFIGURATION,
        CONFIGURATION | {"query": TEXT.replace("%SearchText%", "{{queryText}}")},
        CONFIGURATION | {"query": TEXT.replace("%SearchText%", "%queryText%")},
        {"took": 1, "hits": {"hits": [{"_id": "1", "_source": CONFIGURATION}]}},
        f"GET /products/_search?search_pipeline=own\n{TEXT}",
    ],
)
def test_a_configuration_or_a_request_names_its_index_and_pipeline(tmp_path, content):
    assert read(tmp_path, content) == NAMED


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (" " * 1_000_001, "over 1,000,000 bytes"),
        ([BODY], "not a JSON object"),
        (BODY["query"], "no 'query' object"),
        ({"query": {"match": {"a": "%searchtext%"}}}, "has no %SearchText%"),
        ({"query": BODY["query"] | {"term": {"a": 1}}}, "exactly one query type"),
        (BODY | {"size": float("inf")}, "must be numbers"),
        ({"hits": {"hits": [{"_source": CONFIGURATION}] * 2}}, "2 search configurations"),
        ({"query": {"query_string": {"query": "a:(%SearchText%) AND shop:7"}}}, "filter of a bool"),
        ({"query": {"neural": {"searchfit_vectors.knn": {"query_text": "%SearchText%"}}}}, "built around"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_search_body_gets_its_cause(tmp_path, content, words):
    with pytest.raises(SearchfitError, match=words):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("parameters", "keys"),
    [
        ("_source_excludes=salary,bonus&pretty", {"_source": {"excludes": ["salary", "bonus"]}}),
        ("_source=name&size=3", {"_source": {"includes": ["name"]}, "size": 3}),
        ("_source=false&stored_fields=a%2Cb", {"_source": False, "stored_fields": ["a", "b"]}),
        ("sort=price:desc,_score&explain", {"sort": [{"price": "desc"}, "_score"], "explain": True}),
    ],
)
def test_the_parameters_of_a_request_move_into_its_body(tmp_path, parameters, keys):
    assert read(tmp_path, f"GET products/_search?{parameters}\n{TEXT}").body == BODY | keys


@pytest.mark.parametrize(
    "parameter", ["routing=a", "q=shop:7", "filter_path=hits.hits._id", "preference=_shards:0", "new=1"]
)
def test_a_parameter_that_may_restrict_is_refused(tmp_path, parameter):
    with pytest.raises(SearchfitError, match=f"URL parameter '{parameter.partition('=')[0]}'"):
        read(tmp_path, f"POST /products/_search?{parameter}\n{TEXT}")


WORDS, TENANT = BODY["query"], {"term": {"tenant": "a"}}
ZERO_FOR_OTHERS = {"query": WORDS, "script": {"source": "doc.tenant.value == 'a' ? _score : 0"}}
WEIGHTED = {"query": WORDS, "functions": [{"filter": TENANT, "weight": 100}]}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"query": {"template": WORDS}}, "'template' clause.*query that it produces"),
        (
            {"query": {"bool": {"must": WORDS, "filter": {"wrapper": {"query": "e30="}}}}},
            "'wrapper'.*encodes",
        ),
        ({"query": {"bool": {"must": WORDS, "must_not": {"percolate": {}}}}}, "'percolate' clause"),
        ({"query": {"bool": {"must": {"hybrid": {"queries": [WORDS]}}}}}, "'hybrid' clause.*outermost"),
        ({"query": {"bool": {"must": WORDS, "unless": TENANT}}}, "'unless' in a bool"),
        ({"query": {"match": {"a": {"query": "%SearchText%", "only": "b"}}}}, "'only' in a match"),
        ({"query": {"bool": {"should": WORDS, "minimum_should_match": "most"}}}, "whole number"),
        (
            {"query": {"query_string": {"query": "(%SearchText%) AND NOT secret"}}},
            "NOT secret.*filter of a bool",
        ),
        ({"query": {"simple_query_string": {"query": "%SearchText% -secret"}}}, "-secret.*filter of a bool"),
        ({"query": {"prefix": {"path": "acme/%SearchText%"}}}, "acme/.*filter of a bool"),
        ({"query": {"bool": {"must_not": WORDS}}}, "must_not.*clause of its own"),
        ({"query": {"script_score": ZERO_FOR_OTHERS}, "min_score": 0.001}, "min_score.*script_score"),
        (
            {"query": {"bool": {"must": {"function_score": WEIGHTED | {"min_score": 9}}}}},
            "min_score.*functions",
        ),
        ({"query": {"bool": {"must": WORDS, "should": TENANT}}, "min_score": 9}, "min_score.*tenant"),
        ({"query": {"bool": {"filter": WORDS}}, "min_score": 1}, "min_score.*filter"),
        (BODY | {"terminate_after": 5}, "'terminate_after' in its body"),
        (BODY | {"ext": {"acl": {}}}, "'ext.acl' in its body"),
        (BODY | {"aggs": {"%SearchText%": {}}}, "in the name of a field"),
        (BODY | {"search_pipeline": {"request_processors": [{"script": {}}]}}, "processor 'script'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_restriction_that_cannot_be_carried_over_is_refused_with_its_remedy(body, words):
    with pytest.raises(SearchfitError, match=words):
        read_current_query(body)
