import base64
import logging
import ssl
import traceback

import pytest
import trustme

from deploy.cluster.calls import ATTEMPTS, call
from deploy.cluster.connection import connect
from deploy.cluster.settings import ConnectionSettings
from searchfit_core.errors import SearchfitError
from tests.cluster.web import Reply, serving

SECRET = "s3cr:et-pässwort"
ESCAPED = "s3cr%3Aet-p%C3%A4sswort"


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    monkeypatch.delenv("SEARCHFIT_PASSWORD", raising=False)
    monkeypatch.setattr("deploy.cluster.calls.FIRST_PAUSE_SECONDS", 0)


def echo(request):
    return Reply.of({"path": request.path, **request.headers})


def get(url, ask_password=None, **settings):
    with connect(ConnectionSettings(url=url, **settings), ask_password) as client:
        return call(client, "GET", "/")


@pytest.mark.parametrize("given_by", ["url", "environment", "prompt"])
def test_the_password_arrives_intact(given_by, monkeypatch):
    if given_by == "environment":
        monkeypatch.setenv("SEARCHFIT_PASSWORD", SECRET)
    with serving(echo) as url:
        if given_by == "url":
            seen = get(url.replace("//", f"//admin:{ESCAPED}@"))
        else:
            seen = get(url, lambda: SECRET if given_by == "prompt" else "unasked", user="admin")
    assert base64.b64decode(seen["authorization"].removeprefix("Basic ")).decode() == f"admin:{SECRET}"


def test_a_user_without_a_password_is_told_where_it_goes():
    with pytest.raises(SearchfitError, match="SEARCHFIT_PASSWORD"):
        connect(ConnectionSettings(url="http://127.0.0.1", user="admin"))


@pytest.mark.parametrize("reply", [None, Reply(401, b"Unauthorized"), Reply(200, b"<html>")])
def test_a_password_in_the_url_reaches_no_error_and_no_log(reply, caplog):
    caplog.set_level(logging.DEBUG)
    with serving(lambda _: reply) as url, pytest.raises(SearchfitError) as caught:
        get(url := url.replace("//", f"//admin:{ESCAPED}@"))
    shown = (
        "".join(traceback.format_exception(caught.value)) + caplog.text + repr(ConnectionSettings(url=url))
    )
    assert "s3cr" not in shown


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:9200",
        "a:s3cr@127.0.0.1",
        "http://a:s3cr/et@127.0.0.1",
        "http://a:12#s3cr@127.0.0.1",
        "http://",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(SearchfitError, match="--url is not an address") as caught:
        connect(ConnectionSettings(url=url))
    assert "s3cr" not in "".join(traceback.format_exception(caught.value))


def test_a_path_in_the_url_is_kept():
    with serving(echo) as url:
        assert get(f"{url}/search/")["path"] == "/search/"


@pytest.mark.parametrize(("status", "tries"), [(429, ATTEMPTS), (503, ATTEMPTS), (400, 1), (500, 1)])
def test_only_passing_faults_are_retried_and_the_servers_reason_is_kept(status, tries):
    calls = []

    def refuse(request):
        calls.append(request)
        return Reply.error(status, "the server's words")

    with serving(refuse) as url, pytest.raises(SearchfitError, match="the server's words"):
        get(url)
    assert len(calls) == tries


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return authority, context


def test_tls_is_verified_unless_waived(authority, tmp_path):
    with serving(echo, authority[1]) as url:
        with pytest.raises(SearchfitError, match="--ca-file"):
            get(url)
        assert get(url, ca_file=tmp_path / "ca.pem")["path"] == "/"
        assert get(url, insecure=True)["path"] == "/"


def test_a_client_certificate_is_presented(authority, tmp_path):
    issuer, context = authority
    issuer.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = issuer.issue_cert("client.example")
    client.cert_chain_pems[0].write_to_path(cert := tmp_path / "cert.pem")
    client.private_key_pem.write_to_path(key := tmp_path / "key.pem")
    with serving(echo, context) as url:
        with pytest.raises(SearchfitError):
            get(url, ca_file=tmp_path / "ca.pem")
        assert get(url, ca_file=tmp_path / "ca.pem", client_cert=cert, client_key=key)["path"] == "/"


def test_a_missing_certificate_file_is_named(tmp_path):
    with pytest.raises(SearchfitError, match="--ca-file: there is no file"):
        connect(ConnectionSettings(url="https://127.0.0.1", ca_file=tmp_path / "absent.pem"))


def test_requests_are_signed_with_the_credentials_that_boto3_finds(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "example")
    with serving(echo) as url:
        signature = get(url, sigv4_region="eu-west-1")["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/")
    assert "/eu-west-1/es/aws4_request" in signature
