"""Declaring a command once, for both Python and the command line."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from searchfit.config import read_config
from searchfit.options import Options, refuse_unknown
from searchfit.settings import ConfigSettings
from searchfit_core import processes
from searchfit_core.errors import SearchfitError
from searchfit_core.settings import Settings

R = TypeVar("R")
Classes = tuple[type[Settings], ...]


@dataclass(frozen=True)
class Command:
    function: Callable[..., Any]
    classes: Classes
    stages: dict[str, Classes]
    """The commands that this one runs in turn, each with those of `classes` that are its own."""

    def fields(self) -> dict[str, tuple[type[Settings], FieldInfo]]:
        """Each setting and its class. Where classes share a name, the first one describes it."""
        fields: dict[str, tuple[type[Settings], FieldInfo]] = {}
        for kind in self.classes:
            for name, field in kind.model_fields.items():
                fields.setdefault(name, (kind, field))
        return fields


COMMANDS: dict[str, Command] = {}


def keyword(name: str, default: Any, hint: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def command(*classes: type[Settings], **stages: Classes) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Replace a function's `options` argument with a keyword argument for every field of these classes."""
    every: Classes = (*classes, *chain(*stages.values()), ConfigSettings)

    def decorate(stage: Callable[..., R]) -> Callable[..., R]:
        signature = inspect.signature(stage)
        own = {name: one for name, one in signature.parameters.items() if name != "options"}

        @functools.wraps(stage)
        def function(*arguments: Any, **keywords: Any) -> Any:
            given = {name: keywords.pop(name) for name in list(keywords) if name not in own}
            options = _resolve(stage.__name__, given)
            try:
                return processes.lead(lambda: stage(*arguments, **keywords, options=options))
            except OSError as error:
                raise SearchfitError(f"{error}. Fix that and run it again; finished work is kept.") from error

        declared = COMMANDS[stage.__name__] = Command(function, every, stages)
        settings = [
            keyword(name, one.default, one.annotation) for name, (_, one) in declared.fields().items()
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own.values(), *settings])
        return function

    return decorate


def _resolve(name: str, given: dict[str, Any]) -> Options:
    """Flags win over a stage's table, that over the command's table, and that over the top of the file."""
    declared = COMMANDS[name]
    refuse_unknown(given, declared.fields(), f"searchfit.{name}")
    if not (path := Options([ConfigSettings], given)[ConfigSettings].config):
        return Options(declared.classes, given)
    top, tables = read_config(path)
    # Its --base and --epochs are not the embedding model's, so only its own table reaches it.
    stored = ({} if name == "train_generator" else top) | tables.get(name, {})
    own = {stage: tables.get(stage, {}) for stage in declared.stages}
    known = {setting for other in COMMANDS.values() for setting in other.fields()}
    refuse_unknown(tables, COMMANDS, f"searchfit, which was given {path},", "command")
    refuse_unknown(chain(stored, *own.values()), known, f"searchfit, which was given {path},")
    values = {setting: value for setting, value in stored.items() if setting in declared.fields()} | given
    if not (values.get("url") or values.get("index")):
        own["deploy"] = {}  # The table says how to deploy, and is no request to.
    stages = {stage: (kinds, values | own[stage] | given) for stage, kinds in declared.stages.items()}
    return Options(declared.classes, values, stages)
