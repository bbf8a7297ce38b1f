from contextlib import asynccontextmanager
from random import Random

import pytest
import trio

from swarm.api.client import rpc
from swarm.api.client.rpc import NoAnswer, RpcClient, WrongSecret, send_command
from swarm.errors import UsageError
from swarm.exchange import messages
from swarm.exchange.bus import Lane
from swarm.exchange.messages import Command, Envelope, Reply
from swarm.lab.sim.network import Network


@asynccontextmanager
async def agent(loss=0.0):
    """Gives our bus and the requests heard at agent:1, which echoes each action twice."""
    network, heard = Network(Random(1), loss=loss), []

    async def serve(bus):
        while True:
            request = messages.decode(await bus.receive()).message
            heard.append(request.action)
            if request.action != "ignore":
                error = "refused" if request.action == "refuse" else ""
                envelope = Envelope("", "", "", Reply(request.number, error, request.action))
                for _ in range(2):
                    bus.send(request.address, Lane.CONTROL, messages.encode(envelope))

    async with (
        network.open_bus("client:1") as ours,
        network.open_bus("agent:1") as theirs,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(serve, theirs)
        yield ours, heard
        nursery.cancel_scope.cancel()


async def test_each_request_gets_its_own_reply_despite_losses_and_repeats(autojump_clock):
    async with agent(loss=0.3) as (bus, heard):
        client = RpcClient(bus, "agent:1")
        actions = [f"action {n}" for n in range(20)]
        numbers = [client.send(Command, action, {}) for action in actions]
        assert [await client.result(number) for number in reversed(numbers)] == actions[::-1]
        assert set(heard) == set(actions)


async def test_a_refusal_is_the_callers_error(autojump_clock):
    async with agent() as (bus, _):
        with pytest.raises(UsageError, match="refused"):
            await send_command(bus, "agent:1", "refuse", {})


async def test_an_agent_that_has_never_replied_is_asked_often_and_given_up_soon(autojump_clock):
    async with agent() as (bus, heard):
        start = trio.current_time()
        with pytest.raises(NoAnswer, match="no agent answers at agent:1"):
            await send_command(bus, "agent:1", "ignore", {})
        assert trio.current_time() - start == pytest.approx(rpc.FIRST_REPLY_SECONDS)
        assert len(heard) == 10


async def test_an_agent_that_has_replied_is_waited_for_longer_and_asked_less(autojump_clock):
    async with agent() as (bus, heard):
        client = RpcClient(bus, "agent:1")
        await client.result(client.send(Command, "hello", {}))
        start = trio.current_time()
        with pytest.raises(NoAnswer):
            await client.result(client.send(Command, "ignore", {}))
        assert trio.current_time() - start == pytest.approx(rpc.LATER_REPLY_SECONDS)
        assert heard.count("ignore") == 6


async def test_a_wrong_secret_is_named_without_waiting_for_the_timeout(autojump_clock):
    async with agent() as (bus, _):
        bus.trouble = lambda address: "secret"
        with trio.fail_after(1), pytest.raises(WrongSecret, match="another secret"):
            await send_command(bus, "agent:1", "ignore", {})


async def test_a_roll_call_hears_an_agent_though_the_first_is_silent(autojump_clock):
    async with agent() as (bus, _):
        answers = []

        def on_answer(address):
            answers.append((address, trio.current_time() < 1))

        with trio.move_on_after(5):
            await rpc.call_roll(bus, ["hung:1", "agent:1"], on_answer, hedged=True)
        assert answers == [("agent:1", True)]
