"""No password, key or token is printed or stored."""

import json
import logging
import traceback
import zipfile
from urllib.parse import quote

import pytest

import searchfit
from searchfit import SearchfitError
from searchfit_core import redaction
from tests import tiny
from tests.cluster.web import Reply, serving

PASSWORD = "hunter2"
KEY = "sk-Zq81/Xv7+Lm42Tn93Rb65Wc"
TOKEN = "gatewaytoken"
ASKING = {"generator": "served", "toxicity_filter": False, "prompt": "{passage}", "drop_generic": False}


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(redaction, "_replacements", {})
    monkeypatch.setattr(redaction, "_keys", set())
    monkeypatch.setattr("deploy.cluster.calls.FIRST_PAUSE_SECONDS", 0)


@pytest.fixture(scope="module")
def refusing():
    """The host of a server that answers 401, and repeats the credentials that it was sent."""
    with serving(lambda call: Reply.error(401, f"Bad {call.headers.get('authorization')}")) as url:
        yield url.removeprefix("http://")


def completion(text):
    return Reply.of({"choices": [{"message": {"content": text}}]})


def stored(folder):
    """The bytes of every file, and of every member of the archive."""
    with zipfile.ZipFile(folder / "pairs.zip") as archive:
        members = [archive.read(name) for name in archive.namelist()]
    return b"".join([*members, *(path.read_bytes() for path in folder.rglob("*") if path.is_file())])


@pytest.mark.parametrize(
    "address",
    [
        "http://admin:hunter2@HOST/shop",
        "HTTP://admin:hunter2@HOST/shop",
        "admin:hunter2@HOST/shop",
        "admin:it's a/hunter2@#@HOST",
        "http://hunter2@HOST/shop",
        "http://HOST/shop?pass=hunter2",
        "HOST/shop?api_key=hunter2",
    ],
)
@pytest.mark.parametrize(
    "command",
    [
        "doctor URL",
        "doctor --url URL",
        "doctor --address=URL",
        "doctor --request-timeout URL",
        "URL",
        "inspect URL",
        "inspect CORPUS --config URL",
        "evaluate OUT --qrels URL",
        "generate CORPUS --out OUT --endpoint URL",
        "train URL --out OUT",
        "status URL",
    ],
)
def test_no_argument_shows_its_password(cli, corpus, refusing, tmp_path, command, address):
    url = address.replace("HOST", refusing)
    named = {"CORPUS": corpus, "OUT": tmp_path / "out"}
    status, *shown = cli(*(named.get(word, word.replace("URL", url)) for word in command.split()))
    assert status
    assert PASSWORD not in "".join("".join(shown).replace("│", "").split())


def test_a_clusters_reply_does_not_show_the_header(cli, refusing, monkeypatch):
    monkeypatch.setenv("SEARCHFIT_PASSWORD", PASSWORD)
    errors = cli("inspect", f"HTTP://{refusing}/shop", "--user", "admin")[2]
    assert "401: Bad Basic ***" in errors


def test_credentials_are_refused_where_they_would_be_stored(tmp_path):
    url = f"https://admin:{PASSWORD}@example.invalid/model"
    (config := tmp_path / "s.toml").write_text(f"[export]\nmodel_description = '{url}'")
    for settings in ({"model_description": url}, {"config": config}):
        with pytest.raises(SearchfitError, match="'model_description' takes no address with credentials"):
            searchfit.export("model", tmp_path, **settings)


def test_a_traceback_leaves_out_a_cause_that_shows_a_password(tmp_path):
    path = f"admin:{PASSWORD}@localhost/settings.toml"
    with pytest.raises(SearchfitError, match="Cannot read --config") as caught:
        searchfit.doctor(config=path)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "repeated",
    [
        KEY,
        KEY.replace("/", "\\/"),
        KEY.replace("+", "\\u002b"),
        quote(KEY, safe=""),
        KEY[:12],
        KEY[-9:],
        f"{KEY[:5]}****{KEY[-4:]}",
        f"...{KEY[-4:]}",
        "x" * 280 + KEY,
    ],
)
def test_an_endpoints_reply_does_not_show_the_key(repeated, monkeypatch, tmp_path):
    monkeypatch.setenv("SEARCHFIT_ENDPOINT_KEY", KEY)
    reply = Reply(401, f'{{"error": "Incorrect key: {repeated} is unknown"}}'.encode())
    with serving(lambda _: reply) as url, pytest.raises(SearchfitError, match="Incorrect key") as caught:
        searchfit.generate(tiny.documents(2), tmp_path, endpoint=url, **ASKING)
    assert not any(KEY[start : start + 4] in str(caught.value) for start in range(len(KEY) - 3))


def test_a_token_in_the_endpoints_path_is_not_kept_and_its_queries_are(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SEARCHFIT_ENDPOINT_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    asked, documents, record = [], tiny.documents(3), tmp_path / "run.json"

    def answer(call):
        asked.append(call.path)
        return completion(f"what is a keel\nyour key is {KEY}")

    with serving(answer) as url:
        endpoint = f"{url}/{TOKEN}/v1"
        queries = searchfit.generate(documents, tmp_path, endpoint=endpoint, **ASKING).queries()
        assert set(queries["query"][queries["kind"] == "question"]) == {"what is a keel"}
        assert set(asked) == {f"/{TOKEN}/v1/chat/completions"}
        assert TOKEN.encode() not in stored(tmp_path)
        assert TOKEN not in caplog.text
        with pytest.raises(SearchfitError, match="Pass the whole address as --endpoint"):
            searchfit.generate(documents, tmp_path, config=record)

        # An earlier release kept the whole address. Such a record works, and then loses the token.
        record.write_text(record.read_text().replace("***", TOKEN))
        asked.clear()
        searchfit.generate(documents, tmp_path, config=record, legacy_archive=True)
    assert not asked
    assert json.loads(record.read_text())["stages"]["generate"]["settings"]["endpoint"] == f"{url}/***/v1"


@pytest.mark.parametrize(
    "text",
    [
        "no permissions for [cluster:admin/opensearch/ml/predict]",
        "Check --endpoint, --generator and SEARCHFIT_ENDPOINT_KEY.",
        "Cannot load hf://datasets/owner/name@main?split=test or s3://bucket/2024:01/a@b.csv",
        "as in https://localhost:9200/articles. Write to help@example.com",
    ],
)
def test_ordinary_words_stay_even_where_a_secret_has_them(text, monkeypatch):
    monkeypatch.setenv("SEARCHFIT_ENDPOINT_KEY", "my-endpoint-key-1")
    redaction.hide_arguments(["https://admin:admin@localhost:9200", "admin:opensearch@localhost"])
    assert redaction.redact(text) == text


@pytest.mark.parametrize(
    "endpoint", ["http://localhost:11434/v1/", "https://host/openai/v1", "https://host/v1beta/openai"]
)
def test_a_usual_endpoint_is_recorded_whole(endpoint):
    assert redaction.hide_path(endpoint) == endpoint
