"""Taking HTML out of a field's value.

The ingest pipeline's script does the same in the cluster, so the rule is one scan that it can follow.
"""

import re
from html.entities import name2codepoint

INLINE_TAGS = (
    *("a", "abbr", "b", "cite", "code", "del", "em", "font", "i", "ins", "kbd", "mark", "q", "s", "samp"),
    *("small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr"),
)
"""Tags that may stand inside a word. Any other parts words."""
ENTITIES = {name: chr(code) for name, code in name2codepoint.items()} | {"apos": "'"}

_START = re.compile(r"<(?:/?([A-Za-z][A-Za-z0-9]*)|[!?])|&(\w+|#[0-9]{1,6}|#[xX][0-9A-Fa-f]{1,6});", re.ASCII)
_HIDDEN_ENDS = {name: re.compile(f"</{name}", re.IGNORECASE | re.ASCII) for name in ("script", "style")}
_SPACES = re.compile("[\0- \xa0]+")


def strip_markup(text: str) -> str:
    """The text without tags, comments, scripts and styles, with entities decoded and spaces collapsed."""
    parts, at = [], 0
    # Knowing the last of each ending keeps the scan linear where many openings have none.
    last_bracket, last_comment = text.rfind(">"), text.rfind("-->")
    hidden_ends = dict(_HIDDEN_ENDS)
    while found := _START.search(text, at):
        parts.append(text[at : found.start()])
        start, at = found.span()
        if found[2]:
            parts.append(_character(found[2]) or found[0])
        elif text.startswith("<!--", start) and last_comment >= start + 4:
            parts.append(" ")
            at = text.index("-->", start + 4) + 3
        elif last_bracket < at:
            parts.append(found[0])
        else:
            name, at = (found[1] or "").lower(), text.index(">", at) + 1
            parts.append("" if name in INLINE_TAGS else " ")
            if name in hidden_ends and text[start + 1] != "/":
                if end := hidden_ends[name].search(text, at):
                    at = end.start()
                else:
                    del hidden_ends[name]
    return _SPACES.sub(" ", "".join(parts) + text[at:]).strip(" ")


def _character(entity: str) -> str | None:
    if not entity.startswith("#"):
        return ENTITIES.get(entity)
    code = int(entity[2:], 16) if entity[1] in "xX" else int(entity[1:])
    return chr(code) if 0 < code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF else None
