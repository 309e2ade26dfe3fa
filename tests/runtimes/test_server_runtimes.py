"""Exports under the very library versions of OpenSearch 2.19 and 3.x."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings
from searchfit_core.models.embedding import load_model
from tests import tiny
from tests.runtimes import environments, models

TWO_THOUSAND_WORDS = " ".join(" ".join(doc["text"] for doc in tiny.documents(50)).split()[:2000])
TEXTS = [
    "",
    "Tide",
    "Naïve ÜBER-pricing in 北京 🙂, <s> and [SEP]",
    tiny.documents(1)[0]["text"],
    TWO_THOUSAND_WORDS,
]

SOURCES = {
    "bert-mean-normalized": ("bert", "mean-normalized", {"max_length": 512, "positions": 512}),
    "bert-lexical": ("bert", "lexical", {}),
    "distilbert-cls": ("distilbert", "cls", {}),
    "distilbert-lexical": ("distilbert", "lexical", {}),
    "roberta-mean-dense": ("roberta", "mean-dense", {"max_length": 512}),
    "roberta-lowercased": ("roberta", "cls-dense-normalized", {"do_lower_case": True}),
    "granite-tuned": ("granite", "tuned", {"max_length": 512}),
    "granite-rounded": ("granite", "tuned-rounded", {}),
    "granite-multilingual-tuned": ("granite-multilingual", "tuned", {"max_length": 512}),
    # Its first layer attends to the whole text, and the next two to a sliding window.
    "modernbert-tuned": ("modernbert", "tuned", {"max_length": 512, "layers": 3}),
    "mpnet-mean": ("mpnet", "mean", {"max_length": 512}),
    "mpnet-cls-dense-normalized": ("mpnet", "cls-dense-normalized", {}),
}
VARIANTS = {
    "torchscript": ExportSettings(),
    "onnx": ExportSettings(format="onnx"),
    "int8": ExportSettings(format="onnx", int8=True),
}
EXACT = [(source, variant) for source in SOURCES for variant in ("torchscript", "onnx")]
INT8 = [
    "bert-lexical",
    "distilbert-cls",
    "roberta-mean-dense",
    "mpnet-cls-dense-normalized",
    "granite-tuned",
    "granite-rounded",
]
CASES = EXACT + [(source, "int8") for source in INT8]


@pytest.fixture(scope="module")
def interpreters():
    return {name: environments.interpreter(name) for name in environments.LIBTORCH}


@pytest.fixture(scope="module")
def home(tmp_path_factory, interpreters):
    """A folder of the source models and all their exports."""
    home = tmp_path_factory.mktemp("runtimes")
    for source, (architecture, head, options) in SOURCES.items():
        models.save(home / source, architecture, head, **options)
    for source, variant in CASES:
        export_model(str(home / source), home / f"{source}.{variant}", VARIANTS[variant])
    return home


@pytest.fixture(scope="module")
def expected(home):
    return {source: load_model(str(home / source), "cpu").encode_document(TEXTS) for source in SOURCES}


@pytest.fixture(scope="module", params=environments.LIBTORCH)
def result(request, home, interpreters):
    job, answer = home / "job.json", home / f"{request.param}.json"
    job.write_text(json.dumps({"folders": [".".join(case) for case in CASES], "texts": TEXTS}))
    script = Path(__file__).with_name("embed.py")
    subprocess.run([interpreters[request.param], "-I", script, job, answer], cwd=home, check=True)
    return {"runtime": request.param, **json.loads(answer.read_bytes())}


def vectors(result, source, variant):
    folder = f"{source}.{variant}"
    assert folder not in result["errors"], result["errors"][folder]
    return np.array(result["vectors"][folder])


def test_the_libraries_are_the_servers_own_versions(result):
    versions = result["versions"]
    assert versions["torch"].startswith(environments.LIBTORCH[result["runtime"]])
    assert {name: versions[name] for name in environments.SHARED} == environments.SHARED


@pytest.mark.parametrize(("source", "variant"), EXACT)
def test_the_zip_alone_gives_the_source_vectors_at_every_length(result, expected, source, variant):
    assert np.abs(np.diff(expected[source], axis=0)).max(axis=1).min() > 0.01, "the texts must differ"
    np.testing.assert_allclose(vectors(result, source, variant), expected[source], atol=1e-4)


@pytest.mark.parametrize("source", INT8)
def test_int8_stays_close_to_the_source(result, expected, source):
    distance = np.linalg.norm(vectors(result, source, "int8") - expected[source], axis=1)
    assert 1e-4 < (distance / np.linalg.norm(expected[source], axis=1)).max() < 0.1
