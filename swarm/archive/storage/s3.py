"""Objects in S3, with as much of `pathlib.Path` as reading an archive takes."""

import errno
import io
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

from swarm.archive.extras import needs
from swarm.errors import SwarmError, UsageError

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Config, S3Credential, S3Store

SCHEME = "s3://"
# A look-up wants one small request and a scan few large ones, so requests grow as reading goes on.
FIRST_REQUEST_BYTES = 2**17
MAX_REQUEST_BYTES = 4 * 2**20
# Long enough for the parts of an upload to share a line of 1 Mbit/s.
REQUEST_TIME = timedelta(minutes=5)

# botocore renews a role's credentials ten minutes before they lapse, so obstore must ask sooner.
CREDENTIALS_KEPT = timedelta(minutes=8)

# obstore cannot ask for a key with an empty part, a part of dots, or a control character.
_ADDRESSABLE = re.compile(r"(?:(?!\.\.?(?:/|\Z))[^/\x00-\x1f\x7f]+(?:/(?!\Z)|\Z))+")
_MAY_BE_ARCHIVE = re.compile(r"\.(?:w?arc|wacz)\b[^/]*\Z", re.IGNORECASE)

_Environment = frozenset[tuple[str, str]]  # The variables whose names begin with AWS_.

log = logging.getLogger(__name__)


class Stat(NamedTuple):
    """The two fields of `os.stat_result` that an object has too."""

    st_size: int
    st_mtime_ns: int


class KeyedPath:
    """The name and the suffixes of a thing that a key with slashes stands for."""

    key: str

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.key).suffixes


@dataclass(frozen=True, order=True)
class S3Path(KeyedPath):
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
        return not with_suffix and any(_listing(self))

    def rglob(self, pattern: str) -> Iterator["S3Path"]:
        for path in _listing(self):
            if not fnmatch(path.name, pattern):
                continue
            if _ADDRESSABLE.fullmatch(path.key):
                yield path
            elif _MAY_BE_ARCHIVE.search(path.key):
                log.warning(
                    "%r is left out: copy it to a key with no empty or dot part.", str(path)
                )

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
    return Stat(meta["size"], _whole_seconds_ns(meta["last_modified"]))


def _listing(prefix: S3Path) -> Iterator[S3Path]:
    """Lists with botocore, because obstore gives up on a whole listing at one odd key."""
    with needs("s3"):
        from botocore.exceptions import BotoCoreError, ClientError

    try:
        pages = _listing_client(_environment()).get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=prefix.bucket, Prefix=prefix.key and f"{prefix.key}/"):
            for each in page.get("Contents", ()):
                stat = Stat(each["Size"], _whole_seconds_ns(each["LastModified"]))
                yield S3Path(prefix.bucket, each["Key"], stat)
    except ClientError as error:
        raise _refusal(prefix, "read", error.response["Error"].get("Code", "")) from None
    except (BotoCoreError, ValueError) as error:
        raise _refusal(prefix, "read", str(error).partition("\n")[0]) from None


def _whole_seconds_ns(moment: datetime) -> int:
    # A listing gives milliseconds and a HEAD request does not.
    return int(moment.timestamp()) * 10**9


def has_credentials() -> bool:
    return _account(_environment()).credentials is not None


def _refusal(path: S3Path, to_be: str, reason: str) -> SwarmError:
    return SwarmError(
        f"{path} cannot be {to_be} ({reason}): check the name, AWS_ACCESS_KEY_ID, "
        "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
    )


@contextmanager
def bucket_client(path: S3Path, to_be: str = "read") -> Iterator["S3Store"]:
    """Yields the client of the path's bucket.

    An error in the block becomes a one-line `SwarmError`, which quotes nothing that was sent.
    `to_be` words it: the path "cannot be read", "written" or "deleted".
    """
    with needs("s3"):
        from obstore.exceptions import BaseError

    try:
        yield _store(path.bucket, _environment())
    except (BaseError, ValueError, FileNotFoundError) as error:
        if isinstance(error, FileNotFoundError) and to_be == "read":
            raise FileNotFoundError(errno.ENOENT, "No such object", str(path)) from None
        text = str(error)
        code = re.search("<Code>(.*?)</Code>", text)
        raise _refusal(path, to_be, code[1] if code else text.partition("\n")[0]) from None


def _environment() -> _Environment:
    return frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))


class _Account(NamedTuple):
    """Who we are to S3, and where it is."""

    session: Any  # botocore's.
    credentials: Any  # botocore's, which renew themselves. None makes requests anonymous.
    region: str
    endpoint: str | None


@lru_cache(maxsize=4)
def _account(environment: _Environment) -> _Account:
    """Looks where AWS's own tools do: in the environment, in `~/.aws`, and for a machine's role."""
    with needs("s3"):
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

    variables = dict(environment)
    anonymous = variables.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1")
    try:
        session = Session()
        credentials = None if anonymous else session.get_credentials()
        region = variables.get("AWS_REGION") or session.get_config_variable("region")
        endpoints = [variables.get(f"AWS_ENDPOINT{end}") for end in ("_URL_S3", "_URL", "")]
        endpoints.append(session.get_scoped_config().get("endpoint_url"))
    except BotoCoreError as error:
        raise UsageError(f"the AWS settings cannot be used: {error}") from None
    return _Account(
        session, credentials, region or "us-east-1", next(filter(None, endpoints), None)
    )


@lru_cache(maxsize=4)
def _listing_client(environment: _Environment) -> Any:
    from botocore import UNSIGNED
    from botocore.config import Config

    account = _account(environment)
    config = Config(
        signature_version="s3v4" if account.credentials else UNSIGNED,
        retries={"mode": "standard"},
        user_agent="Swarm",
    )
    return account.session.create_client(
        "s3", account.region, endpoint_url=account.endpoint, config=config
    )


@lru_cache(maxsize=16)
def _store(bucket: str, environment: _Environment) -> "S3Store":
    from obstore.store import S3Store

    account = _account(environment)

    def credential() -> "S3Credential":
        now = account.credentials.get_frozen_credentials()
        return {
            "access_key_id": now.access_key,
            "secret_access_key": now.secret_key,
            "token": now.token,
            "expires_at": datetime.now(UTC) + CREDENTIALS_KEPT,
        }

    config: S3Config = {"region": account.region, "skip_signature": account.credentials is None}
    if account.endpoint:
        config["endpoint"] = account.endpoint
    return S3Store(
        bucket,
        config=config,
        credential_provider=credential if account.credentials else None,
        client_options={
            "allow_http": (account.endpoint or "").startswith("http://"),
            "timeout": REQUEST_TIME,
        },
        retry_config={"max_retries": 6, "retry_timeout": timedelta(minutes=2)},
    )
