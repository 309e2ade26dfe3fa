"""Good generated queries are trained on and indexed, and poor ones change nothing."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from finetune.training import holdout
from finetune.training.expansion import LEAST_RELEVANCE, QUERY_SHARE, load_expansion
from searchfit_core.errors import SearchfitError
from searchfit_core.files import content_hash
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.pairs import QUERY_COLUMNS
from searchfit_core.search.expansion import BLENDED_LENGTH
from tests import tiny

SHOPPERS_WORDS = ["cake", "boat", "stars", "flowers", "songs", "doctor"]
TOPICS = len(tiny.TOPICS)


def written(word_for, count=120):
    """Three queries a document, each with two of its words and one that `word_for` picks by its number."""
    pairs, chance = tiny.pairs(count), random.Random(0)
    rows = [
        (
            " ".join([*chance.sample(text.split()[5:], 2), word_for(number, chance)]),
            key,
            "question",
            0,
            np.nan,
            "",
        )
        for number, (key, text) in enumerate(zip(pairs.passages["id"], pairs.passages["text"], strict=True))
        for _ in range(3)
    ]
    queries = pd.concat([pairs.queries, pd.DataFrame(rows, columns=QUERY_COLUMNS)], ignore_index=True)
    return replace(pairs, queries=queries)


GOOD = written(lambda number, _: SHOPPERS_WORDS[number % TOPICS])
NOISE = written(lambda _, chance: chance.choice(SHOPPERS_WORDS))
COPIES = written(lambda *_: "")


def test_good_queries_are_indexed_except_those_that_judge(train, trained_on, tmp_path):
    training = train(GOOD, log=("rye loaf",))
    assert (training.query_share, training.loss) == (QUERY_SHARE, "symmetric in-batch for the head")
    assert training.query_relevance > LEAST_RELEVANCE
    assert not training.used_log
    expansion, (_, held) = load_expansion(GOOD, training), holdout.of_run(GOOD, training)
    indexed = {query for own in expansion.queries.values() for query in own}
    assert indexed == set(trained_on["queries"]["query"])
    assert len(held)
    assert indexed.isdisjoint(held["query"])
    assert set(expansion.queries) == set(GOOD.passages["text"])

    encoder, texts = (
        Encoder(str(tmp_path / "model"), tmp_path, "cpu"),
        [GOOD.passages["text"][0], "a new text"],
    )
    own = encoder.for_search(texts, "document")
    blended, asked = expansion.blend(encoder, own, expansion.of(texts)), encoder.one_query("cake")[0]
    assert np.linalg.norm(blended[0]) == pytest.approx(BLENDED_LENGTH)
    assert blended[0] @ asked / BLENDED_LENGTH > own[0] @ asked
    assert (blended[1] == own[1]).all()


@pytest.mark.parametrize("pairs", [NOISE, COPIES], ids=["noise", "copies"])
def test_poor_queries_give_the_model_of_a_run_without_them(train, tmp_path, pairs):
    training = train(pairs)
    assert load_expansion(pairs, training) is None
    assert not any((side["kind"] == "question").any() for side in holdout.of_run(pairs, training))
    train(tiny.pairs(120), name="without")
    assert content_hash(max(tmp_path.glob("model/*_Dense"))) == content_hash(
        max(tmp_path.glob("without/*_Dense"))
    )


def test_query_share_overrules_the_test(train):
    assert train(NOISE, query_share=0.3).query_share == 0.3
    unindexed = train(GOOD, name="unindexed", query_share=0)
    assert (unindexed.query_share, unindexed.loss) == (0, "symmetric in-batch for the head")
    with pytest.raises(SearchfitError, match="--synthetic-queries"):
        train(name="none", query_share=0.3)
