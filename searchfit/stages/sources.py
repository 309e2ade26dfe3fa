"""What a command works on: its corpus, cluster, real queries and the application's search."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from deploy.cluster.settings import ConnectionSettings
from deploy.query.current import CurrentQuery, read_current_query
from deploy.release.settings import INDEX_NAME
from finetune.training.settings import RecipeSettings
from searchfit.options import Options
from searchfit.settings import PassageModelSettings, QuerySettings, RealQuerySettings, RunSettings
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.judgments import Judgments, holds_judgments, read_judgments
from searchfit_core.readers.queries import read_queries, read_query_counts

if TYPE_CHECKING:
    from searchfit_core.corpus.corpus import Corpus
    from searchfit_core.corpus.splitter import Splitter
    from searchfit_core.pairs import CorpusProfile

logger = logging.getLogger(__name__)

INDEX_URL = re.compile(r"(?P<cluster>https?://[^/]+(/.*)?)/(?P<index>[^/@?#]+)/?", re.IGNORECASE)


@dataclass(frozen=True)
class RealQueries:
    """What --queries and --qrels give: judged queries, or a log of queries without judgments."""

    judged: Judgments | None = None
    log: tuple[str, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    """How often a text was asked, for those that were asked more than once."""

    def __bool__(self) -> bool:
        return bool(self.judged or self.log)


def require_cluster(options: Options, client: Any, url: str | None = None) -> Any:
    """The user's own client, or one for `url` or else --url."""
    if client is not None:
        return client
    from deploy.cluster.connection import connect

    settings = options[ConnectionSettings]
    ask = (lambda: getpass("Password for the cluster: ")) if sys.stdin and sys.stdin.isatty() else None
    return connect(settings.model_copy(update={"url": url or settings.url}), ask)


def optional_cluster(options: Options, client: Any) -> Any:
    return require_cluster(options, client) if options[ConnectionSettings].url is not None else client


def open_corpus(source: Any, options: Options, client: Any) -> "Corpus":
    """Read files or a table; or an index, named by its address or, with a cluster given, by its name."""
    from searchfit_core.corpus.corpus import read_corpus

    settings, fit = options[CorpusSettings], partial(_splitter, options)
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        if not (address := INDEX_URL.fullmatch(source)):
            raise SearchfitError(
                "A corpus's address must end with an index, as in https://localhost:9200/articles."
            )
        cluster, index = require_cluster(options, None, address["cluster"]), unquote(address["index"])
    elif names_an_index(source) and (cluster := optional_cluster(options, client)):
        index = source
    else:
        return read_corpus(source, settings, fit=fit)
    from deploy.index.as_corpus import read_index_corpus

    try:
        return replace(read_index_corpus(cluster, index, settings, fit), read_from="index")
    except SearchfitError as error:
        raise SearchfitError(f"'{index}' is not a file, so it was read as an index. {error}") from error


def _splitter(options: Options, profile: "CorpusProfile") -> "Splitter | None":
    """For the base that this run trains, or that `train` would choose after it."""
    from searchfit_core.corpus.splitter import Splitter

    recipe, base = options.of("train")[RecipeSettings], options[PassageModelSettings].base
    if not recipe.model_fields_set:
        values = options.values(RunSettings) | ({"base": base} if base else {})
        recipe = Options([RecipeSettings], values)[RecipeSettings]
    try:
        return Splitter.for_model(recipe.base_for(profile), options[CorpusSettings], recipe.model_tokens)
    except SearchfitError as error:
        if base:
            raise SearchfitError(f"{error} Check --base, which takes a hub name or a folder.") from error
        logger.warning("%s So passages are cut by words alone, and the model may not read their ends.", error)
        return None


def names_an_index(source: Any) -> bool:
    return (
        isinstance(source, str) and bool(re.match(INDEX_NAME, source)) and not os.path.lexists(Path(source))
    )


def given_query(options: Options) -> CurrentQuery | None:
    source, keep = options[QuerySettings].current_query, options[QuerySettings].keep_queries
    if source is None and keep is not None:
        raise SearchfitError("--keep-queries needs --current-query, the search whose results they keep.")
    current = None if source is None else read_current_query(source)
    return current.keeping(read_queries(keep)) if current and keep is not None else current


def read_real_queries(settings: RealQuerySettings, cluster: Any = None) -> RealQueries:
    queries, qrels = (rows_of(source, cluster) for source in (settings.queries, settings.qrels))
    if queries is None and qrels is None:
        return RealQueries()
    if qrels is None and not holds_judgments(queries):
        counts = read_query_counts(queries)
        return RealQueries(log=tuple(counts), counts=_repeated(counts))
    # A table of judgments repeats a query for each document, however often it is asked.
    is_log = queries is not None and qrels is not None and not holds_judgments(queries)
    return RealQueries(
        read_judgments(queries, qrels), counts=_repeated(read_query_counts(queries)) if is_log else {}
    )


def _repeated(counts: dict[str, int]) -> dict[str, int]:
    return {text: count for text, count in counts.items() if count > 1}


def rows_of(source: Any, cluster: Any) -> Any:
    """A source that can be read twice. With a cluster, a name that is no file is an index, as UBI's are."""
    if cluster and names_an_index(source):
        from deploy.index.scanning import read_index

        source = read_index(cluster, source)
    return list(source) if isinstance(source, Iterator) else source
