"""nDCG@10 on real queries of the system that a run recommends, without having seen any of them.

    python benchmarks/quality.py BEIR_FOLDER... [--split dev] [--real-pairs] [--set 'base="NAME"']

Prints a Markdown table. The brackets hold 95% intervals; those of the gains are paired.
"""

from pathlib import Path

import pandas as pd
from scoring import SPLITS, beside, judgments_of, parser, real_scores, settings_for

import searchfit
from searchfit.evaluation.metrics import interval
from searchfit_core.readers.judgments import read_judgments


def cell(values: pd.Series, sign: str = "") -> str:
    found = interval(values)
    return f"{found['mean']:{sign}.3f} ({found['low']:{sign}.3f} to {found['high']:{sign}.3f})"


def training_pairs(beir: Path) -> pd.DataFrame:
    judged = read_judgments(beir / "queries.jsonl", beir / "qrels" / "train.tsv")
    rows = [(text, key) for query, text in judged.queries.items() for key in judged.qrels[query]]
    return pd.DataFrame(rows, columns=["query", "doc_id"])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--split", choices=SPLITS, default="test")
    options.add_argument("--real-pairs", action="store_true", help="train on each set's training pairs too")
    arguments = options.parse_args()
    columns, means = {}, {}
    for beir in arguments.folders:
        run, settings = arguments.out / beir.name, settings_for("train", arguments)
        generated = searchfit.generate(beir, run, **settings_for("generate", arguments))
        if arguments.real_pairs:
            run, settings = beside(run, "real-pairs"), settings | {"real_pairs": training_pairs(beir)}
        searchfit.train(generated, run, **settings)
        report = searchfit.evaluate(run, **settings_for("evaluate", arguments))
        judgments, unseen = judgments_of(beir, arguments.split)
        scores = real_scores(run, judgments)
        shown = scores[["bm25", "base", "base+bm25", "tuned", "recommended"]]
        gain = scores["recommended"] - scores["base+bm25"]
        means[beir.name] = shown.mean()
        columns[beir.name] = {name: cell(shown[name]) for name in shown} | {
            "recommended less base+bm25": cell(gain, "+"),
            "recommended, on queries kept from development": cell(scores["recommended"][unseen])
            if unseen
            else "",
            "its gain there": cell(gain[unseen], "+") if unseen else "",
            "what the similarity floor changes": cell(scores["recommended"] - scores["unfloored"], "+"),
            "the system": " + ".join(
                f"{w:g} {name}" for name, w in report.weights[report.recommended].items()
            ),
            "the verdict": report.verdict,
        }
        print(beir.name, columns[beir.name], flush=True)
    mean = pd.DataFrame(means).mean(axis=1).map("{:.4f}".format)
    print(pd.DataFrame(columns).assign(mean=mean).fillna("").to_markdown())


if __name__ == "__main__":
    main()
