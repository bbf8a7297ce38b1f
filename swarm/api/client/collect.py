"""Copies every agent's sealed files into one folder.

A file is copied under a temporary name, which no reader takes for an archive. It is renamed only
when all of it has been read back and found to match the agent's. Resuming and checking work the
same way, much as in rsync: we send the digest of each block that we hold, and the agent sends the
blocks that differ.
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

from swarm.agent import BLOCK_BYTES, LISTED_AT_ONCE, Block, Listed
from swarm.api.client.file_client import FileClient, OpenFileClient
from swarm.api.client.rpc import NoAnswer, WrongSecret
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import LABEL, WarcPaths
from swarm.codec import ProtocolError
from swarm.errors import SwarmError, UsageError, ungroup

log = logging.getLogger(__name__)

AGENTS_AT_ONCE = 8
PARTIAL = ".part"
# One pass copies a file and one checks it. Each may be repeated once if the check finds a fault.
MAX_PASSES = 4


@dataclass
class Collected:
    """The result of a collection. The counts are of WARC files, each with its index."""

    copied: int = 0
    present: int = 0  # They had been copied before.
    uploaded: int = 0  # They are only in object storage, and were left there.
    bytes: int = 0  # How much was transferred.
    absent: list[str] = field(default_factory=list)  # Agents that did not answer to the end.
    problems: list[str] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return not (self.absent or self.problems)


async def collect(into: Path, clients: Mapping[str, OpenFileClient]) -> Collected:
    """Copies the files of each agent that `clients` names into the folder."""
    result = Collected()
    limit = trio.Semaphore(AGENTS_AT_ONCE)

    async def collect_from(agent: str, open_client: OpenFileClient) -> None:
        try:
            async with limit, open_client() as client:
                await _Copier(into, agent, client, result).run()
        except (NoAnswer, WrongSecret):  # With another secret, it is some other swarm's agent.
            result.absent.append(agent)
        except (SwarmError, ProtocolError) as error:
            result.problems.append(f"Agent {agent}: {error}")

    try:
        with _locked(into):
            async with trio.open_nursery() as nursery:
                for agent, open_client in clients.items():
                    nursery.start_soon(collect_from, agent, open_client)
    except BaseExceptionGroup as group:
        raise ungroup(group) from None
    result.absent.sort()
    return result


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Creates the folder, and keeps other collections out of it."""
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


class _Copier:
    """The job of copying one agent's files. It adds what it does to `result`."""

    def __init__(self, into: Path, agent: str, client: FileClient, result: Collected) -> None:
        self._into = into
        self._agent = agent
        self._client = client
        self._result = result
        self._disk = Disk()

    async def run(self) -> None:
        await self._client.seal()
        async for listed in self._listing():
            try:
                await self._collect_file(listed)
            except NoAnswer:
                raise
            except SwarmError as error:
                self._result.problems.append(f"Agent {self._agent}: {error}")

    async def _listing(self) -> AsyncIterator[Listed]:
        start = 0
        while True:
            page = await self._client.files(start)
            for listed in page:
                if listed.serial < start or min(listed.size, listed.index_size) < 0:
                    raise ProtocolError("its list of files makes no sense")
                start = listed.serial + 1
                yield listed
            if len(page) < LISTED_AT_ONCE:
                return

    async def _collect_file(self, listed: Listed) -> None:
        # A peer cannot choose the path: it is made of a number and two names that are checked.
        if not LABEL.fullmatch(listed.label):
            raise ProtocolError("its list of files makes no sense")
        paths = WarcPaths(self._into, self._agent, listed.serial, listed.label)
        result = self._result
        if listed.state == "open":
            # A running agent has begun this file since it sealed the last one for us.
            if not self._client.agent_is_running:
                raise SwarmError(
                    f"{paths.open.name} is not sealed, and the agent is absent: collect again "
                    "once it is back, or its crawl has been resumed"
                )
        elif listed.state == "uploaded":
            if paths.sealed.exists():
                result.present += 1
            else:
                result.uploaded += 1
        else:
            if listed.index_size:
                await self._copy(paths.index, listed.serial, listed.index_size, of_index=True)
            if await self._copy(paths.sealed, listed.serial, listed.size, of_index=False):
                log.info("Copied %s.", paths.sealed.name)
                result.copied += 1
            else:
                result.present += 1

    async def _copy(self, path: Path, serial: int, size: int, of_index: bool) -> bool:
        """Copies a WARC file or its index. Returns False if it was already there."""
        if path.exists():
            if path.stat().st_size != size:
                raise SwarmError(f"{path} differs from the agent's file: move it away")
            return False
        partial = path.with_name(path.name + PARTIAL)
        descriptor = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        with os.fdopen(descriptor, "r+b") as file:
            file.truncate(min(size, partial.stat().st_size))
            for _ in range(MAX_PASSES):
                if not await self._copy_differing_blocks(file, serial, of_index, size):
                    break
            else:
                raise SwarmError(f"{path.name} keeps arriving damaged: check both disks")
            await self._disk.run(self._disk.sync, file)
        self._disk.rename(partial, path)
        await self._disk.run(self._disk.sync_folder, self._into)
        return True

    async def _copy_differing_blocks(
        self, file: BinaryIO, serial: int, of_index: bool, size: int
    ) -> bool:
        """Makes one pass over the file, and returns whether any block had to be written."""
        differed = False

        def blocks() -> Iterator[Block]:
            for offset in range(0, size, BLOCK_BYTES):
                held = os.pread(file.fileno(), BLOCK_BYTES, offset)
                yield Block(serial, of_index, offset, xxh3_128_digest(held) if held else b"")

        async def write_block(block: Block, data: bytes | None) -> None:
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

        await self._client.read(blocks(), write_block)
        return differed
