"""Declaring a command once, for both Python and the command line, and gathering its settings."""

import functools
import inspect
import os
import re
import tomllib
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from searchfit.options import Options, refuse_unknown
from searchfit.run_folder import read_record
from searchfit.settings import ConfigSettings
from searchfit_core import processes
from searchfit_core.errors import SearchfitError
from searchfit_core.migrations import repeatable
from searchfit_core.redaction import credentials_in, hide_arguments, redact
from searchfit_core.settings import ComputeSettings, Settings

R = TypeVar("R")
Classes = tuple[type[Settings], ...]
Table = dict[str, Any]

# The two that name a cluster, and the user's own words.
MAY_HOLD_CREDENTIALS = ("url", "corpus", "text", "prompt")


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
            with _explained():
                _guard_credentials(dict(zip(own, arguments, strict=False)) | keywords | given)
                options = _resolve(stage.__name__, given)
                work = functools.partial(stage, *arguments, **keywords, options=options)
                return processes.lead(work, options[ComputeSettings].device)

        declared = COMMANDS[stage.__name__] = Command(function, every, stages)
        settings = [
            keyword(name, one.default, one.annotation) for name, (_, one) in declared.fields().items()
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own.values(), *settings])
        return function

    return decorate


@contextmanager
def _explained() -> Iterator[None]:
    """Make a system error the user's to fix, and leave out of a traceback any cause that shows a secret."""
    try:
        try:
            yield
        except OSError as error:
            raise SearchfitError(f"{error}. Fix that and run it again; finished work is kept.") from error
    except SearchfitError as error:
        shown = "".join(traceback.format_exception(error))
        if redact(shown) != shown:
            raise error from None
        raise


def _guard_credentials(arguments: Mapping[str, Any]) -> None:
    """Hide the credentials in these arguments from now on, and refuse a URL's where they might be stored."""
    for name, value in arguments.items():
        if not isinstance(value, str | os.PathLike):
            continue
        hide_arguments([text := str(value)])
        if name not in MAY_HOLD_CREDENTIALS and re.match(r"\w{2,}:/", text) and credentials_in(text):
            raise SearchfitError(
                f"'{name}' takes no address with credentials in it. Give a cluster's address as --url, and "
                "an endpoint's key in SEARCHFIT_ENDPOINT_KEY. Download a file first."
            )


def _resolve(name: str, given: dict[str, Any]) -> Options:
    """Flags win over a stage's table, that over the command's table, and that over the top of the file."""
    declared = COMMANDS[name]
    refuse_unknown(given, declared.fields(), f"searchfit.{name}")
    if not (path := Options([ConfigSettings], given)[ConfigSettings].config):
        return Options(declared.classes, given)
    top, tables = _read_config(path)
    for table in (top, *tables.values()):
        _guard_credentials(table)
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


def _read_config(path: Path) -> tuple[Table, dict[str, Table]]:
    """The settings at the top of the file, and the table of each command."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        found = _recorded(path) if path.suffix == ".json" else tomllib.loads(text)
    except (OSError, ValueError, SearchfitError) as error:
        raise SearchfitError(
            f"Cannot read --config {path} as TOML settings or a run.json: {error}"
        ) from error
    found = _underscored(found)
    tables = {name: _underscored(value) for name, value in found.items() if isinstance(value, dict)}
    return {name: value for name, value in found.items() if name not in tables}, tables


def _underscored(settings: Table) -> Table:
    return {name.replace("-", "_"): value for name, value in settings.items()}


def _recorded(path: Path) -> Table:
    """A table for each stage, and their settings at the top too, for commands such as `inspect`."""
    tables = {name: repeatable(stage["settings"]) for name, stage in read_record(path)["stages"].items()}
    return {key: value for one in tables.values() for key, value in one.items() if value is not None} | tables
