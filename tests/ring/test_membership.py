import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.codec import ProtocolError, pack
from swarm.ring.failure_detector import ABSENT_SECONDS, Beat, FailureDetector
from swarm.ring.membership import (
    COUNTED,
    FORGOTTEN,
    LEAVING,
    MEMBERS,
    REPLICAS,
    SECTIONS,
    TAKEN_OVER,
    WEIGHTS,
    Member,
    Replicas,
    View,
    stream_name,
)
from swarm.ring.roster import Entry, Roster

A, B, C = "aaaaaaaa", "bbbbbbbb", "cccccccc"


def three():
    roster = Roster(SECTIONS)
    for name, replica in [(A, B), (B, C), (C, A)]:
        roster.set(MEMBERS, name, Member(f"{name}:1", name))
        roster.set(REPLICAS, name, Replicas({replica: 1}, 1))
        roster.set(COUNTED, name, True)
    return roster


entries = st.builds(
    lambda name, version, weight: Entry("weight", name, version, pack(weight)),
    *(st.sampled_from([A, B]), st.integers(1, 3), st.sampled_from([0.5, 1.0, 2.0])),
)


@settings(derandomize=True, max_examples=60)
@given(st.lists(entries), st.randoms())
def test_rosters_merge_in_any_order(written, random):
    one, other = Roster(SECTIONS), Roster(SECTIONS)
    one.merge(written)
    other.merge(random.sample(written * 2, 2 * len(written)))
    assert (one.digest, one[WEIGHTS]) == (other.digest, other[WEIGHTS])


@pytest.mark.parametrize(
    "entry",
    [Entry("weight", A, 1, pack(1e9)), Entry("member", A, 1, b"\xc1"), Entry("?", A, 1, b"")],
)
def test_an_invalid_entry_is_refused(entry):
    with pytest.raises(ProtocolError):
        Roster(SECTIONS).merge([entry])


def test_an_agent_is_off_the_ring_from_its_takeover_until_it_has_new_replicas():
    roster = three()
    first = View(roster).version
    roster.set(TAKEN_OVER, stream_name(A, 1), True)
    assert list(View(roster).weights) == [B, C]
    roster.set(REPLICAS, A, Replicas({B: 2}, 2))
    assert list(View(roster).weights) == [A, B, C]
    assert View(roster).version != first


def test_taking_over_an_outdated_replica_covers_nothing():
    roster = three()
    roster.set(REPLICAS, A, Replicas({C: 2}, 2))
    roster.set(TAKEN_OVER, stream_name(A, 1), True)
    assert A in View(roster).accountable


def test_a_forgotten_agent_is_lost_only_with_its_replicas():
    roster = three()
    roster.set(FORGOTTEN, A, True)
    assert (A in View(roster).accountable, View(roster).lost) == (True, [])
    roster.set(FORGOTTEN, B, True)
    assert (A in View(roster).accountable, View(roster).lost) == (False, [A])


def test_the_last_agents_cannot_all_leave():
    roster = three()
    for name in (A, B, C):
        roster.set(LEAVING, name, True)
    assert View(roster).weights


def test_an_agent_that_joins_during_a_split_adds_nothing_to_its_side():
    left, right = three(), three()
    left.set(MEMBERS, "dddddddd", Member("d:1", "d"))
    assert View(left).share(frozenset([C])) + View(right).share(frozenset([A, B])) == 1


def live(detector, start, end, hear):
    for tick in range(4 * start, 4 * end):
        detector.beat()
        hear(tick)
        detector.judge([A, B], tick / 4)


def test_silence_makes_a_peer_absent_and_news_brings_it_back():
    detector = FailureDetector(A, 1, 0.0)
    live(detector, 0, int(ABSENT_SECONDS) + 1, lambda tick: None)
    assert detector.absent == {B}
    live(detector, 9, 10, lambda tick: detector.hear({**detector.beats, B: Beat(2, tick)}))
    assert not detector.suspected


def test_our_own_stall_makes_nobody_absent():
    detector = FailureDetector(A, 1, 0.0)
    detector.judge([A, B], 0.0)
    detector.judge([A, B], 60.0)
    assert not detector.suspected


def test_a_peer_that_cannot_hear_us_is_absent():
    detector = FailureDetector(A, 1, 0.0)
    live(detector, 0, 14, lambda tick: detector.hear({A: Beat(1, 0), B: Beat(1, tick)}))
    assert detector.absent == {B}
