"""Two searches' hits for one query: the passage that matched, how far each moved, and why it is there."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from searchfit.review.searches import Documents, Search, Searches
from searchfit_core.corpus.vocabulary import STOP_WORDS
from searchfit_core.corpus.words import WORD, words
from searchfit_core.search.keywords import stemmer
from searchfit_core.search.system import BM25, CURRENT, NGRAMS, Ranking

SHOWN = 10
SNIPPET, LEAD_IN = 280, 60
"""Characters of a passage that are shown, and how many of them come before its first matching word."""
SOURCES = {BM25: "keywords", NGRAMS: "keywords", CURRENT: "your query"}

Marked = list[tuple[str, bool]]
"""A text in pieces, each with whether it is one of the query's words."""


@dataclass(frozen=True)
class Row:
    id: str
    rank: int
    other_rank: int | None
    """Its rank in the other search, if that finds it at all."""
    title: Marked
    passage: Marked
    shares: dict[str, float]
    """The share of its score from the model, from keywords and from the application's query."""
    generated: str | None
    """The generated query that lifted it, if one did."""


@dataclass(frozen=True)
class Side:
    search: Search
    rows: list[Row]


class Matcher:
    """Finds a query's words in a text, in any form that keyword search takes for the same."""

    def __init__(self, query: str, language: str) -> None:
        stems = stemmer(language)
        self._stem: Callable[[str], str] = stems.stemWord if stems else str
        self._wanted = {self._stem(word) for word in words(query) if word not in STOP_WORDS.get(language, ())}

    def terms(self, text: str) -> set[str]:
        return self._wanted.intersection(map(self._stem, words(text)))

    def marked(self, text: str) -> Marked:
        pieces, end = [], 0
        for match in WORD.finditer(text):
            if self._stem(match[0].lower()) in self._wanted:
                pieces += [(text[end : match.start()], False), (match[0], True)]
                end = match.end()
        return [*pieces, (text[end:], False)]

    def snippet(self, text: str) -> Marked:
        """The part of a text around its first matching word."""
        before, *rest = self.marked(text)
        start = 0
        if rest and len(before[0]) > SNIPPET - LEAD_IN and len(text) > SNIPPET:
            start = min(len(before[0]) - LEAD_IN, len(text) - SNIPPET)
            start = text.find(" ", start, start + LEAD_IN) + 1 or start
        shown = text[start : start + SNIPPET]
        if start + SNIPPET < len(text):
            shown = f"{shown[:-LEAD_IN]}{shown[-LEAD_IN:].rsplit(' ', 1)[0]} …"
        return self.marked(f"… {shown}" if start else shown)


def side_by_side(query: str, pair: Sequence[Search], searches: Searches, documents: Documents) -> list[Side]:
    rankings = [one.rank([query])[0] for one in pair]
    titles = documents.titles(key for one in rankings for key in islice(one.scores, SHOWN))
    matcher, sides = Matcher(query, documents.pairs.language), []
    for search, ranking, other in zip(pair, rankings, reversed(rankings), strict=True):
        ids, ranks = list(islice(ranking.scores, SHOWN)), {key: n for n, key in enumerate(other.scores, 1)}
        texts, shares = search.backend.texts(search.system, query, ids), _shares(ranking, ids)
        lifted = _lifted(query, texts, search, searches, matcher) if search.system.expanded else {}
        # The titles are the run's, and a cluster's document may have changed since.
        passages = {
            key: titled(passage, titles[key] if whole.startswith(tuple(titles[key][:1])) else ())
            for key, (whole, passage) in texts.items()
        }
        rows = [
            Row(
                id=key,
                rank=rank,
                other_rank=ranks.get(key),
                title=matcher.marked(passages[key][0]),
                passage=matcher.snippet(passages[key][1]),
                shares=shares[key],
                generated=lifted.get(key),
            )
            for rank, key in enumerate(ids, 1)
            if key in texts
        ]
        sides.append(Side(search, rows))
    return sides


def titled(text: str, titles: Sequence[str]) -> tuple[str, str]:
    """The one of a document's titles that a text begins with, or else the first, and the rest of the text."""
    title = max(filter(text.startswith, titles), key=len, default=next(iter(titles), ""))
    return title, text.removeprefix(title).strip()


def _shares(ranking: Ranking, ids: Sequence[str]) -> dict[str, dict[str, float]]:
    parts, shares = ranking.parts(), {}
    for key in ids:
        own: dict[str, float] = defaultdict(float)
        for name, part in parts.items():
            if key in part:
                own[SOURCES.get(name, "model")] += abs(part[key])
        shares[key] = {name: one / sum(own.values()) if any(own.values()) else 1 for name, one in own.items()}
    return shares


def _lifted(
    query: str, texts: Mapping[str, tuple[str, str]], search: Search, searches: Searches, matcher: Matcher
) -> dict[str, str]:
    """For each hit, a generated query that has words which the document lacks, or is nearer than its text."""
    expansion, lifted = searches.local.expansion, {}
    own = (
        {key: expansion.queries.get(passage, ()) for key, (_, passage) in texts.items()} if expansion else {}
    )
    for key, queries in own.items():
        had = matcher.terms(texts[key][0])
        added = {one: len(matcher.terms(one) - had) for one in queries}
        if NGRAMS in search.system.weights and any(added.values()):
            lifted[key] = max(added, key=added.__getitem__)
    rest = {key: queries for key, queries in own.items() if queries and key not in lifted}
    if rest and search.system.embeds(query):
        encoder = searches.local.encoder(search.system.model)
        asked = searches.local.query_vector(search.system.model, query)[0]
        generated = [one for queries in rest.values() for one in queries]
        near = dict(zip(generated, (encoder.for_search(generated, "query") * asked).sum(axis=1), strict=True))
        bare = (encoder.for_search([texts[key][1] for key in rest], "document") * asked).sum(axis=1)
        for (key, queries), score in zip(rest.items(), bare, strict=True):
            if sum(near[one] for one in queries) / len(queries) > score:
                lifted[key] = max(queries, key=near.__getitem__)
    return lifted
