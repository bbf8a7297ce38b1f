"""How soon a replication stream sends a lost piece again."""

import pytest

from swarm.exchange.streams import WINDOW, Flow, ReplicaStream


def flow_of(pieces):
    return Flow(ReplicaStream(1, "replica", written=pieces))


@pytest.mark.parametrize(("pieces", "times"), [(1, [0, 1, 2, 3, 4, 5, 7]), (WINDOW, [0, 1, 3, 7])])
def test_resends_back_off_at_once_only_if_they_may_clog_the_path(pieces, times):
    flow = flow_of(pieces)
    assert [now for now in range(10) if flow.to_send(now)] == times


def test_a_gap_is_filled_again_if_its_piece_is_lost_again():
    flow, sent = flow_of(3), []
    flow.to_send(0)
    for now in (0.1, 0.2, 0.7):
        flow.fill_gap(0, now)
        sent.append(list(flow.to_send(now)))
    assert sent == [[0, 1, 2], [], [0, 1, 2]]
