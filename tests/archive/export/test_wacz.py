import gzip
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import swarm.archive
from swarm.archive.export import export
from swarm.archive.export.wacz_index import player_key
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.verify import verify
from swarm.errors import SwarmError
from tests.support.crawling import MadeUpWeb, links, moved


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    """Two rounds, a file each, of a site that answers any path with a page."""
    folder = tmp_path_factory.mktemp("crawl")
    home = "<title>Home</title>" + links("/a", "/private") + "<img src=lost.png>"
    routes = {"/": lambda url: moved("/home"), "/home": home, "/private": "<p>private"}
    web = MadeUpWeb(routes | {"/a": ["<p>old", "<p>new"], "/sitemap.xml": "<p>no", "*": "<p>no"})
    web.crawl(folder, "http://a.test/")
    web.crawl(folder, recrawl=True, since=86400)
    return folder


def exported(paths, out, *selection):
    faults = []
    archive = swarm.archive.open(paths, workers=1, on_fault=faults.append)
    export("wacz", archive.select(*selection), out)
    return zipfile.ZipFile(out), faults


@pytest.fixture(scope="module")
def package(crawl, tmp_path_factory):
    zipped, faults = exported(crawl, tmp_path_factory.mktemp("out") / "a.wacz")
    assert faults == []
    with zipped:
        yield zipped


def test_each_member_has_the_central_extra_field_that_the_player_needs(package):
    assert all(info.extra for info in package.infolist())


def test_the_lists_have_the_seeds_and_the_pages_with_their_text_and_no_junk(package):
    def listed(name):
        header, *pages = map(json.loads, package.read(f"pages/{name}.jsonl").splitlines())
        assert header["hasText"]
        return sorted((page["url"], page.get("seed"), page["text"]) for page in pages)

    assert listed("pages") == [("http://a.test/home", True, "Home\nlinklink")]
    assert listed("extraPages") == [
        ("http://a.test/a", None, "new"),
        ("http://a.test/a", None, "old"),
        ("http://a.test/home", True, "Home\nlinklink"),
        ("http://a.test/private", None, "private"),
    ]
    assert json.loads(package.read("datapackage.json"))["title"] == "Home"


def test_a_package_reads_as_its_crawl_does(crawl, package):
    def everything(path):
        return [(d.url, d.timestamp, d.referrer, d.content) for d in swarm.archive.open(path)]

    assert everything(package.filename) == everything(crawl)
    assert swarm.archive.open(package.filename).get("a.test/a").referrer == "http://a.test/home"
    assert verify([package.filename]).clean


def test_a_round_alone_names_the_originals_that_it_lacks(crawl, tmp_path):
    _, faults = exported(max(crawl.glob("*.warc.gz")), tmp_path / "a.wacz")
    assert any("'http://a.test/home'" in fault.what for fault in faults)
    assert all("repeats an earlier one" in fault.what for fault in faults)


def test_a_selection_holds_its_captures_and_their_originals_and_nothing_else(crawl, tmp_path):
    zipped, _ = exported(crawl, tmp_path / "a.wacz", "a.test/home", "now")
    found = []
    for line in gzip.decompress(zipped.read("indexes/index.cdx.gz")).splitlines():
        entry = json.loads(line.split(b" ", 2)[2])
        member = zipped.read(f"archive/{entry['filename']}")[int(entry["offset"]) :]
        found.append(gzip.decompress(member[: int(entry["length"])]).split(b"\r\n")[1])
    assert found == [b"WARC-Type: response", b"WARC-Type: revisit"]
    assert {each.url for each in swarm.archive.open(tmp_path / "a.wacz")} == {"http://a.test/home"}


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://www2.A.test/img?url=%2Fa%2F2500&b", "test,a)/img?b&url=%2fa%2f2500"),
        ("http://a.test:81/d/?", "test,a:81)/d/"),
        ("urn:dom:a b", "urn:dom:a%20b"),
    ],
)
def test_keys_are_the_players(url, key):
    assert player_key(url) == key


def test_an_export_beside_its_crawl_is_not_read_twice(package, tmp_path):
    (tmp_path / "a.wacz").symlink_to(package.filename)
    assert len(find_archives([tmp_path])) == 2
    (tmp_path / "b.warc").touch()
    assert find_archives([tmp_path]) == [tmp_path / "b.warc"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(-800, 100), st.binary(min_size=1, max_size=8))
def test_a_damaged_package_is_read_or_refused_clearly(package, tmp_path_factory, at, junk):
    with open(package.filename, "rb") as file:  # noqa: PTH123
        data = bytearray(file.read())
    at %= len(data)
    data[at : at + len(junk)] = junk
    path = tmp_path_factory.getbasetemp() / "damaged.wacz"
    path.write_bytes(data)
    try:
        assert verify([path]).files in (1, 2)
    except SwarmError as error:
        assert "damaged.wacz" in str(error)
