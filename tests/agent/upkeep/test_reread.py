"""A URL that is found again by a shorter way, or as a link, after it has been fetched."""

import math
from collections import Counter

import pytest

import swarm
from swarm.agent.model import keys, stored
from swarm.agent.model.history import history_in
from swarm.agent.model.records import Record
from swarm.agent.state.store import Store
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.crawling import MadeUpWeb, answer, links, moved

CHAIN = {f"/{n}": links(f"/{n + 1}") for n in range(9)}
PDF = {"/doc": lambda url: answer(200, b"%PDF-1.4", content_type="application/pdf")}
EMBEDDED_THEN_LINKED = {"/": '<object data="/doc"></object>' + links("/a"), "/a": links("/doc")}


def paths(web):
    return [url.removeprefix("http://a.test") for url in web.urls]


def test_a_seed_that_was_fetched_at_the_depth_limit_leads_as_far_as_any_seed(tmp_path):
    web = MadeUpWeb(CHAIN)
    web.crawl(tmp_path, "http://a.test/0", max_depth=2)
    assert web.crawl(tmp_path, "http://a.test/2").statistics.pages == 5
    assert paths(web) == ["/3", "/4"]


def test_a_redirect_that_comes_nearer_brings_its_target_nearer(tmp_path):
    web = MadeUpWeb(CHAIN | {"/1": links("/old"), "/old": lambda url: moved("/2")})
    web.crawl(tmp_path, "http://a.test/0", max_depth=2)
    web.crawl(tmp_path, "http://a.test/old")
    assert paths(web) == ["/3", "/4"]


def test_a_page_that_comes_nearer_is_read_again_by_the_agent_that_fetched_it():
    def crawl(seeds_at):
        web = SyntheticWeb.parse("powerlaw,pages=200,hosts=20,skew=0,links=2,size=200")
        simulation = Simulation(web, 2, max_depth=2, stay=True, seed=1)
        if added:
            simulation.at(seeds_at, simulation.add, *added)
        simulation.at(10, simulation.join)
        simulation.at(30, lambda: simulation.machines[0].agent.perform("stop", {}))
        return simulation.run()

    added = []
    added = sorted(crawl(0).fetched)
    late, early = crawl(20), crawl(0.01)
    assert late.fetched == early.fetched
    assert late.repeats == 0


def test_a_requisite_that_a_deeper_page_links_to_is_a_page(tmp_path):
    web = MadeUpWeb(EMBEDDED_THEN_LINKED | PDF)
    assert web.crawl(tmp_path, "http://a.test/").statistics.pages == 3
    assert Counter(paths(web))["/doc"] == 1
    assert web.crawl(tmp_path, recrawl=True).statistics.pages == 3


def test_a_program_gets_a_linked_requisite_once(tmp_path):
    web = MadeUpWeb(EMBEDDED_THEN_LINKED | PDF)
    options = {"delay": 0, "transport": web, "sitemaps": False}
    with swarm.crawl("http://a.test/", out=tmp_path, **options) as pages:
        got = [(page.url, page.content[:4]) for page in pages]
    assert len(got) == 3
    assert ("http://a.test/doc", b"%PDF") in got


@pytest.mark.parametrize("limit", [{"max_depth": 1}, {"max_pages": 2}, {"max_pages_per_domain": 2}])
def test_a_linked_requisite_is_no_page_beyond_a_limit(tmp_path, limit):
    web = MadeUpWeb(EMBEDDED_THEN_LINKED | PDF)
    assert web.crawl(tmp_path, "http://a.test/", **limit).statistics.pages == 2
    assert "/doc" in paths(web)
    assert web.crawl(tmp_path, **dict.fromkeys(limit, 3)).statistics.pages == 3
    assert not web.urls


def test_a_recrawl_keeps_no_second_copy_of_its_records(tmp_path):
    web = MadeUpWeb(CHAIN)
    web.crawl(tmp_path, "http://a.test/0")
    web.crawl(tmp_path, recrawl=True)
    with Store(tmp_path) as store:
        assert store.captures.count() == 0


def test_a_scope_that_widens_during_a_recrawl_finds_the_links_of_unchanged_pages(tmp_path):
    web = MadeUpWeb(CHAIN | {"/8": links("/leaf"), "/leaf": "The end."})
    web.crawl(tmp_path, "http://a.test/0", exclude=("leaf",))
    web.crawl(tmp_path, recrawl=True, stop_after=2)
    assert web.crawl(tmp_path, "http://a.test/0", exclude=()).statistics.pages == 10


def test_forgetting_an_agent_with_no_replica_loses_no_page_within_the_depth_limit():
    def crawl(forgets):
        web = SyntheticWeb.parse("powerlaw,pages=150,hosts=12,skew=0,links=3,size=200")
        simulation = Simulation(web, 3, max_depth=4, delay=1, replicas=0, seed=1)
        if forgets:
            simulation.at(9, simulation.destroy, 1)
            simulation.at(25, simulation.forget, 1)
        return simulation.run()

    whole, mended = crawl(False), crawl(True)
    assert [fetch for fetch in mended.fetches if fetch.time > 25]
    assert mended.fetched == whole.fetched
    assert mended.statistics.pages == whole.statistics.pages < 150


@pytest.mark.parametrize("link_is_on", ["/", "/a", "/c"])
@pytest.mark.parametrize(("target", "pages"), [("/doc", 5), ("//cdn.test/doc", 4)])
def test_a_linked_requisite_that_redirects_makes_its_target_a_page(
    tmp_path, link_is_on, target, pages
):
    routes = {"/": "<object data=/old></object>" + links("/a"), "/a": links("/b"), "/c": ""}
    routes |= {"/b": links("/c"), "/old": moved("/older"), "/older": moved(target)}
    routes[link_is_on] += links("/old")
    web = MadeUpWeb(routes | PDF)
    assert web.crawl(tmp_path, "http://a.test/").statistics.pages == pages
    assert set(Counter(web.urls).values()) == {1}


def test_an_agent_that_was_taken_over_and_is_back_reads_its_own_captures():
    web = SyntheticWeb.parse("powerlaw,pages=60,hosts=6,skew=0,links=3,size=300")
    simulation = Simulation(web, 2, max_depth=2, replicas=1, latency=0.2, stay=True, seed=1)

    def bring_its_pages_nearer():
        simulation.add(*(fetch.url for fetch in simulation.checker.fetches if fetch.agent == 1))

    simulation.at(15, simulation.stop, 1)
    simulation.at(30, simulation.resume)
    # It has no partitions again until its replica is whole, which this puts off.
    simulation.at(30, lambda: simulation.set(1, 0, bandwidth=0))
    simulation.at(33, bring_its_pages_nearer)
    simulation.at(36, lambda: simulation.set(1, 0, bandwidth=math.inf))
    simulation.at(45, lambda: simulation.machines[0].agent.perform("stop", {}))
    assert simulation.run(seconds=100).repeats == 0


@pytest.mark.parametrize("is_beside", [True, False])
def test_the_pages_of_an_agent_that_has_left_are_fetched_again_only_if_out_of_reach(is_beside):
    web = SyntheticWeb.parse("powerlaw,pages=60,hosts=6,skew=0,links=3,size=300")
    simulation = Simulation(web, 2, max_depth=2, delay=1, seed=1)
    simulation.checker.repeats = not is_beside

    def bring_its_pages_nearer():
        gone = simulation.machines[1]
        if not is_beside:
            gone.folder = gone.folder.rename(gone.folder.with_name("far") / "away")
        simulation.resume(added=[each.url for each in simulation.checker.fetches if each.agent])

    simulation.at(0, lambda: simulation.machines[1].folder.with_name("far").mkdir())
    simulation.at(5, simulation.leave, 1)
    simulation.after_end(bring_its_pages_nearer)
    result = simulation.run(seconds=100)
    assert result.statistics.repeats == result.repeats
    assert (result.repeats == 0) == is_beside


def test_a_page_is_not_fetched_again_for_want_of_a_second_copy_of_it(tmp_path):
    web = MadeUpWeb({"/": links("/a"), "/a": ""})
    web.crawl(tmp_path, "http://a.test/", exclude=("/a$",))
    with Store(tmp_path) as store:  # A merge leaves this, once two agents have captured a page.
        for key, data in list(store.records.scan()):
            record = stored.decode(Record, data) if keys.is_url_key(key) else None
            if record and record.page:
                history = history_in(record.history)._replace(agent="0" * 8).packed()
                store.records.put(key, stored.encode(record._replace(history=history)))
        store.commit_now()
    web.crawl(tmp_path, "http://a.test/", exclude=())
    assert paths(web) == ["/a"]
