"""Orders, and what a status says, in the simulator."""

from functools import partial
from itertools import pairwise

import pytest
import trio

from swarm.agent.launch import Launch
from swarm.agent.state.shared import SharedState
from swarm.errors import UsageError
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.domains import host_of
from swarm.web.seeds.lists import Seed

HOST = "site0.test"


def simulate(spec="pages=120,hosts=4,skew=0,links=8,size=300", **options):
    web = SyntheticWeb.parse(f"{spec},robots=0", log=True)
    simulation = Simulation(web, 3, **{"delay": 1, **options})
    simulation.owning = simulation.owner(HOST)
    simulation.other = (simulation.owning + 1) % 3
    return simulation


def order(simulation, at, who, action, **arguments):
    simulation.at(at, lambda: simulation.machines[who].agent.perform(action, arguments))


def look(simulation, seconds, who):
    seen = []
    simulation.at(seconds, lambda: seen.append(simulation.machines[who].agent.statistics()))
    return seen


def times(simulation, host=""):
    return [visit.start for visit in simulation.web.log if f"//{host}" in visit.url]


def between(found, start, end):
    return [time for time in found if start < time < end]


@pytest.mark.parametrize("broken", [0, 0.5])
def test_a_missing_page_is_an_error_and_a_missing_robots_txt_is_not(broken):
    simulation = simulate(f"pages=24,hosts=4,skew=0,broken={broken}")
    seen = look(simulation, 4.5, 0)
    simulation.run()
    assert seen[0].rates.requests and bool(seen[0].rates.errors) == bool(broken)


def test_a_block_holds_until_it_is_lifted_though_every_agent_restarts():
    simulation = simulate(loss=0.1, replicas=1)
    order(simulation, 6, simulation.other, "block", host="HTTP://Site0.test:80/", on=True)
    for index in range(3):
        simulation.at(12, simulation.crash, index)
        simulation.at(13, simulation.restart, index)
    seen = look(simulation, 22, simulation.other)
    order(simulation, 23, simulation.owning, "block", host=HOST, on=False)
    assert simulation.run().coverage == 1
    assert between(times(simulation, HOST), 0, 6)
    assert not between(times(simulation, HOST), 8, 23)
    assert between(times(simulation), 14, 23)
    assert seen[0].blocked == (HOST,) and seen[0].skipped["blocked"] > 0


def test_an_agent_that_was_away_hears_an_order_before_it_fetches(monkeypatch):
    simulation, merge = simulate(), SharedState.merge

    def lossy(shared, entries):
        """At first it hears that its peers are there, and none of their rosters."""
        if not 13 <= trio.current_time() < 18:
            merge(shared, entries)

    monkeypatch.setattr(SharedState, "merge", lossy)
    simulation.at(9, simulation.crash, simulation.owning)
    order(simulation, 9.5, simulation.other, "pause", on=True)
    simulation.at(13, simulation.restart, simulation.owning)
    seen = look(simulation, 24, simulation.owning)
    order(simulation, 25, simulation.owning, "pause", on=False)
    assert simulation.run().coverage == 1
    assert not between(times(simulation), 13, 25)
    assert between(times(simulation, HOST), 25, 99)
    assert (seen[0].paused, seen[0].waiting) == (True, "`swarm pause --off`")


def test_the_later_of_two_orders_wins_after_a_split():
    simulation = simulate()
    simulation.at(2, simulation.split, [simulation.owning])
    for seconds, delay in enumerate([7.0, 8.0, 9.0], 3):
        order(simulation, seconds, simulation.other, "delay", host=HOST, seconds=delay)
    order(simulation, 6, simulation.owning, "delay", host=HOST, seconds=2.0)
    simulation.at(7, simulation.heal)
    seen = look(simulation, 12, simulation.other)
    simulation.run()
    assert seen[0].delays == {HOST: 2.0}


def test_one_host_gets_its_own_delay_and_keeps_it_over_a_restart():
    simulation = simulate()
    order(simulation, 4, simulation.other, "delay", host=HOST, seconds=5.0)
    simulation.at(13, simulation.crash, simulation.owning)
    simulation.at(13.5, simulation.restart, simulation.owning)
    order(simulation, 30, simulation.other, "delay", host=HOST, seconds=None)
    simulation.run()

    def least_gap(host, start, end):
        return min(b - a for a, b in pairwise(between(times(simulation, host), start, end)))

    assert least_gap(HOST, 4.5, 30) >= 5
    assert 1 <= least_gap(HOST, 36, 99) < 2
    assert 1 <= least_gap("site1.test", 4.5, 30) < 2


def test_a_stop_reaches_all_on_a_lossy_network_and_a_resume_ends_it():
    simulation, states = simulate(loss=0.2, mode="exchange"), []
    order(simulation, 10, 1, "stop")
    simulation.at(24, lambda: states.extend(machine.state for machine in simulation.machines))
    for index in range(3):
        simulation.at(25 + index, simulation.restart, index)
    result = simulation.run()
    assert states == ["stopped"] * 3
    assert (result.coverage, result.overlap) == (1, 1)


def test_a_carried_stop_holds_through_a_crash_but_not_over_a_resume(monkeypatch):
    simulation, given, states = simulate(), [], []

    def carry(**changes):
        simulation.machines[2].agent.perform("heed", given[0]._asdict() | changes)

    def carry_to_another_crawl():
        with pytest.raises(UsageError, match="another crawl"):
            carry(crawl="other")

    def revive():
        with monkeypatch.context() as patch:
            patch.setattr("swarm.lab.sim.runner.Launch", partial(Launch, revived=True))
            simulation.restart(2)

    simulation.at(2, simulation.split, [2])
    simulation.at(3, lambda: given.append(simulation.machines[0].agent.perform("stop", {})))
    simulation.at(14, simulation.heal)
    simulation.at(14, carry_to_another_crawl)
    simulation.at(15, carry)
    simulation.at(15.7, simulation.crash, 2)
    simulation.at(16, revive)
    simulation.at(29, lambda: states.extend(machine.state for machine in simulation.machines))
    for index in range(3):
        simulation.at(30, simulation.restart, index)
    simulation.at(32, carry)
    assert simulation.run().coverage == 1
    assert states == ["stopped"] * 3 and not between(times(simulation), 15.5, 30)


def test_seeds_that_are_added_at_one_agent_are_crawled_by_all():
    simulation = simulate(scope="site")
    seeds, simulation.web.seeds = simulation.web.seeds, simulation.web.seeds[:1]
    order(simulation, 3, 2, "add", seeds=tuple(Seed(url, None, False) for url in seeds))
    assert set(seeds) <= simulation.run().fetched


def test_a_status_gives_the_webs_own_rate_and_leaves_a_dead_agent_out():
    simulation = simulate("pages=240,hosts=6,skew=0,links=8,size=300")
    early = [look(simulation, tenths / 10, simulation.other) for tenths in range(5, 40, 2)]
    before = look(simulation, 20, simulation.other)
    simulation.at(20, simulation.crash, simulation.owning)
    after = look(simulation, 32, simulation.other)
    simulation.at(33, simulation.restart, simulation.owning)
    simulation.run()
    for (now,), at in ((before, 20), (after, 32)):
        # An agent's figures are up to three seconds old.
        served = [len(between(times(simulation), end - 10, end)) / 10 for end in (at - 3, at)]
        assert 0.9 * min(served) <= now.rates.requests <= 1.1 * max(served)
    (now,), (later,), dead = before, after, simulation.machines[simulation.owning].name
    assert {agent.name for agent in later.agents if agent.state == "absent"} == {dead}
    assert dead in later.waiting and now.waiting == ""
    assert not any("hand-over" in a.waiting for (each,) in early for a in each.agents)
    assert [pair.mode for pair in now.pairs] == ["exchange"] * 6
    assert 0 < 0.9 * now.sent < sum(pair.links for pair in now.pairs) <= now.sent
    for host in now.busiest:
        asked = len(between(times(simulation, host.host), 0, 20))
        assert asked - 4 <= host.requests <= asked


@pytest.mark.parametrize(
    ("typed", "host"),
    [(" Example.ORG. ", "example.org"), ("*.bücher.de", "xn--bcher-kva.de"), ("[::1]:80", "[::1]")],
)
def test_a_host_may_be_typed_in_many_ways(typed, host):
    assert host_of(typed) == host


@pytest.mark.parametrize("typed", ["", "a b", "a.org/news", "ftp://a.org", "a.org,b.org", "a*.org"])
def test_what_is_not_one_host_is_refused(typed):
    with pytest.raises(UsageError):
        host_of(typed)


def test_an_exclusion_holds_for_every_agent_until_it_is_lifted():
    simulation = simulate()
    order(simulation, 5, simulation.other, "exclude", pattern=r"//site0\.", on=True)
    order(simulation, 6, simulation.other, "exclude", pattern="matches-nothing", on=True)
    simulation.at(9, simulation.crash, simulation.owning)
    simulation.at(10, simulation.restart, simulation.owning)
    seen = look(simulation, 18, simulation.owning)
    order(simulation, 19, simulation.owning, "exclude", pattern=r"//site0\.", on=False)
    assert simulation.run().coverage == 1
    assert between(times(simulation, HOST), 0, 5) and between(times(simulation), 11, 19)
    assert not between(times(simulation, HOST), 6.5, 19)
    assert seen[0].excluded == (r"//site0\.", "matches-nothing")


def test_a_pattern_that_is_wrong_or_not_excluded_is_refused():
    simulation, refusals = simulate("pages=12,hosts=2"), []

    def exclude(pattern, on):
        with pytest.raises(UsageError) as refusal:
            simulation.machines[0].agent.perform("exclude", {"pattern": pattern, "on": on})
        refusals.append(str(refusal.value))

    for arguments in [("(", True), ("", True), ("x" * 200_000, True), ("x", False)]:
        simulation.at(2, exclude, *arguments)
    assert simulation.run().coverage == 1
    for words in ["no regular expression", "every URL", "which is the most", "is not excluded"]:
        assert any(words in refusal for refusal in refusals)


@pytest.mark.parametrize(("max_time", "nearest"), [(12, "seconds"), (900, "pages")])
def test_progress_is_towards_the_limit_that_comes_first(max_time, nearest):
    simulation = simulate(max_pages=90, max_time=max_time, max_bytes=10**9)
    seen = look(simulation, 10, 0)
    simulation.run()
    [status] = seen
    assert (status.progress.limit, status.progress.used) == (nearest, getattr(status, nearest))
    last_request = max(times(simulation))
    assert 10 + status.progress.seconds_left == pytest.approx(last_request, rel=0.35)


def test_a_guessed_sitemap_that_is_missing_is_no_error():
    simulation = simulate("pages=24,hosts=4,skew=0,broken=0", sitemaps=True)
    seen = look(simulation, 6.5, 0)
    simulation.run()
    guesses = [visit for visit in simulation.web.log if visit.url.endswith("/sitemap.xml")]
    assert any(visit.status == 404 and visit.start < 4 for visit in guesses)
    assert seen[0].rates.requests and not seen[0].rates.errors
