"""The one exception for faults that the user can fix."""

import importlib
from types import ModuleType

from searchfit_core.redaction import redact


class SearchfitError(Exception):
    """A fault that the user can fix. The message names the cause and the way out, and holds no secret."""

    def __init__(self, message: str = "", *more: object) -> None:
        super().__init__(redact(str(message)), *more)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SearchfitError(
            f"This needs the '{extra}' extra ({error}). "
            f'Run this in your searchfit checkout: pip install ".[{extra}]"'
        ) from error


def first_line(error: BaseException) -> str:
    """The gist of a library's error, to quote in a message of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
