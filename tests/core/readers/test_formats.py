"""Every form of the same corpus gives the same passages."""

import csv
import gzip
import io
import json
import zipfile

import boto3
import moto
import openpyxl
import pandas as pd
import pytest

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError

HEADER = ["id", "title", "text"]
ROWS = [
    ["007", "Café prices", "A cup costs 3,50 €; “they” say so."],
    ["NA", "Wings, lift", 'He said "lift"\ntwice.'],
    ["12", "", "null"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
EXPECTED = [
    ["007", "Café prices A cup costs 3,50 €; “they” say so."],
    ["NA", 'Wings, lift He said "lift"\ntwice.'],
    ["12", "null"],
]
HITS = [
    {"_id": key, "_index": "docs", "_source": {"title": title, "text": text}} for key, title, text in ROWS
]


def table(rows=(HEADER, *ROWS), separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def json_lines(records=RECORDS):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


def passages(source, **settings):
    return read_corpus(source, CorpusSettings(**settings)).passages[["id", "text"]].values.tolist()


FILES = {
    "plain.csv": table(),
    "CAPITALS.CSV": table(),
    "tabs.tsv": table(separator="\t"),
    "semicolons.csv": "sep=;\n" + table(separator=";"),
    "mark.csv": table().encode("utf-8-sig"),
    "unicode-text.txt": table(separator="\t").encode("utf-16"),
    "windows.csv": table().replace("\n", "\r\n").encode("cp1252"),
    "headers.csv": table([[" ID", "TITLE ", " Text "], *ROWS]),
    "empty-rows.csv": table([[], HEADER, ROWS[0], ["", "", ""], [], *ROWS[1:], []]),
    "title.csv": table([["Our documents", "", ""], ["Exported", "May"], [], HEADER, *ROWS]),
    "joined.csv": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "indexed.csv": pd.DataFrame(RECORDS).to_csv(),
    "packed.csv.gz": gzip.compress(table().encode()),
    "lines.jsonl": json_lines(),
    "wide.jsonl": json_lines().encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(json_lines().encode()),
    "no-ending": json_lines(),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"count": 3, "data": RECORDS}),
    "keyed.json": json.dumps({hit["_id"]: hit["_source"] for hit in HITS}),
    "nested.jsonl": json_lines({"id": hit["_id"], "page": hit["_source"]} for hit in HITS),
    "response.json": json.dumps({"took": 1, "hits": {"total": {"value": 3}, "hits": HITS}}, indent=2),
    "pages.jsonl": json_lines({"hits": {"hits": page}} for page in (HITS[:2], HITS[2:])),
    "hits.jsonl": json_lines(HITS),
    "bulk.ndjson": json_lines(
        line for hit in HITS for line in ({"index": {"_id": hit["_id"]}}, hit["_source"])
    ),
    "table.parquet": pd.DataFrame(RECORDS).to_parquet(),
    "book.xlsx": workbook(Cover=[["About this file"]], Data=[["Our documents"], [], HEADER, *ROWS]),
    "beir.zip": zipped({"set/corpus.jsonl": json_lines(), "set/queries.jsonl": '{"_id": "1", "text": "q"}'}),
}


@pytest.mark.parametrize("name", FILES)
def test_each_file_form_gives_the_same_passages(name, tmp_path):
    content = FILES[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert passages(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    "source",
    [
        RECORDS,
        iter(HITS),
        {"hits": {"hits": HITS}},
        pd.DataFrame(RECORDS).replace("", None),
        pd.DataFrame(RECORDS).set_index("id"),
        pd.DataFrame(RECORDS).to_dict("list"),
        dict(EXPECTED),
    ],
)
def test_python_collections_give_the_same_passages(source):
    assert passages(source) == EXPECTED


def test_a_folder_of_shards_is_one_table(tmp_path):
    (tmp_path / "README.md").write_text("About the shards")
    (tmp_path / "part-0.jsonl").write_text(json_lines(RECORDS[:1]), encoding="utf-8")
    pd.DataFrame(RECORDS[1:]).to_parquet(tmp_path / "part-1.parquet")
    assert passages(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Czajnik na kuchenkę gazową"),
        ("cp1250", "Síť proti hmyzu pro dvě osoby"),
        ("cp1250", "Kétszemélyes sátor erős esőben"),
        ("cp1251", "Привет мир"),
        ("cp1253", "Σκηνή για δύο άτομα"),
        ("cp1254", "Kamp için çaydanlık"),
        ("cp1257", "Palapinė dviem žmonėms"),
        ("mac_roman", "Größe für Männer"),
        ("gbk", "双人帐篷"),
    ],
)
def test_another_encoding_must_be_named(tmp_path, caplog, encoding, text):
    (path := tmp_path / "other.csv").write_bytes(("text\n" + "plain\n" * 200 + text).encode(encoding))
    assert passages(path, encoding=encoding)[-1] == ["200", text]
    assert not caplog.text
    (tmp_path / "plain.txt").write_text("plain")
    (tmp_path / "other.txt").write_bytes(text.encode(encoding))
    for source in (path, tmp_path):
        with pytest.raises(SearchfitError, match=r"other\.... is not in UTF-8.*--encoding"):
            passages(source)
    with pytest.raises(SearchfitError, match=r"other\.csv line 202 is not text in utf-8"):
        passages(path, encoding="utf8")


def test_a_folder_in_another_encoding_gets_one_warning(tmp_path, caplog):
    for number in range(5):
        (tmp_path / f"{number}.txt").write_bytes("Café".encode("cp1252"))
    assert len(passages(tmp_path)) == 5
    [warning] = caplog.messages
    assert warning.startswith("0.txt, 1.txt, 2.txt and 2 more: not UTF-8")


def test_the_first_accent_may_come_late_but_encodings_may_not_be_mixed(tmp_path):
    plain = ("plain " * 300 + "\n").encode() * 100
    (path := tmp_path / "a.csv").write_bytes(b"text\n" + plain + "Café".encode("cp1252"))
    assert passages(path)[-1] == ["100", "Café"]
    path.write_bytes("text\nCafé\n".encode() + plain + "Café\n".encode("cp1252"))
    with pytest.raises(SearchfitError, match=r"a\.csv line 103 is not text in utf-8\. Save it as UTF-8"):
        passages(path)


def test_utf_16_with_no_byte_order_mark_must_be_named(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(table().encode("utf-16-le"))
    assert passages(path, encoding="utf-16-le") == EXPECTED
    with pytest.raises(SearchfitError, match="--encoding"):
        passages(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    "text", ["é", "Price £5", "jalapeño piñata", "Crème brûlée – 5 €", "Größe “Ñandú” œuvre Åse"]
)
def test_the_usual_encodings_need_no_flag_however_short_the_file(tmp_path, encoding, text):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    (path := tmp_path / "note.txt").write_bytes(f"{mark}{text}\r\nend".encode(encoding))
    assert passages(path) == [["note.txt", f"{text}\nend"]]


def test_a_sheet_can_be_named_and_the_others_are_counted(tmp_path):
    (path := tmp_path / "book.xlsx").write_bytes(workbook(Old=[["text"], ["stale"]], New=[HEADER, *ROWS]))
    assert passages(path, sheet="new") == EXPECTED
    assert read_corpus(path).summary.skipped[0].examples == ("book.xlsx sheet 'New'",)
    with pytest.raises(SearchfitError, match="'Old', 'New'"):
        passages(path, sheet="Newer")


def test_a_number_in_a_sheet_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "text"], [7, "padded"], [8.0, "whole"]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "book.xlsx")
    assert passages(tmp_path / "book.xlsx") == [["007", "padded"], ["8", "whole"]]


def test_hugging_face_datasets_in_memory_on_disk_and_by_address(tmp_path, monkeypatch):
    import datasets

    dataset = datasets.Dataset.from_list(RECORDS)
    datasets.DatasetDict(train=dataset, test=dataset).save_to_disk(tmp_path)
    assert passages(dataset) == passages(tmp_path / "train") == EXPECTED
    with pytest.raises(SearchfitError, match="splits 'train', 'test'"):
        passages(tmp_path)

    calls = []  # The hub is not reached: this shows only what it is asked for.
    monkeypatch.setattr(datasets, "load_dataset", lambda **named: calls.append(named) or dataset)
    assert passages("hf://datasets/owner/set?config=corpus&split=dev") == EXPECTED
    assert calls == [{"path": "owner/set", "name": "corpus", "data_files": None, "split": "dev"}]


def test_an_object_or_a_prefix_in_a_mocked_s3():
    with moto.mock_aws():
        client = boto3.client("s3", region_name="us-east-1")
        client.create_bucket(Bucket="bucket")
        client.put_object(Bucket="bucket", Key="set/corpus.jsonl.gz", Body=FILES["packed.jsonl.gz"])
        client.put_object(Bucket="bucket", Key="settings/corpus.jsonl", Body=b"not this one")
        assert passages("s3://bucket/set/corpus.jsonl.gz") == passages("s3://bucket/set") == EXPECTED
        with pytest.raises(SearchfitError, match="nothing at s3://bucket/other"):
            passages("s3://bucket/other")
        with pytest.raises(SearchfitError, match="NoSuchBucket"):
            passages("s3://missing/set")
