"""Search systems and queries in plain words, for people who have not learned their names."""

import re

from searchfit_core.search.system import BASE, BM25, CURRENT, LIVE, NGRAMS, TUNED, SearchSystem

PARTS = {
    BASE: "the untuned model",
    TUNED: "the tuned model",
    BM25: "keywords",
    NGRAMS: "parts of words",
    CURRENT: "your query",
}
ALONE = {CURRENT: "your current search", LIVE: "the deployed search", BM25: "keyword search"}
PLAIN = {
    "title": "titles",
    "sentence": "sentences",
    "keywords": "keyword queries",
    "question": "generated questions",
    "generic": "too vague",
    "long": "too long",
    "excess": "past a document's limit",
    "shared": "common to many documents",
    "spare": "not needed",
}
"""The kinds of query, and the reasons for dropping one."""
_NAME = re.compile(r"(?P<expanded>expanded:)?(?P<parts>[^@]+)(@(?P<weights>[\d.,]+))?")


def in_words(system: SearchSystem | str) -> str:
    """For a sentence, such as "hybrid search: the tuned model at 85%, and your query at 15%"."""
    weights, expanded = _parts(system)
    if len(weights) == 1:
        (name,) = weights
        text = ALONE.get(name) or f"{_part(name)} alone"
    else:
        *first, last = (f"{_part(name)} at {weight:.0%}" for name, weight in weights.items())
        text = f"hybrid search: {', '.join(first)}, and {last}"
    return f"{text}, with generated queries in the index" if expanded else text


def label(system: SearchSystem | str) -> str:
    """For a table or a menu, such as "Tuned model 85% + your query 15%"."""
    weights, expanded = _parts(system)
    if len(weights) == 1:
        (name,) = weights
        text = (ALONE.get(name) or f"{_part(name)} alone").removeprefix("the ")
    else:
        text = " + ".join(f"{_part(name).removeprefix('the ')} {one:.0%}" for name, one in weights.items())
    return text[0].upper() + text[1:] + (", with generated queries" if expanded else "")


def _part(name: str) -> str:
    return PARTS.get(name, f"the {name} model")


def _parts(system: SearchSystem | str) -> tuple[dict[str, float], bool]:
    """Each retriever's weight, and whether the system is expanded. Its name says both."""
    if isinstance(system, SearchSystem):
        return system.weights, system.expanded
    if not (found := _NAME.fullmatch(system)):
        return {system: 1.0}, False
    names = found["parts"].split("+")
    given = [float(one) for one in found["weights"].split(",")] if found["weights"] else []
    weights = [*given, 1 - sum(given)] if given else [1 / len(names)] * len(names)
    return dict(zip(names, weights, strict=False)), bool(found["expanded"])
