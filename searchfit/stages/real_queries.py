"""What --queries and --qrels give: judged queries, or a log of queries without judgments."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from searchfit.evaluation.settings import RealQuerySettings
from searchfit.stages.sources import names_an_index
from searchfit_core.readers.judgments import Judgments, holds_judgments, read_judgments
from searchfit_core.readers.queries import read_queries


@dataclass(frozen=True)
class RealQueries:
    judged: Judgments | None = None
    log: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.judged or self.log)


def read_real_queries(settings: RealQuerySettings, cluster: Any = None) -> RealQueries:
    queries, qrels = (_rows(source, cluster) for source in (settings.queries, settings.qrels))
    if queries is None and qrels is None:
        return RealQueries()
    if qrels is None and not holds_judgments(queries):
        return RealQueries(log=tuple(read_queries(queries)))
    return RealQueries(read_judgments(queries, qrels))


def _rows(source: Any, cluster: Any) -> Any:
    """A source that can be read twice. With a cluster, a name that is no file is an index, as UBI's are."""
    if cluster and names_an_index(source):
        from deploy.index.scanning import read_index

        source = read_index(cluster, source)
    return list(source) if isinstance(source, Iterator) else source
