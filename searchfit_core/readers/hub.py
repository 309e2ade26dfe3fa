"""Hugging Face datasets, on the hub or saved on disk."""

import os
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl

from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.logs import quietly
from searchfit_core.readers.names import listed

_FORM = "hf://datasets/OWNER/NAME[/FILE][?config=NAME&split=NAME&revision=NAME]"


@quietly()
def dataset(source: str) -> Iterable[Any]:
    """The only split of the dataset at an `hf://` address or in a folder."""
    import datasets

    on_hub, path = source.startswith("hf://"), os.path.expanduser(source)  # noqa: PTH111
    try:
        loaded = datasets.load_dataset(**_address(source)) if on_hub else datasets.load_from_disk(path)
    except Exception as error:  # The hub's client, its HTTP library and each file format raise their own.
        way_out = f"The form is {_FORM}" if on_hub else "Save it again."
        raise SearchfitError(f"Cannot load {source}: {first_line(error)} {way_out}") from error
    if isinstance(loaded, Mapping) and len(loaded) != 1:
        ending = "?split=NAME" if on_hub else "/NAME"
        raise SearchfitError(f"The dataset has the splits {listed(loaded)}. Name one by adding {ending}")
    return next(iter(loaded.values())) if isinstance(loaded, Mapping) else loaded


def _address(url: str) -> dict[str, Any]:
    path, _, query = url.removeprefix("hf://").removeprefix("datasets/").partition("?")
    parts, options = path.strip("/").split("/", 2), dict(parse_qsl(query))
    if len(parts) < 2 or not set(options) <= {"config", "split", "revision"}:
        raise ValueError("that is not a dataset's address.")
    name = options.pop("config", None)
    return {"path": "/".join(parts[:2]), "name": name, "data_files": parts[2:] or None, **options}
