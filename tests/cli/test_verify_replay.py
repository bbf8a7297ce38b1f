"""`swarm verify --replay`, with the real browser, on an archive that another tool wrote."""

import json

import pytest

from swarm.browser.process import find_browser
from tests.support.archives import warc_record
from tests.support.commands import run

SITE = "http://a.test/"
APP = b"""<img src=gone.png><img src=private/a.png>
<script>fetch(`//api.test/data?t=${Date.now()}`)
    .then(() => location.hash && fetch(location.hash.slice(2)))</script>"""


@pytest.fixture
def archive(tmp_path):
    plain = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n"
    records = [
        warc_record(SITE, APP),
        warc_record(f"urn:rendered:{SITE}#/route", kind="resource", head=b""),
        warc_record(SITE + "robots.txt", b"User-agent: *\nDisallow: /private", head=plain),
        warc_record("http://api.test/data?t=1577836800000", head=plain),
        warc_record(SITE + "gone.png", head=b"HTTP/1.1 404 Not Found\r\n\r\n"),
        warc_record(SITE + "moved", b"<script>location = '/new?a&lt'</script>"),
    ]
    (tmp_path / "a.warc").write_bytes(b"".join(records))
    return tmp_path / "a.warc"


@pytest.mark.skipif(not find_browser(), reason="needs Chromium")
def test_each_page_and_route_is_listed_with_what_it_lacks(archive, tmp_path):
    report = tmp_path / "report.html"
    out, _ = run("verify", "--replay", archive, "--json", "--html", report, code=1)
    result = json.loads(out)
    assert (result["pages"], result["whole_pages"], result["clean"]) == (3, 1, False)
    assert {page["url"]: [gap["url"] for gap in page["missing"]] for page in result["listed"]} == {
        SITE: [],
        SITE + "#/route": [SITE + "route"],
        SITE + "moved": [SITE + "new?a&lt"],
    }
    excused = {"not on the site": 2, "barred by robots.txt": 2, "cache buster": 2}
    assert result["gaps"] == {"not archived": 2, **excused}
    assert "new?a&amp;lt" in report.read_text()

    out, _ = run("verify", "--replay", archive, "--url", SITE + "#/robots.txt")
    assert "1 page replayed: nothing is missing." in out


def test_a_check_that_cannot_be_made_does_not_pass(archive):
    assert "no HTML page" in run("verify", "--replay", archive, "--url", "b.test", code=1)[1]
    assert "--html needs --replay" in run("verify", archive, "--html", "a.html", code=2)[1]
    _, error = run("verify", "--replay", archive, "--browser", "/bin/false", code=1)
    assert "does not start" in error
