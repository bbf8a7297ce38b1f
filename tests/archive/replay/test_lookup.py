"""What a page's request gets from an archive, and why. No browser is involved."""

import time

import pytest

import swarm.archive
from swarm.archive.replay.lookup import Cause, Lookup
from swarm.browser.requests import PageRequest
from tests.support.archives import warc_record

SITE = "http://a.test"
CRAWLED = 1577836800  # The date of `warc_record`.


def answered(path, status="200 OK", body=b"", fields="", **more):
    head = f"HTTP/1.1 {status}\r\n{fields}\r\n".encode()
    return warc_record(SITE + path, body, head=head, **more)


def posted(path, body, answer):
    head = f"POST {path} HTTP/1.1\r\nContent-Type: application/json\r\n\r\n".encode()
    name = f"<urn:test:{body.hex()}>"
    request = warc_record(SITE + path, body, kind="request", head=head, Concurrent_To=name)
    return answered(path, body=answer, Record_ID=name) + request


@pytest.fixture
def ask(tmp_path):
    def ask(records, path, body=None):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.warc"
        file.write_bytes(b"".join([*records, warc_record(SITE + "/")]))
        archive = swarm.archive.open(file, workers=1)
        method = "GET" if body is None else "POST"
        headers = {"content-type": "application/json"}
        request = PageRequest(SITE + path, method, body or b"", headers, "Fetch")
        answer = Lookup(archive).answer(request, next(archive.captures(SITE + "/")))
        resource = answer.resource()
        return answer.cause, resource and resource.body

    return ask


def test_each_cause_is_told_from_the_others(ask):
    records = [
        answered("/robots.txt", "301 Moved", fields="Location: /rules.txt\r\n"),
        answered("/rules.txt", body=b"User-agent: *\nDisallow: /private"),
        answered("/gone", "404 Not Found"),
        answered("/busy", "503 Unavailable"),
        answered("/part", body=b"pa", Truncated="length"),
        answered("/same", kind="revisit", Payload_Digest="sha1:AAAA"),
    ]
    paths = ["/gone", "/busy", "/part", "/same", "/private/a", "/public"]
    assert [ask(records, path)[0] for path in paths] == [
        Cause.NOT_ON_SITE,
        Cause.SERVER_ERROR,
        Cause.CUT_SHORT,
        Cause.NO_ORIGINAL,
        Cause.BARRED,
        Cause.NOT_ARCHIVED,
    ]


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        (b"http-header-user-agent: Swarm/1.0", Cause.BARRED),
        (b"http-header-user-agent: Other/1.0", Cause.NOT_ARCHIVED),
        (b"http-header-user-agent: Swarm/1.0\r\nrobots: ignore", Cause.NOT_ARCHIVED),
    ],
)
def test_robots_txt_excuses_only_a_crawler_that_it_bound(ask, info, cause):
    warcinfo = warc_record("", info, kind="warcinfo", head=b"")
    rules = answered("/robots.txt", body=b"User-agent: swarm\nDisallow: /a")
    assert ask([warcinfo, rules], "/a")[0] is cause


def test_a_post_is_found_by_its_body(ask):
    records = [posted("/q", b'{"page": 1}', b"one"), posted("/q", b'{"page": 2}', b"two")]
    assert ask(records, "/q", b'{"page":2}') == (None, b"two")
    assert ask(records, "/q", b'{"page":3}') == (Cause.NOT_ARCHIVED, None)
    assert ask(records, "/q") == (Cause.NOT_ARCHIVED, None)


def test_the_nearest_good_capture_is_taken_and_a_revisit_has_its_body(ask):
    records = [
        answered("/a", body=b"old", date="2010-01-01T00:00:00Z", Payload_Digest="sha1:AAAA"),
        answered("/a", "503 Unavailable"),
        answered("/a", "406 Not Acceptable"),
        answered("/a", kind="revisit", date="2020-01-02T00:00:00Z", Payload_Digest="sha1:AAAA"),
        answered("/a", body=b"new", date="2021-01-01T00:00:00Z"),
    ]
    assert ask(records, "/a") == (None, b"old")


def test_a_redirect_is_no_answer_for_its_own_target(ask):
    moved = answered("/docs", "301 Moved", fields="Location: /docs/\r\n")
    assert ask([moved], "/docs/") == (Cause.NOT_ARCHIVED, None)
    assert ask([answered("/docs/", body=b"docs"), moved], "/docs/") == (None, b"docs")


@pytest.mark.parametrize(
    ("archived", "asked", "is_buster"),
    [
        (f"?t={CRAWLED}123", "?t={now}456", True),
        (f"?a=1&{CRAWLED}", "?a=1&{now}", True),
        ("?x=0.12345678901234", "?x=0.98765432109876", True),
        ("?_=5", "?_=6", True),
        ("", "?_=6", True),
        ("?page=2", "?page=3", False),
        ("?v=1", "?v=2", False),
        (f"?page=2&t={CRAWLED}", "?page=3&t={now}", False),
        ("?id=1234567890123", "?id=1234567890124", False),
        ("?since=1234567890", "?since={now}", False),
    ],
)
def test_only_a_cache_buster_may_differ(ask, archived, asked, is_buster):
    records = [answered("/data" + archived, body=b"data")]
    answer = ask(records, "/data" + asked.format(now=int(time.time())))
    assert answer == ((Cause.CACHE_BUSTER, b"data") if is_buster else (Cause.NOT_ARCHIVED, None))
