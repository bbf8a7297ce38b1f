import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.agent.model import keys, wire
from swarm.agent.model.history import History
from swarm.agent.model.records import (
    BARE,
    CAPTURED,
    FAILED,
    GUESSED,
    GUEST,
    NEAR_DUPLICATE,
    PAGE,
    PARKED,
    REQUISITE,
    ROUNDS,
    Makers,
    Meta,
    Record,
    merge,
    requeued,
    rescheduled,
)
from swarm.codec import ProtocolError, pack

URL = "http://a.test/"
METAS = [Meta(URL).packed(), *(Meta(URL, data=b"%d" % at, at=at).packed() for at in (1, 2))]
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
    extra_hops=few,
    round=few,
    state=few,
    attempts=few,
    agent=st.sampled_from(["", "a", "b"]),
    request=st.just(b""),
    rendering=few,
    rendered_text=few,
    meta=st.sampled_from([b"", *METAS]),
    link_depth=st.sampled_from([0, 4, 5]),
    read_at=st.sampled_from([0, 16, 17]),
).map(
    lambda record: record._replace(
        link_depth=record.link_depth if record.role > PAGE else 0,
        read_at=record.read_at if record.state == CAPTURED else 0,
    )
)


@settings(derandomize=True, max_examples=300)
@given(records, records, records)
def test_merging_is_idempotent_commutative_and_associative(a, b, c):
    assert merge(a, a) == a
    assert merge(a, b) == merge(b, a)
    assert merge(merge(a, b), c) == merge(a, merge(b, c))


CAPTURE = {"state": CAPTURED, "agent": "a", "serial": 1, "offset": 9, "size": 50, "page": True}
EARLY, LATE = History(at=999.0).packed(), History(at=1000.5).packed()
FIRST, SECOND = "the first wins whole", "the second wins whole"
MERGES = {
    "the smaller depth, with its whole via": (
        {"depth": 1, "role": REQUISITE, "hops": 3, "source": "near"},
        {"depth": 2, "role": PAGE, "source": "far"},
        {"depth": 1, "role": REQUISITE, "hops": 3, "source": "near", "link_depth": 2},
    ),
    "at one depth, the earlier role": ({"role": PAGE, "hops": 2}, {"role": REQUISITE}, FIRST),
    "then the fewer hops": ({"hops": 1, "scope_extension": "a.test/"}, {"hops": 2}, FIRST),
    "then the wider scope extension": (
        {"scope_extension": "b.test/"},
        {"scope_extension": "a.test/x/"},
        FIRST,
    ),
    "then the lesser spelling": ({"url": URL + "?a"}, {"url": URL + "?b"}, FIRST),
    "most flags need both": (
        {"flags": GUEST | NEAR_DUPLICATE},
        {"flags": GUEST | GUESSED},
        {"flags": GUEST},
    ),
    "a bare seed stays bare": ({"flags": BARE}, {}, FIRST),
    "cash, lane by lane": ({"cash": b"\5\1"}, {"cash": b"\2\7\3"}, {"cash": b"\5\7\3"}),
    "each thing learnt, by itself": (
        {"priority": 3, "modified": 1, "history": LATE, "requeues": 0},
        {"priority": -4, "modified": 2, "history": EARLY, "requeues": 1},
        {"priority": 3, "modified": 2, "history": LATE, "requeues": 1},
    ),
    "more attempts": ({"attempts": 2}, {"attempts": 1}, FIRST),
    "parked over queued": ({"state": PARKED, "reason": "blocked"}, {"attempts": 3}, FIRST),
    "failed over parked": ({"state": FAILED, "reason": "dns"}, {"state": PARKED}, FIRST),
    "captured over failed, with none of its reason": (
        CAPTURE,
        {"state": FAILED, "attempts": 3, "reason": "dns", "detail": "no such name"},
        FIRST,
    ),
    "a later round over a capture": ({"round": 1}, CAPTURE, FIRST),
    "one of two captures, never a mixture": (
        CAPTURE,
        {"state": CAPTURED, "agent": "b", "offset": 2, "size": 7},
        SECOND,
    ),
    "the via of one and the outcome of the other": (
        {"depth": 1, "source": "near"},
        {"depth": 4, "source": "far", **CAPTURE},
        {"depth": 1, "source": "near", "read_at": 16, **CAPTURE},
    ),
    "the nearer reading of one capture": (CAPTURE, {"read_at": 16, **CAPTURE}, FIRST),
}


@pytest.mark.parametrize("case", MERGES)
def test_a_merge_keeps(case):
    first, second, merged = MERGES[case]
    if merged in (FIRST, SECOND):
        merged = first if merged == FIRST else second
    a, b, expected = (Record(URL)._replace(**fields) for fields in (first, second, merged))
    assert merge(a, b) == expected
    assert merge(b, a) == expected


def test_the_first_keeps_its_queue_rank():
    assert merge(Record(URL, queue_rank=7), Record(URL, round=1, queue_rank=8)).queue_rank == 7


def test_of_two_equal_vias_the_first_keeps_its_source():
    assert merge(Record(URL, source="z"), Record(URL, source="a")).source == "z"
    assert merge(Record(URL, source="a"), Record(URL, source="z")).source == "a"


@pytest.mark.parametrize("field", sorted(set(Record._field_defaults) - {"queue_rank"}))
def test_a_merge_forgets_no_field(field):
    value = {int: 1, bool: True, str: "x", bytes: b"x"}[Record.__annotations__[field]]
    value = METAS[0] if field == "meta" else value
    needs = {"link_depth": {"role": REQUISITE}, "read_at": {"state": CAPTURED}}.get(field, {})
    record = Record(URL, **needs)._replace(**{field: value})
    assert merge(record, record) == record
    if field != "source":
        assert merge(record, Record(URL)) == merge(Record(URL), record)


def test_queueing_again_clears_the_outcome_and_keeps_the_rest():
    kept = Record(URL, depth=2, source="s", flags=BARE, cash=b"\1", priority=1, history=LATE)
    done = kept._replace(**CAPTURE, earlier_pages=1, earlier_bytes=10, reason="HTTP 500")
    kept = kept._replace(makers=pack(Makers(1, (("a", 1),))))
    assert requeued(done, ROUNDS) == kept._replace(round=ROUNDS, requeues=1)
    again = kept._replace(round=1, requeues=1)
    assert requeued(done, 1) == again._replace(earlier_pages=1, earlier_bytes=10)
    assert rescheduled(done) == again._replace(earlier_pages=2, earlier_bytes=60)


def test_what_wins():
    captured = Record(URL, depth=5, state=CAPTURED, agent="a")
    nearer = captured._replace(depth=2, read_at=20)
    assert merge(captured, Record(URL, depth=2, state=FAILED)) == nearer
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
