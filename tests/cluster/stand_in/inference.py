"""ml-commons' routes that load and run models."""

import hashlib
import io
import json
import shutil
import threading
import zipfile
from urllib.parse import urlsplit

from tests.cluster.stand_in.core import demand
from tests.cluster.stand_in.registry import new_id
from tests.cluster.web import Call, forward

NODE = "stand-in-node"
EMBEDDING = "sentence_embedding"


class Inference:
    def __init__(self, registry, embedder):
        self.registry, self.embedder = registry, embedder
        self.loaded, self.arriving = set(), set()
        self._loading = threading.Lock()

    def deploy(self, call, model_id):
        if self.registry.get(call, model_id)["algorithm"] != "REMOTE":
            demand(not self.registry.core.enabled("only_run_on_ml_node"), "No eligible node found")
        self.registry.store(model_id, model_state="DEPLOYING")
        self.registry.tasks[task_id := new_id()] = task = {"model_id": model_id, "state": "RUNNING"}
        if model_id in self.arriving:
            self._fail(model_id, task, "Duplicate deploy model task")
        else:
            self.arriving.add(model_id)
            threading.Thread(target=self._run_task, args=(model_id, task), daemon=True).start()
        return {"task_id": task_id, "task_type": "DEPLOY_MODEL", "status": "CREATED"}

    def _run_task(self, model_id, task):
        with self._loading:
            try:
                if model_id not in self.loaded and self.registry.models[model_id]["algorithm"] != "REMOTE":
                    self._load(model_id, self.registry.models[model_id])
            except (RuntimeError, OSError, zipfile.BadZipFile) as error:
                self.arriving.remove(model_id)
                self._fail(model_id, task, str(error))
            else:
                self.loaded.add(model_id)
                self.arriving.remove(model_id)
                task["state"] = "COMPLETED"
                self.registry.store(model_id, model_state="DEPLOYED")

    def _fail(self, model_id, task, reason):
        self.registry.store(model_id, model_state="DEPLOY_FAILED")
        task.update(error=json.dumps({NODE: reason}), state="FAILED")

    def profile(self, _call, model_id):
        """What the node has in memory, whatever the stored state says."""
        models = {key: {"model_state": "DEPLOYING"} for key in list(self.arriving)}
        models |= {key: {"model_state": "DEPLOYED", "predictor": key} for key in list(self.loaded)}
        shown = {
            key: it | {"target_worker_nodes": [NODE]} for key, it in models.items() if model_id in (None, key)
        }
        return {"nodes": {NODE: {"models": shown}}} if shown else {}

    def _load(self, model_id, model):
        if self.registry.core.setting("jvm_heap_memory_threshold") == "0":  # The heap itself is not measured.
            raise RuntimeError("Memory Circuit Breaker is open, please check your resources!")
        folder = self.embedder.folder / f"loaded-{model_id}"
        content = b"".join(
            (folder.parent / f"{model_id}_{n}").read_bytes() for n in range(model["total_chunks"])
        )
        if hashlib.sha256(content).hexdigest() != model["model_content_hash_value"]:
            raise RuntimeError("model content changed")
        shutil.rmtree(folder, ignore_errors=True)
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
        files = [file for file in folder.iterdir() if file.suffix in (".pt", ".onnx")]
        if len(files) != 1:
            raise RuntimeError("found multiple models" if files else "Failed to deploy model")
        files[0].rename(folder / f"{folder.name}{files[0].suffix}")
        config = model["model_config"]
        self.embedder.ask(
            load=model_id,
            folder=str(folder),
            onnx=model["model_format"] == "ONNX",
            tokenTypes=config["model_type"].lower() in ("bert", "albert"),
            pooling=config.get("pooling_mode", "MEAN"),
            normalize=config.get("normalize_result", False),
        )
        length = config.get("model_max_length")
        self.embedder.ask(run=model_id, texts=["sentence " * length if length else "warm up sentence"])

    def undeploy(self, _call, model_id):
        with self._loading:
            if model_id not in self.loaded:
                return {}
            self.loaded.remove(model_id)
            self.embedder.ask(unload=model_id)
            shutil.rmtree(self.embedder.folder / f"loaded-{model_id}", ignore_errors=True)
            self.registry.store(model_id, model_state="UNDEPLOYED")
        return {NODE: {"stats": {model_id: "undeployed"}}}

    def predict(self, call, model_id):
        body = call.json()
        kind = body.get("parameters", {}).get("content_type")
        wanted = body.get("target_response")
        results = self._outputs(model_id, body.get("text_docs"), kind)
        outputs = [
            [tensor for tensor in result if not wanted or tensor["name"] in wanted] for result in results
        ]
        return {"inference_results": [{"output": output} for output in outputs]}

    def vectors(self, model_id, texts, kind):
        """As neural-search asks: it sends the kind only to a model with prefixes."""
        results = self._outputs(model_id, texts, kind if self._prefixes(model_id) else None)
        return [tensor["data"] for result in results for tensor in result if tensor["name"] == EMBEDDING]

    def _prefixes(self, model_id):
        config = self.registry.get(None, model_id).get("model_config", {})
        keys = {kind: f"{kind}_prefix" for kind in ("query", "passage")}
        return {kind: config[key] for kind, key in keys.items() if config.get(key) is not None}

    def _outputs(self, model_id, texts, kind):
        prefixes = self._prefixes(model_id)
        demand(model_id in self.loaded, "Model not ready yet. Please deploy the model first.")
        demand(texts, "Empty text docs")
        demand(kind or not prefixes, "The embedding model chosen is asymmetric")
        demand(prefixes or not kind, "The model must be registered with a query_prefix or a passage_prefix")
        if connector_id := self.registry.models[model_id].get("connector_id"):
            return [self._remote(self.registry.connectors[connector_id], texts)]
        return self.embedder.ask(run=model_id, texts=[prefixes.get(kind, "") + text for text in texts])

    def _remote(self, connector, texts):
        """Unsigned, and to loopback only."""
        url = urlsplit(connector["actions"][0]["url"])
        demand(url.hostname == "127.0.0.1", "The stand-in calls only endpoints on loopback")
        reply = forward(url.geturl(), Call("POST", url.path, json.dumps(texts).encode()))
        return [{"name": EMBEDDING, "shape": [len(vector)], "data": vector} for vector in reply.json()]
