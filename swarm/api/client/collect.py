"""Copies every agent's sealed files into one folder.

A file grows under a name that no reader takes for an archive, and gets its own only when all of it
has been read back and found to match the agent's. Resuming and checking are one thing: send the
digest of each block that we hold, and be sent the blocks that differ.
"""

import fcntl
import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import trio
from xxhash import xxh3_128_digest

from swarm.agent.admin.client import Silence
from swarm.agent.output.file_server import BLOCK_BYTES, LISTED_AT_ONCE, Block, Listed
from swarm.api.client.file_client import Lender, Opener
from swarm.api.news import only
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import Names
from swarm.codec import ProtocolError
from swarm.errors import SwarmError, UsageError

log = logging.getLogger(__name__)

AGENTS_AT_ONCE = 8
PARTIAL = ".part"
# One to copy, one to check, and one more each if the check finds a fault.
MAX_PASSES = 4


@dataclass
class Collected:
    """What a collection did. Files are WARC files, each of which comes with its index."""

    copied: int = 0
    present: int = 0  # There before.
    uploaded: int = 0  # In object storage only, and left there.
    bytes: int = 0  # Transferred.
    absent: list[str] = field(default_factory=list)  # Agents that did not answer, or stopped to.
    problems: list[str] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return not (self.absent or self.problems)


async def collect(into: Path, lenders: Mapping[str, Opener]) -> Collected:
    """`lenders` is by agent."""
    result, limit = Collected(), trio.Semaphore(AGENTS_AT_ONCE)

    async def visit(agent: str, open_lender: Opener) -> None:
        try:
            async with limit, open_lender() as lender:
                await Copier(into, agent, lender, result).run()
        except Silence:
            result.absent.append(agent)
        except (SwarmError, ProtocolError) as error:
            result.problems.append(f"Agent {agent}: {error}")

    try:
        with _alone_in(into):
            async with trio.open_nursery() as nursery:
                for agent, open_lender in lenders.items():
                    nursery.start_soon(visit, agent, open_lender)
    except BaseExceptionGroup as group:
        raise only(group) from None
    result.absent.sort()
    return result


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise UsageError(f"cannot collect into {folder}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SwarmError(f"another collection is filling {folder}: wait for it") from None
        yield
    finally:
        os.close(descriptor)


class Copier:
    """Of one agent's files."""

    def __init__(self, into: Path, agent: str, lender: Lender, result: Collected) -> None:
        self._into, self._agent, self._lender, self._result = into, agent, lender, result
        self._disk = Disk()

    async def run(self) -> None:
        await self._lender.seal()
        async for listed in self._listing():
            try:
                await self._bring(listed)
            except Silence:
                raise
            except SwarmError as error:
                self._result.problems.append(f"Agent {self._agent}: {error}")

    async def _listing(self) -> AsyncIterator[Listed]:
        start = 0
        while True:
            page = await self._lender.files(start)
            for listed in page:
                if listed.serial < start or min(listed.size, listed.index_size) < 0:
                    raise ProtocolError("its list of files makes no sense")
                start = listed.serial + 1
                yield listed
            if len(page) < LISTED_AT_ONCE:
                return

    async def _bring(self, listed: Listed) -> None:
        # The name is ours, made of a number and of an agent's name that `Names` checks.
        names, result = Names(self._into, self._agent, listed.serial), self._result
        if listed.state == "open":
            if not self._lender.running:  # Otherwise it was begun just now.
                raise SwarmError(f"{names.open.name} is not sealed: resume its crawl to seal it")
        elif listed.state == "uploaded":
            result.present += names.sealed.exists()
            result.uploaded += not names.sealed.exists()
        else:
            if listed.index_size:
                await self._copy(names.index, listed.serial, True, listed.index_size)
            if await self._copy(names.sealed, listed.serial, False, listed.size):
                log.info("Copied %s.", names.sealed.name)
                result.copied += 1
            else:
                result.present += 1

    async def _copy(self, path: Path, serial: int, of_index: bool, size: int) -> bool:
        """False if it was there."""
        if path.exists():
            if path.stat().st_size != size:
                raise SwarmError(f"{path} differs from the agent's file: move it away")
            return False
        partial = path.with_name(path.name + PARTIAL)
        descriptor = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        with os.fdopen(descriptor, "r+b") as file:
            file.truncate(min(size, partial.stat().st_size))
            for _ in range(MAX_PASSES):
                if not await self._mend(file, serial, of_index, size):
                    break
            else:
                raise SwarmError(f"{path.name} keeps arriving damaged: check both disks")
            await self._disk.run(self._disk.sync, file)
        self._disk.rename(partial, path)
        await self._disk.run(self._disk.sync_folder, self._into)
        return True

    async def _mend(self, file: BinaryIO, serial: int, of_index: bool, size: int) -> bool:
        """Gives whether any block differed."""
        differed = False

        def blocks() -> Iterator[Block]:
            for offset in range(0, size, BLOCK_BYTES):
                held = os.pread(file.fileno(), BLOCK_BYTES, offset)
                yield Block(serial, of_index, offset, xxh3_128_digest(held) if held else b"")

        async def keep(block: Block, data: bytes | None) -> None:
            nonlocal differed
            if data is None and block.held:
                await trio.lowlevel.checkpoint()
                return
            if data is None or len(data) != min(BLOCK_BYTES, size - block.offset):
                raise SwarmError(f"its file {serial} has changed since it was sealed")
            file.seek(block.offset)
            await self._disk.run(file.write, data)
            file.flush()
            differed = True
            self._result.bytes += len(data)

        await self._lender.read(blocks(), keep)
        return differed
