"""The way in to a swarm's controls: a running agent, or a stopped crawl's folder."""

import logging
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from swarm.agent.admin.client import Silence, answer_address, ask, open_stopped
from swarm.agent.admin.statistics import Statistics
from swarm.api.folder import Folder, InUse, read_marker, running_at
from swarm.api.portal import Portal
from swarm.api.urls import Perform
from swarm.codec import ProtocolError, pack, unpack
from swarm.errors import SwarmError, UsageError
from swarm.exchange.link import Link
from swarm.exchange.secret import VARIABLE, load_secret
from swarm.exchange.zeromq import open_link

log = logging.getLogger(__name__)

# How long a crawl that is starting or sealing may keep us waiting.
BUSY_SECONDS = 15.0
_LOOK_SECONDS = 0.1
_OTHERS_TRIED = 3


class Access(NamedTuple):
    one: Perform
    everyone: Callable[[], list[Perform]]
    stopped: Folder | None = None  # If no agent runs there.
    here: Collection[str] = ()  # The agents in that folder.
    added: Callable[[], Collection[str]] = tuple  # Seeds that wait there for a resume.

    def status(self) -> Statistics:
        now = _statistics(self.one("status", {}))
        if added := len(self.added()):
            ended = "stopped" if now.ended == "complete" else now.ended
            return replace(now, ended=ended, queued=now.queued + added)
        return now


class Door:
    def __init__(
        self,
        folder: Path | None,
        at: str | None,
        secret: str | None,
        secret_file: str | os.PathLike[str] | None,
    ) -> None:
        self.folder, self._at = folder, at
        self._secret, self._secret_file = secret, secret_file

    @contextmanager
    def open(self, others: Sequence[str] = ()) -> Iterator[Access]:
        """`others` come first: the agent that we were told of has fallen silent."""
        with ExitStack() as stack:
            yield self._dial_any(stack, others) if self._at else self._enter_folder(stack)

    def _dial_any(self, stack: ExitStack, others: Sequence[str]) -> Access:
        assert self._at
        for address in [each for each in others if each != self._at][:_OTHERS_TRIED]:
            with suppress(Silence):
                return self._dial(stack, address)
        return self._dial(stack, self._at)

    def _enter_folder(self, stack: ExitStack) -> Access:
        assert self.folder
        give_up_at = time.monotonic() + BUSY_SECONDS
        while time.monotonic() < give_up_at:
            try:
                folder = stack.enter_context(Folder(self.folder, create=False, patience=0))
            except InUse:
                for address in running_at(self.folder)[:1]:
                    try:
                        return self._dial(stack, address)
                    except Silence:
                        continue  # It has ended or died since.
                time.sleep(_LOOK_SECONDS)
            else:
                return _stopped(stack, folder)
        raise SwarmError(f"{self.folder} is in use, and no agent in it answers yet: try again")

    def _dial(self, stack: ExitStack, address: str) -> Access:
        line = stack.enter_context(closing(_Line(self.secret())))
        first = line.ask(address, "status", {})

        def everyone() -> list[Perform]:
            agents = _statistics(first).agents
            for agent in agents:
                if agent.state == "absent":
                    log.warning("Agent %s is absent, so its URLs are left out.", agent.name)
            present = ("running", "leaving", "joining", "stopped")
            addresses = [agent.address for agent in agents if agent.state in present]
            return [partial(line.ask, a) for a in (addresses if addresses[1:] else [address])]

        return Access(partial(line.ask, address), everyone)

    def secret(self) -> str:
        file = self._secret_file
        if self.folder and not (file or os.environ.get(VARIABLE)):
            file = read_marker(self.folder)[0].get("secret_file")
        return self._secret or load_secret(Path(file) if file else None, self.folder, True).text


def _stopped(stack: ExitStack, folder: Folder) -> Access:
    found = stack.enter_context(open_stopped(folder.agents().values()))
    if not found:
        raise UsageError(f"{folder.path} holds no crawl yet: start one with `swarm crawl`")

    def everyone() -> list[Perform]:
        here = {agent.shared.me for agent in found}
        if away := [name for name in found[0].shared.view.accountable if name not in here]:
            log.warning("The URLs of agents in other folders are left out: %s.", ", ".join(away))
        return [agent.commands.perform for agent in found]

    def added() -> Collection[str]:
        seeds = {seed.url: seed for seed in folder.kept_seeds()}
        return [url for url, seed in seeds.items() if all(agent.lacks(seed) for agent in found)]

    return Access(found[0].commands.perform, everyone, folder, [a.shared.me for a in found], added)


def _statistics(result: object) -> Statistics:
    try:
        return unpack(Statistics, pack(result))
    except ProtocolError:
        raise SwarmError("the agent runs another release of Swarm: use the same one") from None


class _Line:
    """Asks agents, from a caller with no event loop."""

    def __init__(self, secret: str) -> None:
        self._secret, self._portal = secret, Portal()
        self._links: dict[str, Link] = {}  # By our own address: an answer is dialled back to it.

    def ask(self, address: str, action: str, arguments: dict[str, Any]) -> Any:
        return self._portal.submit(self._ask, address, action, arguments).result()

    def close(self) -> None:
        self._portal.close()

    async def _ask(self, address: str, action: str, arguments: dict[str, Any]) -> Any:
        ours = await answer_address(address)
        if ours not in self._links:
            self._links[ours] = await self._portal.enter(open_link(ours, None, self._secret))
        return await ask(self._links[ours], address, action, arguments)
