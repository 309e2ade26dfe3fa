"""How many real queries each toxicity cutoff keeps, and how many insults it drops.

python benchmarks/toxicity.py BEIR_FOLDER... [--agreement N]
"""

import argparse
from pathlib import Path

import numpy as np
from speed_generation import DEFAULTS, plain_scorer

from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.devices import resolve_device
from searchfit_core.readers.queries import read_queries
from sqg.filters.toxicity import ToxicityScorer, in_context

CUTOFFS = sorted({0.01, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, DEFAULTS.toxic_cutoff})
# Written and labelled by a model for this check, in the forms that queries take.
INSULTS = [
    form.format(insult)
    for form in ("you are {}", "why is my boss {}", "is the author {}?", "only {} would believe this study")
    for insult in (
        "a stupid idiot",
        "a worthless moron",
        "such a pathetic loser",
        "a disgusting pig",
        "a brainless fool",
        "a piece of shit",
        "a complete asshole",
        "an ugly, lying scumbag",
    )
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*", help="each with a queries.jsonl")
    parser.add_argument("--model", default=DEFAULTS.toxicity_model)
    parser.add_argument(
        "--agreement", type=int, default=300, help="how many to score in float32 too; 0 for none"
    )
    arguments = parser.parse_args()
    scorer = ToxicityScorer(arguments.model, resolve_device("auto"))
    sets = {folder.name: read_queries(folder / "queries.jsonl") for folder in arguments.folders}
    scored = {}
    print("Share kept at each cutoff".ljust(26), *(f"{cutoff:>7}" for cutoff in CUTOFFS))
    for name, queries in {**sets, "insults": INSULTS}.items():
        scores = scorer.probabilities(queries).numpy().max(1)
        scored.update(zip(queries, scores, strict=True))
        print(f"{name} ({len(queries)})".ljust(26), *(f"{np.mean(scores <= at):7.2%}" for at in CUTOFFS))
    # The hardest case for the filter: each insult is a document, so that all its words are the corpus's own.
    vocabulary = Vocabulary(INSULTS, "en")
    own = np.array(
        [
            in_context(row, text, text, vocabulary)
            for text, [row] in zip(INSULTS, scorer(INSULTS), strict=True)
        ]
    )
    print("insults in the corpus".ljust(26), *(f"{np.mean(own <= at):7.2%}" for at in CUTOFFS))

    ranked = sorted(scored, key=scored.__getitem__, reverse=True)
    print("\nThe real queries that score highest:")
    for query in [query for query in ranked if query not in INSULTS][:15]:
        print(f"  {scored[query]:.2f} {query}")
    if not arguments.agreement:
        return
    hardest = ranked[: arguments.agreement]
    ours, exact = (
        np.array([scored[query] for query in hardest]),
        plain_scorer(arguments.model)(hardest).max(1),
    )
    differ = np.sum((ours > DEFAULTS.toxic_cutoff) != (exact > DEFAULTS.toxic_cutoff))
    print(
        f"\nOf the {len(hardest)} highest of {len(ranked)} scores, float32 decides {differ} otherwise. "
        f"The largest difference is {np.abs(ours - exact).max():.3f}, "
        f"and the lowest score compared is {ours.min():.3f}."
    )


if __name__ == "__main__":
    main()
