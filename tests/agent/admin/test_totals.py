"""The crawl's totals against the web's own log."""

from types import SimpleNamespace

import pytest
import trio

from swarm.agent.admin.report import StatusReport
from swarm.agent.admin.totals import total_tally
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.membership import TAKEN_OVER

WEB = "powerlaw,pages=150,hosts=10,skew=0,links=5,size=300"


def simulate(agents=3, **options):
    options = {"delay": 1, "replicas": 1, "mode": "exchange", "seed": 2, **options}
    return Simulation(SyntheticWeb.parse(WEB), agents, **options)


def test_pages_never_fall_or_pass_the_webs_log_through_ten_hand_overs():
    simulation, seen = simulate(latency=0.05, delay=3), []

    def look():
        if agent := simulation.machines[0].agent:
            seen.append((agent.statistics(), len(simulation.checker.fetches)))

    for step in range(400):
        simulation.at(10 + step / 10, look)
    for turn in range(5):
        simulation.at(12 + 6 * turn, simulation.join)
        simulation.at(15 + 6 * turn, simulation.leave, 1 + turn)
    assert simulation.run().statistics.pages == 150
    pages = [totals.pages for totals, _ in seen]
    assert pages == sorted(pages)
    # All five had joined and all five had left while there were still pages to fetch.
    assert any(
        (len(totals.agents), [agent.state for agent in totals.agents].count("left")) == (8, 5)
        for totals, _ in seen
        if totals.pages < 150
    )
    assert all(totals.pages <= served and not totals.repeats for totals, served in seen)


@pytest.mark.parametrize("replicas", [0, 1])
def test_the_lost_captures_of_a_forgotten_agent_are_no_repeats(replicas):
    simulation = simulate(replicas=replicas)
    simulation.at(10, simulation.destroy, 1)
    simulation.at(22, simulation.forget, 1)
    result = simulation.run()
    archived = sum(pages.total() for pages in result.archived)
    assert (result.statistics.pages, result.statistics.repeats) == (150, archived - 150)


def test_a_narrower_scope_fetches_no_page_of_an_agent_that_has_left():
    simulation = simulate()
    simulation.at(8, simulation.leave, 1)
    for number in (0, 2):
        simulation.at(14, simulation.stop, number)
        simulation.at(20, simulation.restart, number)
    simulation.at(19, simulation._options.update, {"exclude": ("matches-nothing",)})
    result = simulation.run()
    assert (result.coverage, result.repeats) == (1, 0)


def test_an_agent_that_has_been_away_takes_the_latest_correction():
    ours = StatusReport(tally={"pages": 1}, at_rest_under=0, correction={"as of": 5})
    theirs = StatusReport(tally={"pages": 9}, at_rest_under=0, correction={"pages": -3, "as of": 8})
    members = ("me", "peer")
    view = SimpleNamespace(members=members, expected=members, accountable=members, version=1)
    shared = SimpleNamespace(me="me", view=view, roster={TAKEN_OVER: {}})
    assert total_tally(shared, {"me": ours, "peer": theirs}).pages == 7


@pytest.mark.parametrize("takeovers", [1, 2])  # Two replicas that are cut apart both take over.
def test_an_agent_that_has_not_heard_of_its_takeover_counts_its_work_once(takeovers):
    # The peer has fetched 9 pages and taken over all 4 of ours, though our last report had 1.
    key = f"takeover {takeovers} of me:"
    correction = {"pages": 3, key: 1, f"{key}pages": 1, "as of": 8}
    ours = StatusReport(tally={"pages": 4}, at_rest_under=0)
    theirs = StatusReport(tally={"pages": 13}, moved={"pages": 4}, correction=correction)
    members = ("me", "peer")
    view = SimpleNamespace(members=members, expected=members, accountable=members, version=1)
    shared = SimpleNamespace(me="me", view=view, roster={TAKEN_OVER: {}})
    assert total_tally(shared, {"me": ours, "peer": theirs}).pages == 13


def test_repeats_are_still_counted_after_a_recrawl_and_a_forget():
    web = SyntheticWeb.parse("powerlaw,pages=60,hosts=10,skew=0,links=5,size=300")
    simulation = Simulation(web, 3, delay=2, replicas=1, mode="exchange", seed=2)

    def lose_a_disk():
        simulation.destroy(2)
        simulation.resume()
        simulation.forget(2)

    def split_the_recrawl():
        simulation.resume(recrawl=True)
        simulation.at(trio.current_time() + 3, simulation.split, [0])
        simulation.at(trio.current_time() + 18, simulation.heal)

    simulation.after_end(split_the_recrawl)
    simulation.after_end(simulation.resume)
    simulation.after_end(lose_a_disk)
    result = simulation.run(seconds=400)
    before, after = (result.summaries[index].statistics.repeats for index in (-3, -1))
    assert after == before > 0


def test_a_capture_that_is_out_of_reach_is_no_repeat_until_it_is_made_again():
    web = SyntheticWeb.parse("powerlaw,pages=40,hosts=2,skew=0,links=5,size=300")
    simulation = Simulation(web, world={"rotate_bytes": 8000}, exclude=("nothing",))
    simulation.after_end(simulation.lose_file, 0)
    # The new filter has the links read again, and holds back the pages of the missing file.
    simulation.after_end(lambda: simulation.resume(exclude=("site",)))
    result = simulation.run(seconds=100)
    assert result.statistics.repeats == 0


def test_an_agent_that_was_cut_off_until_the_end_hands_over_before_it_gives_its_totals():
    simulation = simulate(delay=0.5)
    simulation.at(2, simulation.split, [0])
    simulation.at(35, simulation.heal)
    result = simulation.run(seconds=200)
    assert {each.statistics.pages for each in result.summaries} == {150}


def test_an_agent_that_is_killed_as_the_crawl_ends_gives_the_true_totals_alone():
    simulation = simulate(agents=2, delay=0.2, max_pages=40)

    def kill_once_it_knows():
        agent = simulation.machines[1].agent
        if agent and agent._parts.termination.recorded_end and agent._parts.shared.saved:
            simulation.crash(1)
        else:
            simulation.at(trio.current_time() + 0.001, kill_once_it_knows)

    simulation.at(1, kill_once_it_knows)
    simulation.after_end(simulation.restart_alone, 1)
    last = simulation.run(seconds=100).summaries[-1]
    assert (last.agent, last.statistics.ended, last.statistics.pages) == (1, "limit", 40)


def test_captures_that_an_incomplete_end_did_not_know_of_are_no_repeats():
    web = SyntheticWeb.parse("powerlaw,pages=30,hosts=1,links=5,size=300")
    simulation = Simulation(web, 2, delay=0.3, replicas=1, mode="exchange", seed=2)
    owner = simulation.owner("site0.test")

    def tell_the_owner_of_the_end(replica):
        if simulation.summaries:
            simulation.machines[owner].agent._parts.shared.merge(replica._parts.shared.published)
        else:
            simulation.at(trio.current_time() + 0.1, tell_the_owner_of_the_end, replica)

    # The replica never gets the last captures, and the site's trouble keeps their URLs queued.
    simulation.at(3, lambda: simulation.set(owner, None, cut=True))
    simulation.at(5, simulation.outage, "site0.test", 2000, 429, 1400)
    simulation.at(5, lambda: tell_the_owner_of_the_end(simulation.machines[1 - owner].agent))
    result = simulation.run(seconds=200)
    last = result.summaries[-1]
    assert (last.agent, last.statistics.ended) == (owner, "incomplete")
    assert last.statistics.repeats == result.repeats == 0


def test_urls_that_robots_txt_bars_stay_skipped_when_a_complete_crawl_is_handed_over():
    simulation = simulate(agents=1, delay=0.1)
    for number in range(10):
        simulation.at(0, simulation.set_robots, f"site{number}.test", ["/1"])

    def resume_with_more_agents():
        simulation.resume(stay=True)
        simulation.join(stay=True)
        simulation.at(trio.current_time() + 10, simulation.stop, 0)
        simulation.at(trio.current_time() + 10, simulation.stop, 1)

    simulation.after_end(resume_with_more_agents)
    before, *_, after = (each.statistics for each in simulation.run(seconds=200).summaries)
    assert len(after.agents) == 2
    assert (after.queued, after.skipped) == (0, before.skipped) != (0, {})
