"""neural and hybrid queries, answered with real k-NN and keyword searches."""

import json
from collections import defaultdict
from contextlib import suppress
from functools import reduce
from operator import getitem
from urllib.parse import urlencode

from tests.cluster.stand_in.core import Refusal, demand
from tests.cluster.web import Call

LOWEST_NORMALIZED = 0.001
BESIDE_HYBRID = {
    *("query", "size", "from", "sort", "search_after", "collapse", "post_filter", "aggs", "aggregations"),
    *("_source", "fields", "docvalue_fields", "stored_fields", "script_fields", "highlight", "suggest"),
    *("search_pipeline", "track_total_hits", "track_scores", "timeout", "version", "seq_no_primary_term"),
    *("ext", "stats", "derived", "include_named_queries_score"),
}


class Searches:
    def __init__(self, core, inference):
        self.core, self.inference = core, inference

    def search(self, call, index):
        return self._search(index, call.json(), call.params)

    def template(self, call, index):
        body = self.core("POST", "/_render/template", call.json())["template_output"]
        if isinstance(body.get("search_pipeline"), str):  # A name in a template's source is ignored.
            del body["search_pipeline"]
        return self._search(index, body, call.params)

    def _search(self, name, body, params):
        demand(not ("search_pipeline" in body and "search_pipeline" in params), "Both named and inline")
        index, pipeline = self._resolve(name, body.get("search_pipeline") or params.get("search_pipeline"))
        enricher = _processor(pipeline, "request_processors", "neural_query_enricher") or {}
        body = body | {
            key: self._with_knn(body[key], enricher) for key in body.keys() & {"query", "highlight"}
        }
        if inference := _processor(pipeline, "request_processors", "ml_inference"):
            self._infer(body, inference)
        target = f"/{index}/_search?{urlencode(params)}"
        if "hybrid" not in body["query"]:
            return self.core("POST", target, body)
        if _processor(pipeline, "request_processors", "filter_query"):  # Its bool undoes the fusion.
            union = {"bool": {"should": body["query"]["hybrid"]["queries"]}}
            return self.core("POST", target, body | {"query": union})
        fusion = _processor(pipeline, "phase_results_processors", "normalization-processor")
        demand(fusion is not None, "The stand-in runs a hybrid query only with a normalization-processor")
        return self._hybrid(target, body, body["query"]["hybrid"], fusion)

    def _infer(self, body, options):
        """ml_inference, for an embedding model and one dotted path each way. A failure is ignored."""
        ((name, source),), ((target, output),) = (
            options[key][0].items() for key in ("input_map", "output_map")
        )
        demand(output == "$.inference_results[0].output[0].data", "The stand-in knows no such output")
        *parents, last = target.split(".")
        with suppress(KeyError, Refusal):
            value = reduce(getitem, source.split("."), body)
            value = value if isinstance(value, str) else json.dumps(value)
            request = options["model_input"].replace(f"${{input_map.{name}}}", value)
            answer = self.inference.predict(Call("POST", "", request.encode()), options["model_id"])
            reduce(getitem, parents, body)[last] = answer["inference_results"][0]["output"][0]["data"]

    def _resolve(self, name, pipeline):
        """An alias is resolved once, as in a real search, unless that would drop its filter."""
        found = self.core("GET", f"/{name}?flat_settings=true")
        demand(len(found) == 1, "The stand-in searches one index at a time")
        ((index, entry),) = found.items()
        pipeline = pipeline or entry["settings"].get("index.search.default_pipeline", "_none")
        if isinstance(pipeline, str):
            pipeline = (
                {} if pipeline == "_none" else self.core("GET", f"/_search/pipeline/{pipeline}")[pipeline]
            )
        return name if entry["aliases"].get(name) else index, pipeline

    def _with_knn(self, query, enricher):
        if isinstance(query, list):
            return [self._with_knn(item, enricher) for item in query]
        if not isinstance(query, dict):
            return query
        if "neural" not in query:
            return {key: self._with_knn(value, enricher) for key, value in query.items()}
        ((field, neural),) = query["neural"].items()
        options = {key: value for key, value in neural.items() if key not in ("query_text", "model_id")}
        demand(set(options) <= {"k", "min_score", "filter", "boost"}, "The stand-in knows no such option")
        demand(neural.get("query_text", "").strip(), "Either query_text or query_image must be provided")
        default = enricher.get("neural_field_default_id", {}).get(field) or enricher.get("default_model_id")
        demand(model_id := neural.get("model_id", default), "model id must be provided in neural query")
        (vector,) = self.inference.vectors(model_id, [neural["query_text"]], "query")
        options = self._with_knn(options, enricher)
        return {"knn": {field: {"vector": vector} | ({} if "min_score" in options else {"k": 10}) | options}}

    def _hybrid(self, target, body, hybrid, fusion):
        """The core searches the union of the clauses, so facets, sorting and collapsing are its own."""
        queries = hybrid["queries"]
        demand(set(hybrid) <= {"queries", "pagination_depth"}, "The stand-in knows no such hybrid option")
        demand(set(body) <= BESIDE_HYBRID, "The stand-in knows no such option beside hybrid")
        demand(1 <= len(queries) <= 5, "A hybrid query takes 1 to 5 sub-queries")
        demand("pagination_depth" in hybrid or not body.get("from"), "pagination_depth param is missing")
        union = {"bool": {"should": queries}}
        sort = body.get("sort", [])
        by_score = ["_score" in item for item in (sort if isinstance(sort, list) else [sort])]
        demand(len(set(by_score)) < 2, "_score sort criteria cannot be applied with any other criteria")
        demand(not (sort and body.get("track_scores")), "track_scores must be set to false")
        if False in by_score:
            return self.core("POST", target, body | {"query": union})
        # The clauses are scored before any response processor runs.
        narrowed = {key: body[key] for key in ("post_filter", "derived") if key in body}
        narrowed["search_pipeline"] = {"request_processors": []}
        scoring = target.partition("?")[0]
        each = narrowed | {"_source": False, "size": hybrid.get("pagination_depth", body.get("size", 10))}
        found = [self.core("POST", scoring, each | {"query": query})["hits"]["hits"] for query in queries]
        fused = _fused(found, fusion)
        demand(body.get("from", 0) <= len(fused), "Reached end of search result, increase pagination_depth")
        scores = [
            {"constant_score": {"filter": {"ids": {"values": [key]}}, "boost": score}}
            for key, score in fused.items()
        ]
        answer = self.core("POST", target, body | {"query": {"bool": {"filter": union, "should": scores}}})
        answer["hits"]["hits"] = [
            hit for hit in answer["hits"]["hits"] if hit["_score"] or hit.get("_id") in fused
        ]
        return answer


def _fused(found, fusion):
    normalization = fusion.get("normalization", {}).get("technique", "min_max")
    combination = fusion.get("combination", {})
    techniques = normalization, combination.get("technique", "arithmetic_mean")
    demand(techniques == ("min_max", "arithmetic_mean"), "The stand-in knows no such technique")
    weights = combination.get("parameters", {}).get("weights", [1 / len(found)] * len(found))
    demand(len(weights) == len(found), "number of weights must match number of sub-queries")
    demand(all(isinstance(weight, float) for weight in weights), "Integer cannot be cast to Double")
    demand(min(weights) >= 0 and abs(sum(weights) - 1) <= 0.01, "weights must be 0 to 1 and sum to 1")
    fused = defaultdict(float)
    for hits, weight in zip(found, weights, strict=True):
        scores = [hit["_score"] for hit in hits]
        for hit in hits:
            spread = max(scores) - min(scores)
            normalized = ((hit["_score"] - min(scores)) / spread or LOWEST_NORMALIZED) if spread else 1
            fused[hit["_id"]] += weight * normalized / sum(weights)
    return fused


def _processor(pipeline, phase, name):
    return next((processor[name] for processor in pipeline.get(phase, []) if name in processor), None)
