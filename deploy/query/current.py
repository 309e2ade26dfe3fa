"""Reading --current-query: a search body, or a search configuration of the Search Relevance Workbench."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.query.allowed import check_body, with_url_parameters
from deploy.query.clauses import under
from deploy.query.text import SEARCH_TEXT, has_text
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.file import File

MAX_BYTES = 1_000_000
EXAMPLE = json.dumps({"query": {"match": {"title": SEARCH_TEXT}}})
# As Dev Tools has it above a body.
REQUEST_LINE = re.compile(r"\A\s*(?:GET|POST) +/?(?:([^\s/]+)/)?_search/?(?:\?(\S*))?(?!\S)")
# The Workbench's other placeholders: in its Mustache form, and from version 3.10.
WORKBENCH_TEXT = re.compile(r"\{\{\s*queryText\s*\}\}|%queryText%")


@dataclass(frozen=True)
class CurrentQuery:
    body: dict[str, Any]
    """With the search pipeline and the other parameters of the request's URL in it."""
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
    value = _only_configuration(name, _parsed(name, WORKBENCH_TEXT.sub(SEARCH_TEXT, text)))
    if isinstance(value.get("query"), str):
        body, index = _parsed(name, value["query"]), value.get("index")
        if pipeline := value.get("searchPipeline"):
            body["search_pipeline"] = pipeline
    elif request:
        body, index = with_url_parameters(value, request[2] or ""), request[1]
    else:
        body, index = value, None
    _check(name, body)
    return CurrentQuery(body, None if index == "_all" else index)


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
    check_body(body)
