"""Reaches an agent's controls from outside it: over the link, or in a stopped agent's folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from random import getrandbits
from typing import Any

import trio

from swarm.agent.charter import Charter
from swarm.agent.controls import Controls
from swarm.agent.gossip import saved_reports
from swarm.agent.statistics import gather
from swarm.agent.store import Store
from swarm.errors import SwarmError, UsageError
from swarm.exchange import messages
from swarm.exchange.link import Lane, Link
from swarm.exchange.messages import Command, Envelope, Reply
from swarm.ring.codec import ProtocolError

ANSWER_SECONDS = 5.0
_ASK_AGAIN_SECONDS = 0.5


async def ask(link: Link, address: str, action: str, arguments: Mapping[str, Any]) -> Any:
    """Has the agent at `address` perform one of its `Controls`. One call at a time on a link."""
    command = Command(link.address, getrandbits(60), action, dict(arguments))
    data = messages.encode(Envelope("", "", "", command))
    with trio.move_on_after(ANSWER_SECONDS):
        while link.trouble(address) != "secret":
            link.send(address, Lane.CONTROL, data)
            with trio.move_on_after(_ASK_AGAIN_SECONDS):
                while True:
                    try:
                        reply = messages.decode(await link.receive()).message
                    except ProtocolError as error:
                        raise SwarmError(str(error)) from None
                    if isinstance(reply, Reply) and reply.number == command.number:
                        if reply.error:
                            raise UsageError(reply.error)
                        return reply.result
        raise SwarmError(f"the agent at {address} has another secret: use the swarm's own")
    raise SwarmError(f"no agent answers at {address}: check that it is running")


@contextmanager
def open_stopped(folder: Path) -> Iterator[Controls]:
    """The controls of the agent whose folder this is. Its peers hear an order when it resumes."""
    if not (folder / "state").is_dir():
        raise UsageError(f"{folder} holds no crawl")
    with Store(folder) as store:
        charter = Charter(store, store.local.load(b"name", str, ""), {})
        if not charter.crawl:
            raise UsageError(f"{folder} holds no crawl")
        reports = {name: report for name, (_, report) in saved_reports(store).items()}
        ended, absent = store.local.load(b"outcome", tuple[str, tuple[str, ...]], ("stopped", ()))
        yield Controls(store, charter, lambda: gather(charter, reports, absent, ended, {}), tuple)
        if store.pending:
            store.cut()
            store.write()
