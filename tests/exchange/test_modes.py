from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.exchange.leases import Grants, Leases
from swarm.exchange.modes import Switch


def states(costs, retrieval=1.0):
    """After each cost, half a second apart: x while crossing over."""
    switch, seen = Switch(), ""
    for step, cost in enumerate(costs):
        switch.weigh(cost, retrieval, step / 2)
        seen += "x" if switch.crossing else "."
    return seen


def test_a_switch_needs_a_steady_cost_and_has_hysteresis():
    assert states([11, 11, 9, 11, 11, 11, 3, 3, 3, 1, 1, 1, 9, 9, 9]) == ".....xxxxxx...."


def test_a_quick_web_does_not_make_a_slightly_slow_peer_dear():
    assert "x" not in states([2.9] * 10, retrieval=0.001)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.booleans(), st.floats(0, 2)), max_size=40))
def test_guests_never_hold_more_than_half_of_the_rate(requests):
    grants, guests, now = Grants(), {name: Leases() for name in "abcd"}, 0.0
    for name, starved, pause in requests:
        now += pause
        if among := grants.answer(name, starved, now):
            guests[name].take("owner", now, among, now)
        shares = sum(leases.share("owner", now) for leases in guests.values())
        assert shares <= (0.5 + 1e-9 if grants.any_running(now) else 0)
