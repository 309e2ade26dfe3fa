"""The AWS calls, against moto. Its endpoints are in service at once, so other states are set by hand."""

import io
import os
import re
import shutil
import tarfile

import boto3
import pytest
from moto import mock_aws
from moto.core import DEFAULT_ACCOUNT_ID
from moto.sagemaker.models import FakeEndpoint, sagemaker_backends

from deploy.aws.endpoint import ensure_endpoint, planned_endpoint
from deploy.aws.settings import SageMakerSettings
from deploy.export.release import CONFIG, MODEL_ZIP
from searchfit_core.errors import SearchfitError
from searchfit_core.files import read_json, write_json

REGION = "eu-west-1"
GIVEN = {
    "sagemaker_role": f"arn:aws:iam::{DEFAULT_ACCOUNT_ID}:role/hosting",
    "sagemaker_bucket": "models",
    "sagemaker_region": REGION,
}


@pytest.fixture(autouse=True)
def aws(monkeypatch, tmp_path):
    """An empty account with one bucket, and none of the developer's own AWS configuration."""
    for name in [name for name in os.environ if re.match("AWS_(?!EC2_METADATA_DISABLED)", name)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "no-config"))
    monkeypatch.setattr("time.sleep", lambda _: None)
    with mock_aws():
        client("s3").create_bucket(Bucket="models", CreateBucketConfiguration={"LocationConstraint": REGION})
        yield


@pytest.fixture
def export(exports, tmp_path):
    return shutil.copytree(exports["TORCH_SCRIPT"], tmp_path / "export")


@pytest.fixture
def statuses(monkeypatch):
    """A list of the states that endpoints report next, before they report their own again."""
    queue, own = [], FakeEndpoint.response_object.fget

    def reply(endpoint):
        if not queue:
            return own(endpoint)
        return own(endpoint) | {"EndpointStatus": queue.pop(0), "FailureReason": "Ping check failed."}

    monkeypatch.setattr(FakeEndpoint, "response_object", property(reply))
    return queue


def client(service):
    return boto3.client(service, region_name=REGION)


def created():
    """How many packages, models, configurations and endpoints exist."""
    backend = sagemaker_backends[DEFAULT_ACCOUNT_ID][REGION]
    packages = client("s3").list_objects_v2(Bucket="models")["KeyCount"]
    models = client("sagemaker").list_models()["Models"]
    return [packages, len(models), len(backend.endpoint_configs), len(backend.endpoints)]


def never_asked(question):
    pytest.fail(f"Asked: {question}")


def ensure(export, confirm=lambda _: True, **changed):
    return ensure_endpoint(export, SageMakerSettings(**GIVEN | changed), confirm)


def test_the_endpoint_serves_the_exported_zip_as_asked(export):
    endpoint = ensure(export, sagemaker_instance_type="ml.m5.large", sagemaker_instances=2)

    name, sagemaker = endpoint.name, client("sagemaker")
    assert re.fullmatch("searchfit-my-tuned-v2-[0-9a-f]{12}", name)
    assert endpoint.url == f"https://runtime.sagemaker.{REGION}.amazonaws.com/endpoints/{name}/invocations"
    config_name = sagemaker.describe_endpoint(EndpointName=name)["EndpointConfigName"]
    (variant,) = sagemaker.describe_endpoint_config(EndpointConfigName=config_name)["ProductionVariants"]
    assert (variant["InstanceType"], variant["InitialInstanceCount"]) == ("ml.m5.large", 2)
    model = sagemaker.describe_model(ModelName=variant["ModelName"])
    assert model["ExecutionRoleArn"] == GIVEN["sagemaker_role"]
    container = model["PrimaryContainer"]
    assert container["Image"].startswith(f"763104351884.dkr.ecr.{REGION}.amazonaws.com/huggingface-pytorch")
    stored = client("s3").get_object(Bucket="models", Key=container["ModelDataUrl"].split("/", 3)[3])
    with tarfile.open(fileobj=io.BytesIO(stored["Body"].read())) as package:
        assert package.extractfile("model.zip").read() == (export / MODEL_ZIP).read_bytes()
        assert f"code/{container['Environment']['SAGEMAKER_PROGRAM']}" in package.getnames()


def test_nothing_is_created_without_a_yes(export):
    questions = []
    with pytest.raises(SearchfitError, match="Nothing was created"):
        ensure(export, confirm=lambda question: bool(questions.append(question)))
    assert created() == [0, 0, 0, 0]
    assert f"1 x ml.c5.xlarge in {REGION}? AWS bills" in questions[0]


def test_the_same_export_reuses_its_endpoint_and_another_gets_its_own(export, exports):
    first = ensure(export)
    assert ensure(export, confirm=never_asked) == first
    assert created() == [1, 1, 1, 1]
    assert ensure(exports["ONNX"]).name != first.name
    assert created() == [2, 2, 2, 2]


def test_a_run_that_was_cut_off_carries_on(export):
    first = ensure(export)
    client("sagemaker").delete_endpoint(EndpointName=first.name)
    assert ensure(export) == first
    assert created() == [1, 1, 1, 1]


@pytest.mark.parametrize("broken", ["Failed", "OutOfService"])
def test_a_failure_gives_awss_reason_and_the_next_run_offers_to_replace_it(export, statuses, broken):
    statuses += ["Creating", broken]
    with pytest.raises(SearchfitError, match=r"failed: Ping check failed\..*CloudWatch"):
        ensure(export)

    statuses += [broken]
    ensure(export, confirm=lambda question: "replace the failed" in question)
    assert created() == [1, 1, 1, 1]


def test_an_endpoint_that_serves_after_a_failed_update_is_used(export, statuses, caplog):
    first = ensure(export)
    statuses += ["UpdateRollbackFailed"] * 200
    assert ensure(export, confirm=never_asked) == first
    assert "serves, but is UpdateRollbackFailed" in caplog.text


@pytest.mark.parametrize(("choice", "host"), [("DUALSTACK", "runtime"), ("FIPS", "runtime-fips")])
def test_the_cluster_gets_a_fips_host_if_asked_but_no_dual_stack_one(export, monkeypatch, choice, host):
    monkeypatch.setenv(f"AWS_USE_{choice}_ENDPOINT", "true")
    planned = planned_endpoint(export, SageMakerSettings(**GIVEN | {"sagemaker_region": "us-east-1"}))
    assert planned.url.startswith(f"https://{host}.sagemaker.us-east-1.amazonaws.com/")


def test_a_slow_start_times_out_and_the_next_run_goes_on_waiting(export, statuses):
    statuses += ["Creating"] * 8
    with pytest.raises(SearchfitError, match=r"still Creating after 1 minutes.*delete-endpoint"):
        ensure(export, sagemaker_wait_minutes=1)
    ensure(export, confirm=never_asked)
    assert not statuses


def test_a_refusal_by_aws_is_passed_on(export):
    with pytest.raises(SearchfitError, match=r"CreateEndpointConfig.*ml\.none\.large"):
        ensure(export, sagemaker_instance_type="ml.none.large")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"sagemaker_role": None}, "needs --sagemaker-role"),
        ({"sagemaker_bucket": "missing"}, "Cannot use the S3 bucket missing"),
        ({"sagemaker_region": "us-west-2"}, f"bucket models is in {REGION}"),
        ({"sagemaker_region": "mx-central-1"}, "--sagemaker-image"),
    ],
)
def test_bad_settings_are_named_before_the_question(export, changed, message):
    with pytest.raises(SearchfitError, match=message):
        ensure(export, never_asked, **changed)


def test_the_region_defaults_to_the_aws_configuration(export, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    with pytest.raises(SearchfitError, match="Pass --sagemaker-region"):
        ensure(export, never_asked, sagemaker_region=None)
    monkeypatch.setenv("AWS_DEFAULT_REGION", REGION)
    assert ensure(export, sagemaker_region=None).region == REGION


def test_a_missing_or_changed_zip_is_refused(export):
    (export / MODEL_ZIP).write_bytes(b"other")
    with pytest.raises(SearchfitError, match="changed after it was exported"):
        ensure(export, never_asked)
    (export / MODEL_ZIP).unlink()
    with pytest.raises(SearchfitError, match="not a whole export"):
        ensure(export, never_asked)


def test_a_prefixed_model_is_refused(export):
    config = read_json(export / CONFIG)
    config["model_config"] |= {"query_prefix": "query: ", "passage_prefix": "passage: "}
    write_json(export / CONFIG, config)
    with pytest.raises(SearchfitError, match="needs a prefix"):
        ensure(export, never_asked)


@pytest.mark.parametrize("name", ["n" * 255, "模型", "-a-" * 30])
def test_any_model_name_gives_a_name_that_sagemaker_accepts(export, name):
    write_json(export / CONFIG, read_json(export / CONFIG) | {"name": name})
    rule = client("sagemaker").meta.service_model.shape_for("EndpointName").metadata
    made = ensure(export).name
    assert re.fullmatch(rule["pattern"], made)
    assert len(made) <= rule["max"]
