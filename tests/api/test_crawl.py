"""`swarm.crawl`, in a plain script, under trio and under asyncio."""

import asyncio
import gzip
import logging
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path

import httpx
import pytest
import trio

import swarm
from swarm.agent.output import feed
from swarm.api.runner import inbox
from swarm.exchange import endpoints
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.commands import SECRET, archived, fetched, free_address, serve, until

SPEC = "pages=60,hosts=6,latency=0"
ALL = Counter(SyntheticWeb.parse(SPEC).reachable)
HOME = """<meta charset=windows-1252><title>Café</title><p>Hello <b>there</b><script>x</script>
<a href=a>a</a> <a href=gone>g</a> <a href=moved>m</a> <img src=i.png>""".encode("cp1252")


def site(request):
    html = {"content-type": "text/html"}
    match request.url.path:
        case "/":
            stream = httpx.ByteStream(gzip.compress(HOME))
            return httpx.Response(200, headers=html | {"content-encoding": "gzip"}, stream=stream)
        case "/a" | "/b" | "/c":
            return httpx.Response(200, headers=html, content=b"<p>" + b"word " * 200_000)
        case "/moved":
            return httpx.Response(301, headers={"location": "/a"})
    return httpx.Response(404)


def crawl_site(**keywords):
    transport = httpx.MockTransport(site)
    # The home page has a script, and a page that is rendered may come after those that it links.
    options = {"delay": 0, "sitemaps": False, "render": "never"} | keywords
    return swarm.crawl("http://a.test/", transport=transport, **options)


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    handler, handlers = signal.getsignal(signal.SIGTERM), logging.getLogger("swarm").handlers[:]
    yield
    assert not list(scratch.iterdir())
    assert not [thread for thread in threading.enumerate() if thread.name == "swarm"]
    assert signal.getsignal(signal.SIGTERM) is handler
    assert logging.getLogger("swarm").handlers == handlers


def test_pages_and_failures_outlast_the_crawl():
    with crawl_site() as pages:
        home, other = pages
        failures = pages.failures()
    assert (home.url, home.status, home.depth, other.depth) == ("http://a.test/", 200, 0, 1)
    assert (home.media_type, home.headers["Content-Encoding"]) == ("text/html", "gzip")
    assert (home.content, home.text) == (HOME, HOME.decode("cp1252"))
    assert home.plain_text.startswith("Café\nHello there")
    assert home.css("title::text").get() == "Café"
    assert home.links[0] == swarm.Link("http://a.test/a", home.url, "page", 1)
    assert home.links[-1] == swarm.Link("http://a.test/i.png", home.url, "requisite", 0)
    assert sum(map(len, other.chunks())) == 1_000_003
    assert [(each.url, each.reason) for each in failures] == [("http://a.test/gone", "HTTP 404")]
    assert pages.failures() == failures
    assert (pages.statistics().pages, pages.statistics().ended) == (2, "complete")
    with pytest.raises(swarm.UsageError, match="closed"):
        next(pages)


def test_every_response_that_follow_lets_through(tmp_path):
    keywords = {"responses": "all", "follow": lambda link: not link.url.endswith("/gone")}
    with crawl_site(out=tmp_path, **keywords) as pages:
        seen = {page.url.removeprefix("http://a.test/"): page.status for page in pages}
    assert seen == {"": 200, "a": 200, "moved": 301, "i.png": 404, "robots.txt": 404}
    assert [each.url for each in pages.failures()] == ["http://a.test/i.png"]


def test_seeds_may_be_added_however_far_the_crawl_has_run_ahead(tmp_path):
    with crawl_site(out=tmp_path) as pages:
        seen = [next(pages).url]
        until(lambda: "the program" in pages.statistics().waiting)
        pages.add("http://a.test/b")
        seen += [page.url for page in pages]
        pages.add(["http://a.test/c", "http://a.test/b"])
    with crawl_site(out=tmp_path) as pages:
        seen += [page.url for page in pages]
    assert seen == [f"http://a.test/{name}" for name in ("", "a", "b", "c")]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ExceptionGroup("mine", [KeyError()])])
def test_an_error_comes_out_as_itself_and_its_page_comes_again(tmp_path, error):
    handled = []
    with pytest.raises(BaseException) as caught:  # noqa: SIM117
        with swarm.crawl(synthetic=SPEC, out=tmp_path) as pages:
            for page in pages:
                if len(handled) == 10:
                    raise error
                handled.append(page.url)
    assert caught.value is error
    assert not list(tmp_path.rglob("*.open"))
    with swarm.crawl(out=tmp_path) as pages:
        batches = list(pages.batches(7))
    assert Counter(handled + [page.url for batch in batches for page in batch]) == ALL
    assert set(map(len, batches[:-1])) == {7}


def test_an_error_in_follow_is_the_callers_own():
    with pytest.raises(ZeroDivisionError), crawl_site(follow=lambda link: 1 / 0) as pages:
        list(pages)


def test_a_slow_consumer_holds_the_fetching_back_and_a_large_batch_does_not(monkeypatch):
    monkeypatch.setattr(feed, "MAX_LAG", 5)
    monkeypatch.setattr(inbox, "READ_AHEAD", 2)
    with swarm.crawl(synthetic=SPEC, concurrency=2) as pages:
        until(lambda: "the program" in pages.statistics().waiting)
        assert pages.statistics().pages < 15
        assert [len(batch) for batch in pages.batches(1000)] == [len(ALL)]


def test_several_processes_yield_into_one_handle():
    with swarm.crawl(synthetic=SPEC + ",broken=0.1", agents=2, follow=lambda link: True) as pages:
        seen = Counter(page.url for page in pages)
        assert len(pages.failures()) == pages.statistics().failed > 0
    assert seen == Counter(SyntheticWeb.parse(SPEC + ",broken=0.1").reachable)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"agents": 2, "follow": threading.Lock().acquire}, "follow= cannot cross"),
        ({"max_page": 1}, "try 'max_pages'"),
        ({"responses": "some"}, "'pages' or 'all'"),
        ({"transport": httpx.MockTransport(site)}, "its own transport"),
        ({"seeds": Path("none.txt")}, "cannot read the seeds"),
        ({"seeds": [1]}, "a seed is a URL"),
        ({"secret": "short"}, "too short"),
    ],
)
def test_a_mistake_is_refused_at_the_start(keywords, message):
    with pytest.raises(swarm.UsageError, match=message), swarm.crawl(synthetic=SPEC, **keywords):
        pytest.fail("it started")


async def collect(**keywords):
    async with swarm.crawl(**keywords) as pages:
        return [page.url async for batch in pages.batches(4) for page in batch]


def test_asyncio_runs_two_at_once_and_a_plain_block_as_in_a_notebook():
    async def main():
        results = await asyncio.gather(collect(synthetic=SPEC), collect(synthetic=SPEC))
        with swarm.crawl(synthetic=SPEC) as pages:
            return [*results, [page.url for page in pages]]

    assert list(map(Counter, asyncio.run(main()))) == [ALL] * 3


def test_asyncio_cancellation_saves_and_seals(tmp_path):
    async def main():
        async with asyncio.timeout(None) as timeout, crawl_site(out=tmp_path, stay=True) as pages:
            await pages.add("http://a.test/b")
            async for page in pages:
                if page.url.endswith("/b"):
                    timeout.reschedule(0)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert archived(tmp_path)["http://a.test/b"] == 1
    assert not list(tmp_path.rglob("*.open"))


async def test_trio_runs_it_in_its_own_loop_and_cancellation_loses_no_page(tmp_path):
    threads, handled = set(), []
    keywords = {"synthetic": SPEC, "out": tmp_path}
    with trio.CancelScope() as scope:
        follow = lambda link: not threads.add(threading.current_thread())  # noqa: E731
        async with swarm.crawl(follow=follow, **keywords) as pages:
            async for page in pages:
                handled.append(page.url)
                if len(handled) == 20:
                    scope.cancel()
    assert threads == {threading.current_thread()}
    assert not list(tmp_path.rglob("*.open"))
    assert Counter(handled[:-1] + await collect(**keywords)) == ALL


async def test_the_same_call_forms_one_swarm_by_ip_though_resolvers_differ(monkeypatch):
    port, hosts, yielded = free_address().rpartition(":")[2], ["127.0.0.1", "127.0.0.2"], []

    async def look_up(name):
        return {"swarm.test": hosts}[name]

    async def member(number, served):
        yielded.append(
            await collect(
                seeds=served.seeds,
                scope="all",
                allow_private="127.0.0.0/8",
                sitemaps=False,
                delay=0,
                listen=f"{hosts[number]}:{port}",
                join=f"swarm.test:{port}",
                expect=2,
                key="ip",
                resolver=served.resolver(number),
                secret=SECRET,
            )
        )

    monkeypatch.setattr(endpoints, "look_up", look_up)
    with serve("pages=200,hosts=100", names=True) as served:
        async with trio.open_nursery() as nursery:
            for number in range(2):
                nursery.start_soon(member, number, served)
    assert all(yielded)
    assert Counter(yielded[0] + yielded[1]) == fetched(served) == Counter(served.reachable)


def test_the_examples_run(tmp_path):
    examples = Path(__file__).parents[2] / "examples"
    with serve("chain,pages=2,hosts=1,robots=0,pdf=0,images=0") as served:
        commands = [["titles.py"], ["words_trio.py"], ["index_asyncio.py", tmp_path / "a", "9"]]
        running = [
            subprocess.Popen(
                [sys.executable, examples / name, served.seeds[0], *rest],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for name, *rest in commands
        ]
        titles, words, index = [process.communicate()[0].splitlines() for process in running]
    assert {line.split()[0] for line in titles} == served.reachable
    assert len(words) == 10 and all(line.split()[0].isdigit() for line in words)
    assert index == ["2 pages stored"]
