import json
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from deploy.aws import handler
from deploy.aws.plan import write_package
from searchfit_core.models.embedding import load_model
from tests import tiny

TEXTS = ["tide", "", 'a "quoted" crêpe\n', " ".join(doc["text"] for doc in tiny.documents(20))]

# The container's toolkit puts `code` first on the path, imports `inference`, and calls these two.
CONTAINER = """
import sys
sys.path.insert(0, sys.argv[1] + "/code")
import inference
model = inference.model_fn(sys.argv[1])
print(inference.transform_fn(model, sys.stdin.read(), "application/json", "application/json"))
ours = [m for name, m in sys.modules.items() if name.split(".")[0] in ("deploy", "finetune", "sqg")]
assert all(module.__file__.startswith(sys.argv[1]) for module in ours), "the package is incomplete"
"""


@pytest.mark.parametrize("model_format", ["TORCH_SCRIPT", "ONNX"])
def test_the_unpacked_package_alone_gives_the_models_vectors(exports, tiny_encoder, tmp_path, model_format):
    write_package(exports[model_format], model_format, tmp_path / "model.tar.gz")
    with tarfile.open(tmp_path / "model.tar.gz") as package:
        package.extractall(tmp_path / "model", filter="data")

    command = [sys.executable, "-I", "-c", CONTAINER, tmp_path / "model"]
    answer = subprocess.check_output(command, input=json.dumps(TEXTS), text=True)

    np.testing.assert_allclose(json.loads(answer), load_model(str(tiny_encoder)).encode(TEXTS), atol=1e-5)
    assert (tmp_path / "model/code/requirements.txt").exists() == (model_format == "ONNX")


@pytest.fixture(scope="module")
def model(exports):
    return handler.model_fn(str(exports["TORCH_SCRIPT"]))


@pytest.mark.parametrize("body", ['"text"', '{"inputs": ["text"]}', '["text", null]', '[["a", "b"]]'])
def test_anything_but_a_list_of_strings_is_refused(model, body):
    with pytest.raises(ValueError, match="JSON list of strings"):
        handler.transform_fn(model, body, "application/json", "application/json")


def test_no_texts_give_no_vectors(model):
    assert handler.transform_fn(model, b"[]", "application/json", "application/json") == "[]"
