"""Markdown and MDX, with YAML or TOML front matter."""

import re
import tomllib
from typing import Any

import yaml

from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.text import document, whole_text
from searchfit_core.readers.names import FRONT_MATTER, find_column

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_HEADING = re.compile(r"\s*(?:# (.+)|(.+)\n=+$)", re.MULTILINE)
_CODE = re.compile(r"(^```.*?^```|`[^`\n]+`)", re.DOTALL | re.MULTILINE)
# A statement runs to the next blank line. A component's name starts with a capital.
_MDX = re.compile(
    r"^(?:import [^\n]*?(?:['\"]|\{\n)|export (?:const|default|function|let|\{))(?:.|\n(?!\n))*"
    r"|\{/\*(?:[^*]|\*(?!/))*\*/\}|</?[A-Z][\w.]*(?:\s(?:[^<>{]|\{[^{}]*\}|\{\{[^{}]*\}\})*)?/?>",
    re.MULTILINE,
)


def read(file: File, reading: Reading) -> list[Record]:
    text, fields = whole_text(file), {}
    if (front := _FRONT_MATTER.match(text)) and (parsed := _parse(front[1], front[2] or "")) is not None:
        text = text[front.end() :]
        fields = {str(name): value for name, value in parsed.items() if _is_text(value)}
    if file.path.suffix == ".mdx":
        parts = _CODE.split(text)
        text = "".join(part if number % 2 else _MDX.sub("", part) for number, part in enumerate(parts))
    title = " ".join(str(fields.pop(find_column(fields, "title") or "title", "")).split())
    if (heading := _HEADING.match(text)) and title in ("", named := (heading[1] or heading[2]).strip()):
        title, text = named, text[heading.end() :]
    return document(file, title, text, **{FRONT_MATTER: fields})


def _parse(fence: str, block: str) -> dict[str, Any] | None:
    """None for prose between two rules. The base loader leaves a title such as `1.10` or `No` as text."""
    try:
        parsed = tomllib.loads(block) if fence == "+++" else yaml.load(block, yaml.BaseLoader) or {}
    except (tomllib.TOMLDecodeError, yaml.YAMLError, RecursionError):  # Often a colon in an unquoted title.
        lines = re.findall(r"^(\w+) *[:=](.*)", block, re.MULTILINE)
        return {name: value.strip(" \"'") for name, value in lines} or None
    return parsed if isinstance(parsed, dict) else None


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(one, str) for one in value))
