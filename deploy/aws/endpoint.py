"""Bringing a SageMaker endpoint for an export into service."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.aws.plan import Plan, make_plan
from deploy.aws.settings import SageMakerSettings
from searchfit_core.errors import SearchfitError, import_extra

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Endpoint:
    """A connector posts to `url`."""

    name: str
    region: str
    url: str


def planned_endpoint(export_dir: Path, settings: SageMakerSettings) -> Endpoint:
    """The endpoint that `ensure_endpoint` would give. Its address follows from its name."""
    with _aws(settings) as session:
        return _endpoint(session, make_plan(export_dir, settings, session.region_name))


def ensure_endpoint(
    export_dir: Path,
    settings: SageMakerSettings,
    confirm: Callable[[str], bool],
    before_paying: Callable[[Endpoint], object] = lambda _: None,
) -> Endpoint:
    """Find or create the endpoint for this export and these settings, and wait until it serves.

    Nothing is created unless `confirm` accepts the question that it is given, and `before_paying` returns.
    A run that was cut off carries on from what exists.
    """
    with _aws(settings) as session:
        from deploy.aws.resources import BROKEN, Resources

        plan = make_plan(export_dir, settings, session.region_name)
        endpoint, resources = _endpoint(session, plan), Resources(session, plan)
        status = resources.endpoint_status()
        if status in (None, "Deleting", *BROKEN):
            resources.check_bucket()
            if not confirm(_question(plan, replaces_failed=status in BROKEN)):
                raise SearchfitError(
                    "Nothing was created: a SageMaker endpoint costs money, and that was not confirmed."
                )
            before_paying(endpoint)
            if status:
                resources.clear_endpoint(already_deleting=status == "Deleting")
            resources.create()
        resources.wait_in_service(settings.sagemaker_wait_minutes)
    logger.info("The endpoint %s is billed until you run: %s", plan.name, plan.delete_command)
    return endpoint


@contextmanager
def _aws(settings: SageMakerSettings) -> Iterator[Any]:
    boto3 = import_extra("boto3", "aws")
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield boto3.Session(region_name=settings.sagemaker_region)
    except (BotoCoreError, ClientError, boto3.exceptions.Boto3Error) as error:
        raise SearchfitError(
            f"A call to AWS failed: {error}. Check your AWS credentials, their permissions and the "
            "--sagemaker-* flags (docs/aws.md), then run this again."
        ) from error


def _endpoint(session: Any, plan: Plan) -> Endpoint:
    """The cluster calls this URL, so this machine's choice of a dual-stack host does not apply."""
    from botocore.config import Config

    runtime = session.client(
        "sagemaker-runtime", config=Config(use_dualstack_endpoint=False)
    ).meta.endpoint_url
    return Endpoint(plan.name, plan.region, f"{runtime}/endpoints/{plan.name}/invocations")


def _question(plan: Plan, replaces_failed: bool) -> str:
    action = "replace the failed" if replaces_failed else "create the"
    return (
        f"Upload the model to s3://{plan.bucket}/{plan.key} and {action} SageMaker endpoint {plan.name} "
        f"on {plan.instances} x {plan.instance_type} in {plan.region}? AWS bills for it, used or not, "
        "until you delete it, and goes on billing for any earlier endpoint."
    )
