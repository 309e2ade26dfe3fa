"""What has broken or gone out of date in an alias's published search, for `status`."""

from deploy.cluster.connection import Client
from deploy.index.catalog import Index
from deploy.query.publishing import rehearse


def search_faults(client: Client, alias: str, serving: Index) -> list[str]:
    """One sentence for each fault. Deploying again mends them all."""
    fault = rehearse(client, alias, serving.note) if serving.note else None
    return [fault] if fault else []
