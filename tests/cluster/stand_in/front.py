"""The stand-in's router. What it does not answer goes to the real OpenSearch untouched.

The stand-in follows the 3.5 source of ml-commons and neural-search, for only what searchfit and
opensearch-py-ml send. DJL runs the uploaded models, and `java/plugin` gives the real core its ingest
processors. There is one node, no security plugin and no measured heap: tests get those faults from the proxy.
"""

import re

from tests.cluster.stand_in.core import Core, Refusal
from tests.cluster.stand_in.inference import Inference
from tests.cluster.stand_in.registry import Registry
from tests.cluster.stand_in.searches import Searches
from tests.cluster.web import Reply, forward

ML = "/_plugins/_ml"
NAME = "([^/]+)"
NEURAL_QUERY = re.compile(rb'[{,]\s*"(neural|hybrid)"\s*:\s*\{')


class StandIn:
    def __init__(self, core_url, embedder):
        self.core = Core(core_url)
        registry = Registry(self.core, embedder.folder)
        self.inference = inference = Inference(registry, embedder)
        self.searches = Searches(self.core, inference)
        self.routes = {
            f"POST {ML}/model_groups/_register": registry.register_group,
            f"POST {ML}/models/(?:_register_meta|meta)": registry.register_meta,
            f"POST {ML}/models/{NAME}/(?:upload_chunk|chunk)/(\\d+)": registry.upload_chunk,
            f"POST {ML}/models/_register": registry.register_remote,
            f"POST {ML}/connectors/_create": registry.create_connector,
            f"(?:GET|POST) {ML}/(models|connectors)/_search": registry.search,
            f"GET {ML}/models/{NAME}": registry.get,
            f"DELETE {ML}/models/{NAME}": registry.delete,
            f"GET {ML}/tasks/{NAME}": registry.task,
            f"GET {ML}/profile/models(?:/{NAME})?": inference.profile,
            f"POST {ML}/models/{NAME}/_deploy": inference.deploy,
            f"POST {ML}/models/{NAME}/_undeploy": inference.undeploy,
            f"POST {ML}/_predict/text_embedding/{NAME}": inference.predict,
            f"POST /_stand_in/passages/{NAME}": self._passages,
            "GET /_cat/plugins": self._plugins,
        }

    def __call__(self, call):
        routes = self.routes
        if call.path.endswith("/_search") and NEURAL_QUERY.search(call.body):
            routes = {f"(?:GET|POST) /{NAME}/_search": self.searches.search}
        elif call.path.endswith("/_search/template"):
            routes = {f"(?:GET|POST) /{NAME}/_search/template": self.searches.template}
        for pattern, handler in routes.items():
            if match := re.fullmatch(pattern, f"{call.method} {call.path}"):
                try:
                    return Reply.of(handler(call, *match.groups()))
                except Refusal as refusal:
                    return refusal.reply
                except RuntimeError as error:
                    return Reply.error(500, str(error), "m_l_exception")
        return forward(self.core.url, call)

    def _passages(self, call, model_id):
        """For the text_embedding processor, which runs inside OpenSearch."""
        return {"vectors": self.inference.vectors(model_id, call.json()["texts"], "passage")}

    def _plugins(self, _call):
        names = ("opensearch-ml", "opensearch-neural-search")
        stood_in_for = [{"component": name, "version": "stand-in"} for name in names]
        return self.core("GET", "/_cat/plugins?format=json") + stood_in_for
