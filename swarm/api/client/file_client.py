"""A collector's way to one agent's files: over the link, or in a folder on this machine."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path
from random import getrandbits
from typing import Any, Protocol

import trio

from swarm.agent.admin.client import ANSWER_SECONDS, Silence, answer_address
from swarm.agent.admin.statistics import AgentStatistics, Statistics
from swarm.agent.output.file_server import Block, Listed, SealedFiles
from swarm.archive.storage.layout import serials
from swarm.codec import convert
from swarm.errors import SwarmError
from swarm.exchange import messages
from swarm.exchange.link import Lane, Link
from swarm.exchange.messages import Envelope, FileRequest, Reply
from swarm.exchange.zeromq import open_link

# Blocks under way from one agent: 4 MiB, which is 40 MB/s over a round trip of 100 ms.
WINDOW = 8
ASK_AGAIN_SECONDS = 1.0
# For an agent that has answered before. Sealing a full file sorts its index, which takes a while.
SILENCE_SECONDS = 60.0

Keep = Callable[[Block, bytes | None], Awaitable[None]]


class Lender(Protocol):
    running: bool

    async def seal(self) -> None: ...

    async def files(self, start: int) -> tuple[Listed, ...]: ...

    async def read(self, blocks: Iterator[Block], keep: Keep) -> None:
        """Hands each block's answer to `keep`, in order."""


Opener = Callable[[], AbstractAsyncContextManager[Lender]]


def find_lenders(
    now: Statistics, crawl: Path | None, at: str | None, find_secret: Callable[[], str]
) -> dict[str, Opener]:
    """By agent. `crawl` and `at` are the folder and the address that the swarm was named by."""
    agents = [agent for agent in now.agents if agent.state != "forgotten"]
    folders = list(crawl.glob("agent-*/")) if crawl else []

    @asynccontextmanager
    async def open_lender(agent: AgentStatistics) -> AsyncIterator[Lender]:
        folder = next((each for each in folders if serials(each, agent.name)), None)
        if folder and agent.state not in ("running", "joining", "leaving"):
            yield Nearby(SealedFiles(folder, agent.name))
            return
        address = at if at and len(agents) == 1 else agent.address
        async with open_link(await answer_address(address), None, find_secret()) as link:
            yield Remote(link, agent.name, address)

    return {agent.name: partial(open_lender, agent) for agent in agents}


class Nearby:
    """An agent that is not running."""

    running = False

    def __init__(self, shelf: SealedFiles) -> None:
        self._shelf = shelf

    async def seal(self) -> None:
        """Only the agent knows how much of an open file is committed."""

    async def files(self, start: int) -> tuple[Listed, ...]:
        return tuple(self._shelf.files(start))

    async def read(self, blocks: Iterator[Block], keep: Keep) -> None:
        for block in blocks:
            await keep(block, self._shelf.read(block))


class Remote:
    """It has the link to itself."""

    running = True

    def __init__(self, link: Link, agent: str, address: str) -> None:
        self._link, self._agent, self._address = link, agent, address
        self._numbers = count(getrandbits(60))
        self._asked: dict[int, bytes] = {}
        self._replies: dict[int, Reply] = {}
        self._patience = ANSWER_SECONDS

    async def seal(self) -> None:
        await self.files(2**60)  # Answered at once, which shows that it is there.
        await self._answer(self._ask("seal", None))

    async def files(self, start: int) -> tuple[Listed, ...]:
        return convert(tuple[Listed, ...], await self._answer(self._ask("files", start)))

    async def read(self, blocks: Iterator[Block], keep: Keep) -> None:
        window: deque[tuple[Block, int]] = deque()
        try:
            while True:
                window += ((b, self._ask("read", b)) for b in islice(blocks, WINDOW - len(window)))
                if not window:
                    return
                block, number = window.popleft()
                data = await self._answer(number)
                await keep(block, None if data is None else convert(bytes, data))
        finally:
            self._asked.clear()
            self._replies.clear()

    def _ask(self, action: str, argument: object) -> int:
        errand = FileRequest(self._link.address, next(self._numbers), action, argument)
        self._asked[errand.number] = data = messages.encode(Envelope("", "", self._agent, errand))
        self._link.send(self._address, Lane.CONTROL, data)
        return errand.number

    async def _answer(self, number: int) -> Any:
        # Only silence makes us ask again, so a slow line is not filled with repeats.
        silent, pause = 0.0, ASK_AGAIN_SECONDS
        while number not in self._replies:
            with trio.move_on_after(min(pause, self._patience - silent)):
                reply = messages.decode(await self._link.receive()).message
                if isinstance(reply, Reply) and reply.number in self._asked:
                    del self._asked[reply.number]
                    self._replies[reply.number], self._patience = reply, SILENCE_SECONDS
                    silent, pause = 0.0, ASK_AGAIN_SECONDS
                continue
            silent, pause = silent + pause, 2 * pause
            if silent >= self._patience:
                raise Silence(f"no answer at {self._address}")
            for data in self._asked.values():
                self._link.send(self._address, Lane.CONTROL, data)
        reply = self._replies.pop(number)
        if reply.error:
            raise SwarmError(reply.error)
        return reply.result
