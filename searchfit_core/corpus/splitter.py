"""Cutting a document into passages that a model reads whole, at its headings, paragraphs and code blocks."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from semantic_text_splitter import MarkdownSplitter
from tokenizers import Tokenizer

from searchfit_core.corpus.passages import Cut
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.tokenizer import load_tokenizer, tokens_read
from searchfit_core.corpus.words import has_words, most_words, word_starts

TRAIL = " > "
"""Between a title and its headings."""
RESERVED_TOKENS = 8
"""For the model's own marks and prefix, and the blank lines that end a passage."""
# Shares of a passage: the most that its title and headings take, and the least that stands by itself.
TRAIL_SHARE, SMALL_SHARE = 0.25, 0.125
# No text has longer tokens on average, unless it is mostly spaces.
CHARACTERS_PER_TOKEN = 16
REMEMBERED_PIECES, LONGEST_REMEMBERED = 300_000, 100

_BLOCKS = MarkdownIt("commonmark").disable(["inline", "text_join"])
_MAY_HAVE_HEADINGS = re.compile(r"^ {0,3}(?:#{1,6}[ \t]|(?:=+|-+)\s*$)", re.MULTILINE)
_LINE_END = re.compile(r"\r\n?|\n")


class Section(NamedTuple):
    """From a heading to the next. What precedes the first has the title for a heading, at level 0."""

    start: int
    body: int
    end: int
    level: int
    headings: tuple[str, ...]
    """Those above it, and then its own."""


def sections(text: str, title: str = "") -> list[Section]:
    """The title is joined to the text by a space, so Markdown's first line starts after it."""
    opening = len(title) + 1 if title and text.startswith(f"{title} ") else 0
    found = [Section(0, opening, len(text), 0, ())]
    if not _MAY_HAVE_HEADINGS.search(body := text[opening:]):
        return found
    lines = [opening, *(opening + end.end() for end in _LINE_END.finditer(body)), len(text)]
    above: dict[int, str] = {}
    for token, inline in pairwise(_BLOCKS.parse(body)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            level, start, end = int(token.tag[1]), lines[token.map[0]], lines[token.map[1]]
            above = {depth: name for depth, name in above.items() if depth < level}
            above[level] = " ".join(inline.content.split())
            found[-1] = found[-1]._replace(end=start)
            found.append(Section(start, end, len(text), level, tuple(filter(None, above.values()))))
    return found if found[0].end else found[1:]


class _TokenCounts(dict[str, int]):
    """The tokens of each piece of text after a space. Short pieces are remembered."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, piece: str) -> int:
        count = len(self._tokenizer.encode(f" {piece}", add_special_tokens=False))
        if len(self) >= REMEMBERED_PIECES:
            self.clear()
        if len(piece) <= LONGEST_REMEMBERED:
            self[piece] = count
        return count


@dataclass(frozen=True)
class Splitter:
    tokenizer: Tokenizer
    """It neither truncates nor pads."""
    model_tokens: int
    words: int
    """The most in a passage, beside its title and headings."""
    overlap: float
    model: str | None = None
    """Whose tokenizer it is."""

    @classmethod
    def for_model(cls, model: str, settings: CorpusSettings, model_tokens: int | None = None) -> "Splitter":
        name = str(Path(model).resolve()) if Path(model).exists() else model
        tokenizer, tokens = load_tokenizer(model), tokens_read(model, model_tokens)
        return cls(tokenizer, tokens, settings.passage_tokens, settings.passage_overlap, name)

    def cuts(self, title: str, text: str) -> list[Cut]:
        return self.cuts_of([(title, text)])[0]

    def cuts_of(self, documents: Sequence[tuple[str, str]]) -> list[list[Cut]]:
        """For each title and text, passages that cover the text, or none if it has no words."""
        texts = [text for _, text in documents]
        few_words = {at for at, text in enumerate(texts) if self._has_few_words(text)}
        long = (at for at in few_words if len(texts[at].encode()) > self._room)  # A token is at least a byte.
        unsure = [at for at in long if self._tokens(texts[at]) > self._room]
        encoded = self.tokenizer.encode_batch_fast([texts[at] for at in unsure])
        whole = few_words - {
            at for at, one in zip(unsure, encoded, strict=True) if len(one) > self.model_tokens
        }
        return [
            [] if not has_words(text) else [Cut(0, len(text))] if at in whole else self._cut(title, text)
            for at, (title, text) in enumerate(documents)
        ]

    @property
    def _room(self) -> int:
        return max(self.model_tokens - RESERVED_TOKENS, self.model_tokens // 2)

    def _has_few_words(self, text: str) -> bool:
        return min(len(text), most_words(text)) <= self.words or len(word_starts(text)) <= self.words

    def _tokens(self, text: str) -> int:
        """As it follows a space. Counting the pieces between spaces is faster, and finds no fewer."""
        if len(text) > CHARACTERS_PER_TOKEN * self.model_tokens:
            return len(text)
        return sum(map(self._counts.__getitem__, text.split(" "))) if text else 0

    @cached_property
    def _counts(self) -> "_TokenCounts":
        return _TokenCounts(self.tokenizer)

    def _size(self, text: str, room: int) -> float:
        """The text's tokens, or the share of `room` that its words take if that is more."""
        tokens = self._tokens(text)
        if most_words(text) * room <= tokens * self.words:
            return tokens
        return max(tokens, len(word_starts(text)) * room / self.words)

    def _trail(self, title: str, headings: Sequence[str]) -> str:
        """Outer headings are left out where all would crowd out the passage."""
        trails = (TRAIL.join(filter(None, [title, *headings[at:]])) for at in range(len(headings)))
        return next((trail for trail in trails if self._is_short(trail)), title)

    def _is_short(self, trail: str) -> bool:
        return self._tokens(trail) <= TRAIL_SHARE * self._room

    def _cut(self, title: str, text: str) -> list[Cut]:
        title = title if self._is_short(title) else ""
        cuts = list(self._packed(title, text, sections(text, title)))
        # The blank space between two passages goes with the first, so that they give back the text.
        ends = [*(max(cut.end, following.start) for cut, following in pairwise(cuts)), len(text)]
        return [cut._replace(end=end) for cut, end in zip(cuts, ends, strict=True)]

    def _packed(self, title: str, text: str, parts: list[Section]) -> Iterator[Cut]:
        """A section takes in its subsections while they fit, and a small one takes in whatever follows."""
        at = 0
        while at < len(parts):
            first = parts[at]
            trail = self._trail(title, first.headings[:-1]) if first.start else ""
            room = self._room - self._tokens(trail)
            size = self._size(text[first.start : first.end], room)
            while size <= room and at + 1 < len(parts):
                following, is_small = parts[at + 1], size < SMALL_SHARE * room
                if not (is_small or 0 < first.level < following.level):
                    break
                size = self._size(text[first.start : following.end], room)
                if size > room and not is_small:
                    size = room
                    break
                at += 1
            opening = Cut(first.start, parts[at].end, trail)
            yield from [opening] if size <= room else self._pieces(title, text, opening, parts[at])
            at += 1

    def _pieces(self, title: str, text: str, opening: Cut, section: Section) -> Iterator[Cut]:
        """A long section in parts. The first starts at `opening`, so that no heading is left by itself."""
        trail, body = self._trail(title, section.headings), section.body
        before = self._tokens(opening._replace(end=body).of(text))
        # A title is part of the first paragraph, and a paragraph above a rule is a heading too.
        is_prose = not section.level and not text.startswith(("```", "~~~"), body)
        if is_prose or before > 2 * TRAIL_SHARE * self._room:
            body, before = opening.start, self._tokens(opening.trail)
        room = max(self._room - max(before, self._tokens(trail)), 1)
        (_, end), *rest = [
            (body + start, body + end) for start, end in self._spans(text[body : section.end], room)
        ] or [(0, body)]
        yield opening._replace(end=end)
        yield from (Cut(start, end, trail) for start, end in rest)

    def _spans(self, text: str, room: int) -> list[tuple[int, int]]:
        """Each leaves room for a scrap beside it, such as the fence or the caption of a long code block."""
        small = math.floor(SMALL_SHARE * room)
        # The splitter takes it that a size is at most the text's length, so it counts in the larger unit.
        most = room - small
        capacity = min(most, self.words)
        splitter = MarkdownSplitter.from_callback(
            lambda piece: math.ceil(round(self._size(piece, most) * capacity / most, 6)),
            capacity,
            math.floor(capacity * self.overlap),
        )
        spans: list[tuple[int, int]] = []
        for start, piece in splitter.chunk_indices(text):
            end = start + len(piece)
            first, last = spans[-1] if spans else (-1, 0)
            if end <= last:
                continue
            has_scrap = (
                spans and min(self._size(one, room) for one in (text[first:last], text[last:end])) <= small
            )
            if start == first or (has_scrap and self._size(text[first:end], room) <= room):
                spans[-1] = first, end
            else:
                spans.append((start, end))
        return spans
