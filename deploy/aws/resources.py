"""The S3 and SageMaker calls behind one endpoint."""

import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from deploy.aws.plan import Plan, write_package
from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

POLL_SECONDS = 15
# An endpoint in one of these states takes no request, and does not recover by itself.
BROKEN = ("Failed", "OutOfService")
# After a failed update an endpoint goes on serving, with a mix of its old and new instances.
SERVING = ("InService", "UpdateRollbackFailed")
# The container starts a worker for each core, so each worker takes one thread.
ENVIRONMENT = {"SAGEMAKER_PROGRAM": "inference.py", "OMP_NUM_THREADS": "1"}


class Resources:
    """The package, model, endpoint configuration and endpoint of a plan."""

    def __init__(self, session: Any, plan: Plan) -> None:
        self._s3 = session.client("s3")
        self._sagemaker = session.client("sagemaker")
        self._plan = plan

    def endpoint_status(self) -> str | None:
        endpoint = _found(self._sagemaker.describe_endpoint, EndpointName=self._plan.name)
        return endpoint["EndpointStatus"] if endpoint else None

    def check_bucket(self) -> None:
        """SageMaker reads models only from a bucket in its own region."""
        bucket, region = self._plan.bucket, self._plan.region
        way_out = f"Give a bucket of yours in {region} as --sagemaker-bucket."
        try:
            reply = self._s3.head_bucket(Bucket=bucket)
        except ClientError as error:
            raise SearchfitError(f"Cannot use the S3 bucket {bucket}: {error}. {way_out}") from error
        if reply.get("BucketRegion", region) != region:
            raise SearchfitError(f"The S3 bucket {bucket} is in {reply['BucketRegion']}. {way_out}")

    def clear_endpoint(self, already_deleting: bool) -> None:
        """Free the endpoint's name."""
        if not already_deleting:
            self._sagemaker.delete_endpoint(EndpointName=self._plan.name)
        patience = {"Delay": POLL_SECONDS, "MaxAttempts": 10 * 60 // POLL_SECONDS}
        self._sagemaker.get_waiter("endpoint_deleted").wait(
            EndpointName=self._plan.name, WaiterConfig=patience
        )

    def create(self) -> None:
        """Create the endpoint, and whichever of its parts an earlier run did not."""
        plan, sagemaker = self._plan, self._sagemaker
        self._upload()
        if not _found(sagemaker.describe_model, ModelName=plan.name):
            container = {
                "Image": plan.image,
                "ModelDataUrl": f"s3://{plan.bucket}/{plan.key}",
                "Environment": ENVIRONMENT,
            }
            sagemaker.create_model(
                ModelName=plan.name, ExecutionRoleArn=plan.role, PrimaryContainer=container
            )
        if not _found(sagemaker.describe_endpoint_config, EndpointConfigName=plan.name):
            variant = {
                "VariantName": "AllTraffic",
                "ModelName": plan.name,
                "InstanceType": plan.instance_type,
                "InitialInstanceCount": plan.instances,
            }
            sagemaker.create_endpoint_config(EndpointConfigName=plan.name, ProductionVariants=[variant])
        sagemaker.create_endpoint(EndpointName=plan.name, EndpointConfigName=plan.name)

    def wait_in_service(self, minutes: int) -> None:
        """boto3's own waiter is not used, as it waits on through states that never end."""
        name = self._plan.name
        logger.info("Waiting up to %d minutes for the SageMaker endpoint %s", minutes, name)
        for poll in range(minutes * 60 // POLL_SECONDS + 1):
            time.sleep(POLL_SECONDS if poll else 0)
            endpoint = self._sagemaker.describe_endpoint(EndpointName=name)
            status, reason = endpoint["EndpointStatus"], endpoint.get("FailureReason", "AWS gave no reason.")
            if status in BROKEN:
                raise SearchfitError(
                    f"The SageMaker endpoint {name} failed: {reason} Its log is the CloudWatch group "
                    f"/aws/sagemaker/Endpoints/{name}. Fix the cause and run this again."
                )
            if status in SERVING:
                if status != "InService":
                    logger.warning("The SageMaker endpoint %s serves, but is %s: %s", name, status, reason)
                return
        raise SearchfitError(
            f"The SageMaker endpoint {name} is still {status} after {minutes} minutes "
            "(--sagemaker-wait-minutes). Run this again to go on waiting. "
            f"It may be billed until you run: {self._plan.delete_command}"
        )

    def _upload(self) -> None:
        plan = self._plan
        with tempfile.TemporaryDirectory() as folder:
            package = Path(folder, "model.tar.gz")
            write_package(plan.export_dir, plan.model_format, package)
            with progress("Uploading to S3", package.stat().st_size) as advance:
                self._s3.upload_file(str(package), plan.bucket, plan.key, Callback=advance)


def _found(describe: Callable[..., dict[str, Any]], **name: str) -> dict[str, Any] | None:
    """SageMaker reports a missing resource as a validation error, told apart only by its message."""
    try:
        return describe(**name)
    except ClientError as error:
        if "Could not find" in str(error):
            return None
        raise
