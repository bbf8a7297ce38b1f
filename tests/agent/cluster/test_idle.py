from dataclasses import fields

import pytest

from swarm.agent.cluster.idle import (
    PEERS_WORK,
    NotIdle,
    Snapshot,
    waiting_for,
    why_not_at_rest,
    why_not_idle,
)

# Each fact that alone keeps an agent from being idle, and whether its state is at rest even so.
BUSY = {
    "loading": (NotIdle.READING_SEEDS, False),
    "seed_lists_unread": (NotIdle.READING_SEEDS, False),
    "ring_empty": (NotIdle.NO_RING, False),
    "meeting_stranger": (NotIdle.MEETING_STRANGER, False),
    "handing_over": (NotIdle.HANDING_OVER, False),
    "uncommitted": (NotIdle.UNCOMMITTED, False),
    "undelivered": (NotIdle.DELIVERING, False),
    "taking_over": (NotIdle.TAKING_OVER, False),
    "reconciling": (NotIdle.RECONCILING, False),
    "pages_untaken": (NotIdle.FEEDING, False),
    "fetching": (NotIdle.FETCHING, True),
    "has_work": (NotIdle.HAS_WORK, True),
    "tokens_in_transit": (NotIdle.TRANSFERRING_TOKENS, True),
    "replicas_behind": (NotIdle.REPLICATING, True),
}
FLAGS = [each.name for each in fields(Snapshot) if each.default is False]


@pytest.mark.parametrize("flag", FLAGS)
def test_what_keeps_an_agent_from_being_idle(flag):
    reason, at_rest = BUSY.get(flag, (None, True))
    snapshot = Snapshot(**{flag: True})
    assert why_not_idle(snapshot) is reason
    assert (why_not_at_rest(snapshot) is None) == at_rest


@pytest.mark.parametrize("flag", BUSY)
def test_being_unsure_excuses_reconciliation_and_unread_seeds_and_nothing_else(flag):
    reason = why_not_idle(Snapshot(unsure=True, **{flag: True}))
    is_excused = flag in ("reconciling", "loading", "seed_lists_unread")
    assert reason is (None if is_excused else BUSY[flag][0])


# The most pressing first.
WAITS = [
    ({"started": False, "agents_expected": 3, "agents_here": 2}, "3 agents, of which 2 are here"),
    ({"paused": True}, "`swarm pause --off`"),
    ({"disk_full": True}, "room on the disk"),
    ({"consumer_behind": True}, "the program to take the pages that are ready"),
    ({"missing": {"a": "x:1", "b": "y:2"}}, "absent agents: a at x:1, b at y:2. Restart them"),
    ({"loading": True}, "the seeds to be read"),
    ({"absent_readers": ("c",)}, "the rest of agent c's seeds. Restart it"),
    ({"hand_over_seconds": 6}, "a hand-over"),
    ({"has_peers": True}, PEERS_WORK),
]


@pytest.mark.parametrize("first", range(len(WAITS)))
def test_the_status_names_the_most_pressing_wait(first):
    facts = {name: value for each, _ in WAITS[first:] for name, value in each.items()}
    assert waiting_for(Snapshot(**facts)).startswith(WAITS[first][1])


@pytest.mark.parametrize(
    "facts",
    [{}, {"has_peers": True, "fetching": True}, {"handing_over": True, "hand_over_seconds": 4}],
)
def test_an_agent_that_is_alone_or_at_work_waits_for_nothing(facts):
    assert waiting_for(Snapshot(**facts)) == ""
