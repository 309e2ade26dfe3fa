"""Making a client from settings."""

import os
from base64 import b64encode
from collections.abc import Callable
from typing import Any, TypeAlias
from urllib.parse import SplitResult, unquote, urlsplit

from opensearchpy import OpenSearch, Urllib3AWSV4SignerAuth

from deploy.cluster.settings import ConnectionSettings
from searchfit_core.errors import SearchfitError, first_line, import_extra
from searchfit_core.redaction import hide_credentials, hide_key

Client: TypeAlias = OpenSearch

PASSWORD_VARIABLE = "SEARCHFIT_PASSWORD"
KEPT_CONNECTIONS = 10
DEFAULT_PORTS = {"http": 80, "https": 443}


def connect(settings: ConnectionSettings, ask_password: Callable[[], str] | None = None) -> Client:
    """A client for the cluster. No request is sent yet."""
    url, port = _parse(settings.url)
    return OpenSearch(
        [{"host": url.hostname, "port": port, "url_prefix": url.path.rstrip("/")}],
        http_auth=_auth(settings, url, ask_password),
        timeout=settings.request_timeout,
        pool_maxsize=KEPT_CONNECTIONS,
        **_tls(settings, url),
    )


def _parse(text: str | None) -> tuple[SplitResult, int]:
    """Messages never quote the URL, and the parser's own error is dropped: both may hold a password."""
    if not text:
        raise SearchfitError("This needs a cluster. Give its address with --url.")
    try:
        url = urlsplit(text)
        if url.scheme in DEFAULT_PORTS and url.hostname and "@" not in url.path + url.query + url.fragment:
            return url, url.port or DEFAULT_PORTS[url.scheme]
    except ValueError:
        pass
    raise SearchfitError(
        "--url is not an address like https://localhost:9200. "
        f"Give credentials with --user and {PASSWORD_VARIABLE}."
    )


def _auth(settings: ConnectionSettings, url: SplitResult, ask_password: Callable[[], str] | None) -> Any:
    user = settings.user or unquote(url.username or "")
    if settings.sigv4_region:
        if user:
            raise SearchfitError("Give a user or --sigv4-region, not both.")
        return _signer(settings.sigv4_region, settings.sigv4_service)
    if not user:
        return None
    password = unquote(url.password or "") or os.environ.get(PASSWORD_VARIABLE)
    if not password and ask_password:
        password = ask_password()
    if not password:
        raise SearchfitError(f"There is no password for the cluster's user. Set {PASSWORD_VARIABLE}.")
    credentials = f"{user}:{password}"
    hide_credentials(credentials)
    hide_key(b64encode(credentials.encode()).decode())  # A proxy's error page may repeat the header.
    # The client sends this text as Latin-1, and the security plugin reads the bytes as UTF-8.
    return credentials.encode().decode("latin-1")


def _signer(region: str, service: str) -> Urllib3AWSV4SignerAuth:
    boto3 = import_extra("boto3", "aws")
    try:
        credentials = boto3.Session().get_credentials()
    except import_extra("botocore.exceptions", "aws").BotoCoreError as error:
        raise SearchfitError(f"boto3 cannot read your AWS credentials: {first_line(error)}") from error
    if credentials is None:
        raise SearchfitError("boto3 found no AWS credentials. Set AWS_PROFILE, or run `aws configure`.")
    return Urllib3AWSV4SignerAuth(credentials, region, service)


def _tls(settings: ConnectionSettings, url: SplitResult) -> dict[str, Any]:
    files = {
        "--ca-file": settings.ca_file,
        "--client-cert": settings.client_cert,
        "--client-key": settings.client_key,
    }
    for flag, path in files.items():
        if path and not path.is_file():
            raise SearchfitError(f"{flag}: there is no file {path}.")
        if path and url.scheme != "https":
            raise SearchfitError(f"{flag} needs a --url that starts with https://.")
    if settings.client_key and not settings.client_cert:
        raise SearchfitError("--client-key needs --client-cert.")
    if url.scheme != "https":
        return {}
    ca_certs, client_cert, client_key = (path and str(path) for path in files.values())
    return {
        "use_ssl": True,
        "verify_certs": not settings.insecure,
        "ssl_show_warn": False,
        "ca_certs": ca_certs,
        "client_cert": client_cert,
        "client_key": client_key,
    }
