"""ml-commons' routes that register and store models, with the traps of the real ones."""

import json
import secrets
import threading

from tests.cluster.stand_in.core import demand

CHUNK_LIMIT = 10_000_000
FLIP_DELAY_SECONDS = 0.1
MODELS, CONNECTORS = "/.stand-in-ml-model", "/.stand-in-ml-connector"
MAPPING = {
    "dynamic": False,
    "properties": {
        "name": {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}},
        "chunk_number": {"type": "long"},
        **{
            field: {"type": "keyword"}
            for field in ("model_id", "model_group_id", "model_state", "model_content_hash_value")
        },
    },
}
POOLING_MODES = ("MEAN", "MEAN_SQRT_LEN", "MAX", "WEIGHTED_MEAN", "CLS", "LAST_TOKEN")
UPLOAD_SETTING = "allow_registering_model_via_local_file"


def new_id():
    return secrets.token_urlsafe(15)


class Registry:
    """Documents live in memory, and in a real index so that searches of them are real."""

    def __init__(self, core, folder):
        self.core, self.folder = core, folder
        self.models, self.groups, self.tasks, self.connectors = {}, {}, {}, {}
        self._indexes = set()
        self._lock = threading.RLock()

    def _index(self, index):
        with self._lock:
            if index not in self._indexes:
                settings = {"number_of_replicas": 0, "hidden": True}
                self.core("PUT", index, {"mappings": MAPPING, "settings": settings})
                self._indexes.add(index)
        return index

    def store(self, model_id, **changes):
        with self._lock:
            model = self.models.get(model_id, {}) | changes
            self.core("PUT", f"{self._index(MODELS)}/_doc/{model_id}?refresh=true", model)
            self.models[model_id] = model

    def get(self, _call, model_id):
        demand(model_id in self.models, "Failed to find model", 404, "status_exception")
        return self.models[model_id]

    def task(self, _call, task_id):
        demand(task_id in self.tasks, "Fail to find task", 404, "status_exception")
        return self.tasks[task_id]

    def search(self, call, kind):
        return self.core(
            "POST", f"{self._index(MODELS if kind == 'models' else CONNECTORS)}/_search", call.json()
        )

    def register_group(self, call):
        name = call.json()["name"]
        demand(
            name not in self.groups.values(), "The name you provided is already being used by a model group"
        )
        self.groups[group := new_id()] = name
        return {"model_group_id": group, "status": "CREATED"}

    def _new_model(self, body, **fields):
        group = body.get("model_group_id")
        demand(
            not group or group in self.groups,
            "Fail to find model group",
            500,
            "m_l_resource_not_found_exception",
        )
        if not group:
            group = next((key for key, name in self.groups.items() if name == body["name"]), new_id())
            self.groups[group] = body["name"]
        version = 1 + sum(model["model_group_id"] == group for model in self.models.values())
        self.store(
            model_id := new_id(),
            name=body["name"],
            model_group_id=group,
            model_version=str(version),
            **fields,
        )
        return model_id

    def register_meta(self, call):
        demand(self.core.enabled(UPLOAD_SETTING), f"To upload a model, enable {UPLOAD_SETTING}")
        body = call.json()
        for field in ("name", "model_format", "model_content_hash_value", "model_config", "total_chunks"):
            demand(body.get(field) is not None, f"{field} is null")
        demand("access_mode" not in body, "You cannot specify model access control parameters")
        demand(body["model_format"] in ("TORCH_SCRIPT", "ONNX"), "Wrong model format")
        demand(isinstance(body["total_chunks"], int), "total_chunks is not a number")
        before_config = list(body)[: list(body).index("model_config")]
        demand("function_name" in before_config, "The stand-in wants function_name ahead of model_config")
        kept = {field: body[field] for field in ("model_format", "model_content_hash_value", "total_chunks")}
        config = _checked_config(body["model_config"])
        model_id = self._new_model(
            body, algorithm="TEXT_EMBEDDING", model_state="REGISTERING", model_config=config, **kept
        )
        return {"model_id": model_id, "status": "CREATED"}

    def upload_chunk(self, call, model_id, number):
        demand(
            call.headers.get("content-type", "").startswith("application/json"), "Content-Type header", 406
        )
        demand(self.core.enabled(UPLOAD_SETTING), f"To upload a model, enable {UPLOAD_SETTING}")
        demand(model_id in self.models, "Failed to find model", 500, "m_l_resource_not_found_exception")
        number, total = int(number), self.models[model_id]["total_chunks"]
        demand(number < total, "Chunk number exceeds total chunks", 500, "exception")
        demand(call.body, "Chunk size either 0 or null", 500, "exception")
        demand(len(call.body) <= CHUNK_LIMIT, "Chunk size exceeds 10MB", 500, "exception")
        (self.folder / f"{model_id}_{number}").write_bytes(call.body)
        chunk = {"model_id": model_id, "chunk_number": number, "total_chunks": total}
        self.core("PUT", f"{MODELS}/_doc/{model_id}_{number}?refresh=true", chunk)
        if number == total - 1:
            threading.Timer(FLIP_DELAY_SECONDS, self._flip, [model_id, self.models[model_id]]).start()
        return {"status": "Uploaded"}

    def _flip(self, model_id, model):
        """Late, and with nothing counted. It spares a model that was deployed or deleted meanwhile.

        A real deployment outlasts the flip, and that of a tiny model may not.
        """
        with self._lock:
            if self.models.get(model_id) is model:
                self.store(model_id, model_state="REGISTERED")

    def delete(self, call, model_id):
        state = self.get(call, model_id)["model_state"]
        demand(
            state not in ("DEPLOYING", "DEPLOYED"), "Model cannot be deleted in deploying or deployed state"
        )
        self.core("POST", f"{MODELS}/_delete_by_query", {"query": {"term": {"model_id": model_id}}})
        for chunk in self.folder.glob(f"{model_id}_*"):
            chunk.unlink()
        del self.models[model_id]
        return self.core("DELETE", f"{MODELS}/_doc/{model_id}?refresh=true")

    def create_connector(self, call):
        body = call.json()
        for field in ("name", "version", "protocol", "actions", "credential"):
            demand(body.get(field), f"Connector {field} is null")
        demand(
            {"region", "service_name"} <= set(body.get("parameters", {})), "Missing region or service name"
        )
        demand({"access_key", "secret_key"} <= set(body["credential"]), "Missing credential")
        self.connectors[connector_id := new_id()] = body
        self.core(
            "PUT", f"{self._index(CONNECTORS)}/_doc/{connector_id}?refresh=true", {"name": body["name"]}
        )
        return {"connector_id": connector_id}

    def register_remote(self, call):
        body = call.json()
        demand(body.get("function_name", "").lower() == "remote", "The stand-in registers only remote models")
        demand(body.get("connector_id") in self.connectors, "Failed to find connector", 404)
        demand(
            "model_config" not in body, "Remote models are only supported for asymmetric E5 text embedding"
        )
        model_id = self._new_model(
            body, algorithm="REMOTE", model_state="REGISTERED", connector_id=body["connector_id"]
        )
        self.tasks[task_id := new_id()] = {"model_id": model_id, "state": "COMPLETED"}
        return {"task_id": task_id, "status": "CREATED", "model_id": model_id}


def _checked_config(config):
    for field in ("model_type", "embedding_dimension", "framework_type"):
        demand(config.get(field) is not None, f"{field} is null")
    demand(
        config["framework_type"].lower() == "sentence_transformers", "The stand-in runs no other framework"
    )
    demand(config.get("pooling_mode", "mean").upper() in POOLING_MODES, "Wrong pooling method")
    demand(isinstance(config.get("all_config", ""), str), "all_config is not a string")
    shared = set(json.loads(config.get("all_config") or "{}")) & set(config.get("additional_config", {}))
    demand(not shared, f"Duplicate keys found in both all_config and additional_config: {shared}")
    enums = {key: config[key].upper() for key in ("framework_type", "pooling_mode") if key in config}
    return {key: value for key, value in (config | enums).items() if value is not False}
