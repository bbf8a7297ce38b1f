"""Puts a file into object storage, and checks it there.

An object appears whole or not at all, and one that is there already is not sent again. So a kill
at any moment is mended by starting over. Each agent finds its own credentials.
"""

import hashlib
import math
from contextlib import suppress
from pathlib import Path

import trio

from swarm.archive.extras import needs
from swarm.archive.storage.s3 import S3Path, bucket_client, has_credentials
from swarm.errors import SwarmError, UsageError

# These two bound how much of a file is in memory at once.
PART_BYTES = 8 * 2**20
PARTS_AT_ONCE = 4
MAX_PARTS = 10_000  # S3's limit.


class Storage:
    """The seam between an agent and object storage. A cancelled call is left to its thread."""

    def check(self) -> None:
        """Refuses a process that could never upload."""
        with needs("s3"):
            import obstore  # noqa: F401
        if not has_credentials():
            raise UsageError(
                "this crawl uploads its files, and credentials are never stored or sent: "
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in ~/.aws"
            )

    async def probe(self, place: S3Path) -> None:
        """Raises `SwarmError` for a wrong bucket or key, long before there is a file to send."""
        await trio.to_thread.run_sync(place.is_dir, abandon_on_cancel=True)

    async def upload(self, file: Path, target: S3Path) -> None:
        await trio.to_thread.run_sync(upload, file, target, abandon_on_cancel=True)


def upload(file: Path, target: S3Path) -> None:
    """Returns once `target` is known to hold the file's bytes. It blocks."""
    size = file.stat().st_size
    part_bytes = max(PART_BYTES, math.ceil(size / MAX_PARTS))
    if target.exists():
        if not _holds(target, file, part_bytes):
            raise SwarmError(f"{target} exists and differs from {file}: move or delete the object.")
        return
    with file.open("rb") as source, bucket_client(target, "written") as store:
        store.put(
            target.key,
            source,
            use_multipart=size > part_bytes,
            chunk_size=part_bytes,
            max_concurrency=PARTS_AT_ONCE,
        )
    if not _holds(target, file, part_bytes):
        with suppress(SwarmError), bucket_client(target, "deleted") as store:
            store.delete(target.key)
        raise SwarmError(f"{target} arrived damaged.")


def _holds(target: S3Path, file: Path, part_bytes: int) -> bool:
    """Whether the object has exactly the file's bytes."""
    with bucket_client(target) as store:
        meta = store.head(target.key)
    if meta["size"] != file.stat().st_size:
        return False
    if (meta["e_tag"] or "").strip('"') == _etag(file, part_bytes):
        return True
    # Under some kinds of encryption a tag says nothing of the content, which is then read back.
    with file.open("rb") as ours, target.open() as theirs:
        while block := ours.read(PART_BYTES):
            if block != theirs.read(len(block)):
                return False
    return True


def _etag(file: Path, part_bytes: int) -> str:
    """The ETag that S3 works out from what it receives: an MD5, or one of the parts' MD5s."""
    with file.open("rb") as source:
        parts = [_md5(part) for part in iter(lambda: source.read(part_bytes), b"")]
    return parts[0].hex() if len(parts) == 1 else f"{_md5(b''.join(parts)).hex()}-{len(parts)}"


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()
