"""Words as OpenSearch's `standard` tokenizer finds them.

The rules are those of Unicode's UAX #29, with Lucene's departures: a run of Thai, Lao, Khmer or Burmese
is one word, an emoji is a word, and a word ends after 255 UTF-16 units.
"""

import string
from collections.abc import Iterator

import regex

MAX_WORD_UNITS = 255

_MARKS = r"\p{WB=Extend}\p{WB=Format}\p{WB=ZWJ}"
_LETTERS = r"\p{WB=ALetter}\p{WB=Hebrew_Letter}"
_QUOTES = r"\p{WB=MidNumLet}'"


def _run(characters: str) -> str:
    """One or more of these characters, each with any marks that attach to it."""
    return f"[{characters}][{characters}{_MARKS}]*+"


def _joined(characters: str, joiners: str) -> str:
    """Runs that single joiners hold together, as in `can't` and `1,000.5`."""
    return f"{_run(characters)}(?:[{joiners}{_QUOTES}][{_MARKS}]*+{_run(characters)})*+"


_HEBREW = r"\p{WB=Hebrew_Letter}"
_HEBREW_QUOTE = rf"""(?=["'])(?<={_HEBREW}[{_MARKS}]*)(?:'[{_MARKS}]*+|"[{_MARKS}]*+(?={_HEBREW}))"""
_ALPHABETIC = _joined(_LETTERS, r"\p{WB=MidLetter}") + f"(?:{_HEBREW_QUOTE})?"
_NUMERIC = _joined(r"\p{WB=Numeric}", r"\p{WB=MidNum}")
_KATAKANA = _run(r"\p{WB=Katakana}")
_UNDERSCORES = _run(r"\p{WB=ExtendNumLet}")
_PART = f"(?:(?:{_ALPHABETIC}|{_NUMERIC})++|{_KATAKANA})"
# Lucene's Unicode is older than the regex package's, and still counts stars, notes and cards as emoji.
_FORMER_EMOJI = (
    r"\u2388\u2605\u2607-\u2612\u2614-\u2685\u2690-\u2705\u2708-\u2712\u2763-\u2767\U0001f000-\U0001f0ff"
)
_EMOJI = rf"(?:\u200d{{0,8}}[\p{{Extended_Pictographic}}{_FORMER_EMOJI}]|\p{{Emoji_Modifier}})"
_PICTURE = rf"{_EMOJI}[[{_MARKS}]--[\ufe0e\ufe0f]]*+\ufe0f?"

WORD = regex.compile(
    "|".join(
        [
            f"(?:{_UNDERSCORES})?+{_PART}(?:{_UNDERSCORES}{_PART}?)*+",
            f"{_UNDERSCORES}(*SKIP)(*FAIL)",  # A rule drawn with underscores is passed in one step.
            rf"[\p{{Script=Han}}\p{{Script=Hiragana}}][{_MARKS}]*+",
            _run(r"\p{Line_Break=Complex_Context}"),
            rf"{_PICTURE}(?:(?:(?<=\u200d)|\u200d++){_PICTURE})*+",
            rf"(?:\p{{WB=Regional_Indicator}}[{_MARKS}]*+){{2}}",
            rf"[#*]\ufe0f?\u20e3[{_MARKS}]*+",
        ]
    ),
    regex.VERSION1,
)
_KEEP_ALPHANUMERIC = bytes(
    byte if chr(byte) in string.ascii_letters + string.digits else ord(" ") for byte in range(256)
)


def words(text: str) -> list[str]:
    """The words in lower case, as the `standard` analyzer gives them, but never cut for their length."""
    found = []
    for chunk in text.lower().split(" "):  # No word spans a space, and most chunks need no closer look.
        if chunk.isascii() and chunk.isalnum():
            found.append(chunk)
        else:
            found += WORD.findall(chunk)
    return found


def has_words(text: str) -> bool:
    return WORD.search(text) is not None


def most_words(text: str) -> int:
    """A count that the true one never passes, found many times faster."""
    plain = text.encode("ascii", "replace")
    others = len(text) - len(text.encode("ascii", "ignore"))
    return len(plain.translate(_KEEP_ALPHANUMERIC).split()) + others + len(text) // (MAX_WORD_UNITS // 2)


def word_starts(text: str) -> list[int]:
    starts: list[int] = []
    for match in WORD.finditer(text):
        start, end = match.span()
        if end - start <= MAX_WORD_UNITS // 2:
            starts.append(start)
        else:
            starts.extend(_pieces(text, start, end))
    return starts


def _pieces(text: str, start: int, end: int) -> Iterator[int]:
    """The starts of the words in an overlong one. Lucene sees only so many units from each start."""
    while start < end:
        units = text[start : min(end, start + MAX_WORD_UNITS)].encode("utf-16-le", "surrogatepass")
        window = units[: 2 * MAX_WORD_UNITS].decode("utf-16-le", "ignore")
        if match := WORD.match(window):
            yield start
        start += match.end() if match else 1
