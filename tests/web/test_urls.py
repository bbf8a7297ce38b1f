import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.web.urls import MAX_URL_CHARS, duplicate_key, normalise, resolver, split
from tests.support.pages import conformance_folder, quick

BASES = ["http://a.test/d/e?f=/g", "https://[::1]:8443/"]
PIECES = [*"/\\.?#:@ '^|é\ta", "..", "%2e", "%2F", "%", "http://", "https://b.test", ":80", "1"]


@pytest.mark.parametrize(
    ("reference", "url"),
    [
        (" \n http://b.test/x\n/y z\t ", "http://b.test/x/y%20z"),
        ("//my_shop.test", "http://my_shop.test/"),
        ("//ab--1.test", "http://ab--1.test/"),
        ("//faß.test", "http://xn--fa-hia.test/"),
        ("HTTPS://u:p@B.test:443/@x?y@z#f", "https://b.test/@x?y@z"),
        ("../x/./%2e%2e/y", "http://a.test/y"),
        ("//0x7f.1", "http://127.0.0.1/"),
        ("mailto:a@b.test", None),
        ("http://[", None),
        ("/\ud800", None),
        pytest.param("/" + "x" * MAX_URL_CHARS, None, id="long path"),
        pytest.param("http://" + "x." * 130 + "test/", None, id="long host"),
    ],
)
def test_normalise(reference, url):
    assert normalise(reference, BASES[0]) == resolver(BASES[0])(reference) == url


def test_resolver_agrees_with_the_parser_on_every_short_reference():
    for base in BASES:
        resolve = resolver(base)
        for pieces in itertools.product(["", *PIECES], repeat=3):
            reference = "".join(pieces)
            assert resolve(reference) == normalise(reference, base), reference


@quick
@given(st.lists(st.sampled_from(PIECES) | st.characters(max_codepoint=128)).map("".join))
def test_resolver_agrees_with_the_parser_and_the_result_is_stable(tail):
    for base, start in itertools.product(BASES, ["", "/", "x", "../", "http://c.test/"]):
        url = normalise(start + tail, base)
        assert resolver(base)(start + tail) == url
        assert url is None or (url.isascii() and normalise(url) == url)


def test_split():
    assert split("https://a.test:8443/p?q=:/") == ("https://a.test:8443", "a.test", "/p?q=:/")
    assert split("http://[::1]/") == ("http://[::1]", "[::1]", "/")
    assert split("http://[::1]:81/") == ("http://[::1]:81", "[::1]", "/")
    assert split("http://a/") == ("http://a", "a", "/")


@pytest.mark.parametrize(
    ("target", "key"),
    [
        ("/p?PHPSESSID=ab12", "/p"),
        ("/p?a=1&phpsessid=ab12&sid=7", "/p?a=1&sid=7"),
        ("/p;jsessionid=AB12.node1?a=1", "/p?a=1"),
        ("/p?sid=" + "0f" * 16, "/p"),
        ("/(S(" + "a1" * 12 + "))/p", "/p"),
        ("/p?CFID=1&CFTOKEN=2", "/p"),
    ],
)
def test_session_ids_leave_the_key(target, key):
    assert duplicate_key("http://a.test" + target) == "http://a.test" + key


@pytest.mark.parametrize("target", ["/", "/p?sid=7", "/id=1?", "/p?id=1&&x", "/p?q=phpsessid=1"])
def test_other_urls_are_their_own_key(target):
    url = "http://a.test" + target
    assert duplicate_key(url) is url


def test_web_platform_tests():
    """Every case runs. By design we drop fragment and userinfo, and refuse other schemes."""
    cases = json.loads((conformance_folder("url") / "urltestdata.json").read_text("utf-8"))
    wrong, fetchable = [], 0
    for case in (case for case in cases if isinstance(case, dict)):
        expected = None
        if case.get("protocol") in ("http:", "https:"):
            empty_query = "?" * case["href"].partition("#")[0].endswith("?")
            query = case["search"] or empty_query
            expected = f"{case['protocol']}//{case['host']}{case['pathname']}{query}"
            fetchable += 1
        results = {normalise(case["input"], case["base"])}
        if case["base"] and (base := normalise(case["base"])):
            results.add(resolver(base)(case["input"]))
        if results != {expected}:
            wrong.append((case["input"], case["base"], expected, results))
    assert fetchable > 200
    assert wrong == []
