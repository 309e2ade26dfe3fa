"""What a user may choose about a SageMaker endpoint."""

from pydantic import Field

from searchfit_core.settings import Settings


class SageMakerSettings(Settings):
    """Where and on what the exported model is hosted for Amazon OpenSearch Service."""

    sagemaker_role: str | None = Field(None, pattern=r"^arn:aws[a-z-]*:iam::\d{12}:role/.+$")
    """ARN of the IAM role under which SageMaker reads the model from S3 and runs it."""
    sagemaker_bucket: str | None = Field(None, pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")
    """Existing S3 bucket, in the endpoint's region, that receives the packaged model."""
    sagemaker_region: str | None = Field(None, pattern=r"^[a-z]{2,4}(-[a-z]+)+-\d+$")
    """AWS region of the endpoint; by default, the one in your AWS configuration."""
    sagemaker_instance_type: str = Field("ml.c5.xlarge", pattern=r"^ml\.[a-z0-9-]+\.[a-z0-9]+$")
    """Instance type of the endpoint; the model runs on an x86 CPU."""
    sagemaker_instances: int = Field(1, ge=1, le=100)
    """Number of instances behind the endpoint."""
    sagemaker_image: str | None = None
    """URI of the inference container; by default, AWS's Hugging Face PyTorch CPU image for the region."""
    sagemaker_wait_minutes: int = Field(30, ge=1)
    """How long to wait for the endpoint to come into service."""
