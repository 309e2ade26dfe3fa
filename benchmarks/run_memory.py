"""Peak memory, processor time and disk of a whole `searchfit run` on large corpora.

    python benchmarks/run_memory.py BEIR_FOLDER [--sizes 100000 1000000] [-- FLAGS OF RUN]

Each passage is 60 consecutive words from that folder's corpus, with an id. The base has one layer, there is
no generator or toxicity model, and the default judge grades 20 queries. Runs on Linux.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORDS = 60
FLAGS = ("--generator", "text", "--no-toxicity-filter", "--judge-queries", "20")


def prepare(beir: Path, folder: Path, count: int) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests import tiny

    tiny.save_encoder(folder / "base")
    lines, rng = (beir / "corpus.jsonl").read_bytes().splitlines(), random.Random(0)
    words = [word for line in lines for word in json.loads(line)["text"].split()]
    with (folder / "corpus.jsonl").open("w", encoding="utf-8") as file:
        for number in range(count):
            start = rng.randrange(len(words) - WORDS)
            print(
                json.dumps({"id": f"doc-{number}", "text": " ".join(words[start : start + WORDS])}), file=file
            )


def measure(*arguments: object) -> tuple[float, float, float]:
    """Peak resident GB, the same without mapped files (seen five times a second), and processor seconds."""
    command, unmapped = [sys.executable, "-m", "searchfit", *map(str, arguments)], 0
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            found = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            unmapped = max([unmapped, *map(int, found)])
            time.sleep(0.2)
    _, status, usage = ended
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return usage.ru_maxrss * 1024 / 1e9, unmapped * 1024 / 1e9, usage.ru_utime + usage.ru_stime


def gigabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("flags", nargs="*", help="more flags for the run, after --")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--out", type=Path, help="keep the corpora and runs in this new folder")
    arguments = parser.parse_intermixed_args()
    print("| Passages | Corpus GB | Peak GB | Without mapped files | Processor seconds | Run folder GB |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for count in arguments.sizes:
            (folder := Path(arguments.out or scratch, str(count))).mkdir(parents=True)
            # A child's peak starts at its parent's, so another process loads torch.
            maker = multiprocessing.Process(target=prepare, args=(arguments.corpus, folder, count))
            maker.start()
            maker.join()
            corpus, run, flags = folder / "corpus.jsonl", folder / "run", [*FLAGS, *arguments.flags]
            base = [] if "--base" in flags else ["--base", folder / "base"]
            peak, unmapped, seconds = measure("run", corpus, "--out", run, *base, *flags)
            row = "| {:,} | {:.2f} | {:.2f} | {:.2f} | {:.0f} | {:.2f} |"
            print(row.format(count, gigabytes(corpus), peak, unmapped, seconds, gigabytes(run)), flush=True)


if __name__ == "__main__":
    main()
