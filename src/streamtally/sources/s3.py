"""Objects and folders at s3:// addresses, through PyArrow's filesystem."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

from streamtally._errors import InputError, show

_BUFFER_BYTES = 1 << 20  # Each read is a request.


def is_address(path: str | None) -> bool:
    return path is not None and path.startswith(("s3://", "s3a://"))


def locate(address: str) -> tuple[Any, str]:
    """The filesystem of an address, and the path in it."""
    path = address.partition("://")[2].rstrip("/")
    bucket = path.partition("/")[0]
    if not bucket or "@" in bucket or ":" in bucket:  # It may hold a secret, so it is not shown.
        raise InputError(
            "An S3 address is written s3://BUCKET/PATH. Give keys in AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, and another server in AWS_ENDPOINT_URL."
        )
    settings = tuple(sorted(each for each in os.environ.items() if each[0].startswith("AWS_")))
    with _asking(address):
        return _filesystem(bucket, settings), path


@cache
def _filesystem(bucket: str, settings: tuple[tuple[str, str], ...]) -> Any:
    from pyarrow import fs

    given = dict(settings)
    endpoint = given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL")
    region = given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION")
    # Only Amazon can be asked where a bucket is.
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    return fs.S3FileSystem(region=region, endpoint_override=endpoint)


def is_folder(address: str) -> bool:
    filesystem, path = locate(address)
    with _asking(address):
        return str(filesystem.get_file_info(path).type.name) == "Directory"


def listing(address: str) -> dict[str, bool]:
    """The names in a folder, and whether each is a folder itself."""
    from pyarrow import fs

    filesystem, path = locate(address)
    with _asking(address):
        found = filesystem.get_file_info(fs.FileSelector(path))
    return {each.base_name: not each.is_file for each in found}


def open_object(address: str) -> tuple[IO[bytes], int]:
    """A file that can seek and fetches only what is read, and its size."""
    filesystem, path = locate(address)
    with _asking(address):
        file = filesystem.open_input_file(path)
        return io.BufferedReader(_Object(file, address), _BUFFER_BYTES), file.size()


class _Object(io.RawIOBase):
    """Tells a failed request from damaged data, which a reader's own error would not."""

    def __init__(self, file: Any, address: str) -> None:
        self._file, self._address = file, address

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _asking(self._address):
            return int(self._file.readinto(buffer))


@contextmanager
def _asking(address: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{show(address)} does not exist. Check the path.") from None
    except (OSError, ValueError) as error:
        cause = str(error).rpartition("AWS Error ")[2]
        raise InputError(
            f"Cannot read {show(address)}: {show(cause)}. Check the AWS credentials, AWS_REGION "
            "and, for a server other than Amazon's, AWS_ENDPOINT_URL."
        ) from None
