"""What to create on SageMaker, worked out and checked before AWS is called."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.aws.image import default_image
from deploy.aws.settings import SageMakerSettings
from deploy.upload.package import open_package
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, read_json

# Never edit this file: a change renames every user's endpoint. The first release hashed its handler's text
# into the name, so a frozen copy of that text keeps those names. It is a constant, and is never run.
NAME_SALT = Path(__file__).with_name("name_salt.json")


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
