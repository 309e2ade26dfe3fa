"""What a deployment is called and how it proceeds."""

from typing import Literal

from pydantic import Field

from searchfit_core.settings import Settings

# What OpenSearch allows in a name, less upper case; short enough to take our suffix.
INDEX_NAME = r'^[^A-Z\\/*?"<>|\s,#:_+.-][^A-Z\\/*?"<>|\s,#:]{0,199}$'


class DeploySettings(Settings):
    index: str | None = Field(default=None, pattern=INDEX_NAME)
    """Index or alias to make searchable with the model; it is created from the corpus if it is not there."""
    alias: str | None = Field(default=None, pattern=INDEX_NAME)
    """Alias to serve when --index names a concrete index. The default is that name with -live added."""
    embed_on: Literal["client", "cluster"] = "client"
    """Where the documents that are copied get their vectors. Later writes always get them on the cluster."""
    quantise: bool | None = None
    """Search the index's vectors at a byte a number, in less memory. By default, as the live index does."""
    model_group_id: str | None = Field(default=None, pattern=r"^[\w-]+$")
    """Id of an existing model group to register in. The default is a group with the model's name."""
    dry_run: bool = False
    """Show the requests that would change the cluster, and send none of them."""
    fix_settings: bool = False
    """Change the cluster settings that stop a model from being uploaded or run."""
    deploy_timeout: float = Field(default=600, gt=0)
    """Seconds to wait for the cluster to load the model."""
    sagemaker: bool = False
    """Host the model on a SageMaker endpoint, as Amazon OpenSearch Service requires. This costs money."""
    connector_role: str | None = Field(default=None, pattern=r"^arn:[\w-]+:iam::\d{12}:role/\S+$")
    """ARN of the role with which OpenSearch invokes the SageMaker endpoint."""


class AliasSettings(Settings):
    """Which deployment a command is about."""

    index: str | None = Field(default=None, pattern=INDEX_NAME)
    """The alias that was deployed to. With it, no run folder is needed."""


class RollbackSettings(Settings):
    dry_run: bool = False
    """Show the requests that would change the cluster, and send none of them."""
    yes: bool = False
    """Agree without being asked, where writes must be refused for a moment or the two indexes conflict."""


class UpdateSettings(Settings):
    index: str | None = Field(default=None, pattern=INDEX_NAME)
    """The alias to update. By default, the one that this run was last deployed to."""
    dry_run: bool = False
    """Count what would change and what the endpoint would be asked, and change nothing."""
    yes: bool = False
    """Agree without being asked: to delete over a tenth of the documents, or to a large --endpoint job."""


class CleanupSettings(Settings):
    dry_run: bool = False
    """List what would be removed, and remove nothing."""
    keep_rollback: bool = True
    """Keep the index and the model that the next rollback needs."""
    yes: bool = False
    """Remove without asking. Where there is no terminal to ask at, nothing is removed without this."""
