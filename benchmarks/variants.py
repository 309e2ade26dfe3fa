"""The ablation, and the check of the verdict: other recipes, good and harmful, on development queries.

    python benchmarks/variants.py BEIR_FOLDER... [--only NAME...] [--also NAME...] [--no-verdict]

For each variant it prints the real change in nDCG@10, what the judgement without labels made of it, and the
regret: how far the recommended system is below the best candidate.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scoring import beside, judgments_of, parser, real_scores, settings_for

import searchfit
from searchfit_core.archive.loading import load_pairs
from searchfit_core.pairs import Pairs

# "kinds", "shuffled" and "corpus_share" are not settings: see `altered`.
VARIANTS: dict[str, dict[str, Any]] = {
    "quick": {},
    "no-lexical": {"lexical_weight": 0},
    "no-training": {"head_steps": 0},
    "no-neighbours": {"neighbour_weight": 0},
    "no-symmetric": {"symmetric_weight": 0},
    "no-questions": {"kinds": ["title", "sentence", "keywords"]},
    "only-questions": {"kinds": ["question"]},
    "half-the-corpus": {"corpus_share": 0.5},
    "encoder-too": {"tune_encoder": True},
    "symmetric-encoder": {"head": False, "kinds": ["question", "sentence"], "max_length": 128},
    "symmetric-head": {"lexical_weight": 0, "symmetric_weight": 100},
    "lexical-heavy": {"lexical_weight": 0.5, "head_steps": 0},
    "lexical-only": {"lexical_weight": 0.98, "head_steps": 0},
    "shuffled": {"shuffled": True, "lexical_weight": 0, "symmetric_weight": 1, "tune_encoder": False},
}


def altered(pairs: Pairs, settings: dict[str, Any]) -> Pairs:
    """Take from `settings` the keys that change the pairs, and apply them."""
    queries = pairs.queries
    if kinds := settings.pop("kinds", None):
        queries = queries[queries["kind"].isin(kinds)]
    if settings.pop("shuffled", False):
        wrong = np.random.default_rng(0).permutation(queries["passage_id"].to_numpy())
        queries = queries.assign(passage_id=wrong, kind="real")
    if share := settings.pop("corpus_share", None):
        settings["head_passages"] = round(share * len(pairs.passages))
    return replace(pairs, queries=queries.reset_index(drop=True))


def trial(name: str, folder: Path, beir: Path, judge: bool) -> dict[str, Any]:
    report = searchfit.evaluate(folder) if judge else None
    judgments, unseen = judgments_of(beir, "dev")
    scores = real_scores(folder, judgments).drop(unseen).mean()
    row = {"set": beir.name, "variant": name, "real change": scores["tuned"] - scores["base"]}
    if report:
        judged, agreed, own = (evidence["change"]["mean"] for evidence in report.evidence[:3])
        row |= {"judged": judged, "agreed": agreed, "own passage": own, "verdict": report.verdict}
        row |= {"recommended": report.recommended, "regret": scores.max() - scores["recommended"]}
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    options.add_argument("--also", nargs="+", default=[], help="judge the run in OUT/SET-NAME too, as it is")
    options.add_argument("--no-verdict", action="store_true")
    arguments = options.parse_args()
    rows = []
    for beir in arguments.folders:
        run = arguments.out / beir.name
        pairs = load_pairs(searchfit.generate(beir, run, **settings_for("generate", arguments)).path)
        for name in (*arguments.only, *arguments.also):
            folder = run if name == "quick" else beside(run, name)
            if name in arguments.only:
                settings = settings_for("train", arguments) | VARIANTS[name]
                searchfit.train(run if name == "quick" else altered(pairs, settings), folder, **settings)
            rows.append(trial(name, folder, beir, not arguments.no_verdict))
            print(json.dumps(rows[-1]), flush=True)
    if not arguments.no_verdict:
        fooled = sum(row["verdict"] == "better" and row["real change"] <= -0.01 for row in rows)
        regret = np.mean([row["regret"] for row in rows])
        print(f"{len(rows)} models. Called better, yet lost a point: {fooled}. Mean regret: {regret:.4f}.")


if __name__ == "__main__":
    main()
