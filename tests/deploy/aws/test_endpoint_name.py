import pytest

from deploy.aws.plan import make_plan
from deploy.aws.settings import SageMakerSettings
from deploy.export.release import CONFIG, MODEL_ZIP, PROBES
from searchfit_core.files import sha256, write_json

# The names that the first release gives. A user pays for a second endpoint if one changes.
RELEASED = {
    "ONNX": "searchfit-my-tuned-v2-44aae75ac479",
    "TORCH_SCRIPT": "searchfit-my-tuned-v2-674272e71bc6",
}


@pytest.mark.parametrize("model_format", RELEASED)
def test_an_endpoint_keeps_its_released_name_whatever_the_code(tmp_path, monkeypatch, model_format):
    monkeypatch.setattr("deploy.aws.plan.CARRIED", ("aws/plan.py",))
    (tmp_path / MODEL_ZIP).write_bytes(b"weights")
    config = {"name": "My tuned_v2", "model_format": model_format, "model_config": {}}
    digest = sha256(tmp_path / MODEL_ZIP)
    write_json(tmp_path / CONFIG, config | {"model_content_hash_value": digest})
    write_json(tmp_path / PROBES, {"probes": [], "min_cosine": 1, "max_length_error": 0})
    role = "arn:aws:iam::123456789012:role/serve"
    settings = SageMakerSettings(sagemaker_role=role, sagemaker_bucket="models")
    assert make_plan(tmp_path, settings, "us-east-1").name == RELEASED[model_format]
