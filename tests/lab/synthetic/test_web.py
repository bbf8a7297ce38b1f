import io
import os
import re
import socket
import statistics
import struct
import subprocess
import sys
import tracemalloc
import zlib
from collections import Counter
from ipaddress import ip_address

import httpx
import lxml.html
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.errors import UsageError
from swarm.lab.synthetic.spec import WebSpec
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.domains import domain_of
from swarm.web.urls import normalise, split
from tests.support.webs import crawl


def client_of(web, name=""):
    return httpx.AsyncClient(transport=web.transport(name), trust_env=False)


def host_of(url):
    return split(url)[1]


@pytest.mark.parametrize("graph", ["powerlaw", "uniform", "tree", "chain"])
async def test_the_true_set_is_what_a_naive_crawler_gets(graph):
    web = SyntheticWeb.parse(
        f"{graph},pages=200,latency=0,broken=0.05,robots=0.5,disallowed=0.2,farm_pages=20"
    )
    depths, _ = await crawl(client_of(web), web.seeds)
    assert depths == web.depths
    assert web.reachable == set(depths)
    assert len(depths) == 220 if graph == "chain" else 160 < len(depths) < 220


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["powerlaw", "uniform", "tree", "chain"]),
    st.integers(1, 150).flatmap(lambda n: st.tuples(st.just(n), st.integers(1, n))),
    st.sampled_from([0, 0.8, 1, 3]),
    st.integers(1, 12),
    st.sampled_from([0, 0.3, 1]),
    st.sampled_from([0, 0.9]),
)
def test_every_page_is_reachable_from_one_start(graph, sizes, skew, links, foreign, images):
    pages, hosts = sizes
    spec = WebSpec(
        graph, pages=pages, hosts=hosts, skew=skew, links=links, foreign=foreign, images=images,
        starts=1, robots=0,
    )  # fmt: skip
    web = SyntheticWeb(spec)
    assert len(web.reachable) == pages
    assert {domain_of(host_of(url)) for url in web.reachable} == set(map(web.host, range(hosts)))
    assert all(normalise(url) == url for url in web.reachable)


def test_the_knobs_shape_the_graph():
    web = SyntheticWeb.parse("pages=5000,hosts=50,skew=1,links=12,foreign=0.3,pdf=0.1,images=0.2")
    links = [(url, link) for url in web.depths for link in web.links(url)]
    kinds = Counter(url[-4:] for url in web.depths)
    sizes = Counter(map(host_of, web.depths))
    assert kinds[".pdf"] == pytest.approx(500, rel=0.15)
    assert kinds[".png"] == pytest.approx(1000, rel=0.15)
    assert len(links) / (kinds["html"] + 50) == pytest.approx(12, rel=0.05)
    assert statistics.mean(host_of(a) != host_of(b) for a, b in links) == pytest.approx(0.3, 0.05)
    assert sizes[web.host(4)] / sizes[web.host(49)] == pytest.approx(9, rel=0.2)


def test_in_degree_has_a_heavy_tail_only_under_the_power_law():
    def degrees(graph):
        web = SyntheticWeb.parse(f"{graph},pages=4000,hosts=1")
        return sorted(Counter(link for url in web.depths for link in web.links(url)).values())

    power = degrees("powerlaw")
    assert power[-10] / power[-100] == pytest.approx(10**0.91, rel=0.25)
    assert degrees("uniform")[-1] < 30


async def test_a_billion_pages_take_no_memory():
    tracemalloc.start()
    try:
        web = SyntheticWeb.parse("pages=1e9,hosts=1e7,foreign=0.5,latency=0")
        urls = list(web.seeds)
        for n in range(100):
            urls += web.links(urls[n])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**20
    assert (await client_of(web).get(urls[-1])).status_code == 200
    with pytest.raises(UsageError, match="too large to list"):
        len(web.reachable)


def test_every_process_makes_the_same_web():
    script = """
import hashlib, httpx, trio
from swarm.lab.synthetic.web import SyntheticWeb
async def main(seed):
    web, digest = SyntheticWeb.parse(f"pages=60,latency=0,farm_pages=9,seed={seed}"), hashlib.sha1()
    for url in web.depths:
        response = await web.transport().handle_async_request(httpx.Request("GET", url))
        digest.update(await response.aread())
    print(digest.hexdigest(), sum(web.pagerank.values()))
trio.run(main, 1)
trio.run(main, 2)
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        ).split()
        for hash_seed in "12"
    )
    assert first == second
    assert first[0] != first[2]


async def test_bodies_are_valid_and_hold_their_words():
    web = SyntheticWeb.parse("pages=90,latency=0,pdf=0.2,images=0.2,size=25000,media_size=9000")
    _, responses = await crawl(client_of(web), web.seeds)
    sizes, words = {}, Counter()
    for url, response in responses.items():
        body, media_type = response.content, response.headers["content-type"]
        sizes.setdefault(media_type.partition(";")[0], []).append(len(body))
        words.update(web.words(url))
        if media_type == "image/png":
            assert_valid_png(body)
        elif media_type == "application/pdf":
            assert_valid_pdf(body)
            assert b" ".join(re.findall(rb"\((.*)\) '", body)).decode().split() == web.words(url)
        else:
            text = lxml.html.fromstring(body).body.text_content()
            assert re.findall(r"\w+", text) == web.words(url)
    means = {media_type: statistics.mean(each) for media_type, each in sizes.items()}
    expected = {"text/html": 25000, "application/pdf": 9000, "image/png": 9000}
    assert means == pytest.approx(expected, rel=0.2)
    assert all(words[web.words(url)[0]] == 1 for url in responses if not url.endswith("png"))
    counts = sorted(words.values(), reverse=True)
    assert counts[9] / counts[99] == pytest.approx(10, rel=0.3)


def assert_valid_png(body):
    stream, chunks = io.BytesIO(body), {}
    assert stream.read(8) == b"\x89PNG\r\n\x1a\n"
    while length := stream.read(4):
        chunk = stream.read(4 + int.from_bytes(length))
        assert zlib.crc32(chunk) == int.from_bytes(stream.read(4))
        chunks[chunk[:4]] = chunk[4:]
    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    assert zlib.decompress(chunks[b"IDAT"])[:: width + 1] == bytes(height)


def assert_valid_pdf(body):
    table = body[int(body.split()[-2]) :]
    offsets = re.findall(rb"(\d{10}) 00000 n", table)
    assert table.startswith(b"xref")
    assert [body[int(at) :].split()[0] for at in offsets] == [b"1", b"2", b"3", b"4", b"5"]


async def test_latency_errors_and_the_log(autojump_clock):
    web = SyntheticWeb.parse("pages=300,latency=2,errors=0.3", log=True)
    client = client_of(web, "one")
    for url in web.depths:
        try:
            (await client.get(url)).raise_for_status()
        except httpx.HTTPError:
            assert (await client.get(url)).status_code == 200
    statuses = Counter(visit.status for visit in web.log)
    assert statuses.pop(200) == len(web.reachable)
    assert set(statuses) == {0, 500, 503}
    assert 60 < statuses.total() < 120
    assert {(visit.client, visit.url) for visit in web.log} == {("one", u) for u in web.reachable}
    assert statistics.mean(v.end - v.start for v in web.log) == pytest.approx(2, rel=0.1)
    with trio.move_on_after(0.5):
        await client.get(web.seeds[0])
    assert web.log[-1].status == 0


async def test_what_is_not_there():
    web = SyntheticWeb.parse("pages=10,hosts=2,latency=0,robots=1,crawl_delay=1.5")
    client = client_of(web)
    for path in ["/10.html", "/01.html", "/1.pdf", "/1.html?x", "/sitemap.xml"]:
        assert (await client.get(f"http://site0.test{path}")).status_code == 404
    assert "Crawl-delay: 1.5\n" in (await client.get("http://site1.test/robots.txt")).text
    with pytest.raises(httpx.ConnectError):
        await client.get("http://site2.test/")
    with pytest.raises(socket.gaierror):
        await web.resolver("site2.test")
    assert web.log == []


async def test_addresses_look_public_and_are_shared_as_asked():
    web = SyntheticWeb.parse("pages=100,hosts=12,hosts_per_ip=4")
    addresses = Counter([(await web.resolver(web.host(n)))[0] for n in range(12)])
    assert list(addresses.values()) == [4, 4, 4]
    huge = SyntheticWeb.parse("pages=1e9,hosts=5e8,farm_pages=1e9,farm_hosts=5e8")
    for address in [*addresses, *await huge.resolver(huge.host(-1))]:
        assert ip_address(address).is_global


@pytest.mark.parametrize(
    ("validator", "condition"), [("etag", "if-none-match"), ("last-modified", "if-modified-since")]
)
async def test_a_page_is_not_modified_until_it_changes(validator, condition):
    web = SyntheticWeb.parse("latency=0,changing=1,fastest=100,slowest=100")
    client, url, statuses = client_of(web), web.seeds[0], Counter()
    now = 1.8e9
    web.clock = lambda: now
    held = await client.get(url)
    for _ in range(100):
        before, now = now, now + 50
        answer = await client.get(url, headers={condition: held.headers[validator]})
        statuses[answer.status_code] += 1
        assert answer.status_code == (200 if web.changed_at(url) > before else 304)
        if answer.status_code == 200:
            assert answer.content != held.content
            held = answer
    # A Poisson process leaves e^-0.5 of half intervals without a change.
    assert statuses[304] == pytest.approx(61, abs=12)


def test_pages_change_at_their_stated_rates():
    web = SyntheticWeb.parse("pages=2000,changing=0.5,fastest=100,slowest=1e5")
    rates = {url: web.change_rate(url) for url in web.depths if web.change_rate(url)}
    assert len(rates) == pytest.approx(1000, rel=0.1)
    assert sum(rate > 1e-3 for rate in rates.values()) == pytest.approx(333, rel=0.15)
    ages = [(1.8e9 - web.changed_at(url, 1.8e9)) * rate for url, rate in rates.items()]
    assert statistics.mean(ages) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("hosts", [1, 50])
def test_a_farm_has_few_ways_in_and_none_out(hosts):
    web = SyntheticWeb.parse(f"pages=500,farm_pages=500,farm_hosts={hosts}")
    farm = set(filter(web.in_farm, web.reachable))
    crossings = [
        link for url in web.reachable for link in web.links(url) if (url in farm) != (link in farm)
    ]
    assert (len(farm), len({domain_of(host_of(url)) for url in farm})) == (500, hosts)
    assert len(crossings) == 10
    assert farm.issuperset(crossings)
    assert web.pagerank == pytest.approx(SyntheticWeb.parse("pages=500").pagerank)


def test_pagerank_of_a_chain_is_the_closed_form():
    ranks = list(SyntheticWeb.parse("chain,pages=4").pagerank.values())
    weights = [1 - 0.85 ** (n + 1) for n in range(4)]
    assert ranks == pytest.approx([weight / sum(weights) for weight in weights])


def test_a_spec_is_read_as_typed_and_written_back():
    spec = WebSpec.parse(" Tree, pages = 1e5,hosts-per-ip=2, latency=0,seed=18446744073709551617,")
    assert spec == WebSpec("tree", pages=100_000, hosts_per_ip=2, latency=0, seed=2**64 + 1)
    assert str(WebSpec(pages=1e5)) == "powerlaw,pages=100000"
    own = WebSpec.parse("latency=1", graph="a, b.csv", start=["http://a.test/x,y=1", "7"])
    assert [WebSpec.parse(str(each)) for each in (spec, own)] == [spec, own]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("powerlow", "did you mean powerlaw"),
        ("page=5", "did you mean pages"),
        ("pages=10,000", "no comma"),
        ("pages=1.5", "whole number"),
        ("size=25KB", "plain number"),
        ("foreign=20", "from 0 to 1"),
        ("latency=nan", "plain number"),
        ("pages=5,pages=6", "given twice"),
        ("pages=5,hosts=6", "lower hosts"),
        ("hosts=5,starts=6", "more than hosts"),
        ("pdf=0.5,images=0.5", "less than 1"),
        ("file", "path=FILE"),
        ("pages=" + "9" * 400, "plain number"),
    ],
)
def test_a_bad_spec_names_its_fault(text, message):
    with pytest.raises(UsageError, match=message):
        SyntheticWeb.parse(text)
