import sys

import pytest
from matplotlib.figure import Figure

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.errors import SearchfitError

PAGE = """<html><head><title>Flow</title><style>p {color: red}</style></head>
<body><nav>Home</nav><h1>Flow</h1><p>Su<b>per</b>sonic &amp; fast</p><p>Next<br>line</p>
<script>alert(1)</script><!-- hidden --></body></html>"""


@pytest.fixture
def folder(tmp_path):
    files = {
        "a.txt": "Plain text.\n",
        "guide/b.md": "---\nlayout: page\n---\n# Wings\n\nThey lift.\n",
        "guide/corpus.json": "[]",
        "c.html": PAGE,
        "broken.pdf": "not a PDF",
        "empty.txt": "",
        ".git/notes.txt": "hidden",
        "run/pairs.zip": "",
        "run/report.html": "<p>A report</p>",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    figure = Figure()
    figure.text(0.1, 0.5, "heat in solids")
    figure.savefig(tmp_path / "d.pdf")
    return tmp_path


def test_each_file_is_a_document_named_by_its_path(folder):
    assert read_corpus(folder).passages[["id", "title", "text"]].values.tolist() == [
        ["a.txt", "", "Plain text."],
        ["c.html", "Flow", "Flow Supersonic & fast Next line"],
        ["d.pdf", "", "heat in solids"],
        ["guide/b.md", "Wings", "Wings They lift."],
    ]


def test_files_that_give_no_text_are_counted(folder):
    skipped = {item.reason: item.examples for item in read_corpus(folder).summary.skipped}
    assert skipped.pop("unreadable file")[0].startswith("broken.pdf is damaged")
    assert skipped == {
        "not a text, Markdown, HTML or PDF file": ("guide/corpus.json",),
        "no text": ("empty.txt",),
    }


def test_one_such_file_is_one_document(folder):
    assert read_corpus(folder / "guide/b.md").passages["text"].tolist() == ["Wings They lift."]


def test_a_missing_extra_stops_the_folder_and_names_its_install_command(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(SearchfitError, match=r"pip install .*\[files\]"):
        read_corpus(folder)
