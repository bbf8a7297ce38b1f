"""Answers to batches ride on other batches, by what the simulated network sees of them."""

from collections import Counter

import trio
from pytest import approx

from swarm.exchange import messages
from swarm.exchange.answers import MAX_HOLD_SECONDS
from swarm.exchange.messages import Batch, Receipt, Safe
from swarm.lab import Simulation, SyntheticWeb


def watched(spec, agents, **options):
    """A simulation, and the list that gets the time and the envelope of all that it sends."""
    simulation, sent = Simulation(SyntheticWeb.parse(spec), agents, **options), []
    simulation.network.observers.append(
        lambda *given: sent.append((trio.current_time(), messages.decode(given[-1])))
    )
    return simulation, sent


def answers_in(sent):
    carried = [each for _, envelope in sent for each in (envelope.message, *envelope.riders)]
    return [each for each in carried if isinstance(each, Receipt | Safe)]


def test_most_answers_ride_on_batches_and_no_batch_is_sent_twice():
    spec = "uniform,pages=120,hosts=15,skew=0,starts=8,size=200"
    simulation, sent = watched(spec, 3, delay=0.5, batch_seconds=1.0)
    result = simulation.run()
    assert (result.coverage, result.overlap) == (1, 1)
    envelopes = Counter(type(envelope.message) for _, envelope in sent)
    assert envelopes[Receipt] + envelopes[Safe] < envelopes[Batch] * 0.75
    batches = [(each.sender, each.message) for _, each in sent if isinstance(each.message, Batch)]
    assert all(batch.records for _, batch in batches), "a held answer called for a probe"
    assert len({(sender, batch.number) for sender, batch in batches}) == len(batches)


def test_a_long_interval_holds_no_answer_long_and_looks_like_no_slow_peer():
    spec = "uniform,pages=40,hosts=6,skew=0,starts=3,size=200"
    simulation, sent = watched(spec, 2, delay=1, batch_seconds=8.0)
    result = simulation.run()
    assert max(answer.held for answer in answers_in(sent)) == approx(MAX_HOLD_SECONDS)
    assert not result.switches


def test_an_agent_with_nothing_to_fetch_answers_at_once():
    simulation, sent = watched("chain,pages=12,hosts=12", 2, delay=0, batch_seconds=2.0)
    simulation.run()
    assert any(each.message.may_hold > 1 for _, each in sent if isinstance(each.message, Batch))
    assert max(answer.held for answer in answers_in(sent)) < 1
