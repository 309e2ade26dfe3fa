"""The deployed search as a search configuration of the Search Relevance Workbench."""

import json
from copy import deepcopy
from typing import Any

from deploy.index.plan import VECTOR
from deploy.query.body import Body
from deploy.query.clauses import under


def search_configuration(body: Body, alias: str, model_id: str) -> dict[str, Any]:
    """It names the model, because the Workbench wraps a query where no pipeline can reach into it."""
    body = deepcopy(body)
    for clause in under(body["query"], VECTOR):
        clause["model_id"] = model_id
    named = (
        {"searchPipeline": body.pop("search_pipeline")}
        if isinstance(body.get("search_pipeline"), str)
        else {}
    )
    return {"name": f"searchfit {model_id}"[:50], "index": alias, "query": json.dumps(body)} | named
