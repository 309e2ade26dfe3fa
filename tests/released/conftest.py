import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a folder of what release 0.1.0 wrote. The zip stands for users' data: never write it again.

    The runs name their base by a relative path, where the release would have written an absolute one.
    """
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
