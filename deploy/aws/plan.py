"""What to create on SageMaker, worked out before AWS is called: the names, the container and the package."""

import io
import re
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.aws.settings import SageMakerSettings
from deploy.export.release import MODEL_ZIP
from deploy.upload.package import open_package
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, read_json

# Never edit this file: a change renames every user's endpoint. The first release hashed its handler's text
# into the name, so a frozen copy of that text keeps those names. It is a constant, and is never run.
NAME_SALT = Path(__file__).with_name("name_salt.json")
IMAGE = "huggingface-pytorch-inference:2.6.0-transformers4.51.3-cpu-py312-ubuntu22.04"

# The account of AWS's container registry in each region, as the SageMaker Python SDK lists it.
_MAIN_REGIONS = (
    "ap-northeast-1 ap-northeast-2 ap-south-1 ap-southeast-1 ap-southeast-2 ca-central-1 eu-central-1 "
    "eu-north-1 eu-west-1 eu-west-2 eu-west-3 sa-east-1 us-east-1 us-east-2 us-west-1 us-west-2"
)
REGISTRIES = dict.fromkeys(_MAIN_REGIONS.split(), "763104351884") | {
    "af-south-1": "626614931356",
    "ap-east-1": "871362719292",
    "ap-northeast-3": "364406365360",
    "ap-south-2": "772153158452",
    "ap-southeast-3": "907027046896",
    "ap-southeast-4": "457447274322",
    "ca-west-1": "204538143572",
    "eu-central-2": "380420809688",
    "eu-south-1": "692866216735",
    "eu-south-2": "503227376785",
    "il-central-1": "780543022126",
    "me-central-1": "914824155844",
    "me-south-1": "217643126080",
    "us-gov-east-1": "446045086412",
    "us-gov-west-1": "442386744353",
}
# What the handler imports. The container has torch, NumPy and tokenizers.
CARRIED = ("__init__.py", "export/__init__.py", "export/served.py")
ONNX_REQUIREMENTS = b"onnxruntime==1.20.1\n"


@dataclass(frozen=True)
class Plan:
    """The model, its endpoint configuration and its endpoint all take `name`."""

    name: str
    region: str
    role: str
    bucket: str
    image: str
    instance_type: str
    instances: int
    export_dir: Path
    model_format: str

    @property
    def key(self) -> str:
        return f"searchfit/{self.name}/model.tar.gz"

    @property
    def delete_command(self) -> str:
        return f"aws sagemaker delete-endpoint --region {self.region} --endpoint-name {self.name}"


def make_plan(export_dir: Path, settings: SageMakerSettings, region: str | None) -> Plan:
    """The name hashes the model and its hosting, so finding it again means that neither changed."""
    if not (settings.sagemaker_role and settings.sagemaker_bucket):
        raise SearchfitError("A SageMaker endpoint needs --sagemaker-role and --sagemaker-bucket.")
    if not region:
        raise SearchfitError("No AWS region is configured. Pass --sagemaker-region.")
    package = open_package(export_dir)
    if package.prefixed:
        raise SearchfitError(
            "This model needs a prefix before each query or passage, and the SageMaker connector does not "
            "say which a text is. Tune a base model without prefixes, such as all-MiniLM-L6-v2 (--base)."
        )
    config = package.config
    hosting: dict[str, Any] = {
        "role": settings.sagemaker_role,
        "bucket": settings.sagemaker_bucket,
        "image": settings.sagemaker_image or default_image(region),
        "instance_type": settings.sagemaker_instance_type,
        "instances": settings.sagemaker_instances,
        "model_format": config["model_format"],
    }
    salt = read_json(NAME_SALT)[config["model_format"]]
    digest = fingerprint(config["model_content_hash_value"], salt, hosting)
    # SageMaker allows 63 letters, digits and hyphens, and ignores case.
    words = re.findall("[a-z0-9]+", config["name"].lower()[:40])
    name = "-".join(["searchfit", *words, digest[:12]])
    return Plan(name=name, region=region, export_dir=export_dir, **hosting)


def default_image(region: str) -> str:
    if region not in REGISTRIES:
        raise SearchfitError(
            f"searchfit does not know AWS's container registry in {region}. "
            f"Pass the full URI of {IMAGE} there as --sagemaker-image."
        )
    return f"{REGISTRIES[region]}.dkr.ecr.{region}.amazonaws.com/{IMAGE}"


def code_files(model_format: str) -> dict[str, bytes]:
    """The package's `code` folder, which the container puts on the import path."""
    package = Path(__file__).parents[1]
    code = {f"code/deploy/{name}": package.joinpath(name).read_bytes() for name in CARRIED}
    code["code/inference.py"] = package.joinpath("aws/handler.py").read_bytes()
    if model_format == "ONNX":
        code["code/requirements.txt"] = ONNX_REQUIREMENTS
    return code


def write_package(export_dir: Path, model_format: str, target: Path) -> None:
    """The model.tar.gz that SageMaker unpacks: the exported zip, unchanged, and the code that runs it."""
    # Weights hardly shrink, so the fastest level loses little.
    with tarfile.open(target, "w:gz", compresslevel=1, dereference=True) as package:
        package.add(export_dir / MODEL_ZIP, MODEL_ZIP, filter=_readable)
        for name, content in code_files(model_format).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            package.addfile(entry, io.BytesIO(content))


def _readable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """The local owner and umask mean nothing in the container."""
    bare = tarfile.TarInfo(entry.name)
    bare.size = entry.size
    return bare
