"""What --queries and --qrels give: judged queries, or a log of queries without judgments."""

from collections.abc import Iterator
from dataclasses import dataclass

from finetune.evaluation.settings import RealQuerySettings
from searchfit_core.readers.judgments import Judgments, holds_judgments, read_judgments
from searchfit_core.readers.queries import read_queries


@dataclass(frozen=True)
class RealQueries:
    judged: Judgments | None = None
    log: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.judged or self.log)


def read_real_queries(settings: RealQuerySettings) -> RealQueries:
    queries = list(settings.queries) if isinstance(settings.queries, Iterator) else settings.queries
    if queries is None and settings.qrels is None:
        return RealQueries()
    if settings.qrels is None and not holds_judgments(queries):
        return RealQueries(log=tuple(read_queries(queries)))
    return RealQueries(read_judgments(queries, settings.qrels))
