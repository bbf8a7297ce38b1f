"""Fuzzes the messages between agents: their decoder, and the agents that act on them.

    python benches/fuzz_messages.py [--seconds 600] [--seed 0]

Each round runs real agents in virtual time, and damages some of what they send each other. A
member that lies can spoil a crawl, so its result is not judged. But no agent may crash or hang,
and each must start again from what it stored. The round's messages then go to the decoder alone,
which must raise nothing but its own error.
"""

import argparse
import faulthandler
import inspect
import logging
import math
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from random import Random

import msgpack
import trio

from swarm.agent.admin.commands import Commands
from swarm.agent.agent import open_agent
from swarm.agent.launch import Launch
from swarm.agent.model.keys import URL_KEY_BYTES
from swarm.agent.world import Web, World
from swarm.codec import MAX_INTEGER, ProtocolError
from swarm.errors import SwarmError
from swarm.exchange import messages
from swarm.exchange.bus import MAX_MESSAGE_BYTES
from swarm.exchange.messages import Command, Gossip, Lease, LeaseWanted, Refusal
from swarm.lab.sim.disk import SimulatedDisk
from swarm.lab.sim.network import Network
from swarm.lab.sim.virtual import run_virtually
from swarm.lab.synthetic.spec import WebSpec
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.seeds.lists import Seed

NAMES = ["aaaaaaaa", "bbbbbbbb", "cccccccc"]
ADDRESSES = [f"{name}.test:1" for name in NAMES]
# In virtual seconds: long enough for the last agent to be missed and taken over.
RUN_SECONDS, SHORT_RUN_SECONDS, RESTART_SECONDS = 14, 3, 2
HANG_SECONDS = 300

EDGES = [0, 1, 2, 255, 256, 2**14, 2**16, 2**20, 2**31, 2**32, 2**40, MAX_INTEGER - 1, 2**63 - 1]
VALUES = {
    int: [*EDGES, *(-edge for edge in EDGES)],
    float: [0.0, -1.0, 5e-324, 1e-9, 1e12, 1e308, -1e308, math.inf, math.nan],
    str: ["", " ", "\0", "é" * 600, "/", "http://", "http://a.test/", "[:", *NAMES, *ADDRESSES],
    bytes: [b"", b"\0", b"\xff" * 8, b"\xff" * 9, b"\xff" * 12, b"\xff" * 22, b"x" * 600, b"\x90"],
    bool: [False, True],
    type(None): [None, (), {}, msgpack.ExtType(1, b"x"), msgpack.Timestamp(1), ((((),),),)],
}
ANYTHING = [value for values in VALUES.values() for value in values]
OPTIONS = [
    {"replicas": 1},
    {"replicas": 2, "key": "ip"},
    {"replicas": 1, "max_pages": 30, "max_bytes": 10**6},
    {"max_depth": 3, "max_pages_per_domain": 5},
    {"mode": "crossover"},
]


def changed(value, random):
    """`value` with one thing wrong, which may lie in a packed value within it."""
    if isinstance(value, dict) and value:
        items, at = list(value.items()), random.randrange(len(value))
        key, item = items[at]
        if random.random() < 0.3:
            items[at : at + 1] = random.choice([[], [(random.choice(VALUES[str]), item)]])
        else:
            items[at] = key, changed(item, random)
        return dict(items)
    if type(value) is tuple and value and random.random() < 0.95:
        # Most of a message's size is in its nested parts, and so is most of what can go wrong.
        weights = [4 if item and isinstance(item, tuple | dict | bytes) else 1 for item in value]
        (at,) = random.choices(range(len(value)), weights)
        items = [changed(value[at], random)] if random.random() < 0.9 else [value[at]] * 2
        return (*value[:at], *items[: random.choice([0, *[2] * 19])], *value[at + 1 :])
    if isinstance(value, bytes) and random.random() < 0.9:
        with suppress(ValueError, TypeError):
            return msgpack.packb(changed(msgpack.unpackb(value, use_list=False), random))
        return scrambled(value, random)
    if type(value) is int and abs(value) < MAX_INTEGER and random.random() < 0.3:
        return value + random.choice([-1, 1, 2, 1000])
    return random.choice(VALUES.get(type(value), ANYTHING) if random.random() < 0.9 else ANYTHING)


def scrambled(data, random):
    at, gone = random.randrange(len(data) + 1), random.choice([0, 1, 1, 1, 8, len(data)])
    token = random.choice([b"", b"\xdd\x7f\xff\xff\xff", b"\x91" * 2000, b"\xc1", b"\xa2\xff\xff"])
    return data[:at] + random.choice([random.randbytes(1), token]) + data[at + gone :]


def damaged(data, random):
    if random.random() < 0.1:
        return scrambled(data, random)
    envelope = msgpack.unpackb(data, use_list=False)
    if random.random() < 0.1:
        return msgpack.packb(changed(envelope, random))
    return msgpack.packb((*envelope[:-1], changed(envelope[-1], random)))


def check(data):
    """Whether `data` was taken for a message."""
    try:
        envelope = messages.decode(data)
    except ProtocolError:
        return False
    again = messages.encode(envelope)
    assert messages.encode(messages.decode(again)) == again, "it changed on its way"
    return True


def rare_message(random):
    """One of those that a short, healthy crawl does not send."""
    actions = [name for name in vars(Commands) if not name.startswith("_") and name != "perform"]
    action = random.choice(actions)
    wanted = list(inspect.signature(getattr(Commands, action)).parameters.values())[1:]
    arguments = {p.name: random.choice(VALUES.get(p.annotation, ANYTHING)) for p in wanted}
    command = Command(ADDRESSES[0], random.getrandbits(32), action, arguments)
    kind = random.choice([LeaseWanted, Lease, Refusal])
    usual = {int: 1, float: 1.0, tuple[bytes, ...]: (random.randbytes(URL_KEY_BYTES),)}
    plain = kind(*(usual.get(field.type) or field.type() for field in fields(kind)))
    return random.choice([command, plain])


class Round:
    def __init__(self, seed, folder):
        self.sent, self.damaged = [], Counter()
        self._random, self._folder = Random(seed), folder
        self._roster = {}
        self._network = Network(Random(seed))
        self._web = SyntheticWeb(WebSpec.parse(f"powerlaw,pages=60,hosts=12,seed={seed % 10}"))
        self._options = {"scope": "all", "delay": 0.3, "expect": 2} | self._random.choice(OPTIONS)
        # Agents that hear too much nonsense never get far, so each round damages a few types.
        self._types = self._random.sample(messages.TYPES, self._random.choice([4, 8, 16]))
        self._share = self._random.choice([0.05, 0.3, 0.7])

    async def run(self):
        for times in ([RUN_SECONDS, RUN_SECONDS, SHORT_RUN_SECONDS], [RESTART_SECONDS] * 3):
            async with trio.open_nursery() as nursery:
                for index, seconds in enumerate(times):
                    nursery.start_soon(self._run_agent, index, seconds)

    async def _run_agent(self, index, seconds):
        launch = Launch(
            folder=self._folder / NAMES[index],
            name=NAMES[index],
            options={"stay": True} | ({} if index else self._options),
            listed=() if index else [Seed(url, None, False) for url in self._web.seeds],
            join=ADDRESSES[:1] if index else (),
            join_seconds=seconds,
        )
        world = World(
            open_bus=lambda: self._open_bus(ADDRESSES[index]),
            web=lambda settings: Web(self._web.transport(NAMES[index]), self._web.resolver),
            disk=SimulatedDisk(),
            clock=lambda: 1.8e9 + trio.current_time(),
            random=Random(self._random.random()),
            machine=NAMES[index],
        )
        with suppress(SwarmError):  # An agent that is refused or forgotten says so and exits.
            async with open_agent(launch, world) as agent:
                await trio.sleep(seconds)
                agent.statistics().as_dict()

    @asynccontextmanager
    async def _open_bus(self, address):
        async with self._network.open_bus(address) as bus:
            send = bus.send

            def send_damaged(target, lane, data):
                for each in self._tampered(data):
                    send(target, lane, each)

            bus.send = send_damaged
            yield bus

    def _tampered(self, data):
        random, envelope = self._random, messages.decode(data)
        sound = [envelope.message]
        if isinstance(envelope.message, Gossip):
            self._roster.update({entry[:2]: entry for entry in envelope.message.roster})
            if self._roster and Gossip in self._types and random.random() < 0.1:
                # Only a later version of an entry is read at all.
                old = random.choice(list(self._roster.values()))
                new = old._replace(version=old.version + 1, value=changed(old.value, random))
                if isinstance(new.value, bytes):
                    sound.append(replace(envelope.message, digest=0, roster=(new,)))
        if random.random() < 0.03:
            sound.append(rare_message(random))
        for message in sound:
            data, kind = messages.encode(envelope._replace(message=message)), type(message)
            self.sent.append(data)
            if kind in self._types and random.random() < self._share:
                for _ in range(1 if kind is Gossip else random.choice([1, 10])):
                    self.damaged[kind.__name__] += 1
                    yield damaged(data, random)[:MAX_MESSAGE_BYTES]
            yield data


def play(seed):
    with tempfile.TemporaryDirectory() as folder:
        round = Round(seed, Path(folder))
        run_virtually(round.run, seed)
    return round


def main():
    options = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    options.add_argument("--seconds", type=float, default=600)
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    logging.disable(logging.WARNING)
    seed, acted_on, decoded = arguments.seed, Counter(), Counter()
    end = time.monotonic() + arguments.seconds
    while time.monotonic() < end:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            round, random = play(seed), Random(seed)
            decoded.update(check(damaged(data, random)) for data in round.sent)
        except BaseException:
            print(f"stopped at --seed {seed}")
            raise
        acted_on += round.damaged
        seed += 1
    print(f"{seed - arguments.seed} rounds in {time.process_time():.0f} CPU seconds")
    print(f"{acted_on.total()} damaged messages to agents: {dict(acted_on.most_common())}")
    print(f"{decoded.total()} to the decoder alone, {decoded[True]} accepted")


if __name__ == "__main__":
    main()
