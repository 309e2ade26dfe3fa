"""Turning keyword arguments into settings objects: flags over the config file over the preset."""

import difflib
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from searchfit.presets import PRESETS
from searchfit.settings import RunSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.settings import Settings

S = TypeVar("S", bound=Settings)
Values = Mapping[str, Any]
Stage = tuple[Iterable[type[Settings]], Values]

FREE_TEXT = ("ml_config",)


class Options:
    """One validated object for each settings class that a command takes. Others have their defaults."""

    def __init__(
        self, classes: Iterable[type[Settings]], values: Values, stages: Mapping[str, Stage] | None = None
    ) -> None:
        self._stages = stages = stages or {}
        owned = {kind: own for kinds, own in stages.values() for kind in kinds}
        self._settings = {kind: _build(kind, _over_preset(kind, owned.get(kind, values))) for kind in classes}

    def of(self, stage: str) -> "Options":
        """These options, with that stage's values for what all stages have, such as the seed and device."""
        return Options(self._settings, self._stages[stage][1], self._stages) if self._stages else self

    def __getitem__(self, kind: type[S]) -> S:
        return cast(S, self._settings.get(kind) or kind())

    def values(self, *kinds: type[Settings]) -> dict[str, Any]:
        """These settings as JSON values. A table passed in memory is named by its type."""
        dumps = (
            self[kind].model_dump(mode="json", fallback=lambda value: f"<{type(value).__name__}>")
            for kind in kinds
        )
        return {name: value for dump in dumps for name, value in dump.items()}


def refuse_unknown(names: Iterable[str], known: Collection[str], where: str, noun: str = "setting") -> None:
    for name in names:
        if name not in known:
            close = "".join(f" Did you mean '{one}'?" for one in difflib.get_close_matches(name, known, 1))
            raise SearchfitError(f"{where} has no {noun} '{name}'.{close}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _over_preset(kind: type[Settings], values: Values) -> Values:
    preset = dict(PRESETS[_build(RunSettings, values).preset].get(kind, {}))
    if values.get("synthetic_queries") is not None:
        preset.pop("generator", None)  # Beside given queries, only a generator that the user names runs.
    return {**preset, **values}


def _build(kind: type[S], values: Values) -> S:
    own = {name: _plain(kind, name, value) for name, value in values.items() if name in kind.model_fields}
    try:
        return kind(**own)
    except ValidationError as error:
        # The value is not quoted, and the error not chained: either might hold a password.
        fault = error.errors()[0]
        subject = f"{flag(str(fault['loc'][0]))}: " if fault["loc"] else ""
        hint = (
            f" ({kind.model_fields[str(fault['loc'][0])].description})" if "pattern" in fault["type"] else ""
        )
        raise SearchfitError(f"{subject}{fault['msg'].removeprefix('Value error, ')}{hint}") from None


def _plain(kind: type[Settings], name: str, value: Any) -> Any:
    """Accept a path for a name, and a list of names in one string with commas."""
    if isinstance(kind.model_fields[name].default, tuple) and isinstance(value, str | list | tuple):
        items = [value] if isinstance(value, str) else value
        return (
            items if name in FREE_TEXT else [part.strip() for item in items for part in str(item).split(",")]
        )
    return os.fspath(value) if isinstance(value, os.PathLike) else value
