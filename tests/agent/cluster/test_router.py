"""Running agents are handed messages that decode, but whose contents are wrong or absurd.

A member that tells plausible lies can spoil a crawl, and benches/fuzz_messages.py asks only that
no agent then crashes. These messages are past believing, so the crawl must come out whole.
"""

import pytest

from swarm.agent.model import keys, wire
from swarm.agent.model.records import Record
from swarm.codec import MAX_INTEGER, pack
from swarm.exchange import messages
from swarm.exchange.messages import (
    Batch,
    Command,
    Envelope,
    FileRequest,
    Gossip,
    Hello,
    Idle,
    Lease,
    LeaseWanted,
    Piece,
    Poll,
    Receipt,
    Refusal,
    Replicated,
    Reply,
    Report,
    Revision,
    Safe,
    SeedChunk,
    SeedsWanted,
    SideAnswer,
    SideRequest,
)
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.failure_detector import Beat
from swarm.ring.roster import Entry
from swarm.ring.waves import IdleState
from swarm.web.seeds.lists import Seed

HUGE = MAX_INTEGER - 1
NOBODY = "ffffffff"
NOWHERE = "nowhere.test:1"  # No machine of the simulated network has this address.
URL_KEY = bytes(keys.URL_KEY_BYTES)
RECORD = wire.encode(Record("http://a.test/"))


def roster_of(*entries):
    return Gossip(NOWHERE, 2, -1, entries, {}, {}, {})


# Each of these is counted as malformed.
REFUSED = [
    SideRequest("file:///etc/passwd"),
    SideAnswer("http://a.test/", target="no URL"),
    roster_of(Entry("no such section", "", 1, pack(True))),
    roster_of(Entry("weight", NOBODY, 1, pack(-1.0))),
    roster_of(Entry("member", "not a name", 1, pack((NOWHERE, "")))),
    roster_of(Entry("option", "delay", 99, pack("soon"))),
    roster_of(Entry("paused", "", HUGE, pack(True))),
    Batch(-1, {}, 0.0, ((b"", RECORD),)),
    Batch(-2, {}, 0.0, ((b"\xff" * keys.URL_KEY_BYTES, RECORD),)),
    Batch(-3, {}, 0.0, ((URL_KEY, b"\xc1"),)),
    Batch(-4, {}, 0.0, ((URL_KEY, wire.encode(Record("http://a.test/", size=HUGE))),)),
    Safe(-1, Entry("keepers", NOBODY, 1, pack("none")), {}),
    Piece(HUGE, 0, 0.0, True, b"\xc1"),
    Piece(HUGE, 0, 0.0, True, pack([(b"k" * 600, b"")])),
    SeedChunk(NOBODY, 0, pack([Seed("not a URL", None, False)])),
    SeedChunk("not a name", 0, pack([])),
    LeaseWanted(0.0, (b"short",)),
    LeaseWanted(0.0, (URL_KEY,) * 1000),
    messages.ReadAgain(b"", RECORD),
    messages.ReadAgain(URL_KEY, RECORD),
    messages.RecordWanted(b"short"),
    Lease(0.0, 0),
    Lease(1e308, 1),
]
# Each of these is answered or ignored.
HARMLESS = [
    SideAnswer("what nobody asked for", b"User-agent: *"),
    messages.RecordWanted(URL_KEY),
    messages.RecordFound(b"unasked", "no such progress", b"\xc1"),
    messages.ProgramsAwaited(),
    Hello(""),
    messages.Diverged(messages.Run(HUGE, -1, -1), messages.Run(HUGE, 0, 0), "\0"),
    Hello("[:"),
    Refusal("\0" * 10_000),
    Gossip("", HUGE, -HUGE, (), {NOBODY: Beat(HUGE, -1)}, {}, {NOBODY: Report(ended=True)}),
    Gossip(NOWHERE, 0, 0, (), {}, {NOBODY: Revision(HUGE, HUGE)}, {NOBODY: Report(ring=-1)}),
    Batch(-5, {NOBODY: HUGE}, -1e308, ((URL_KEY, RECORD),)),
    Receipt(HUGE, True),
    Receipt(-HUGE, False),
    Safe(HUGE, Entry("counted", NOBODY, 1, pack(False)), {b"": -HUGE}),
    Piece(HUGE, HUGE, 1e308, False, b""),
    Piece(-HUGE, -1, 0.0, True, b""),
    Replicated(HUGE, None),
    Replicated(1, -HUGE),
    SeedsWanted(NOBODY, 0),
    SeedsWanted("", -1),
    SeedChunk(NOBODY, HUGE, b""),
    Poll(-HUGE),
    Poll(HUGE),
    Idle(HUGE, IdleState(-1, -1, -1, {"pages": HUGE}, {"": -HUGE}, ("gold",), True, True)),
    LeaseWanted(-1e308, ()),
    Lease(-1e308, HUGE),
    Command(NOWHERE, 1, "__init__", {}),
    Command(NOWHERE, 2, "records", {"start": 1.5, "other": None}),
    Reply(HUGE, "an answer to nothing", ((),)),
    FileRequest(NOWHERE, 1, "no such action", None),
    FileRequest(NOWHERE, 2, "read", "not a block"),
    FileRequest(NOWHERE, 3, "files", -HUGE),
]


def test_every_type_of_message_has_an_absurd_example():
    assert {type(message) for message in REFUSED + HARMLESS} == set(messages.TYPES)


@pytest.mark.parametrize("options", [{}, {"key": "ip"}, {"max_pages": 1000}], ids=str)
def test_absurd_messages_from_a_member_do_not_spoil_the_crawl(options):
    web = SyntheticWeb.parse("powerlaw,pages=60,hosts=6,skew=0,links=5,size=300")
    simulation = Simulation(web, 3, delay=0.5, replicas=1, **options)
    refused = []

    def deliver_all():
        for sender, recipient in [(0, 1), (1, 2), (2, 0)]:
            name = simulation.machines[sender].name
            parts = simulation.machines[recipient].agent._parts
            for message in REFUSED + HARMLESS:
                envelope = Envelope(parts.shared.crawl, name, "", message)
                data = messages.encode(envelope)
                assert messages.decode(data) == envelope
                before = parts.crawldb.work.malformed
                parts.router.deliver(data)
                if parts.crawldb.work.malformed > before:
                    refused.append(message)

    times = [1, 2, 3, 4]
    for when in times:
        simulation.at(when, deliver_all)
    result = simulation.run()
    assert refused == REFUSED * 3 * len(times)
    assert result.statistics.ended == "complete"
    assert result.coverage == 1
    assert len(result.fetches) == len(web.reachable)
