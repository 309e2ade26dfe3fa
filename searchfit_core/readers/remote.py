"""Sources that a library fetches: Hugging Face datasets, and files in Amazon S3."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any
from urllib.parse import parse_qsl

from searchfit_core.errors import SearchfitError, first_line, import_extra
from searchfit_core.logs import quietly
from searchfit_core.readers.file import File
from searchfit_core.readers.names import listed
from searchfit_core.scratch import scratch_copy

_HUB_FORM = "hf://datasets/OWNER/NAME[/FILE][?config=NAME&split=NAME&revision=NAME]"


@quietly()
def hub_dataset(source: str) -> Iterable[Any]:
    """The only split of the dataset at an `hf://` address or in a folder."""
    import datasets

    on_hub, path = source.startswith("hf://"), os.path.expanduser(source)  # noqa: PTH111
    try:
        loaded = datasets.load_dataset(**_hub_address(source)) if on_hub else datasets.load_from_disk(path)
    except Exception as error:  # The hub's client, its HTTP library and each file format raise their own.
        way_out = f"The form is {_HUB_FORM}" if on_hub else "Save it again."
        raise SearchfitError(f"Cannot load {source}: {first_line(error)} {way_out}") from error
    if isinstance(loaded, Mapping) and len(loaded) != 1:
        ending = "?split=NAME" if on_hub else "/NAME"
        raise SearchfitError(f"The dataset has the splits {listed(loaded)}. Name one by adding {ending}")
    return next(iter(loaded.values())) if isinstance(loaded, Mapping) else loaded


def _hub_address(url: str) -> dict[str, Any]:
    path, _, query = url.removeprefix("hf://").removeprefix("datasets/").partition("?")
    parts, options = path.strip("/").split("/", 2), dict(parse_qsl(query))
    if len(parts) < 2 or not set(options) <= {"config", "split", "revision"}:
        raise ValueError("that is not a dataset's address.")
    name = options.pop("config", None)
    return {"path": "/".join(parts[:2]), "name": name, "data_files": parts[2:] or None, **options}


def s3_files(url: str) -> File | list[File]:
    """The object at this URL or else, as for a folder, the objects under it."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    folder = key.rstrip("/") + "/" if key else ""
    boto3 = import_extra("boto3", "aws")
    with _s3_errors(url):
        client = boto3.client("s3")
        if key != folder:
            try:  # Asked without a listing, which a user who may read one object is often not allowed.
                client.head_object(Bucket=bucket, Key=key)
                return File(url, partial(_download, client, bucket, key))
            except client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] != "404":
                    raise
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=folder)
        keys = [item["Key"] for page in pages for item in page.get("Contents", []) if item["Key"][-1] != "/"]
    if not keys:
        raise SearchfitError(f"There is nothing at {url}. Check the key.")
    return [File(key.removeprefix(folder), partial(_download, client, bucket, key)) for key in keys]


def _download(client: Any, bucket: str, key: str) -> IO[bytes]:
    with _s3_errors(f"s3://{bucket}/{key}"):
        return scratch_copy(client.get_object(Bucket=bucket, Key=key)["Body"].iter_chunks(2**20))


@contextmanager
def _s3_errors(url: str) -> Iterator[None]:
    errors = import_extra("botocore.exceptions", "aws")
    try:
        yield
    except (errors.BotoCoreError, errors.ClientError) as error:
        raise SearchfitError(
            f"Cannot read {url}: {first_line(error)}. Check the address and your AWS credentials."
        ) from error
