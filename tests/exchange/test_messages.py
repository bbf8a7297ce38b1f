"""A message arrives whole or not at all, so its one split is a cut."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benches.fuzz_messages import check, damaged, play
from swarm.agent.model import keys, wire
from swarm.agent.model.records import DomainUsage, Record
from swarm.agent.state.shared import PAUSED, SharedState
from swarm.agent.state.store import Store
from swarm.codec import MAX_INTEGER, ProtocolError, pack
from swarm.exchange import messages
from swarm.ring.roster import Entry
from tests.support.pages import quick

URL = "http://a.test/"
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=7) | st.dictionaries(st.binary(), inner, max_size=2),
    max_leaves=10,
)


@pytest.fixture(scope="module")
def sent():
    """What real agents sent, while they also heard nonsense and outlived it."""
    rounds = [play(seed) for seed in range(3)]
    assert sum(round.damaged.total() for round in rounds) > 300
    return [data for round in rounds for data in round.sent]


def test_real_messages_come_back_the_same_and_no_part_of_one_passes(sent):
    examples = {type(messages.decode(data).message): data for data in sent}
    assert len(examples) > 12
    for data in examples.values():
        assert messages.encode(messages.decode(data)) == data
        assert not any(check(data[:end]) for end in range(len(data)))
        assert not check(data + b"\0")


def test_damaged_messages_raise_only_the_protocols_error(sent):
    random = Random(0)
    assert 200 < sum(check(damaged(data, random)) for data in random.choices(sent, k=2000)) < 1800


@settings(quick, max_examples=60)
@given(st.binary(), st.integers(-1, len(messages.TYPES)), values)
def test_garbage_raises_only_the_protocols_error(garbage, number, fields):
    assert not check(b"\xc1" + garbage)
    check(garbage)
    check(pack((messages.VERSION, "", "", "", number, fields)))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (b"\xff" * keys.URL_KEY_BYTES, Record(URL)),
        (bytes(keys.URL_KEY_BYTES), Record(URL, size=MAX_INTEGER - 1)),
        (bytes(keys.DOMAIN_KEY_BYTES), DomainUsage(pages=MAX_INTEGER - 1)),
    ],
)
def test_a_record_that_would_overflow_is_refused(key, value):
    with pytest.raises(ProtocolError):
        wire.decode(key, pack(value))


def test_a_version_that_we_could_not_count_on_from_is_refused(tmp_path):
    with Store(tmp_path, False) as store, pytest.raises(ProtocolError):
        SharedState(store, "a" * 8, {}).merge(
            (Entry(PAUSED.title, "", MAX_INTEGER - 1, pack(True)),)
        )


def test_riders_share_an_envelope_and_a_broken_one_is_refused():
    riders = messages.Receipt(1, True, 0.5), messages.Poll(2)
    envelope = messages.Envelope("crawl", "a", "b", messages.Batch(3, {}, 0.0, ()), riders)
    assert messages.decode(messages.encode(envelope)) == envelope
    assert messages.pick(messages.encode(envelope), messages.Poll) == [riders[1]]
    poll = messages.TYPES.index(messages.Poll)
    for rider in [(poll,), (-1, (2,)), (poll, ("two",))]:
        with pytest.raises(ProtocolError):
            messages.decode(pack((messages.VERSION, "", "", "", poll, (1,), *rider)))
