"""The searches that the page offers, each with the backend that answers it, and the run's documents."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from searchfit.report.names import label
from searchfit.review.grades import openings
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import Pairs
from searchfit_core.search.system import CURRENT, LIVE, Ranking, SearchBackend, SearchSystem

if TYPE_CHECKING:
    from deploy.query.existing import Existing
    from deploy.query.search import ClusterSearch
    from searchfit_core.search.local import LocalSearch


@dataclass(frozen=True)
class Search:
    label: str
    system: SearchSystem
    backend: SearchBackend
    place: str
    """Where it is answered, if there is a cluster."""

    def rank(self, queries: Sequence[str]) -> list[Ranking]:
        return self.backend.search(self.system, queries)


class Searches:
    """A run's systems and a cluster's, by name. `before` and `after` name the two that are compared at first.

    Without a cluster that has the application's query, keywords stand in for it.
    """

    def __init__(
        self,
        systems: Mapping[str, SearchSystem],
        baseline: str,
        best: str,
        recommended: str | None,
        load: Callable[[], "LocalSearch"],
        existing: "Existing | None" = None,
    ) -> None:
        self._load, self._existing, theirs = load, existing, existing.names if existing else []
        self.has_cluster, asks = existing is not None, CURRENT in theirs
        self.stands_in = not asks and any(one.has_user_query for one in systems.values())
        served = {name: one.with_user_query(asks) for name, one in systems.items()}
        self.systems = {name: self._of_cluster(name).plan.system for name in theirs}
        self.systems |= {one.name: one for one in served.values() if one.name not in theirs}
        if asks:
            self.systems |= {one.name: one for one in systems.values() if one.name not in self.systems}
        self.after = served[best].name
        self.recommended = recommended if recommended in self.systems else None
        plain = SearchSystem.weighted("", 0)
        self.systems.setdefault(plain.name, plain)
        earlier = [LIVE] if existing and existing.live and not existing.own else []
        given = [served[baseline].name] if baseline in served else []
        others = (*([CURRENT] if asks else []), *earlier, *given, *self.systems)
        self.before = next(name for name in others if name != self.after)

    @cached_property
    def local(self) -> "LocalSearch":
        return self._load()

    def choose(self, name: str, weight: float | None = None) -> Search:
        """The search of this name, or the same with another share of the score for its model."""
        if name not in self.systems:
            raise SearchfitError(f"This run has no search '{name}'. Choose another from the menu.")
        system, existing = self.systems[name], self._existing
        if changed := weight is not None and system.model and weight != system.model_weight:
            system = system.reweighted(replace(system.models[0], weight=weight))
        if existing and name in existing.names:
            cluster = self._of_cluster(name)
            words = f"{label(name)}: {label(system)}" if changed else label(name)
            return Search(words, system, cluster, f"answered by {cluster.target}")
        if existing and (live := existing.live) and existing.own and _same_index(system, live.plan.system):
            return Search(label(system), system, live, f"answered by {live.target}")
        place = "run here" if existing else ""
        if existing and system.has_user_query:
            place += f", with your query answered by {existing.current.target}"
        return Search(label(system), system, self.local, place)

    def _of_cluster(self, name: str) -> "ClusterSearch":
        assert self._existing
        return self._existing.live if name == LIVE and self._existing.live else self._existing.current


def _same_index(system: SearchSystem, served: SearchSystem) -> bool:
    """Whether the index that serves one of them has all that the other needs."""
    same_vectors = (system.model, system.expanded) == (served.model, served.expanded)
    return same_vectors and served.has_ngrams >= system.has_ngrams


class Documents:
    """What the run knows of its documents, besides their text."""

    def __init__(self, pairs: Pairs, toxic_cutoff: float | None) -> None:
        self.pairs, self._toxic_cutoff = pairs, toxic_cutoff
        self._openings: dict[str, str | None] = {}

    def passages(self, ids: Iterable[str]) -> pd.DataFrame:
        return self.pairs.passages[self.pairs.passages["doc_id"].isin(set(ids))]

    def titles(self, ids: Iterable[str]) -> dict[str, list[str]]:
        """The title of each of a document's passages. A later one may add its headings."""
        found, titles = self.passages(ids), defaultdict(list)
        for key, title in zip(found["doc_id"], found["title"], strict=True):
            titles[key].append(title)
        return titles

    def openings(self, ids: Iterable[str]) -> dict[str, str]:
        if new := set(ids) - self._openings.keys():
            self._openings |= dict.fromkeys(new) | openings(self.pairs.passages, new)
        return {key: text for key, text in self._openings.items() if text is not None}

    def queries(self, passage_ids: Iterable[str]) -> pd.DataFrame:
        """These passages' generated queries. `reason` is why one was dropped, or is empty."""
        return self._queries[self._queries["passage_id"].isin(set(passage_ids))]

    @cached_property
    def _queries(self) -> pd.DataFrame:
        return self.pairs.queries.assign(reason=self.pairs.drop_reasons(self._toxic_cutoff))
