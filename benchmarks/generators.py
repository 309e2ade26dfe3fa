"""Generators side by side: what an endpoint would cost, and what their queries are worth in an index.

    python benchmarks/generators.py BEIR_FOLDER... [--generators NAME...] [--files PATTERN...]

A pattern names a table for --synthetic-queries, and {set} in it is the folder's name. All of the queries are
indexed, good or not, beside the untuned base. Quality is nDCG@10 on development queries.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from scoring import judgments_of, parser, query_set, settings_for

import searchfit
from finetune.training.settings import RecipeSettings
from searchfit.evaluation.scoring import Trial
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.corpus import Corpus
from searchfit_core.devices import resolve_device
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.search.expansion import Expansion
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import BASE, SearchSystem
from sqg.generation.given import questions_by_text
from sqg.generation.purchase import Purchase
from sqg.generators.settings import GenerateSettings

SHARE = 0.4
WEIGHTS = {"model": 1, "keywords": 0, "hybrid": 0.7}


def cost(corpus: Corpus, out: Path) -> str:
    """The estimate that a run states. Nothing is sent."""
    settings = GenerateSettings(endpoint="http://127.0.0.1", generator="any")
    purchase = Purchase(settings, corpus.profile.language, [], 0, out)
    found, thousands = purchase.cost(purchase.requests(corpus.passages)), corpus.summary.documents / 1000
    words = corpus.passages["text"].str.split().str.len().sum() / corpus.summary.documents
    return (
        f"{found.requests / thousands:,.0f} requests and {found.tokens / thousands:,.0f} tokens for 1,000 "
        f"documents of {words:.0f} words"
    )


def quality(beir: Path, folder: Path, encoder: Encoder, settings: dict[str, Any]) -> str:
    started = time.perf_counter()
    pairs = load_pairs(searchfit.generate(beir, folder, toxicity_filter=False, **settings).path)
    seconds, questions = time.perf_counter() - started, questions_by_text(pairs, dropped=False)
    collection, expansion = Collection(pairs.passages, pairs.language), Expansion(questions, SHARE)
    search = LocalSearch(collection, lambda _: encoder, expansion=expansion)
    systems = {
        name: replace(SearchSystem.weighted(BASE, weight), expanded=True) for name, weight in WEIGHTS.items()
    }
    judgments, unseen = judgments_of(beir, "dev")
    scores = Trial("", query_set(judgments), search, systems).scores(systems).drop(unseen).mean()
    shown = ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
    return f"{sum(map(len, questions.values()))} queries in {seconds:.0f} s; {shown}"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--generators", nargs="+", default=[], help="'text' is none")
    options.add_argument("--files", nargs="+", default=[])
    arguments = options.parse_args()
    for beir in arguments.folders:
        corpus = searchfit.inspect(beir)
        print(f"{beir.name}, an endpoint: {cost(corpus, arguments.out)}", flush=True)
        sources = {name: {"generator": name, "generator_passages": None} for name in arguments.generators}
        sources |= {name: {"synthetic_queries": name.format(set=beir.name)} for name in arguments.files}
        if sources:
            encoder = Encoder(
                RecipeSettings().base_for(corpus.profile), arguments.out, resolve_device("auto")
            )
        for name, source in sources.items():
            settings = source | settings_for("generate", arguments)
            print(
                f"{beir.name}, {name}: {quality(beir, arguments.out / beir.name, encoder, settings)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
