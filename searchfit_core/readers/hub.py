"""Hugging Face datasets, on the hub or saved on disk."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.readers.names import listed

_FORM = "hf://datasets/OWNER/NAME[/FILE][?config=NAME&split=NAME&revision=NAME]"


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or all(
        (folder / name).is_file() for name in ("state.json", "dataset_info.json")
    )


def saved_dataset(folder: Path) -> Iterable[Any]:
    import datasets

    try:
        loaded = datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError) as error:
        raise SearchfitError(
            f"Cannot load the dataset in {folder}: {first_line(error)}. Save it again."
        ) from error
    return _one_split(loaded, f"Name one, as in {folder / 'SPLIT'}")


def hub_dataset(url: str) -> Iterable[Any]:
    import datasets

    path, _, query = url.removeprefix("hf://").removeprefix("datasets/").partition("?")
    parts, options = path.strip("/").split("/", 2), dict(parse_qsl(query))
    if len(parts) < 2 or not set(options) <= {"config", "split", "revision"}:
        raise SearchfitError(f"{url} is not of the form {_FORM}")
    try:
        loaded = datasets.load_dataset(
            "/".join(parts[:2]), name=options.pop("config", None), data_files=parts[2:] or None, **options
        )
    except Exception as error:  # The hub's client, its HTTP library and each file format raise their own.
        raise SearchfitError(f"Cannot load {url}: {first_line(error)} The form is {_FORM}") from error
    return _one_split(loaded, "Name one by adding ?split=NAME")


def _one_split(loaded: Any, way_out: str) -> Iterable[Any]:
    if not isinstance(loaded, Mapping):
        return loaded
    if len(loaded) != 1:
        raise SearchfitError(f"The dataset has the splits {listed(loaded)}. {way_out}")
    return next(iter(loaded.values()))
