import os

import pytest
import torch
from hypothesis import settings

from tests import tiny

pytest_plugins = ["tests.cluster.fixtures"]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def set_threads():
    """Sets torch's threads for one test. Their number changes a model's bytes, which other tests compare."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The path of a tiny sentence-transformers model. Do not write to it."""
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def tiny_reranker(tmp_path_factory):
    return tiny.save_reranker(tmp_path_factory.mktemp("reranker"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist each file stays with one worker, which starts its own cluster. A given cluster gets one.

    The core's files are quick, so they come last and the workers finish together.
    """
    items.sort(key=lambda item: item.nodeid.startswith("tests/core/"))
    for item in items:
        shared = "cluster_url" in item.fixturenames and os.environ.get("SEARCHFIT_TEST_URL")
        item.add_marker(pytest.mark.xdist_group("cluster" if shared else item.nodeid.partition("::")[0]))
