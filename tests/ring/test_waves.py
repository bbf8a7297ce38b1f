import pytest

from swarm.ring.escrow import EscrowBalance
from swarm.ring.waves import IdleState, NextStep, Waves, conclude

IDLE = IdleState(7, 1, 0, {}, {}, (), False, False)


def wave(waves, **states):
    assert waves.ask(("a", "b"), 7, 0.0) == ["a", "b"]
    number = waves.number
    return [waves.answer(name, number, state) for name, state in states.items()][-1]


def test_it_takes_two_waves_that_agree():
    waves, busier = Waves(1), IDLE._replace(activity=1)
    assert wave(waves, a=IDLE, b=IDLE) is None
    assert wave(waves, a=IDLE, b=busier) is None
    assert wave(waves, a=IDLE, b=busier) == {"a": IDLE, "b": busier}


def test_an_answer_to_an_earlier_wave_or_about_another_roster_is_no_answer():
    waves = Waves(1)
    wave(waves, a=IDLE, b=IDLE)
    waves.answer("a", waves.number - 1, IDLE)
    waves.answer("b", waves.number, IDLE._replace(stamp=8))
    assert waves.ask(("a", "b"), 7, 0.0) == ["a", "b"]


@pytest.mark.parametrize(
    ("one", "other", "room", "step"),
    [
        ({}, {}, 0, NextStep.COMPLETE),
        ({"held_back": True}, {}, 0, NextStep.LIMIT),
        ({"held_back": True}, {"deeper": True}, 0, NextStep.DEEPEN),
        ({"wants": ("pages",)}, {"deeper": True}, 0, NextStep.LIMIT),
        ({"wants": ("pages",)}, {}, 3, NextStep.ALLOT),
        ({"wants": ("pages",), "unsure": True}, {}, 3, NextStep.ALLOT),
        ({"wants": ("pages",), "unsure": True}, {}, 0, NextStep.WAIT),
        ({"unsure": True}, {}, 0, NextStep.WAIT),
        ({"wants": ("pages",)}, {"tokens": {"pages": 1}}, 1, NextStep.WAIT),
    ],
)
def test_what_follows_from_quiescence(one, other, room, step):
    assert conclude([IDLE._replace(**one), IDLE._replace(**other)], {"pages": room}) is step


def test_a_transfer_that_is_heard_twice_counts_once():
    giver, taker = EscrowBalance("a/1", 5, 10), EscrowBalance("b/1", 5, 0)
    for _ in range(2):
        giver.trade({"b/1": taker.account(wanting=True)}, busy=True)
    assert not giver.settled({"b/1": taker.account(wanting=True)})
    for _ in range(2):
        taker.trade({"a/1": giver.account(wanting=False)}, busy=True)
    assert (giver.tokens, taker.tokens) == (5, 5)
    assert giver.settled({"b/1": taker.account(wanting=False)})
