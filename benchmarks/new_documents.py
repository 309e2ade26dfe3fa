"""Whether documents added after training compete fairly with those that the model was tuned on.

    python benchmarks/new_documents.py BEIR_FOLDER... [--split dev]

Tunes on a random half of the documents and searches all of them. Prints, for the base and the tuned model,
the other half's share of the top ten, and nDCG@10.
"""

from functools import partial

import numpy as np
import pandas as pd
from scoring import SPLITS, beside, parser, settings_for

import searchfit
from searchfit.evaluation.metrics import per_query
from searchfit.run_folder import RunFolder
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.readers.judgments import read_judgments
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import Model, SearchSystem


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--split", choices=SPLITS, default="test")
    arguments = options.parse_args()
    rows = {}
    for beir in arguments.folders:
        documents = pd.read_json(beir / "corpus.jsonl", lines=True, dtype={"_id": str})
        old = documents.sample(frac=0.5, random_state=0).sort_index()
        run = beside(arguments.out / beir.name, "half")
        generated = searchfit.generate(old, run, **settings_for("generate", arguments))
        trained = searchfit.train(generated, run, **settings_for("train", arguments))
        splits = (beir / "qrels" / f"{name}.tsv" for name in SPLITS[arguments.split])
        judgments = read_judgments(beir / "queries.jsonl", next(path for path in splits if path.exists()))
        everything, seen = Collection(read_corpus(documents).passages), set(old["_id"])
        for name, model in {"base": trained.base, "tuned": trained.path}.items():
            search = LocalSearch(everything, partial(Encoder, cache=RunFolder(run).cache, device="auto"))
            alone = SearchSystem((Model(model),), codes_first=False)
            hits = [found.scores for found in search.search(alone, list(judgments.queries.values()), 10)]
            scores = per_query(dict(zip(judgments.queries, hits, strict=True)), judgments.qrels)
            rows[beir.name, name] = {
                "new documents in the top ten": np.mean([key not in seen for top in hits for key in top]),
                "nDCG@10": scores.mean(),
            }
    print(pd.DataFrame(rows).T.to_markdown(floatfmt=".3f"))


if __name__ == "__main__":
    main()
