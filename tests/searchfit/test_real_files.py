"""Commands on files as people have them."""

import io
import shutil
import sys
from pathlib import Path

import pytest

import searchfit
from finetune.encoder.groups import BatchBuilder
from searchfit_core.archive.loading import load_pairs

SAMPLES = Path(__file__).parents[1] / "samples"


def test_inspect_says_how_each_field_is_used(cli):
    status, output, _ = cli("inspect", SAMPLES / "products.csv", "--fields", "name,sku,description")
    lines = [" ".join(line.replace("│", " ").split()) for line in output.splitlines()]
    assert status == 0
    assert {"sku 3 id and text", "brand 3 not searched", "description 3 text, without its HTML"} <= set(lines)


def test_inspect_gives_the_warnings_that_its_summary_lacks(cli, tmp_path, caplog):
    (tmp_path / "a.csv").write_bytes("id,text\n1,Café crème\n2,\n".encode("cp1252"))
    assert "Skipped 1" in cli("inspect", tmp_path / "a.csv")[1]
    [warning] = caplog.messages
    assert "--encoding" in warning


def test_inspect_lists_the_fields_that_an_index_would_keep(cli, tmp_path):
    (tmp_path / "a.csv").write_text("text,version\ntent,2.10\n")
    assert "for filters: version (keyword)" in cli("inspect", tmp_path / "a.csv")[1]


@pytest.mark.parametrize(("flags", "shown"), [(["--jsonl"], "Палатка"), ([], r"\u0438\u043c\u044f")])
def test_inspect_prints_any_letters_in_any_locale(cli, tmp_path, monkeypatch, flags, shown):
    (tmp_path / "a.csv").write_bytes("id,имя\n1,Палатка\n".encode())
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
        assert cli("inspect", tmp_path / "a.csv", *flags)[0] == 0
    assert shown in output.buffer.getvalue().decode()


def test_a_title_is_a_query_for_its_first_passage_only(fast, tmp_path):
    rows = [{"id": "a", "title": "Ridge tent", "text": "sleeps two and stays dry in heavy rain"}]
    pairs = load_pairs(searchfit.generate(rows, tmp_path, passage_tokens=5, **fast["generate"]).path)
    assert pairs.passages["text"].str.startswith("Ridge tent ").tolist() == [True] * 3
    assert pairs.queries.query("kind == 'title'")["passage_id"].tolist() == ["a#1"]
    assert pairs.manifest["layout"]["repeated_title"] == "title"


def test_graded_rows_train_for_retrieval_against_their_hard_negatives(fast, tmp_path, monkeypatch):
    batches, build = [], BatchBuilder.__call__
    monkeypatch.setattr(BatchBuilder, "__call__", lambda *given: batches.append(build(*given)) or batches[-1])
    trained = searchfit.train(SAMPLES / "triples.tsv", tmp_path / "triples", **fast["train"])
    assert (trained.examples, len(batches[0].queries), len(batches[0].passages)) == (3, 3, 6)
    assert batches[0].related.sum() == 3
    trained = searchfit.train(SAMPLES / "grades-0-to-2.csv", tmp_path / "graded", **fast["train"])
    assert (trained.examples, "in-batch" in trained.loss) == (11, True)


def test_a_run_inside_its_corpus_finds_clicks_by_id_and_does_not_read_its_own_output(fast, tmp_path, caplog):
    folder = shutil.copytree(SAMPLES / "own-output", tmp_path / "d")
    clicks = [{"query": f"find the {name}", "doc_id": f"{name}.md"} for name in ("tent", "lamp")]
    without = searchfit.run(folder, folder, **fast["run"]).trained.examples
    assert searchfit.inspect(folder).summary.documents == 4
    assert "Skipped" not in caplog.text
    assert searchfit.train(folder, folder, real_pairs=clicks, **fast["train"]).examples == without + 2
