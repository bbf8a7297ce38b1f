from itertools import groupby

import pytest
import trio
import trio.testing

from swarm.agent.visit import cohort
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.cohort import Cohort, Lockstep
from tests.support.crawling import MadeUpWeb, links

PAGES = [f"/{n}" for n in range(20)]


@pytest.fixture
def events(monkeypatch):
    """Each request for one of `PAGES`, and each capture with its time."""
    events = []
    keep = Recorder.keep

    def noting_keep(self, draft, depth, is_page, *rest):
        if depth == 1 and is_page:
            events.append(("keep", trio.current_time()))
        return keep(self, draft, depth, is_page, *rest)

    monkeypatch.setattr(Recorder, "keep", noting_keep)
    return events


def web_of(events, seconds):
    async def page(url):
        events.append(("ask", trio.current_time()))
        await trio.sleep(seconds)
        return "A page."

    return MadeUpWeb({"/": links(*PAGES), **dict.fromkeys(PAGES, page)})


def runs(events):
    return [(kind, len(list(run))) for kind, run in groupby(kind for kind, _ in events)]


def test_one_quick_host_is_asked_in_turn_while_its_responses_gather(tmp_path, events):
    web_of(events, 0.001).crawl(tmp_path, "http://a.test/", delay=0)
    assert runs(events) == [("ask", 20), ("keep", 20)]
    asked = [time for _, time in events[:20]]
    assert asked == pytest.approx([asked[0] + n * 0.001 for n in range(20)], abs=1e-6)
    assert events[-1][1] == pytest.approx(asked[-1] + 0.001, abs=1e-6)  # No more could come.


def test_a_response_waits_only_briefly_for_a_slow_one(tmp_path, events):
    web_of(events, 1).crawl(tmp_path, "http://a.test/", delay=0)
    (_, asked), _, (kind, kept) = events[:3]
    assert (kind, kept - asked) == ("keep", pytest.approx(1 + cohort.MAX_WAIT_SECONDS))


@pytest.mark.parametrize("limit", ["max_bytes", "max_bytes_per_domain"])
def test_a_byte_limit_is_charged_before_the_next_request(tmp_path, events, limit):
    web_of(events, 0.001).crawl(tmp_path, "http://a.test/", delay=0, **{limit: 10**6})
    assert runs(events) == [("ask", 1), ("keep", 1)] * 20


@pytest.mark.parametrize(("size", "most"), [(0, cohort.MAX_VISITS), (cohort.MAX_BYTES // 4, 4)])
async def test_a_full_cohort_goes_on_and_so_does_a_cancelled_one(size, most):
    gathering, gone = Cohort(), []

    async def visit():
        await gathering.join(size, due_at=9)
        gone.append(True)

    async with trio.open_nursery() as nursery:
        for _ in range(most + 2):
            nursery.start_soon(visit)
        await trio.testing.wait_all_tasks_blocked()
        assert len(gone) == most
        nursery.cancel_scope.cancel()
        nursery.start_soon(visit)
    assert len(gone) == most + 3


async def test_slow_steps_are_spread_over_passes_of_the_event_loop(mock_clock):
    lockstep, done, seen = Lockstep(), [], set()

    async def visit():
        await lockstep.pause()
        mock_clock.jump(0.6 * cohort.MAX_PASS_SECONDS)
        done.append(True)

    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(visit)
        while len(done) < 20:
            seen.add(len(done))
            await trio.lowlevel.checkpoint()
    assert len(seen) >= 5
