"""What each field of a corpus holds, found in one pass over its rows."""

import re
from collections import defaultdict
from dataclasses import dataclass

from searchfit_core.readers.rows import Row

_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_SURELY_HTML = re.compile(
    r"</(?:p|div|span|a|[biu]|em|strong|su[bp]|[uo]l|li|h[1-6]|t[dhr]|font|pre|code)>|<(?:p|li|br ?/?)>"
    r"|&(?:amp|nbsp|quot|[lg]t|[lr][sd]quo|[nm]dash|[a-z](?:uml|acute|grave)|reg|trade|#x?[0-9a-f]+);",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"(?:https?://\S+ ?)+")
# One stray tag in thousands of plain texts is no reason to change them all.
_LEAST_HTML_SHARE = 0.01


@dataclass
class FieldSurvey:
    """`filled`, `html` and `bracketed` count rows. The last hold a false tag, such as `List<int>`."""

    filled: int = 0
    html: int = 0
    bracketed: int = 0
    characters: int = 0
    has_letters: bool = False
    has_spaces: bool = False

    @property
    def mean_length(self) -> float:
        return self.characters / max(self.filled, 1)

    @property
    def is_html(self) -> bool:
        return self.html > self.bracketed and self.html >= _LEAST_HTML_SHARE * self.filled


def survey(row: Row, fields: defaultdict[str, FieldSurvey]) -> int:
    """Count a row in `fields`, and return the length of its text."""
    is_file = row.values.get("_id") == row.where  # Its own reader has dealt with its markup.
    length = 0
    for name, value in row.values.items():
        field, text = fields[name], row.text(name)
        length += len(text)
        field.filled += bool(text)
        field.characters += len(text)
        field.has_spaces |= " " in text
        if not field.has_letters and isinstance(value, str | list) and not _ADDRESS.fullmatch(text):
            field.has_letters = any(map(str.isalpha, text))
        if ("<" in text or "&" in text) and not is_file:
            if "`" not in text and _SURELY_HTML.search(text):  # Markdown quotes code in backticks.
                field.html += 1
            elif _TAG.search(text):
                field.bracketed += 1
    return length
