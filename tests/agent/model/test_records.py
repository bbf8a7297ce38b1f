import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.agent.model import keys, wire
from swarm.agent.model.history import History
from swarm.agent.model.records import CAPTURED, FAILED, Record, merge
from swarm.agent.state.migrations import FORMAT
from swarm.agent.state.store import Store
from swarm.codec import ProtocolError, pack
from swarm.errors import SwarmError

URL = "http://a.test/"
few = st.integers(0, 3)
records = st.builds(
    Record,
    url=st.just(URL),
    source=st.just(""),
    queue_rank=st.just(0),
    depth=few,
    role=few,
    hops=few,
    scope_extension=st.sampled_from(["", "a.test/", "b.test/"]),
    flags=st.integers(0, 31),
    cash=st.lists(few, max_size=3).map(bytes),
    priority=st.integers(-2, 2),
    modified=few,
    history=st.sampled_from([b"", pack(History(1.0)), pack(History(2.0, 1, 1, 1.0))]),
    requeues=few,
    round=few,
    state=few,
    attempts=few,
    agent=st.sampled_from(["", "a", "b"]),
)


@settings(derandomize=True, max_examples=300)
@given(records, records, records)
def test_merging_is_idempotent_commutative_and_associative(a, b, c):
    assert merge(a, a) == a
    assert merge(a, b) == merge(b, a)
    assert merge(merge(a, b), c) == merge(a, merge(b, c))


def test_what_wins():
    captured = Record(URL, depth=5, state=CAPTURED, agent="a")
    assert merge(captured, Record(URL, depth=2, state=FAILED)) == captured._replace(depth=2)
    assert merge(captured, Record(URL, depth=5, round=1)) == Record(URL, depth=5, round=1)


@pytest.mark.parametrize(
    "record",
    [
        Record(URL + "\r\nX: y"),
        Record("file:///x"),
        Record(URL, depth=-1),
        Record(URL, state=9),
        Record(URL, cash=b"\xff"),
        Record(URL, history=b"junk"),
        Record(URL, history=pack(History(1.0, 1, 2, 1.0))),
    ],
)
def test_a_peer_cannot_send_an_invalid_record(record):
    with pytest.raises(ProtocolError):
        wire.decode(bytes(keys.URL_KEY_BYTES), pack(record))


def test_state_of_an_unknown_format_is_refused(tmp_path):
    with Store(tmp_path) as store:
        store.local.save(b"format", FORMAT + 1)
        store.cut()
        store.write()
    with pytest.raises(SwarmError, match=f"format {FORMAT + 1}"):
        Store(tmp_path)
