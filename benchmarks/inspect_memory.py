"""Peak memory and processor time of `searchfit inspect` on small and large corpora, in each table format.

Runs on Linux and macOS.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

WORDS_IN_DOCUMENT, WORDS_IN_TITLE = 60, 5
FORMATS = ("jsonl", "csv", "parquet")


def write_corpus(path: Path, count: int) -> None:
    """Random words of 2 to 10 letters. Parquet gets pyarrow's default row groups, of a million rows."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    vocabulary = np.array(
        ["".join(rng.choice(letters, size)) for size in rng.integers(2, 11, 20_000)], object
    )

    def part(numbers: range) -> pa.Table:
        drawn = rng.choice(vocabulary, (len(numbers), WORDS_IN_DOCUMENT)).tolist()
        titles = [" ".join(words[:WORDS_IN_TITLE]) for words in drawn]
        texts = [" ".join(words[WORDS_IN_TITLE:]) for words in drawn]
        return pa.table({"id": [f"doc-{number}" for number in numbers], "title": titles, "text": texts})

    parts = (part(range(count)[start : start + 10_000]) for start in range(0, count, 10_000))
    if path.suffix == ".jsonl":
        with path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for table in parts for row in table.to_pylist())
    else:
        (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(pa.concat_tables(parts), path)


def measure(path: Path, count: int) -> tuple[float, float]:
    """Peak resident megabytes, and seconds of processor time."""
    # A child's peak starts at its parent's, so another process makes the corpus.
    writer = multiprocessing.Process(target=write_corpus, args=(path, count))
    writer.start()
    writer.join()
    command = [sys.executable, "-m", "searchfit", "inspect", str(path), "--json", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    assert summary["documents"] == count
    path.unlink()
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    arguments = parser.parse_args()
    print("| Format | Documents | Peak MB | Against the first | Processor seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for ending in arguments.formats:
            first = None
            for count in arguments.sizes:
                peak, seconds = measure(Path(folder, f"corpus.{ending}"), count)
                first = first or peak
                print(
                    f"| {ending} | {count:,} | {peak:.0f} | {peak / first:.2f} | {seconds:.0f} |", flush=True
                )


if __name__ == "__main__":
    main()
