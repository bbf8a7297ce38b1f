"""Reads one agent's archive files: from its file server, or from its folder on this machine."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from swarm.agent import AgentStatistics, Block, Listed, SealedFiles, Statistics
from swarm.api.client.rpc import RpcClient, reply_address
from swarm.archive.storage.layout import agent_files
from swarm.codec import convert
from swarm.exchange.bus import Bus
from swarm.exchange.messages import FileRequest
from swarm.exchange.zeromq import open_bus

# Blocks under way from one agent: 4 MiB, which is 40 MB/s over a round trip of 100 ms.
WINDOW = 8
_BEYOND_ANY_SERIAL = 2**60

# It is given each block with its bytes, or with None if the digest in the request was right.
OnBlock = Callable[[Block, bytes | None], Awaitable[None]]


class FileClient(Protocol):
    """Access to one agent's files, each of which is named by its serial number."""

    agent_is_running: bool

    async def seal(self) -> None:
        """Has a running agent seal the file that it is writing, so that it can be read."""

    async def files(self, start: int) -> tuple[Listed, ...]:
        """Lists the next `LISTED_AT_ONCE` files at most, from the serial number `start`."""

    async def read(self, blocks: Iterator[Block], on_block: OnBlock) -> None:
        """Reads the blocks, and hands them to `on_block` in order."""


OpenFileClient = Callable[[], AbstractAsyncContextManager[FileClient]]


def file_clients(
    status: Statistics, crawl_folder: Path | None, at: str | None, find_secret: Callable[[], str]
) -> dict[str, OpenFileClient]:
    """Returns a way to reach each agent's files, by the agent's name.

    `crawl_folder` and `at` are the folder and the address by which the user named the swarm.
    """
    agents = [agent for agent in status.agents if agent.state != "forgotten"]
    folders = list(crawl_folder.glob("agent-*/")) if crawl_folder else []

    @asynccontextmanager
    async def open_client(agent: AgentStatistics) -> AsyncIterator[FileClient]:
        folder = next((each for each in folders if agent_files(each, agent.name)), None)
        if folder and agent.state not in ("running", "joining", "leaving"):
            yield LocalFileClient(SealedFiles(folder, agent.name))
            return
        # A lone agent has just answered at `at`, whatever address it advertises.
        address = at if at and len(agents) == 1 else agent.address
        async with open_bus(await reply_address(address), None, find_secret()) as bus:
            yield RemoteFileClient(bus, agent.name, address)

    return {agent.name: partial(open_client, agent) for agent in agents}


class LocalFileClient:
    """The `FileClient` for an agent that is not running, and whose folder is on this machine."""

    agent_is_running = False

    def __init__(self, files: SealedFiles) -> None:
        self._files = files

    async def seal(self) -> None:
        """Does nothing, since only the agent knows how much of an open file is committed."""

    async def files(self, start: int) -> tuple[Listed, ...]:
        return tuple(self._files.files(start))

    async def read(self, blocks: Iterator[Block], on_block: OnBlock) -> None:
        for block in blocks:
            await on_block(block, self._files.read(block))


class RemoteFileClient:
    """The `FileClient` for a running agent's file server. It needs a bus of its own."""

    agent_is_running = True

    def __init__(self, bus: Bus, agent: str, address: str) -> None:
        self._rpc = RpcClient(bus, address, recipient=agent)

    async def seal(self) -> None:
        # Sealing can take longer than we wait for a first reply, so a quick request goes ahead.
        await self.files(_BEYOND_ANY_SERIAL)
        await self._request("seal", None)

    async def files(self, start: int) -> tuple[Listed, ...]:
        return convert(tuple[Listed, ...], await self._request("files", start))

    async def read(self, blocks: Iterator[Block], on_block: OnBlock) -> None:
        """Keeps a sliding window of requests under way, to hide the round trip."""
        window: deque[tuple[Block, int]] = deque()
        try:
            while True:
                for block in islice(blocks, WINDOW - len(window)):
                    window.append((block, self._rpc.send(FileRequest, "read", block)))
                if not window:
                    return
                block, number = window.popleft()
                data = await self._rpc.result(number)
                await on_block(block, None if data is None else convert(bytes, data))
        finally:
            self._rpc.abandon_requests()

    async def _request(self, action: str, argument: object) -> Any:
        return await self._rpc.result(self._rpc.send(FileRequest, action, argument))
