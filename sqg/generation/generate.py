"""The generate stage: queries for the passages that it is given, scored and marked by the filters."""

import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from searchfit_core.cache import RowCache
from searchfit_core.corpus.sampling import varied_sample
from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.corpus.words import words
from searchfit_core.devices import resolve_device
from searchfit_core.files import fingerprint
from searchfit_core.pairs import GENERATED, QUERY_COLUMNS, SPARE, Pairs, Query
from searchfit_core.processes import own_device, rank, serve, share_out
from searchfit_core.settings import ComputeSettings
from sqg.filters.bounds import bounded
from sqg.filters.generic import drop_reasons
from sqg.filters.toxicity import Scores, ToxicityScorer, in_context
from sqg.generation.manifest import manifest, questions_key, text_key, toxicity_key
from sqg.generation.models import load_generator, warn_of_language
from sqg.generators.local import LocalGenerator
from sqg.generators.settings import GenerateSettings
from sqg.generators.text import TextQueries

logger = logging.getLogger(__name__)

# Shards of the cheaper steps hold this many times --shard-size, so that they take about as long.
CHEAP_SHARD = 8


def generate_pairs(
    passages: pd.DataFrame,
    language: str,
    settings: GenerateSettings,
    compute: ComputeSettings,
    work: Path,
    given: pd.DataFrame | None = None,
) -> Pairs | None:
    """Write and score queries, reusing the shards in `work`. Ranks other than the first return None.

    `given` has the `query` and `passage_id` of queries from an endpoint or a file. A local generator
    writes only for the passages that have none. Those that are not `sampled` get no text queries.
    """
    device = own_device(resolve_device(compute.device))
    # The filter loads first, so that a fault in it costs no generation.
    scorer = ToxicityScorer(settings.toxicity_model, device) if settings.toxicity_filter else None
    generator = load_generator(settings, compute.seed, device)
    if rank():
        if generator:
            serve(generator)
        if scorer:
            serve(scorer)
        return None

    texts = passages["text"].tolist()
    warn_of_language(language, settings)
    vocabulary = Vocabulary(texts, language)
    found = [_text_queries(passages, vocabulary, settings, compute.seed, work)]
    if given is not None:
        rows = pd.Index(passages["id"]).get_indexer(pd.Index(given["passage_id"]))
        found.insert(0, given[["query"]].assign(row=rows, kind=GENERATED))
    if generator:
        bare = passages["text"].reset_index(drop=True).drop(found[0]["row"] if given is not None else [])
        found.append(_questions(bare, generator, settings, compute.seed, work))
    queries = _without_repeats(pd.concat(found))
    queries["passage_id"] = passages["id"].array.take(queries["row"].to_numpy(int))
    queries["dropped"] = drop_reasons(queries, passages) if settings.drop_generic else ""
    queries["dropped"] = bounded(queries, passages, settings.most_in_passage(), settings.query_tokens)
    queries.loc[_spare(queries, settings.text_query_limit(), compute.seed), "dropped"] = SPARE
    queries["toxicity"] = float("nan")
    if scorer:
        # A query that another filter dropped is not worth the time.
        left = queries[queries["dropped"] == ""]
        queries.loc[left.index, "toxicity"] = [
            scores.sum
            if settings.toxicity_labels == "sum"
            else in_context(scores, query, texts[row], vocabulary)
            for query, row, scores in zip(
                left["query"], left["row"], _scores(left["query"], scorer, settings, work), strict=True
            )
        ]
    queries = queries[QUERY_COLUMNS].astype({"query": str, "kind": str, "probability": float})
    pairs = Pairs(passages, queries, manifest(settings, compute.seed))
    _report(pairs)
    return pairs


def _text_queries(
    passages: pd.DataFrame, vocabulary: Vocabulary, settings: GenerateSettings, seed: int, work: Path
) -> pd.DataFrame:
    """Queries from the passages' own text. They are cached, so that a grown corpus does not change them."""
    draw = TextQueries(vocabulary, settings, seed)
    rows = np.flatnonzero(passages["sampled"]) if "sampled" in passages else np.arange(len(passages))
    titled = list(zip(passages["title"].iloc[rows], passages["text"].iloc[rows], strict=True))
    keys = [fingerprint(*passage) for passage in titled]
    cache = RowCache(work / text_key(settings, seed), Query._fields)
    inputs = dict(zip(keys, titled, strict=True))
    cache.fill("Drawing queries from the text", inputs, partial(map, draw), CHEAP_SHARD * settings.shard_size)
    found = _table(cache, zip(rows.tolist(), keys, strict=True))
    # A later passage repeats its document's title, which is a query for the first passage only.
    is_later = passages["start"].to_numpy()[found["row"].to_numpy(int)] > 0 if "start" in passages else False
    return found[~((found["kind"] == "title") & is_later)]


def _spare(queries: pd.DataFrame, most: int | None, seed: int) -> pd.Index:
    """The text queries past the first `most`: one of each passage's, then a second of each, and so on."""
    left = queries[(queries["kind"] != GENERATED) & (queries["dropped"] == "")]
    if most is None or len(left) <= most:
        return left.index[:0]
    lots = left["query"].map(partial(fingerprint, seed)).sort_values(kind="stable")
    return lots.groupby(left["row"]).cumcount().sort_values(kind="stable").index[most:]


def _questions(
    texts: pd.Series, generator: LocalGenerator, settings: GenerateSettings, seed: int, work: Path
) -> pd.DataFrame:
    chosen = texts.iloc[varied_sample(texts, settings.generator_passages or len(texts), seed)]
    inputs = {fingerprint(text): text for text in _longest_first(set(chosen))}
    cache = RowCache(work / questions_key(settings, seed), Query._fields)
    cache.fill("Writing questions", inputs, partial(share_out, generator), settings.shard_size)
    return _table(cache, zip(chosen.index, map(fingerprint, chosen), strict=True))


def _table(cache: RowCache, keys: Iterable[tuple[int, str]]) -> pd.DataFrame:
    rows = [(row, *query) for row, key in keys for query in cache.values.get(key, [])]
    return pd.DataFrame(rows, columns=["row", *Query._fields])


def _scores(
    queries: pd.Series, scorer: ToxicityScorer, settings: GenerateSettings, work: Path
) -> Iterable[Scores]:
    """Each distinct query is scored once."""
    inputs = {query: query for query in _longest_first(set(queries))}
    cache = RowCache(work / toxicity_key(settings), Scores._fields)
    cache.fill("Scoring toxicity", inputs, partial(share_out, scorer), CHEAP_SHARD * settings.shard_size)
    return (Scores(*cache.values[query][0]) for query in queries)


def _longest_first(texts: set[str]) -> list[str]:
    """Sort so that like lengths are batched together, and too little memory shows at once."""
    return sorted(texts, key=lambda text: (-len(text), text))


def _without_repeats(queries: pd.DataFrame) -> pd.DataFrame:
    """In corpus order, each query once for its passage, whatever its case and punctuation."""
    queries = queries.assign(plain=[" ".join(words(query)) for query in queries["query"]])
    queries = queries[queries["plain"] != ""].drop_duplicates(["row", "plain"])
    return queries.sort_values("row", kind="stable", ignore_index=True)


def _report(pairs: Pairs) -> None:
    reasons = pairs.drop_reasons()
    logger.info("Kept %d of %d queries.", (reasons == "").sum(), len(reasons))
    if len(bare := pairs.without_queries()):
        logger.warning("%d passages have no query, such as %s.", len(bare), ", ".join(map(repr, bare[:5])))
    if spare := (reasons == SPARE).sum():
        logger.info("Training does not need %d of the text queries. --most-text-queries keeps more.", spare)
    if excess := (reasons == "excess").sum():
        logger.warning(
            "%d queries are past what one passage or document may have. "
            "A larger --queries-per-passage keeps more.",
            excess,
        )
