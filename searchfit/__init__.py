"""Tune an embedding model to a corpus, check it, and serve it in OpenSearch."""

import importlib
from typing import Any

from searchfit import shadowing  # noqa: F401  It must come before any import of a stage.
from searchfit.api import LAZY
from searchfit.commands import COMMANDS
from searchfit_core.errors import SearchfitError

# The first import of this folder takes its name here, so it must come before the command does.
importlib.import_module("searchfit.review")
globals().update({name: command.function for name, command in COMMANDS.items()})
__all__ = ["SearchfitError", *COMMANDS]


def __getattr__(name: str) -> Any:
    if name not in LAZY:
        raise AttributeError(f"module 'searchfit' has no attribute '{name}'")
    found = getattr(importlib.import_module(LAZY[name]), name)
    # A pickle then imports searchfit first, so it also loads where the name `finetune` is the user's.
    found.__module__ = __name__
    return found


def __dir__() -> list[str]:
    return [*__all__, *LAZY]
