"""Keeping passwords, keys and tokens out of messages and records.

Every `SearchfitError`, and all that the command line writes to standard error, passes through `redact`.
"""

import html
import json
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

HIDDEN = "***"
KEY_VARIABLES = (
    "SEARCHFIT_ENDPOINT_KEY",
    "SEARCHFIT_CONNECTOR_ACCESS_KEY",
    "SEARCHFIT_CONNECTOR_SECRET_KEY",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "HF_TOKEN",
)
# A word repeats a key if it shares this many characters in a row with it, or twice as many if they are prose.
SHARED_CHARACTERS = 6

# A path has lost one of its slashes, and a password may hold any character, even "/" and "@".
_SCHEME = r"[a-z][a-z0-9+.-]+:/{1,2}"
_CREDENTIALS = re.compile(
    rf"(?:--[\w-]+=)?\s*({_SCHEME})?([^/:\s\"{{]*:(?!/).*|(?(1)[^/:]+|$))@[^@]+", re.I | re.S
)
_IN_TEXT = (
    re.compile(rf"(\b{_SCHEME})(?:[^\s/:]*:\S*|[^\s/:]+)(?=@)", re.I),
    re.compile(
        r"((?:[?&]|--)[\w-]*(?:key|token|secret|password|sig|signature|credential|auth)=)[^\s&'\"]+", re.I
    ),
    re.compile(r"(\bhttps?:/[^\s?]+\?)[^\s'\"]+", re.I),
)
_WORD = re.compile(r"[^\s\"'`,:(){}<>\[\]]+")
_MASK = re.compile(r"\*{2,}|\.{3,}|…|x{4,}", re.I)
_PROSE = re.compile(r"[A-Za-z][a-z_./-]*|[a-z_./-]+|[A-Z_]+")
_USUAL_SEGMENT = re.compile(
    r"v\d{1,2}(?:alpha|beta)?\d?|api|ai|openai|inference|engines|compat|compatibility|compatible-mode"
    r"|serving-endpoints|accounts|projects|locations|endpoints|deployments|chat|completions|"
)

_replacements: dict[str, str] = {}
_keys: set[str] = set()


def credentials_in(address: str) -> str | None:
    """The user and password of an address, or its token. The address need have no scheme."""
    found = _CREDENTIALS.fullmatch(address)
    return found[2] if found else None


def hide_credentials(credentials: str) -> None:
    """From now on, hide this `user:password`, and the password alone if it is no ordinary word."""
    for form in {credentials, unquote(credentials)}:
        _replacements.update(dict.fromkeys(_spellings(f"{form}@"), f"{HIDDEN}@"))
        for secret in filter(_is_distinctive, (form, form.partition(":")[2])):
            _replacements.update(dict.fromkeys(_spellings(secret), HIDDEN))


def hide_arguments(values: Iterable[str]) -> None:
    """From now on, hide the credentials of any of these that is an address."""
    for value in values:
        if credentials := credentials_in(value):
            hide_credentials(credentials)


def hide_key(key: str) -> None:
    """From now on, hide this key, and any word that repeats a part of it."""
    _keys.add(key)


def hide_path(url: str) -> str:
    """The URL with each unusual segment of its path hidden, as it may be a token. `redact` hides them too."""
    parts = url.split("/")
    shown = [*parts[:3], *(part if _USUAL_SEGMENT.fullmatch(part) else HIDDEN for part in parts[3:])]
    for part in set(parts) - set(shown):
        hide_key(part)
        _replacements[f"/{part}/"] = f"/{HIDDEN}/"
    return "/".join(shown)


def redact(text: str) -> str:
    """The text without the credentials of any address in it, and without any secret that is known."""
    for secret in sorted(_replacements, key=len, reverse=True):
        text = text.replace(secret, _replacements[secret])
    for pattern in _IN_TEXT:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return without_keys(text)


def without_keys(text: str) -> str:
    """The text without the words that repeat a known key, whether whole, in part, masked or escaped."""
    given = (os.environ.get(name, "").strip() for name in KEY_VARIABLES)
    keys = sorted(filter(_is_distinctive, {*_keys, *given}), key=len, reverse=True)
    for key in keys:
        for spelling in _spellings(key):
            text = text.replace(spelling, HIDDEN)
    return _WORD.sub(lambda word: HIDDEN if any(_repeats(word[0], key) for key in keys) else word[0], text)


def _is_distinctive(secret: str) -> bool:
    """Hiding a password such as "admin" everywhere would garble messages, and so give it away."""
    return len(secret) >= 16 or (len(secret) >= SHARED_CHARACTERS and not secret.isalpha())


def _spellings(secret: str) -> set[str]:
    """As it is, and as JSON, Python, a path, a URL and HTML write it."""
    escaped = json.dumps(secret)[1:-1], repr(secret)[1:-1], re.sub("/+", "/", secret)
    return {secret, *escaped, quote(secret, safe=""), html.escape(secret)}


def _repeats(word: str, key: str) -> bool:
    word = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), word)
    word = html.unescape(unquote(word)).replace("\\", "")
    first, *rest = _MASK.split(word)
    if rest and (first.endswith(key[:3]) or rest[-1].rstrip(".").endswith(key[-3:])):
        return True
    runs = (
        word[start : start + size]
        for size in (SHARED_CHARACTERS, 2 * SHARED_CHARACTERS)
        for start in range(len(word) - size + 1)
    )
    return any(run in key and (len(run) > SHARED_CHARACTERS or not _PROSE.fullmatch(run)) for run in runs)
