"""Declaring a command once, for both Python and the command line."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from searchfit.config import read_config
from searchfit.options import Options, refuse_unknown
from searchfit.settings import ConfigSettings
from searchfit_core import processes
from searchfit_core.errors import SearchfitError
from searchfit_core.settings import Settings

R = TypeVar("R")


@dataclass(frozen=True)
class Command:
    function: Callable[..., Any]
    classes: tuple[type[Settings], ...]

    def fields(self) -> dict[str, tuple[type[Settings], FieldInfo]]:
        """Each setting and its class. Where classes share a name, the first one describes it."""
        fields: dict[str, tuple[type[Settings], FieldInfo]] = {}
        for kind in self.classes:
            for name, field in kind.model_fields.items():
                fields.setdefault(name, (kind, field))
        return fields


COMMANDS: dict[str, Command] = {}


def command(*classes: type[Settings]) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Replace a function's `options` argument with a keyword argument for every field of `classes`."""

    def decorate(stage: Callable[..., R]) -> Callable[..., R]:
        own = {name: one for name, one in inspect.signature(stage).parameters.items() if name != "options"}

        @functools.wraps(stage)
        def function(*arguments: Any, **keywords: Any) -> Any:
            given = {name: keywords.pop(name) for name in list(keywords) if name not in own}
            options = _resolve(stage.__name__, given)
            try:
                return processes.lead(lambda: stage(*arguments, **keywords, options=options))
            except OSError as error:
                raise SearchfitError(
                    f"{error}. Mend that and run the command again; finished work is kept."
                ) from error

        declared = COMMANDS[stage.__name__] = Command(function, (*classes, ConfigSettings))
        settings = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.annotation
            )
            for name, (_, field) in declared.fields().items()
        ]
        vars(function)["__signature__"] = inspect.signature(stage).replace(
            parameters=[*own.values(), *settings]
        )
        return function

    return decorate


def _resolve(name: str, given: dict[str, Any]) -> Options:
    fields = COMMANDS[name].fields()
    refuse_unknown(given, fields, f"searchfit.{name}")
    if path := Options([ConfigSettings], given)[ConfigSettings].config:
        stored = read_config(path, name)
        known = {*COMMANDS, *(setting for other in COMMANDS.values() for setting in other.fields())}
        refuse_unknown(stored, known, f"searchfit, which was given {path},")
        given = {setting: value for setting, value in stored.items() if setting in fields} | given
    return Options(COMMANDS[name].classes, given)
