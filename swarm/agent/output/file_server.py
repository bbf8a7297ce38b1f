"""Serves this agent's sealed WARC files to `swarm collect`, a block at a time, over the bus.

It also serves single captures, sealed or not, to the peers whose pages need them in the browser.

Files are read in a thread, so that no heartbeat waits for the disk. A request names a file by its
serial alone: no path crosses the bus, so no other file can be asked for.
"""

from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import trio
from xxhash import xxh3_128_digest

from swarm.agent.cluster.router import Router
from swarm.agent.state.commit import GroupCommit
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import agent_files, find_paths
from swarm.archive.warc.writer import read_capture
from swarm.browser.requests import MAX_RESOURCE_BYTES
from swarm.codec import ProtocolError, convert
from swarm.errors import SwarmError
from swarm.exchange.messages import FileRequest, Reply

# A block, and a page of the list of files, must each fit in one message.
BLOCK_BYTES = 2**19
LISTED_AT_ONCE = 1000
# Past this many, requests are dropped, and their senders ask again.
MAX_WAITING_REQUESTS = 64


class Listed(NamedTuple):
    """One WARC file in the list that a client is given."""

    serial: int
    state: str  # "sealed", "open", or "uploaded" and no longer here.
    size: int
    index_size: int
    label: str  # What its name begins with.


class Block(NamedTuple):
    """A request for a part of a WARC file, or of its index."""

    serial: int
    of_index: bool
    offset: int
    held: bytes  # The digest of what the client has there. If it matches, nothing is sent.


class PartWanted(NamedTuple):
    """A request for a block of one capture's body, from `start` on."""

    serial: int
    offset: int
    start: int


class CapturePart(NamedTuple):
    """The answer to a `PartWanted`. The body is as it was on the wire."""

    url: str
    head: bytes
    size: int  # Of the whole body.
    data: bytes


class SealedFiles:
    """A reader of one agent's files, running or stopped. Its methods block on the disk."""

    def __init__(self, folder: Path, agent: str) -> None:
        self._folder = folder
        self._agent = agent

    def files(self, start: int) -> list[Listed]:
        """Lists up to `LISTED_AT_ONCE` files, from the serial `start` on."""
        found = []
        for serial, paths in agent_files(self._folder, self._agent).items():
            if serial < start:
                continue
            if paths.open.exists():
                found.append(Listed(serial, "open", 0, 0, paths.label))
            elif size := _size(paths.sealed):
                found.append(Listed(serial, "sealed", size, _size(paths.index), paths.label))
            elif paths.receipt.exists():
                found.append(Listed(serial, "uploaded", 0, 0, paths.label))
            if len(found) == LISTED_AT_ONCE:
                break
        return found

    def read(self, block: Block) -> bytes | None:
        """Returns the block, or None if the client has it already."""
        paths = find_paths(self._folder, self._agent, block.serial)
        with (paths.index if block.of_index else paths.sealed).open("rb") as file:
            file.seek(block.offset)
            data = file.read(BLOCK_BYTES)
        return None if xxh3_128_digest(data) == block.held else data


class FileServer:
    """The task that answers `FileRequest` messages, one at a time."""

    def __init__(
        self, folder: Path, me: str, disk: Disk, commits: GroupCommit, router: Router
    ) -> None:
        self._files = SealedFiles(folder, me)
        self._folder = folder
        self._me = me
        self._disk = disk
        self._commits = commits
        self._router = router
        self._arrivals, self._requests = trio.open_memory_channel[FileRequest](MAX_WAITING_REQUESTS)
        self._sealed_for: int | None = None  # The number of the last request to seal.
        # The capture whose next block is about to be asked for, by its serial and offset.
        self._partly_sent: dict[tuple[int, int], CapturePart] = {}
        router.on(FileRequest, self._receive)

    async def run(self) -> None:
        async for request in self._requests:
            try:
                reply = Reply(request.number, "", await self._perform(request))
            except (ProtocolError, SwarmError) as error:
                reply = Reply(request.number, str(error), None)
            except OSError as error:
                name = Path(error.filename or "a file").name
                reply = Reply(request.number, f"it cannot read {name}: {error.strerror}", None)
            self._router.send_at(request.address, reply)

    def _receive(self, sender: str, request: FileRequest) -> None:
        with suppress(trio.WouldBlock):
            self._arrivals.send_nowait(request)

    async def _perform(self, request: FileRequest) -> Any:
        match request.action:
            case "seal":
                # A client repeats a request until it is answered, and each seal ends a file.
                if request.number != self._sealed_for:
                    self._sealed_for = request.number
                    await self._commits.seal()
                return None
            case "files":
                return await self._disk.run(self._files.files, convert(int, request.argument))
            case "read":
                return await self._disk.run(self._files.read, convert(Block, request.argument))
            case "capture":
                return await self._part_of(convert(PartWanted, request.argument))
        raise ProtocolError("it runs another release of Swarm")

    async def _part_of(self, wanted: PartWanted) -> CapturePart:
        serial, offset, start = wanted
        if not 0 <= min(wanted) <= max(wanted) < 2**60:
            raise ProtocolError("there is no such capture")
        whole = self._partly_sent.get((serial, offset))
        if whole is None:
            await self._commits.flush_past(serial, offset)
            whole = await self._disk.run(self._read_capture, serial, offset)
        has_more = start + BLOCK_BYTES < whole.size
        self._partly_sent = {(serial, offset): whole} if has_more else {}
        return whole._replace(data=whole.data[start : start + BLOCK_BYTES])

    def _read_capture(self, serial: int, offset: int) -> CapturePart:
        response = read_capture(self._folder, self._me, serial, offset)
        with closing(response.body) as body:
            if len(body) > MAX_RESOURCE_BYTES:
                raise ProtocolError("the capture is too large for a browser")
            return CapturePart(response.url, response.head, len(body), body.read())


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
