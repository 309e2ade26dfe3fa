"""Reading --current-query: a search body, or a search configuration of the Search Relevance Workbench."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.index.plan import VECTORS
from deploy.query.clauses import under
from deploy.query.filters import filters_of
from deploy.query.parts import without_fusion
from deploy.query.text import SEARCH_TEXT, has_text
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.file import File

MAX_BYTES = 1_000_000
EXAMPLE = json.dumps({"query": {"match": {"title": SEARCH_TEXT}}})
# As Dev Tools has it above a body.
REQUEST_LINE = re.compile(r"\A\s*(?:GET|POST) +/?(?:([^\s/_][^\s/]*)/)?_search\S*")
NAMED_PIPELINE = re.compile(r"[?&]search_pipeline=([^&]+)")
MUSTACHE_TEXT = re.compile(r"\{\{\s*queryText\s*\}\}")
# In query_string's syntax, `field:value` where the value is not the search text.
FIXED_CONDITION = re.compile(rf"""(?<!\\):(?![\s("*]*{SEARCH_TEXT})""")


@dataclass(frozen=True)
class CurrentQuery:
    body: dict[str, Any]
    """With the search pipeline in it, if the application names one."""
    index: str | None = None
    """What the application searches, if the file says."""


def read_current_query(source: str | Path | Mapping[str, Any]) -> CurrentQuery:
    """From a file, or from Python as the file's JSON."""
    name, request = "--current-query", None
    if isinstance(source, Mapping):
        text = json.dumps(dict(source))
    else:
        name, text = str(source), _text(Path(source))
        if request := REQUEST_LINE.match(text):
            text = "\n" * request[0].count("\n") + text[request.end() :]
    value = _only_configuration(name, _parsed(name, MUSTACHE_TEXT.sub(SEARCH_TEXT, text)))
    if isinstance(value.get("query"), str):
        body, index, pipeline = _parsed(name, value["query"]), value.get("index"), value.get("searchPipeline")
    else:
        named = request and NAMED_PIPELINE.search(request[0])
        body, index, pipeline = value, request and request[1], named and named[1]
    _check(name, body)
    return CurrentQuery(body | ({"search_pipeline": pipeline} if pipeline else {}), index)


def _text(path: Path) -> str:
    if not path.exists() or path.is_dir():
        raise SearchfitError(f"--current-query: there is no file {path}.")
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SearchfitError(f"{path} has over {MAX_BYTES:,} bytes. --current-query takes one search body.")
    return File(str(path), lambda: io.BytesIO(data)).text


def _parsed(name: str, text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SearchfitError(
            f"{name} is not valid JSON ({error}). It needs a search body such as {EXAMPLE}"
        ) from error
    if not isinstance(value, dict):
        raise SearchfitError(f"{name} is not a JSON object. It needs one search body, such as {EXAMPLE}")
    return value


def _only_configuration(name: str, value: dict[str, Any]) -> dict[str, Any]:
    """The Workbench gives a stored configuration as the hit of a search."""
    if "hits" not in value:
        return value
    found = list(under(value["hits"], "_source"))
    if len(found) != 1:
        raise SearchfitError(
            f"{name} holds {len(found)} search configurations. Save the one that the application uses, "
            "from GET /_plugins/_search_relevance/search_configurations/ID."
        )
    return found[0]


def _check(name: str, body: dict[str, Any]) -> None:
    query = body.get("query")
    if not isinstance(query, dict):
        raise SearchfitError(f"{name} has no 'query' object. Give the whole search body, such as {EXAMPLE}")
    if not has_text(query):
        raise SearchfitError(
            f"The query in {name} has no {SEARCH_TEXT}. Put that, in this letter case, where the user's "
            f"words go: {EXAMPLE}"
        )
    try:
        keywords = without_fusion(query)
        filters_of(keywords)
        int(body.get("from", 0)) + int(body.get("size", 0))
    except (ValueError, OverflowError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SearchfitError(
            f"{name} is not a search body that OpenSearch takes. Each clause needs exactly one query type, "
            "and from and size must be numbers."
        ) from error
    if VECTORS in json.dumps(keywords):
        raise SearchfitError(f"{name} searches {VECTORS} already. Give the query that it was built around.")
    for clause in under(query, "query_string"):
        if has_text(clause.get("query")) and FIXED_CONDITION.search(str(clause["query"])):
            raise SearchfitError(
                f"{name} has a condition inside the text of a query_string, which the k-NN search could "
                "not apply. Move it to the filter of a bool query."
            )
