"""A search body as the source of a Mustache search template."""

import json
import re
from typing import Any

from deploy.query.text import SEARCH_TEXT, Query

MARK = "{{! written by searchfit }}"
CALLERS_FILTER: Query = {"searchfit": "filter"}
"""Stands in a body where the template takes its `filter` parameter."""

_FILTER = '{{#filter}}{{#toJson}}filter{{/toJson}}{{/filter}}{{^filter}} {"match_all": {} } {{/filter}}'
# json.dumps puts a key after each brace of its own, so these are inside the application's strings.
_OPENS_A_TAG = re.compile(rf"\{{(?=\{{|{SEARCH_TEXT})")


def template_source(body: dict[str, Any]) -> str:
    """It takes `text`, which the server escapes for JSON, and optionally `from`, `size` and `filter`."""
    page = {"from": body.get("from", 0), "size": body.get("size", 10)}
    rest = json.dumps({key: value for key, value in body.items() if key not in page}, ensure_ascii=False)
    rest = _OPENS_A_TAG.sub(r"\\u007b", rest).replace(SEARCH_TEXT, "{{text}}")
    paging = "".join(f'"{key}": {_parameter(key, int(default))}, ' for key, default in page.items())
    return MARK + "{" + paging + rest[1:].replace(json.dumps(CALLERS_FILTER), _FILTER)


def _parameter(name: str, default: int) -> str:
    return "{{NAME}}{{^NAME}}".replace("NAME", name) + f"{default}{{{{/{name}}}}}"
