"""What a crawl holds while it runs, and gives back when its block ends."""

import gc
import multiprocessing
import weakref

import httpx
import pytest

import swarm
from swarm.agent.wiring import Wiring
from tests.support.commands import until

SPEC = "pages=20,hosts=2,latency=0"


class Site(httpx.AsyncBaseTransport):
    def __init__(self):
        self.events = []

    async def handle_async_request(self, request):
        self.events.append(request.url.path)
        return httpx.Response(404 if "robots" in request.url.path else 200, html="text")

    async def aclose(self):
        self.events.append("closed")


def test_the_callers_transport_is_closed_once_at_the_end():
    site = Site()
    with swarm.crawl("http://a.test/", transport=site, delay=0, sitemaps=False) as pages:
        list(pages)
        pages.add("http://a.test/late")
        list(pages)
    assert site.events == ["/robots.txt", "/", "/late", "closed"]


def test_a_process_forked_inside_the_block_does_not_keep_the_folder_locked(tmp_path):
    fork = multiprocessing.get_context("fork")
    with swarm.crawl(synthetic=SPEC, out=tmp_path) as pages:
        until(lambda: "the program" in pages.statistics().waiting)
        pool = fork.Pool(1)
        lengths = pool.map(len, [page.content for page in pages])
    with pool, swarm.crawl(out=tmp_path) as again:
        assert list(again) == []
    assert len(lengths) == pages.statistics().pages > 0


def test_a_finished_crawl_does_not_wait_for_the_programs_garbage_collector(monkeypatch):
    wirings, subscribe = [], Wiring._subscribe
    monkeypatch.setattr(
        Wiring,
        "_subscribe",
        lambda self: (wirings.append(weakref.ref(self.crawldb)), subscribe(self)),
    )
    gc.disable()  # In a large program, it is as good as never that the oldest objects are scanned.
    try:
        with swarm.crawl(synthetic=SPEC) as pages:
            kept = list(pages)
        assert kept and [each() for each in wirings] == [None]
    finally:
        gc.enable()


@pytest.mark.parametrize("key", ["url", "host"])
def test_the_labs_keys_are_refused_on_the_real_web(key):
    with pytest.raises(swarm.UsageError, match="domain or ip"):
        swarm.crawl("http://a.test/", key=key)
    swarm.crawl(synthetic=SPEC, key=key)
