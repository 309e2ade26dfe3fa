"""`update` after a change to 1% of the documents, against deploying them all.

    python benchmarks/update.py TABLE COLUMN,... FOLDER URL [--documents 20000] [--prepare-only]

The documents are the first distinct texts in those columns of a CSV file. Untimed, and only once, a run with
the default base is made of them in FOLDER, and the model is loaded before the clock starts. Each command is
a process of its own, and is timed whole. Of the 1%, half are changed, a quarter added and a quarter deleted.
The exit status is 1 if the update takes over a tenth as long as the deployment that embeds every document.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from going_live import measured

import searchfit
from deploy.cluster.connection import connect
from deploy.cluster.settings import ConnectionSettings
from deploy.upload.lifecycle import undeploy_model
from searchfit_core.corpus.words import has_words

TARGET = 0.1


def timed(*arguments: Any) -> tuple[float, dict[str, Any]]:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "searchfit", *arguments, "--json"], capture_output=True)
    if done.returncode:
        sys.exit(f"{arguments[0]} failed: {done.stderr.decode()}")
    return round(time.perf_counter() - started, 1), json.loads(done.stdout)


def edited(corpus: pd.DataFrame, quarter: int) -> pd.DataFrame:
    chosen = corpus.sample(4 * quarter, random_state=0)
    deleted, copied, changed = chosen[:quarter], chosen[quarter : 2 * quarter], chosen[2 * quarter :]
    new = pd.concat([changed, copied.assign(id="new-" + copied["id"])])
    return pd.concat(
        [corpus.drop([*deleted.index, *changed.index]), new.assign(text=new["text"] + " Revised.")]
    )


def deploy_and_update(url: str, run: Path, files: Path, quarter: int, row: dict[str, Any], name: str) -> None:
    row["deploy seconds"], _ = timed("deploy", run, "--url", url, "--index", name, "--force")
    row["update seconds"], result = timed("update", run, files, "--url", url)
    if (result["added"], result["changed"], result["deleted"]) != (quarter, 2 * quarter, quarter):
        sys.exit(f"update did something else: {result}")
    row["seconds with nothing to do"], _ = timed("update", run, files, "--url", url)
    row["share"] = round(row["update seconds"] / row["deploy seconds"], 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("columns")
    parser.add_argument("folder", type=Path)
    parser.add_argument("url")
    parser.add_argument("--documents", type=int, default=20_000)
    parser.add_argument("--base")
    parser.add_argument("--prepare-only", action="store_true")
    arguments = parser.parse_args()
    run, client = arguments.folder, connect(ConnectionSettings(url=arguments.url))
    cells = pd.read_csv(arguments.table)[arguments.columns.split(",")].stack().dropna()
    texts = [text for text in cells.unique() if has_words(text)][: arguments.documents]
    corpus = pd.DataFrame({"id": map(str, range(len(texts))), "text": texts})
    searchfit.generate(corpus, run, generator="text", toxicity_filter=False)
    searchfit.train(run, run, **({"base": arguments.base} if arguments.base else {}))
    searchfit.export(run)
    if arguments.prepare_only:
        return
    model_id, rows = searchfit.deploy(run, client=client, force=True).model_id, []
    quarter = max(1, len(corpus) // 400)
    for case, dropped in {"no vectors stored": ["vectors"], "the run's vectors": []}.items():
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(run, Path(folder, run.name), ignore=shutil.ignore_patterns(*dropped))
            edited(corpus, quarter).to_json(
                files := Path(folder, "corpus.jsonl"), orient="records", lines=True
            )
            rows.append(row := {"case": case, "documents": len(corpus), "edited": 4 * quarter})
            measured(client, partial(deploy_and_update, arguments.url, copy, files, quarter, row))
            print(json.dumps(row), flush=True)
    undeploy_model(client, model_id)
    sys.exit(int(rows[0]["share"] > TARGET))


if __name__ == "__main__":
    main()
