"""Objects in S3, with as much of `pathlib.Path` as reading an archive takes."""

import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Self

from swarm.archive.extras import needs
from swarm.errors import SwarmError, UsageError

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Store

SCHEME = "s3://"
# A look-up wants one small request and a scan few large ones, so requests grow as reading goes on.
FIRST_REQUEST_BYTES = 2**17
MAX_REQUEST_BYTES = 4 * 2**20
# Long enough for the parts of an upload to share a line of 1 Mbit/s.
REQUEST_TIME = timedelta(minutes=5)

_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_", "AWS_CONTAINER_", "AWS_SKIP_SIGNATURE")


class Stat(NamedTuple):
    """The two fields of `os.stat_result` that an object has too."""

    st_size: int
    st_mtime_ns: int


@dataclass(frozen=True, order=True)
class S3Path:
    """The name of an object or a prefix in S3, which stands in for a `Path` when reading."""

    bucket: str
    key: str
    # What a listing said of the object, which saves `stat` a request.
    listed: Stat | None = field(default=None, compare=False, repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        bucket, _, key = url.removeprefix(SCHEME).partition("/")
        if "@" in url and ":" in bucket:  # Not shown, since it holds a secret.
            raise UsageError("an s3:// URL takes no credentials: set AWS_ACCESS_KEY_ID and so on.")
        if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
            raise UsageError(f"{url!r} names no bucket: write s3://BUCKET/PREFIX.")
        return cls(bucket, key.strip("/"))

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.bucket, f"{self.key}/{name}".lstrip("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.key).suffixes

    def with_name(self, name: str) -> "S3Path":
        return S3Path(self.bucket, self.key.removesuffix(self.name) + name)

    def resolve(self) -> Self:
        return self

    absolute = resolve

    def stat(self) -> Stat:
        with bucket_client(self) as store:
            return self.listed or _stat(store.head(self.key))

    def exists(self) -> bool:
        try:
            return bool(self.key and self.stat())
        except FileNotFoundError:
            return False

    is_file = exists

    def is_dir(self) -> bool:
        # An object comes first, since a public bucket may let itself be read and not listed.
        with_suffix = bool(self.suffix) and self.exists()
        return not with_suffix and any(self.rglob("*"))

    def rglob(self, pattern: str) -> Iterator["S3Path"]:
        with bucket_client(self) as store:
            for batch in store.list(self.key or None):
                for meta in batch:
                    path = S3Path(self.bucket, meta["path"], _stat(meta))
                    if fnmatch(path.name, pattern):
                        yield path

    def open(self, mode: str = "rb", buffering: int = -1) -> BinaryIO:
        return io.BufferedReader(_Object(self))


class _Object(io.RawIOBase):
    """An object as a seekable file, read by range requests."""

    def __init__(self, path: S3Path) -> None:
        self._path = path
        self._size = path.stat().st_size
        self._at = 0  # The position of the reader.
        self._held = memoryview(b"")  # The range that was fetched last.
        self._start = 0  # The offset of that range.

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}
        self._at = origins[whence] + offset
        return self._at

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._at >= self._size:
            return 0
        end = self._start + len(self._held)
        if not self._start <= self._at < end:
            grown = min(2 * len(self._held), MAX_REQUEST_BYTES) if self._at == end else 0
            stop = min(self._size, self._at + max(grown, FIRST_REQUEST_BYTES))
            with bucket_client(self._path) as store:
                self._held = memoryview(store.get_range(self._path.key, start=self._at, end=stop))
            self._start = self._at
        piece = self._held[self._at - self._start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)


def _stat(meta: "ObjectMeta") -> Stat:
    # The time is cut to seconds, because a listing gives milliseconds and a HEAD request does not.
    return Stat(meta["size"], int(meta["last_modified"].timestamp()) * 10**9)


def has_credentials() -> bool:
    return any(name.startswith(_CREDENTIALS) for name in os.environ)


@contextmanager
def bucket_client(path: S3Path, to_be: str = "read") -> Iterator["S3Store"]:
    """Yields the client of the path's bucket.

    An error in the block becomes a one-line `SwarmError`, which quotes nothing that was sent.
    `to_be` words it: the path "cannot be read", "written" or "deleted".
    """
    with needs("s3"):
        from obstore.exceptions import BaseError

    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    try:
        yield _store(path.bucket, settings)
    except (BaseError, ValueError, FileNotFoundError) as error:
        if isinstance(error, FileNotFoundError) and to_be == "read":
            raise FileNotFoundError(errno.ENOENT, "No such object", str(path)) from None
        text = str(error)
        code = re.search("<Code>(.*?)</Code>", text)
        reason = code[1] if code else text.partition("\n")[0]
        raise SwarmError(
            f"{path} cannot be {to_be} ({reason}): check the name, AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
        ) from None


@lru_cache(maxsize=16)
def _store(bucket: str, settings: frozenset[tuple[str, str]]) -> "S3Store":
    from obstore.store import S3Store

    # Left alone with no credentials, obstore would ask a cloud's metadata address for some.
    signed = has_credentials()
    plain = any("ENDPOINT" in name and value.startswith("http://") for name, value in settings)
    return S3Store(
        bucket,
        config={} if signed else {"skip_signature": True},
        client_options={"allow_http": plain, "timeout": REQUEST_TIME},
        retry_config={"max_retries": 6, "retry_timeout": timedelta(minutes=2)},
    )
