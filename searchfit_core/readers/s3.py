"""Files in Amazon S3. Credentials and the endpoint come from boto3's usual settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from searchfit_core.errors import SearchfitError, first_line, import_extra
from searchfit_core.readers.file import File
from searchfit_core.scratch import scratch_copy


def s3_files(url: str) -> File | list[File]:
    """The object at this URL or else, as for a folder, the objects under it."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    folder = key.rstrip("/") + "/" if key else ""
    boto3 = import_extra("boto3", "aws")
    with _explained(url):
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
    with _explained(f"s3://{bucket}/{key}"):
        return scratch_copy(client.get_object(Bucket=bucket, Key=key)["Body"].iter_chunks(2**20))


@contextmanager
def _explained(url: str) -> Iterator[None]:
    errors = import_extra("botocore.exceptions", "aws")
    try:
        yield
    except (errors.BotoCoreError, errors.ClientError) as error:
        raise SearchfitError(
            f"Cannot read {url}: {first_line(error)}. Check the address and your AWS credentials."
        ) from error
