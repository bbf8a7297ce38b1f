"""Reads a capture back, from our own files or over a peer's file service."""

from itertools import count
from pathlib import Path

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.model.history import Place
from swarm.agent.output.feed import folder_with
from swarm.agent.output.file_server import CapturePart, PartWanted
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.agent.world import World
from swarm.archive.warc.writer import read_capture
from swarm.codec import convert
from swarm.errors import SwarmError
from swarm.exchange.messages import FileRequest, Reply
from swarm.signals import Signal
from swarm.web.http.response import Response

ASK_AGAIN_SECONDS = 2.0


class Captures:
    """The reader of any agent's captures."""

    def __init__(
        self,
        folder: Path,
        world: World,
        shared: SharedState,
        commits: GroupCommit,
        router: Router,
        gossiper: Gossiper,
        incarnation: int,
    ) -> None:
        self._folder = folder
        self._disk = world.disk
        self._shared = shared
        self._commits = commits
        self._router = router
        self._gossiper = gossiper
        self._numbers = count(incarnation << 28)  # So no reply to an earlier run is taken for ours.
        self._replies: dict[int, CapturePart | str | None] = {}  # A string is the peer's error.
        self._replied = Signal()
        router.on(Reply, self._receive)

    async def read(self, place: Place) -> Response | None:
        """None if the capture is out of reach: its file is gone, or its agent is."""
        if self._is_present(place.agent):
            return await self._read_from_peer(place)
        if place.agent == self._shared.me:
            await self._commits.flush_past(place.serial, place.offset)
        try:
            return await self._disk.run(self._read_here, place)
        except (SwarmError, OSError):
            return None

    def _is_present(self, agent: str) -> bool:
        return agent != self._shared.me and agent in self._gossiper.present

    def _read_here(self, place: Place) -> Response:
        # An agent that has left this machine's crawl has its folder beside ours.
        return read_capture(folder_with(place, self._folder) or self._folder, *place)

    async def _read_from_peer(self, place: Place) -> Response | None:
        body = bytearray()
        while True:
            part = await self._ask(place.agent, PartWanted(place.serial, place.offset, len(body)))
            if part is None:
                return None
            body += part.data
            if len(body) >= part.size or not part.data:
                return Response.from_wire(part.url, part.head, bytes(body))

    async def _ask(self, agent: str, wanted: PartWanted) -> CapturePart | None:
        number = next(self._numbers)
        request = FileRequest(self._router.bus.address, number, "capture", wanted)
        self._replies[number] = None
        try:
            while self._replies[number] is None and self._is_present(agent):
                self._router.send(agent, request)
                with trio.move_on_after(ASK_AGAIN_SECONDS):
                    await self._replied.until(lambda: self._replies[number] is not None)
        finally:
            reply = self._replies.pop(number)
        return reply if isinstance(reply, CapturePart) else None

    def _receive(self, sender: str, reply: Reply) -> None:
        if reply.number in self._replies:
            self._replies[reply.number] = reply.error or convert(CapturePart, reply.result)
            self._replied.set()
