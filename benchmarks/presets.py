"""The presets side by side, and `thorough` less each of its parts.

    python benchmarks/presets.py BEIR_FOLDER... [--only NAME...] [--gpt2 FOLDER] [--split dev] [--timed]

For each it prints the nDCG@10 of the recommended system as served, with a 95% interval, and its paired
difference from `quick`. With --timed a run shares no stored work with the others, and its time is printed.
"""

import json
import time
from typing import Any

from quality import cell
from scoring import SPLITS, beside, judgments_of, parser, real_scores, settings_for

import searchfit

THOROUGH = {"preset": "thorough"}
RECIPES: dict[str, dict[str, Any]] = {
    "quick": {},
    "thorough": THOROUGH,
    "no-encoder": THOROUGH | {"tune_encoder": False},
    "no-generator": THOROUGH | {"generator": "text"},
    "plain-pairs": THOROUGH | {"distil_encoder": False},
    # The published ten epochs of ten queries, one pair at a time, would take many hours on two cores.
    "classic": {
        "preset": "classic",
        "toxicity_model": "unitary/toxic-bert",
        "queries_per_passage": 2,
        "generator_tokens": 96,
        "epochs": 1,
        "group_size": 2,
        "max_length": 128,
    },
}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="*", choices=list(RECIPES)[1:], default=["thorough"])
    options.add_argument("--gpt2", help="a folder from train-generator, for classic")
    options.add_argument("--split", choices=SPLITS, default="test")
    options.add_argument("--timed", action="store_true")
    arguments = options.parse_args()
    if arguments.gpt2:
        RECIPES["classic"]["generator"] = arguments.gpt2
    for beir in arguments.folders:
        judgments, unseen = judgments_of(beir, arguments.split)
        shared, served = arguments.out / beir.name, {}
        for name in ("quick", *arguments.only):
            if arguments.timed:
                run = arguments.out / f"{beir.name}-{name}-timed"
            else:
                run = shared if name == "quick" else beside(shared, name)
            fresh, started = not run.exists(), time.perf_counter()
            report = searchfit.run(beir, run, **settings_for("run", arguments) | RECIPES[name]).report
            minutes = (time.perf_counter() - started) / 60
            scores = real_scores(run, judgments).drop(unseen if arguments.split == "dev" else [])
            served[name] = scores["recommended"]
            gain = served[name] - served["quick"]
            row = {"set": beir.name, "recipe": name, "recommended": cell(served[name])}
            row |= {"less quick": cell(gain, "+"), "system": report.recommended, "verdict": report.verdict}
            row |= {key: f"{scores[key].mean():.3f}" for key in ("base", "base+bm25", "tuned")}
            if unseen and arguments.split == "test":
                row["less quick, on queries kept from development"] = cell(gain[unseen], "+")
            if arguments.timed and fresh:
                row["minutes"] = f"{minutes:.1f}"
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
