"""How much generated text one document may bring with it, since its own words can steer a generator."""

import pandas as pd

from searchfit_core.pairs import GENERATED

# A document may have as many queries as this many passages may.
PASSAGES_IN_DOCUMENT = 100
CHARACTERS_PER_TOKEN, FEWEST_TOKENS = 8, 32


def bounded(queries: pd.DataFrame, passages: pd.DataFrame, most: int, tokens: int) -> pd.Series:
    """The queries' `dropped` column, with "long" or "excess" for each generated one that is past a bound.

    A passage may have `most` queries, of about `tokens` each. A long document keeps the first query of each
    passage, then the second of each, and so on.
    """
    reasons = queries["dropped"].copy()
    left = queries[(queries["kind"] == GENERATED) & (reasons == "")]
    is_long = left["query"].str.len() > CHARACTERS_PER_TOKEN * max(tokens, FEWEST_TOKENS)
    reasons[left.index[is_long]] = "long"
    left = left[~is_long]
    turns = left.groupby("row").cumcount().sort_values(kind="stable")
    documents = pd.factorize(passages["doc_id"])[0][left["row"][turns.index].to_numpy(int)]
    in_document = turns.groupby(documents).cumcount()
    reasons[turns.index[(turns >= most) | (in_document >= most * PASSAGES_IN_DOCUMENT)]] = "excess"
    return reasons
