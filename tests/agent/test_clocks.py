"""The wall clock jumps, and the time limit meets stalls and kills."""

import trio

from swarm.agent.phase import FINISH_SECONDS
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.crawling import MadeUpWeb, links

HOME = "http://a.test/"
DAY = 86_400


def test_revisits_go_on_after_the_clock_was_a_day_ahead_for_five_seconds():
    web = SyntheticWeb.parse("pages=6,hosts=3,size=300")
    simulation = Simulation(web, continuous=True, every=("20s=.",))
    simulation.checker.repeats = True
    simulation.at(30, simulation.jump_clock, 0, DAY)
    simulation.at(35, simulation.jump_clock, 0, -DAY)
    simulation.at(130, simulation.stop, 0)
    requests = simulation.run().requests
    for url in web.reachable:
        assert 4 <= len([each for each in requests if each.url == url and each.start > 35]) <= 5


def test_a_run_with_the_clock_a_day_ahead_does_not_put_off_the_next_runs_revisits(tmp_path):
    web = MadeUpWeb({"/": "text"})
    web.crawl(tmp_path, HOME, continuous=True, every=("20s=.",), since=DAY, stop_after=5)
    web.crawl(tmp_path, since=10, stop_after=70)
    assert web.urls == [HOME] * 4


def test_robots_txt_that_was_read_with_the_clock_a_year_ahead_is_read_again(tmp_path):
    web = MadeUpWeb({"/": links("/a"), "/a": "text"})
    web.crawl(tmp_path, HOME, max_pages=1, since=365 * DAY)
    web.crawl(tmp_path, max_pages=None, since=2 * DAY)
    assert len(web.times("/robots.txt")) == 1


def test_an_order_given_while_the_clock_is_ahead_does_not_overrule_a_later_one():
    simulation = Simulation(SyntheticWeb.parse("pages=6,hosts=3,size=300"), 2, stay=True)
    delays = []

    def order(who, seconds):
        simulation.machines[who].agent.perform("delay", {"host": "a.test", "seconds": seconds})

    simulation.at(60, simulation.split, [0])
    simulation.at(61, simulation.jump_clock, 0, DAY)
    simulation.at(62, order, 0, 1.0)
    simulation.at(66, simulation.jump_clock, 0, -DAY)
    simulation.at(70, order, 1, 2.0)
    simulation.at(71, simulation.heal)
    for who, machine in enumerate(simulation.machines):
        simulation.at(90, lambda m: delays.append(m.agent.statistics().delays), machine)
        simulation.at(91, simulation.stop, who)
    simulation.run()
    assert delays == [{"a.test": 2.0}] * 2


def test_the_time_limit_does_not_wait_for_a_server_that_stalls(tmp_path):
    web = MadeUpWeb({"/": lambda url: trio.sleep_forever()})
    crawl = web.crawl(tmp_path, HOME, max_time=1, delay=0)
    assert (crawl.statistics.ended, crawl.statistics.queued > 0) == ("limit", True)
    assert crawl.seconds < 1 + FINISH_SECONDS + 1


def test_the_time_before_a_kill_counts_towards_the_limit():
    simulation = Simulation(SyntheticWeb.parse("pages=200,hosts=1,size=300"), delay=1, max_time=10)
    simulation.restart_after = 0.1
    for kill in range(1, 6):
        simulation.at(4 * kill, lambda: simulation.machines[0].agent and simulation.crash(0))
    result = simulation.run()
    assert result.statistics.ended == "limit"
    assert result.requests[-1].start < 12
