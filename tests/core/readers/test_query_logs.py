"""Query logs, and the reports of search terms that analytics tools export."""

from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from searchfit_core.errors import SearchfitError
from searchfit_core.readers.judgments import holds_judgments
from searchfit_core.readers.queries import read_query_counts

EXPORTS = Path(__file__).parents[2] / "samples/exports"
QUERIES = ["shelter for two campers", "boil water outdoors", "light for night walks"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.txt", "tent\nkettle\n" + "tent\n" * 1203),
        ("log.csv", 'query,count\ntent,"1,200"\nkettle,\ntent,4\n'),
        ("log.csv", "Search term;Total users;Event count\ntent;7;1.204\nkettle;0;0\n"),
        ("log.jsonl", '{"query": "tent", "frequency": 1204}\n{"query": "kettle", "hits": 30}\n'),
    ],
)
def test_a_log_says_how_often_each_query_was_asked(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert list(read_query_counts(tmp_path / name).items()) == [("tent", 1204), ("kettle", 1)]


def counts(tmp_path, text, name="report.csv"):
    (tmp_path / name).write_text(text)
    return read_query_counts(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("analytics-terms.csv", [1204, 55, 12]),
        ("analytics-not-set.csv", [204, 55]),
        ("search-console.csv", [900, 310, 55]),
    ],
)
def test_googles_exports_give_their_queries(name, asked):
    assert read_query_counts(EXPORTS / name) == dict(zip(QUERIES, asked, strict=False))
    assert not holds_judgments(EXPORTS / name)


def test_placeholders_are_counted(caplog):
    read_query_counts(EXPORTS / "analytics-not-set.csv")
    assert "Skipped 2 (a placeholder such as (not set))" in caplog.text


BANNER = "# -------\n# Shop, Inc.\n# Jan 1, 2026\n# -------\n\n"
REPORTS = {
    "exploration": BANNER
    + "Segment,All users\nSearch term,Event count\n,1300,Grand total\ntent,1204\n#1 pot,7\n",
    "several tables": BANNER
    + "# All Users\n# Start date: 20260101\nNth day,Event count\n0000,12\n\n"
    + "# Start date: 20260101\nSearch term,Event count\ntent,1204\n#1 pot,7\n\n"
    + "# Start date: 20260101\nEvent name,Event count,Total users\npage_view,9,3\n",
    "universal": BANNER
    + 'Search Term,Total Unique Searches,% Search Exits\ntent,"1,204",9.5%\n#1 pot,7,0%\n,"1,211",9%\n\n'
    + 'Day Index,Total Unique Searches\n1/1/26,12\n,"1,211"\n',
    "german": BANNER
    + "Suchbegriff;Ereignisanzahl\nGesamt;1.300\ntent;1.204\n(nicht festgelegt);89\n#1 pot;7\n",
    "french": "Requêtes les plus fréquentes,Clics,Impressions,CTR,Position\n"
    "tent,4,1204,0.3%,2\n#1 pot,0,7,0%,9\n",
    "japanese": "上位のクエリ,クリック数,表示回数,CTR,掲載順位\ntent,4,1204,0.3%,2\n#1 pot,0,7,0%,9\n",
    "other language": "Kērijas,Klikšķi,Seansi,VKS,Pozīcija\ntent,4,1204,0.3%,2\n#1 pot,0,7,0%,9\n",
    "bing": "Keyword,Impressions,Clicks\ntent,1204,3\n\n#1 pot,7,0\nTotal,1211,3\n",
    "saved again": "sep=,\n" + BANNER + "Search term,Event count\ntent,1204\n#1 pot,7\nTotal,\n",
    "fenced": "```csv\nquery,count\ntent,1204\n#1 pot,7\n```\n",
    "spanish": BANNER
    + "Término de búsqueda,Total de búsquedas únicas\ntent,1204\n#1 pot,7\n\n"
    + "Índice de día,Total de búsquedas únicas\n01/01/26,5\n",
    "no header": "tent,1204\n#1 pot,7\n",
}


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_gives_only_its_search_terms(tmp_path, name):
    assert counts(tmp_path, REPORTS[name]) == {"tent": 1204, "#1 pot": 7}


def test_what_only_looks_like_a_total_or_a_header_is_a_query(tmp_path):
    assert counts(tmp_path, "query,count\ntotal,5\ntent,4\n2024,3\n") == {"total": 5, "tent": 4, "2024": 3}
    assert list(counts(tmp_path, "query,user\npot,ann\ntent,12\n\nmug,ann\n")) == ["pot", "tent", "mug"]
    assert list(counts(tmp_path, "q1\tlong term loans\nq2\t1984\n", "a.tsv")) == ["long term loans", "1984"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", BANNER + "Meklēšana,Skaits\ntent,12\nkeyword,3\n,15\n\nDiena,Skaits\n01.01.26,5\n"),
        ("a.txt", "Top queries,Clicks,Impressions\ntent,1,20\nkeyword,0,3\n"),
        ("a.csv", "Keyword\ntent\nkeyword\n"),
        ("a.tsv", "q1\ttent\nq2\tkeyword\n"),
    ],
)
def test_a_header_is_told_from_a_query(tmp_path, name, text):
    assert list(counts(tmp_path, text, name)) == ["tent", "keyword"]


def test_a_report_of_pages_is_refused(tmp_path):
    with pytest.raises(SearchfitError, match="Rename one of: 'Top pages', 'Clicks'"):
        counts(tmp_path, "Top pages,Clicks,Impressions\nhttps://example.com/a,4,9\n")


def search_console(folder, suffix, title, subject):
    measures = ["Klicks", "Impressionen", "CTR", "Position"]
    tables = {
        "Diagramm": [["Datum", *measures], ["2026-01-01", 4, 9, 0.4, 2]],
        "Länder": [["Land", *measures], ["Spanien", 4, 9, 0.4, 2]],
        title: [[subject, *measures], ["tent", 4, 1204, 0.003, 2.5]],
        "Filter": [["Filter", "Wert"], ["Suchtyp", "Web"]],
    }
    with (pd.ExcelWriter if suffix == "xlsx" else partial(ZipFile, mode="w"))(
        path := folder / f"a.{suffix}"
    ) as out:
        for name, (header, *rows) in tables.items():
            frame = pd.DataFrame(rows, columns=header)
            if suffix == "xlsx":
                frame.to_excel(out, sheet_name=name, index=False)
            else:
                out.writestr(f"{name}.csv", frame.to_csv(index=False))
    return path


@pytest.mark.parametrize("suffix", ["zip", "xlsx"])
def test_search_consoles_whole_download_gives_its_table_of_queries(tmp_path, suffix):
    path = search_console(tmp_path, suffix, "Suchanfragen", "Häufigste Suchanfragen")
    assert not holds_judgments(path)
    assert read_query_counts(path) == {"tent": 1204}
    with pytest.raises(SearchfitError, match=r"which table|no 'query'"):
        read_query_counts(search_console(tmp_path, suffix, "Vaicājumi", "Vaicājumi"))
