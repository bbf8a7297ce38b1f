"""A host's trouble costs no URL: its queue waits, and a crawl that gives up on it says so."""

import errno
from collections import Counter

import httpx
import pytest
import trio

from swarm.agent.frontier import patience, queue
from swarm.lab import Simulation, SyntheticWeb
from swarm.web.http import spool
from tests.support.crawling import MadeUpWeb, answer, links, no_resolver, no_such_name

SEED = "http://a.test/"
PAGES = [f"/{n}" for n in range(8)]
REFUSED = ConnectionRefusedError(errno.ECONNREFUSED, "refused")
NO_CONNECTION = httpx.ConnectTimeout("timed out")
TROUBLES = [REFUSED, httpx.ReadTimeout("slow"), 429, 500, 502, 503, 525, 530]
DAY = 86_400


@pytest.fixture
def impatient(monkeypatch):
    """Virtual time is not free, so most tests wait for a shorter time than a real crawl does."""
    monkeypatch.setattr(patience, "PATIENCE_SECONDS", 150)


def during(start, end, trouble, otherwise=""):
    return lambda url: trouble if start <= trio.current_time() < end else otherwise


def site(*outage, pages=PAGES, robots_too=False):
    """A proxy may serve robots.txt while all else is down."""
    routes = {"/": during(*outage, links(*pages)), "*": during(*outage)}
    return routes | ({"/robots.txt": during(*outage, 404)} if robots_too else {})


async def hang(url):
    await trio.sleep_forever()


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("pages", [PAGES, PAGES[:1]])
def test_a_site_that_is_away_for_five_minutes_loses_nothing(tmp_path, trouble, pages):
    web = MadeUpWeb(site(1.5, 300, trouble, pages=pages))
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    assert (crawl.statistics.pages, crawl.problems) == (1 + len(pages), {})
    assert (crawl.statistics.ended, len(web.hits) < 30) == ("complete", True)


@pytest.mark.parametrize("robots_too", [False, True])
@pytest.mark.parametrize(("trouble", "seconds"), [(429, 60), (503, 300)])
def test_seeds_wait_for_a_site_that_is_busy_from_the_start(tmp_path, trouble, seconds, robots_too):
    web = MadeUpWeb(site(0, seconds, trouble, pages=[], robots_too=robots_too))
    crawl = web.crawl(tmp_path, SEED, SEED + "b", SEED + "c")
    assert (crawl.statistics.pages, crawl.problems) == (3, {})


@pytest.mark.parametrize(("trouble", "robots_too"), [(429, True), (503, False)])
def test_a_site_that_is_only_ever_busy_ends_the_crawl_incomplete(
    tmp_path, monkeypatch, trouble, robots_too
):
    monkeypatch.setattr(patience, "PATIENCE_SECONDS", 600)
    web = MadeUpWeb(site(0, 1000, trouble, robots_too=robots_too))
    status = web.crawl(tmp_path, SEED, sitemaps=False).statistics
    assert (status.ended, status.queued, status.failed) == ("incomplete", 1, 0)
    web.routes = site(0, 0, trouble)
    status = web.crawl(tmp_path, since=1000).statistics
    assert (status.ended, status.pages) == ("complete", 9)


@pytest.mark.parametrize("seconds", [25, 29.5, 100])
def test_a_body_that_our_own_freeze_cuts_short_is_tried_again(tmp_path, seconds):
    async def interrupted():
        yield b"<p>"
        await trio.sleep(1)
        trio.lowlevel.current_clock().jump(seconds)
        await trio.sleep(10)
        yield b"The end."

    first = httpx.Response(200, headers={"Content-Type": "text/html"}, content=interrupted())
    web = MadeUpWeb({"/": [first, "<p>The end."]})
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    assert (crawl.problems, len(crawl.records(SEED)), web.urls) == ({}, 1, [SEED, SEED])


@pytest.mark.parametrize("robots", ["obey", "ignore"])
@pytest.mark.parametrize("robots_too", [False, True])
@pytest.mark.parametrize("trouble", [500, 502, 504, 521])
def test_a_bad_minute_at_the_very_start_loses_nothing(tmp_path, trouble, robots_too, robots):
    web = MadeUpWeb(site(0, 60, trouble, robots_too=robots_too))
    crawl = web.crawl(tmp_path, SEED, robots=robots, contact="me@me.test", sitemaps=False)
    assert (crawl.statistics.pages, crawl.problems) == (9, {})
    assert sum(start < 60 for start in web.times()) <= 8


def test_nor_does_a_first_minute_of_timeouts_behind_a_proxy_that_has_robots_txt(tmp_path):
    crawl = MadeUpWeb(site(0, 60, httpx.ReadTimeout("slow"))).crawl(tmp_path, SEED)
    assert (crawl.statistics.pages, crawl.problems) == (9, {})


def test_a_host_whose_every_url_is_broken_gets_its_minute_once(tmp_path):
    seeds = [f"{SEED}{n}" for n in range(20)]
    web = MadeUpWeb({"*": 500})
    crawl = web.crawl(tmp_path, *seeds, sitemaps=False)
    assert (crawl.statistics.ended, crawl.statistics.failed) == ("complete", 20)
    assert sum(gap > 30 for gap in web.gaps()) <= 2


@pytest.mark.parametrize("trouble", [REFUSED, 429])
def test_the_user_is_told_what_the_crawl_waits_for(tmp_path, trouble, impatient, caplog):
    images = "".join(f"<img src=//cdn.test/{n}>" for n in range(3))
    MadeUpWeb({SEED: images, "*": ["", trouble]}).crawl(tmp_path, SEED)
    [notice] = caplog.messages
    assert ("(cdn.test)" in notice, "swarm block" in notice) == (True, True)


def test_a_retry_after_of_over_ten_minutes_is_sat_out(tmp_path):
    web = MadeUpWeb({"/": links(*PAGES), "*": [answer(429, retry_after="610"), ""]})
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    assert (crawl.statistics.pages, crawl.problems, max(web.gaps())) == (9, {}, 610)


@pytest.mark.parametrize("trouble", [REFUSED, 503])
def test_a_site_that_stays_away_ends_the_crawl_incomplete(tmp_path, trouble, impatient):
    web = MadeUpWeb(site(1.5, 10**6, trouble))
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    status = crawl.statistics
    assert (status.ended, status.queued, status.failed) == ("incomplete", 8, 0)
    [left] = status.unfinished
    assert (left.cause, left.count, left.names) == ("hosts away", 1, ("a.test",))
    assert web.gaps()[2:] == [1, 2, 4, 8, 16, 32, 60]
    assert web.crawl(tmp_path, since=crawl.seconds).statistics.ended == "incomplete"

    web.routes = site(0, 0, trouble)
    status = web.crawl(tmp_path, since=2 * crawl.seconds).statistics
    assert (status.ended, status.pages, status.unfinished) == ("complete", 9, ())
    assert 1 <= web.times()[0] < 2


def test_a_site_is_tried_for_as_long_as_there_is_other_work(tmp_path, impatient):
    routes = site(1.5, 400, REFUSED) | {"http://b.test/": links(*PAGES)}
    routes |= {f"http://b.test{page}": "" for page in PAGES}
    routes["http://b.test/robots.txt"] = "User-agent: *\nCrawl-delay: 50"
    crawl = MadeUpWeb(routes).crawl(tmp_path, SEED, "http://b.test/", sitemaps=False)
    assert (crawl.statistics.ended, crawl.statistics.pages) == ("complete", 18)


@pytest.mark.parametrize("lift", [{"since": DAY + 10}, {"retry_failed": True}, {"recrawl": True}])
def test_a_huge_retry_after_holds_for_a_day_or_until_a_new_round(tmp_path, lift):
    web = MadeUpWeb({"/": links(*PAGES), "*": [answer(503, retry_after="1700000060"), ""]})
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    assert (crawl.statistics.ended, crawl.problems, crawl.seconds < 10) == ("incomplete", {}, True)
    assert (web.crawl(tmp_path, since=60).statistics.ended, web.hits) == ("incomplete", [])
    assert web.crawl(tmp_path, **{"since": 70, **lift}).statistics.pages == 9


def test_a_snoozed_host_can_be_excluded(tmp_path):
    web = MadeUpWeb({"/": links(*PAGES), "*": answer(429, retry_after="7200")})
    web.crawl(tmp_path, SEED, sitemaps=False)
    status = web.crawl(tmp_path, exclude=(r"\d",), since=10).statistics
    assert (status.ended, status.skipped, web.hits) == ("complete", {"out of scope": 8}, [])


def test_a_spent_limit_is_named_although_a_site_is_away(tmp_path):
    routes = {"/": links(*PAGES), "*": "", "http://b.test/": answer(429, retry_after="7200")}
    crawl = MadeUpWeb(routes).crawl(tmp_path, SEED, "http://b.test/", max_pages=5)
    assert (crawl.statistics.ended, crawl.statistics.pages) == ("limit", 5)


@pytest.mark.parametrize("trouble", [500, 502, 503, httpx.ReadTimeout("slow")])
@pytest.mark.parametrize("broken", [PAGES[:1], PAGES[-1:], PAGES])
def test_broken_pages_of_a_healthy_site_fail_in_the_end(tmp_path, trouble, broken):
    web = MadeUpWeb({"/": links(*PAGES), "*": ""} | dict.fromkeys(broken, trouble))
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    assert sorted(crawl.problems) == [SEED + page[1:] for page in broken]
    assert (crawl.statistics.ended, crawl.statistics.pages) == ("complete", 9 - len(broken))
    assert crawl.seconds < 40 * len(broken)


@pytest.mark.parametrize(("trouble", "most_seconds"), [(500, 150), (502, 150)])
def test_so_does_a_broken_seed(tmp_path, trouble, most_seconds):
    crawl = MadeUpWeb({"*": trouble}).crawl(tmp_path, SEED, sitemaps=False)
    assert (crawl.problems, crawl.statistics.ended) == ({SEED: f"HTTP {trouble}"}, "complete")
    assert crawl.seconds < most_seconds


@pytest.mark.parametrize("trouble", [500, 502, 503, httpx.ReadTimeout("slow")])
def test_good_pages_do_not_earn_a_broken_one_new_tries(tmp_path, trouble):
    chain = {f"/{n}": links(f"/{n + 1}") for n in range(40)}
    web = MadeUpWeb({"/": links("/broken", "/0"), "/broken": trouble, "*": ""} | chain)
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    assert (list(crawl.problems), crawl.statistics.pages) == ([SEED + "broken"], 42)
    assert len(web.times("/broken")) <= 6


@pytest.mark.parametrize("period", [5, 8, 20, 50])
def test_a_rate_limiter_that_answers_503_is_not_taken_for_broken_pages(tmp_path, period):
    served_at = [-period]

    def limiter(url):
        if trio.current_time() < served_at[-1] + period:
            return 503
        served_at.append(trio.current_time())
        return links(*PAGES[:3])

    crawl = MadeUpWeb({"*": limiter}).crawl(tmp_path, SEED, sitemaps=False)
    assert (crawl.statistics.pages, crawl.problems) == (4, {})


@pytest.mark.parametrize(("robots", "most_seconds"), [("obey", 10), ("ignore", 70)])
def test_a_host_that_has_never_answered_fails_quickly(tmp_path, robots, most_seconds):
    web = MadeUpWeb({"/robots.txt": REFUSED, "*": REFUSED})
    seeds = [f"{SEED}{n}" for n in range(30)]
    crawl = web.crawl(tmp_path, *seeds, robots=robots, contact="me@me.test", sitemaps=False)
    assert (crawl.statistics.ended, crawl.statistics.failed) == ("complete", 30)
    assert (crawl.seconds < most_seconds, len(web.hits) <= 6) == (True, True)


def test_a_crawl_whose_only_two_sites_stop_answering_ends(tmp_path, impatient):
    web = MadeUpWeb(site(2.5, 10**6, NO_CONNECTION, robots_too=True))
    crawl = web.crawl(tmp_path, SEED, "http://b.test/", stop_after=2000)
    assert (crawl.statistics.ended, crawl.problems) == ("incomplete", {})
    assert crawl.statistics.unfinished[0].names == ("a.test", "b.test")


@pytest.mark.parametrize("error", [no_resolver, no_such_name])
def test_an_outage_of_ours_does_not_fail_the_one_host_that_is_left_to_reach(tmp_path, error):
    def addresses(host):
        if 0.5 <= trio.current_time() < 500:
            raise error()
        return "11.0.0.1"

    web = MadeUpWeb({"/": "<img src=//cdn.test/i>", "*": ""}, addresses)
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    assert (web.urls, crawl.problems) == ([SEED, "http://cdn.test/i"], {})


def test_nor_does_a_cut_line_fail_hosts_whose_names_still_resolve(tmp_path):
    routes = site(1.5, 500, NO_CONNECTION, pages=["/a", "//new.test/x"], robots_too=True)
    routes["http://new.test/robots.txt"] = during(0, 500, NO_CONNECTION, 404)
    crawl = MadeUpWeb(routes).crawl(tmp_path, SEED, scope="all", sitemaps=False)
    assert (crawl.statistics.pages, crawl.problems) == (3, {})


def test_snoozed_hosts_make_room_for_others(tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "MAX_HOSTS", 3)
    web = MadeUpWeb({"*": lambda url: answer(429, retry_after="7200") if "busy" in url else ""})
    seeds = [f"http://{kind}{n}.test/" for kind in ("busy", "good") for n in range(8)]
    status = web.crawl(tmp_path, *seeds, sitemaps=False).statistics
    assert (status.ended, status.pages, status.queued) == ("incomplete", 8, 8)


@pytest.mark.parametrize(("hanging", "options"), [(96, {"concurrency": 32}), (3000, {})])
def test_hosts_that_answer_keep_their_rate_beside_many_that_hang(tmp_path, hanging, options):
    good = [f"http://good{n}.test/" for n in range(4)]
    dead = [f"http://dead{n}.test/" for n in range(hanging)]
    pages = links(*(f"/{n}" for n in range(100)))
    routes = {"/": pages, "*": "", "/robots.txt": lambda url: hang if "dead" in url else 404}
    web = MadeUpWeb(routes)
    web.crawl(tmp_path, *dead, *good, sitemaps=False, stop_after=90, **options)
    for seed in good:
        assert (web.times(seed)[0] < 20, set(web.gaps(seed))) == (True, {1})


@pytest.mark.parametrize("status", [302, 403])
def test_retry_after_on_a_redirect_or_a_403_is_obeyed(tmp_path, status):
    first = answer(status, retry_after="30", location="/b")
    web = MadeUpWeb({"/": [first, ""], "*": ""})
    crawl = web.crawl(tmp_path, SEED, sitemaps=False)
    assert (web.gaps(), crawl.statistics.pages, crawl.problems) == ([1, 30], 1, {})


def test_a_wait_that_was_stored_while_the_clock_was_ahead_keeps_its_length(tmp_path):
    web = MadeUpWeb({"/": [answer(429, retry_after="20"), ""]})
    web.crawl(tmp_path, SEED, sitemaps=False, since=DAY, stop_after=3)
    assert web.crawl(tmp_path, since=5, stop_after=100).statistics.pages == 1
    assert 18 <= web.times()[0] <= 20


def test_a_crawl_delay_that_is_dropped_does_not_come_back(tmp_path):
    web = MadeUpWeb({"/robots.txt": ["User-agent: *\nCrawl-delay: 30", 404], **site(0, 0, 0)})
    web.crawl(tmp_path, SEED, sitemaps=False, stop_after=31)
    web.crawl(tmp_path, since=2 * DAY, stop_after=33)
    web.crawl(tmp_path, since=2 * DAY + 100)
    assert set(web.gaps()) == {1}


def test_a_continuous_crawl_fetches_what_robots_txt_stops_barring(tmp_path):
    web = MadeUpWeb({"/robots.txt": ["User-agent: *\nDisallow: /0", 404], **site(0, 0, 0)})
    options = {"continuous": True, "sitemaps": False, "stop_after": 30}
    assert web.crawl(tmp_path, SEED, **options).problems == {SEED + "0": "robots.txt"}
    assert web.crawl(tmp_path, since=2 * DAY, **options).problems == {}
    assert SEED + "0" in web.urls


def test_a_body_too_large_for_the_disk_lets_the_others_go_on(tmp_path, monkeypatch):
    def no_room(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    big = answer(200, bytes(spool.MAX_MEMORY_BYTES + 1))
    web = MadeUpWeb({"/": "<img src=big>" + links(*PAGES), "/big": big, "*": ""})
    with monkeypatch.context() as patch:
        patch.setattr(spool.Spool, "_spill", no_room)
        status = web.crawl(tmp_path, SEED, stop_after=300).statistics
    assert (status.pages, status.ended) == (9, "incomplete")
    assert [(left.cause, left.count) for left in status.unfinished] == [("no room", 1)]
    assert (web.crawl(tmp_path).statistics.ended, web.urls) == ("complete", [SEED + "big"])


@pytest.mark.parametrize("symptom", ["refuse", 503])
@pytest.mark.parametrize("event", ["join", "leave", "crash"])
def test_a_site_that_is_away_as_it_changes_hands_loses_nothing(event, symptom):
    web = SyntheticWeb.parse("uniform,pages=120,hosts=6,skew=0,links=4,size=200,robots=0")
    simulation = Simulation(web, 2, delay=1, replicas=1)
    for n in range(6):
        simulation.at(5, simulation.outage, f"site{n}.test", 60, symptom)
    victim = [] if event == "join" else [simulation.owner("site0.test")]
    simulation.at(6, getattr(simulation, event), *victim)
    result = simulation.run()
    assert result.coverage == 1
    asked = Counter(each.url for each in result.requests if each.url.endswith("/robots.txt"))
    assert set(asked.values()) == {1}


def test_an_agent_that_joins_serves_the_rest_of_a_back_off():
    web = SyntheticWeb.parse("uniform,pages=60,hosts=6,skew=0,links=4,size=200,robots=0")
    simulation = Simulation(web, 1, delay=1)
    for n in range(6):
        simulation.at(5, simulation.outage, f"site{n}.test", 50, "refuse")
    simulation.at(40, simulation.join)  # The tries come 31 s and 63 s after the first failure.
    result = simulation.run()
    assert [each for each in result.requests if 40 < each.start < 65] == []
    assert {each.agent for each in result.requests} == {0, 1}


@pytest.mark.parametrize(("max_pages", "ended"), [(100, "incomplete"), (40, "limit")])
def test_agents_whose_hosts_are_away_do_not_pass_the_budget_around_for_ever(max_pages, ended):
    web = SyntheticWeb.parse("powerlaw,pages=150,hosts=10,skew=0,links=5,size=300")
    simulation = Simulation(web, agents=2, seed=2, delay=1, max_pages=max_pages, latency=0.1)
    for number in range(10 if ended == "incomplete" else 3):
        simulation.at(4.5, simulation.outage, web.host(number), 40, 503, 1400)
    simulation.at(5.2, simulation.crash, 1)  # It comes back with no tokens.
    simulation.at(8, simulation.restart, 1)
    totals = simulation.run(seconds=60).statistics
    assert totals.ended == ended
    assert (totals.pages == max_pages) == (ended == "limit")
