import ast
import importlib.util
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from searchfit_core.archive.legacy import write_legacy_archive
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError

VERSION_1 = Path(__file__).with_name("version-1.zip")
RECORD = {"query": "why lift<|endoftext|>", "passage": "<|startoftext|>Wings lift. QRY: "}


def archive(folder, members):
    with zipfile.ZipFile(path := folder / "clean_synthetic_queries.zip", "w") as file:
        for name, data in members.items():
            file.writestr(name, data)
    return path


@pytest.mark.parametrize("protocol", range(6))
def test_markers_go_and_numpy_probabilities_stay(tmp_path, protocol):
    chances = [np.float32(0.25), np.float64(0.5), np.float16(0.125), np.float32(1), 0.75]
    members = {
        "a.p": pickle.dumps([RECORD | {"probability": chance} for chance in chances], protocol),
        "more/b.p": pickle.dumps([{"query": "heat", "passage": "Heat flows."}], protocol),
        "__MACOSX/._a.p": b"\0\5",
    }
    pairs = load_pairs(archive(tmp_path, members))
    assert pairs.passages["text"].tolist() == ["Wings lift.", "Heat flows."]
    assert pairs.queries["query"].tolist() == ["why lift"] * 5 + ["heat"]
    np.testing.assert_array_equal(pairs.queries["probability"], [0.25, 0.5, 0.125, 1, 0.75, np.nan])


def test_numpy_1_spells_its_module_differently(tmp_path):
    data = pickle.dumps([RECORD | {"probability": np.float32(0.25)}], 2).replace(
        b"numpy._core", b"numpy.core"
    )
    assert load_pairs(archive(tmp_path, {"a.p": data})).queries["probability"].tolist() == [0.25]


def test_a_pickle_that_names_a_callable_is_refused_and_nothing_runs(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = archive(tmp_path, {"a.p": pickle.dumps([RECORD | {"probability": MakesFolder()}])})
    with pytest.raises(SearchfitError, match=r"refused.*names \w+\.mkdir"):
        load_pairs(path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["../a.p", "in/../../a.p", "..\\a.p", "{folder}/a.p", "C:/a.p"])
def test_a_member_that_climbs_out_is_refused_and_nothing_is_written(tmp_path, name):
    (folder := tmp_path / "inner").mkdir()
    path = archive(folder, {name.format(folder=tmp_path): pickle.dumps([RECORD])})
    with pytest.raises(SearchfitError, match="points outside"):
        load_pairs(path)
    assert set(tmp_path.rglob("*")) == {folder, path}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps([RECORD])[:-9], "not a pickle"),
        (b"plain text", "not a pickle"),
        (pickle.dumps({((1,),): 2}), "holds a tuple"),
        (b"\x80\x02]r\x00\x00\x10\x00.", "memo is larger"),
        (pickle.dumps(RECORD), "not a list"),
        (pickle.dumps(["text"]), "not a list of dicts"),
        (pickle.dumps([]), "holds no pairs"),
    ],
    ids=range(7),
)
def test_other_contents_are_refused(tmp_path, data, message):
    with pytest.raises(SearchfitError, match=message):
        load_pairs(archive(tmp_path, {"a.p": data}))


def their_model_class():
    """opensearch-py-ml's own class, from its installed source.

    Its module does not import beside transformers 5, so the class is run without the module's imports,
    its base class or its methods for training and tracing. `read_queries` is unchanged.
    """
    if (package := importlib.util.find_spec("opensearch_py_ml")) is None:
        pytest.skip("needs: pip install --no-deps opensearch-py-ml")
    source = Path(package.origin).parent / "ml_models" / "sentencetransformermodel.py"
    [found] = [node for node in ast.parse(source.read_bytes()).body if isinstance(node, ast.ClassDef)]
    found.bases = []
    found.body = [
        node for node in found.body if getattr(node, "name", "") in ("", "read_queries", "__qryrem")
    ]
    names = {"os": os, "pd": pd, "pickle": pickle, "ZipFile": zipfile.ZipFile}
    exec(compile(ast.Module([found], []), source, "exec"), names)
    return names[found.name]


def test_opensearch_py_ml_reads_the_kept_queries_that_we_write(tmp_path):
    write_legacy_archive(load_pairs(VERSION_1), path := tmp_path / "clean_synthetic_queries.zip")
    model = their_model_class()()
    model.folder_path = str(tmp_path / "theirs")
    assert model.read_queries(str(path)).values.tolist() == [[0.25, "why do wings lift", "Wings They lift "]]
    assert load_pairs(path).passages["text"].tolist() == ["Wings They lift"]
