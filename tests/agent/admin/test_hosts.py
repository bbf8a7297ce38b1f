"""The view by host, checked against the list of URLs."""

from collections import Counter, defaultdict
from contextlib import contextmanager

import pytest

from swarm.agent import open_stopped
from swarm.agent.state import host_index
from swarm.agent.state.store import Store
from swarm.api.client.hosts import all_hosts, one_host, worst_hosts
from swarm.api.urls import outcomes
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.urls import split
from tests.support.crawling import MadeUpWeb, answer, links, no_such_name

HOSTS = [f"h{number}.test" for number in range(50)]


@contextmanager
def stopped(folder):
    with open_stopped([folder]) as (agent,):
        yield [agent.commands.perform]


def by_host(agents):
    return {
        host.host: (host.fetched, host.queued, host.failures, host.skipped)
        for host in all_hosts(agents, "")
    }


def by_url(agents):
    """What `by_host` should give, from the outcome of each URL."""
    found = defaultdict(lambda: defaultdict(Counter))
    for each in outcomes(agents):
        if not each.url.endswith("/sitemap.xml") or each.outcome == "queued":
            found[split(each.url)[1]][each.outcome][each.reason] += 1
    return {
        host: (n["fetched"].total(), n["queued"].total(), dict(n["failed"]), dict(n["skipped"]))
        for host, n in found.items()
    }


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """Fifty hosts with three broken links each. Three fail, and one bars us from most pages."""
    folder = tmp_path_factory.mktemp("crawl")

    def route(url):
        _, host, path = split(url)
        if host == "h7.test":
            return 403
        if host == "h19.test" and path != "/":
            return 503
        if "gone" in path:
            return 404
        return links(*(f"/{n}" for n in range(5)), "/gone1", "/gone2", "/gone3")

    def address(host):
        if host == "h33.test":
            raise no_such_name()
        return f"11.0.0.{HOSTS.index(host) + 1}"

    barring = answer(200, b"User-agent: *\nAllow: /$\nDisallow: /\n")
    home = [links(*(f"/{n}" for n in range(8))), 503]
    routes = {"*": route, "http://h40.test/robots.txt": barring, "http://h19.test/": home}
    crawl = MadeUpWeb(routes, address).crawl(
        folder, *(f"http://{host}/" for host in HOSTS), stop_after=100, delay=0.1
    )
    return crawl


def test_the_hosts_that_fail_come_first_with_their_reasons(troubled):
    with stopped(troubled.folder) as agents:
        away, dns, forbidden, next_worst = worst_hosts(agents, "", 4)
    assert (away.host, away.state, away.away) == ("h19.test", "failing", "HTTP 503")
    assert away.queued >= 8 and away.retry_seconds is not None
    assert (dns.host, dns.state, dns.failures) == ("h33.test", "failing", {"dns": 1})
    assert (forbidden.host, forbidden.failures) == ("h7.test", {"HTTP 403": 1})
    assert (forbidden.state, forbidden.retry_seconds) == ("failing", None)
    assert (next_worst.state, next_worst.failures) == ("some failures", {"HTTP 404": 3})


def test_a_host_that_serves_only_its_home_page_is_failing_without_a_break(tmp_path, monkeypatch):
    web, away = MadeUpWeb({"/": links(*range(4)), "*": 503}), []
    note_state = host_index.HostIndex.note_state

    def watch(index, key, state):
        away.append(host_index.is_away(state))
        note_state(index, key, state)

    monkeypatch.setattr(host_index.HostIndex, "note_state", watch)
    web.crawl(tmp_path, "http://a.test/", stop_after=300)
    assert web.urls.count("http://a.test/") > 1, "no canary was asked for"
    assert away == sorted(away) and away[-1]
    web.routes["*"] = "Back again."
    web.crawl(tmp_path, since=1000, retry_failed=True)
    with stopped(tmp_path) as agents:
        assert one_host(agents, "a.test").state == "ok"


def test_the_hosts_add_up_to_the_crawl(troubled):
    with stopped(troubled.folder) as agents:
        assert by_host(agents) == by_url(agents)
        assert sum(host.pages for host in all_hosts(agents, "")) == troubled.statistics.pages


def test_a_search_finds_part_of_a_name_and_a_host_opens_to_its_urls(troubled, monkeypatch):
    monkeypatch.setattr(host_index, "SEARCH_ROWS", 7)
    with stopped(troubled.folder) as agents:
        found = sorted(host.host for host in worst_hosts(agents, "h4", 50))
        assert found == sorted(host for host in HOSTS if "h4" in host)
        assert worst_hosts(agents, "HTTP 404", 50) == [] and one_host(agents, "no.test") is None
        barred = one_host(agents, "h40.test")
    assert (barred.state, barred.skipped) == ("held back", {"robots.txt": 8})
    assert Counter(each.outcome for each in barred.samples) == {"skipped": 5, "fetched": 1}
    assert all(each.url.startswith("http://h40.test/") for each in barred.samples)


def test_an_index_whose_building_was_killed_is_finished_with_no_url_counted_twice(
    tmp_path, monkeypatch
):
    web = MadeUpWeb({"*": links(*(f"/{n}" for n in range(12)))})
    web.crawl(tmp_path, *(f"http://{host}/" for host in HOSTS), max_pages=50)
    with Store(tmp_path) as store:
        for table in (store.hosts, store.host_ranks, store.host_journal):
            for key, _ in table.scan():
                table.put(key, None)
        store.local.put(b"hosts indexed", None)
        store.commit_now()
        commit = store.commit_now
        monkeypatch.setattr(host_index, "MAX_UNMERGED_HOSTS", 5)
        monkeypatch.setattr(store, "commit_now", lambda: commit() or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            host_index.HostIndex(store).build()
        assert 0 < store.hosts.count() < len(HOSTS)
    with stopped(tmp_path) as agents:
        assert by_host(agents) == by_url(agents) and len(by_host(agents)) == len(HOSTS)


@pytest.mark.parametrize("unmerged", [3, 2000])
def test_the_figures_hold_through_hand_overs_and_a_crash(monkeypatch, unmerged):
    monkeypatch.setattr(host_index, "MAX_UNMERGED_HOSTS", unmerged)
    web = SyntheticWeb.parse("pages=400,hosts=12,skew=0,links=6,size=300,broken=0.1")
    simulation, seen = Simulation(web, 3, delay=1, sitemaps=False), []

    def order(action, **arguments):
        simulation.machines[0].agent.perform(action, arguments)

    def look():
        agents = [machine.agent.perform for machine in simulation.machines if machine.agent]
        seen.append((by_host(agents), by_url(agents)))

    simulation.at(4, simulation.join)
    simulation.at(8, simulation.crash, 1)
    simulation.at(9, simulation.restart, 1)
    simulation.at(12, simulation.leave, 2)
    simulation.at(16, lambda: order("pause", on=True))
    simulation.at(26, look)
    simulation.at(27, lambda: order("pause", on=False))
    simulation.run()
    [(hosts, urls)] = seen
    assert hosts == urls and any(queued and failures for _, queued, failures, _ in hosts.values())


def test_a_host_that_is_away_is_still_failing_after_it_has_moved():
    web = SyntheticWeb.parse("pages=600,hosts=6,skew=0,links=6,size=300")
    simulation, seen = Simulation(web, 3, delay=1, sitemaps=False), []

    def look():
        agents = [machine.agent.perform for machine in simulation.machines if machine.agent]
        seen.append([(h.host, h.away) for h in worst_hosts(agents, "", 6) if h.state == "failing"])

    simulation.at(5, simulation.outage, "site0.test", 80, 503)
    simulation.at(30, simulation.leave, simulation.owner("site0.test"))
    for second in (25, *range(33, 60)):
        simulation.at(second, look)
    assert simulation.run().coverage == 1
    assert seen == 28 * [[("site0.test", "HTTP 503")]]
