"""A query as someone else might type it. One that is cut from a passage spells every code the same way."""

import re
from random import Random

JOINT = re.compile(r"(?<=\w)[-/.](?=\w)")
DIGIT = re.compile(r"\d")
SHORTEST_TO_SPLIT = 4
DROPPED, JOINED, SPLIT, MOVED = 0.15, 0.6, 0.8, 0.5


def respelled(query: str, keep: str, chance: Random) -> str:
    """Less some words, and with others joined or split, moved, or in another case. `keep` is never lost."""
    words = [word for word in query.split() if keep in word or chance.random() > DROPPED]
    if chance.random() < MOVED:
        code = words.pop(next(place for place, word in enumerate(words) if keep in word))
        words.insert(chance.randint(0, len(words)), code)
    text = " ".join(_word(word, chance) for word in words)
    return chance.choice([text, text, text, text.lower(), text.upper()])


def _word(word: str, chance: Random) -> str:
    """KX-TS108 may become KXTS108, and KXTS108 may become KX-TS108 or KXTS 108."""
    if JOINT.search(word):
        return JOINT.sub(chance.choice(["", "", " "]), word) if chance.random() < JOINED else word
    if len(word) < SHORTEST_TO_SPLIT or not DIGIT.search(word) or chance.random() > SPLIT:
        return word
    # A number is split only in a code that starts with one, such as 010-10704-00.
    places = [
        place
        for place in range(1, len(word))
        if (pair := word[place - 1 : place + 1]).isalnum() and (word[0].isdigit() or not pair.isdigit())
    ]
    for place in sorted(chance.sample(places, min(len(places), chance.choice([1, 1, 2]))), reverse=True):
        word = word[:place] + chance.choice("-- /") + word[place:]
    return word
