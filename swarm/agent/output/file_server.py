"""Lets a collector read this agent's sealed files, in a thread, so that no heartbeat waits.

A file is named by its serial alone. No path crosses the link in either direction.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import trio
from xxhash import xxh3_128_digest

from swarm.agent.cluster.router import Router
from swarm.agent.state.commit import GroupCommit
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import WarcPaths, serials
from swarm.codec import ProtocolError, convert
from swarm.exchange.messages import FileRequest, Reply

BLOCK_BYTES = 2**19
LISTED_AT_ONCE = 1000
# Past this, errands are dropped, and their senders ask again.
MAX_WAITING_ERRANDS = 64


class Listed(NamedTuple):
    serial: int
    state: str  # sealed, open, or uploaded and no longer here.
    size: int
    index_size: int


class Block(NamedTuple):
    """Asks for a part of a file."""

    serial: int
    of_index: bool
    offset: int
    held: bytes  # The digest of what the collector has there. If it is right, nothing is sent.


class SealedFiles:
    """An agent's files. The methods block, and work as well in a stopped agent's folder."""

    def __init__(self, folder: Path, agent: str) -> None:
        self._folder, self._agent = folder, agent

    def files(self, start: int) -> list[Listed]:
        found = []
        for serial in [s for s in serials(self._folder, self._agent) if s >= start]:
            names = WarcPaths(self._folder, self._agent, serial)
            if names.open.exists():
                found.append(Listed(serial, "open", 0, 0))
            elif size := _size(names.sealed):
                found.append(Listed(serial, "sealed", size, _size(names.index)))
            elif names.receipt.exists():
                found.append(Listed(serial, "uploaded", 0, 0))
            if len(found) == LISTED_AT_ONCE:
                break
        return found

    def read(self, block: Block) -> bytes | None:
        names = WarcPaths(self._folder, self._agent, block.serial)
        with (names.index if block.of_index else names.sealed).open("rb") as file:
            file.seek(block.offset)
            data = file.read(BLOCK_BYTES)
        return None if xxh3_128_digest(data) == block.held else data


class FileServer:
    def __init__(
        self, folder: Path, me: str, disk: Disk, commits: GroupCommit, router: Router
    ) -> None:
        self._shelf, self._disk, self._commits, self._router = (
            SealedFiles(folder, me),
            disk,
            commits,
            router,
        )
        self._arrivals, self._errands = trio.open_memory_channel[FileRequest](MAX_WAITING_ERRANDS)
        self._sealed_for: int | None = None
        router.on(FileRequest, self._take)

    async def run(self) -> None:
        async for errand in self._errands:
            try:
                reply = Reply(errand.number, "", await self._perform(errand))
            except ProtocolError as error:
                reply = Reply(errand.number, str(error), None)
            except OSError as error:
                name = Path(error.filename or "a file").name
                reply = Reply(errand.number, f"it cannot read {name}: {error.strerror}", None)
            self._router.send_at(errand.address, reply)

    def _take(self, sender: str, errand: FileRequest) -> None:
        with suppress(trio.WouldBlock):
            self._arrivals.send_nowait(errand)

    async def _perform(self, errand: FileRequest) -> Any:
        match errand.action:
            case "seal":
                if errand.number != self._sealed_for:  # Each repeat would leave a tiny file.
                    self._sealed_for = errand.number
                    await self._commits.seal()
                return None
            case "files":
                return await self._disk.run(self._shelf.files, convert(int, errand.argument))
            case "read":
                return await self._disk.run(self._shelf.read, convert(Block, errand.argument))
        raise ProtocolError("it runs another release of Swarm")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
