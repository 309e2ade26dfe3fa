"""Whether the bounds on a large corpus cost anything, seen by shrinking them to a share of a small one.

    python benchmarks/pool.py BEIR_FOLDER... [--share 0.2]

A default run is evaluated on the whole corpus, and on pools of that share. Real queries are put five at a
time, each five to a pool of its own, so that they have about the room that they would have at full size.
Then the head is trained on that share alone, and scored on the whole corpus.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from quality import cell
from scoring import bench_of, beside, judgments_of, parser, real_scores, settings_for

import searchfit
from searchfit.evaluation.bench import Bench
from searchfit.evaluation.evaluate import evaluate_model
from searchfit.evaluation.settings import EvaluateSettings
from searchfit.evaluation.systems import Runs
from searchfit.evaluation.trials import Trial
from searchfit.evaluation.with_labels import by_labels
from searchfit_core.readers.judgments import Judgments

GROUP = 5
DIFFERENCES = [
    ("tuned", "base"),
    ("tuned", "base+bm25@0.5"),
    ("tuned+bm25@0.6", "base+bm25@0.5"),
    ("base", "bm25"),
]


@dataclass(frozen=True)
class InGroups(Bench):
    pool_passages: int

    def trial(self, measure: str, judgments: Judgments) -> Trial:
        keys, runs = list(judgments.queries), Runs()
        for start in range(0, len(keys), GROUP):
            group = keys[start : start + GROUP]
            asked = Judgments(
                *({key: one[key] for key in group} for one in (judgments.queries, judgments.qrels))
            )
            parts = self.pairs, self.training, self.models, self.cache, self.device
            pooled = Bench(*parts, real=[asked], most=self.pool_passages)
            vars(pooled)["encoders"] = self.encoders
            for name, run in pooled.trial(measure, asked).runs.items():
                runs.setdefault(name, {}).update(run)
        return Trial(measure, judgments.queries, judgments.qrels, runs)


def with_judgments(bench: Bench, judgments: Judgments) -> dict[str, str]:
    found = by_labels(bench, judgments, "real queries")
    scores = found.trial.scores(bench.candidates.values())
    return (
        {name: cell(scores[name]) for name in ("bm25", "base", "tuned")}
        | {f"{one} less {other}": cell(scores[one] - scores[other], "+") for one, other in DIFFERENCES}
        | {"with judgments": f"{found.verdict}; {found.recommended.name}"}
    )


def by_the_judge(bench: Bench) -> dict[str, str]:
    result = evaluate_model(bench, None, (), EvaluateSettings())
    change = "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**vars(result.evidence[0].change))
    return {"without judgments": f"{result.verdict}; {result.recommended}", "the judge's change": change}


def head_gain(run: Path, judgments: Judgments) -> str:
    scores = real_scores(run, judgments)
    return cell(scores["tuned"] - scores["base"], "+")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--share", type=float, default=0.2)
    arguments = options.parse_args()
    for beir in arguments.folders:
        run, settings = arguments.out / beir.name, settings_for("train", arguments)
        generated = searchfit.generate(beir, run, **settings_for("generate", arguments))
        searchfit.train(generated, run, **settings)
        judgments, most = judgments_of(beir, "test")[0], round(arguments.share * generated.passages)
        whole = bench_of(run)
        groups = InGroups(whole.pairs, whole.training, whole.models, True, whole.cache, whole.device, most)
        columns = {
            "whole": with_judgments(whole, judgments) | by_the_judge(whole),
            "pool": with_judgments(groups, judgments) | by_the_judge(replace(whole, most=most)),
        }
        print(beir.name, pd.DataFrame(columns).to_markdown(), sep="\n", flush=True)
        sampled = beside(run, f"head-{most}")
        searchfit.train(generated, sampled, **settings | {"head_passages": most})
        print(f"With a head that saw {most} passages, tuned less base is {head_gain(sampled, judgments)}.")


if __name__ == "__main__":
    main()
