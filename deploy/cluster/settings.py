"""How to reach a cluster."""

from pathlib import Path

from pydantic import ConfigDict, Field

from searchfit_core.settings import Settings


class ConnectionSettings(Settings):
    """Where the cluster is and how to prove who we are. The URL may hold a password, so it is never shown."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: str | None = Field(default=None, repr=False)
    """The cluster's address, such as https://localhost:9200."""
    user: str | None = None
    """User for basic auth. The password comes from SEARCHFIT_PASSWORD or a prompt."""
    ca_file: Path | None = None
    """PEM file of the authority that signed the cluster's certificate."""
    client_cert: Path | None = None
    """PEM file of a client certificate."""
    client_key: Path | None = None
    """PEM file of the client certificate's key, if it is not in the certificate's file."""
    insecure: bool = False
    """Do not verify the cluster's certificate."""
    sigv4_region: str | None = None
    """Sign requests for this AWS region, with the credentials that boto3 finds."""
    sigv4_service: str = "es"
    """AWS service name to sign for: es for a domain, aoss for Serverless."""
    request_timeout: float = Field(default=60, gt=0)
    """Seconds to wait for one answer from the cluster."""
