"""What the report shows of the queries: samples of each kind, and what the filters dropped."""

from typing import Any

import pandas as pd

from searchfit.evaluation.examples import opening
from searchfit_core.pairs import Pairs

SAMPLES = 4
DROPPED_SHOWN = 25
PASSAGES_SHOWN = 50


def describe_queries(pairs: Pairs, toxic_cutoff: float | None) -> dict[str, Any]:
    queries = pairs.queries.assign(reason=pairs.drop_reasons(toxic_cutoff))
    kept, dropped = queries[queries["reason"] == ""], queries[queries["reason"] != ""]
    texts = pairs.asked_passages().set_index("id")["text"]
    emptied = dropped["passage_id"][~dropped["passage_id"].isin(kept["passage_id"])].unique().tolist()

    def listed(rows: pd.DataFrame) -> list[dict[str, Any]]:
        return [
            {
                "query": row.query,
                "passage": opening(texts[row.passage_id]),
                "toxicity": None if pd.isna(row.toxicity) else round(row.toxicity, 3),
            }
            for row in rows.itertuples()
        ]

    return {
        "toxic_cutoff": toxic_cutoff,
        "kept": {
            kind: {
                "count": len(rows),
                "examples": listed(rows.sample(min(SAMPLES, len(rows)), random_state=0)),
            }
            for kind, rows in kept.groupby("kind")
        },
        "dropped": {
            reason: {
                "count": len(rows),
                "examples": listed(rows.sort_values("toxicity", kind="stable")[:DROPPED_SHOWN]),
            }
            for reason, rows in dropped.groupby("reason")
        },
        "passages_that_lost_every_query": {"count": len(emptied), "ids": emptied[:PASSAGES_SHOWN]},
    }
