import pytest

from swarm.agent.phase import TRANSITIONS, Lifecycle, Phase, Trigger

READ, HEARD = Trigger.SEEDS_READ, Trigger.ORDERS_HEARD
STOP, SAVED = Trigger.STOP, Trigger.SAVED


def after(*triggers):
    lifecycle = Lifecycle()
    for trigger in triggers:
        lifecycle.advance(trigger)
    return lifecycle


@pytest.mark.parametrize(
    ("triggers", "phase", "facts"),
    [
        ([], Phase.STARTING, {"is_loading"}),
        ([HEARD], Phase.LOADING, {"is_loading", "may_fetch"}),
        ([READ], Phase.LISTENING, set()),
        ([HEARD, READ], Phase.RUNNING, {"may_fetch"}),
        ([READ, HEARD, HEARD], Phase.RUNNING, {"may_fetch"}),
        ([READ, HEARD, STOP, STOP], Phase.STOPPING, {"is_stopped"}),
        ([READ, STOP, HEARD], Phase.STOPPING, {"is_stopped"}),
        ([HEARD, STOP], Phase.ABORTING, {"is_loading", "is_stopped"}),
        ([HEARD, STOP, READ], Phase.STOPPING, {"is_stopped"}),
        ([READ, HEARD, STOP, SAVED, STOP, SAVED], Phase.FINISHED, {"is_stopped"}),
        ([STOP, SAVED, READ, HEARD], Phase.ABORTED, {"is_loading", "is_stopped"}),
    ],
)
def test_the_phase_that_triggers_lead_to(triggers, phase, facts):
    lifecycle = after(*triggers)
    assert lifecycle.phase is phase
    assert {f for f in ("is_loading", "may_fetch", "is_stopped") if getattr(lifecycle, f)} == facts
    assert lifecycle.finished.is_set() == (SAVED in triggers)


@pytest.mark.parametrize("phase", Phase)
def test_an_agent_in_any_phase_can_be_brought_to_its_end(phase):
    for trigger in (STOP, SAVED):
        phase = TRANSITIONS[phase].get(trigger, phase)
    assert phase in (Phase.FINISHED, Phase.ABORTED)


def test_an_agent_cannot_finish_without_stopping():
    with pytest.raises(AssertionError, match="stops before"):
        after(READ, HEARD, SAVED)
