import ast
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.web.extract.robots import ALLOW_ALL, MAX_ROBOTS_BYTES, Robots, product_token
from swarm.web.urls import normalise
from tests.support.pages import conformance_folder, quick


def parse(body, token="swarm"):
    body = body.encode() if isinstance(body, str) else body
    return Robots.parse(body, token, "http://a.test/robots.txt")


def allows(robots, target):
    return robots.allows(normalise(target, "http://a.test/"))


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbfUser-agent: *\n# gr\xfc\xdf\nDisallow: /",
        "User-agent: *\r\nDisallow: /\r\n".encode("utf-16"),
        "<html><pre>\nUser-agent: *\nDisallow: /\n</pre>",
        "User-agent: *\nAllow: /\n\nUser-agent: other\nuser-agent : SWARM/2.0 # us\nDisallow:/",
        "User-agent: swarm\nSitemap: /s.xml\n\nUser-agent: other\nDisallow: /",
        "useragent *\nDissallow /",
    ],
)
def test_all_disallowed(body):
    assert not allows(parse(body), "/p")
    assert allows(parse(body), "/robots.txt")


@pytest.mark.parametrize(
    "body",
    [
        "",
        "Disallow: /",
        "User-agent: *\nDisallow:",
        "User-agent: swar\nUser-agent: swarmbot\nUser-agent: swarm2\nUser-agent: \nDisallow: /",
        "User-agent: *\nDisallow: /\nUser-agent: swarm",
    ],
)
def test_all_allowed(body):
    assert allows(parse(body), "/p")
    assert allows(ALLOW_ALL, "/p")


@pytest.mark.parametrize(
    ("rules", "allowed", "disallowed"),
    [
        ("Disallow: /\nAllow: /*/list/p=*/$", ["/en/list/p=2/"], ["/en/list/p=2/?x"]),
        ("Disallow: /*%2F\rDisallow: /é\r\nDisallow: /~u", ["/a/b"], ["/a%2fb", "/é", "/%7Eu"]),
        ("Disallow: /a%2A\nDisallow: /b$c", ["/ax", "/b"], ["/a*", "/b$c", "/b%24c"]),
        ("Disallow: /a b\nDisallow: /*?q='", ["/a"], ["/a b", "/x?q='"]),
        ("Disallow: /p\nAllow: /p", ["/p"], []),
    ],
)
def test_matching(rules, allowed, disallowed):
    robots = parse("User-agent: *\n" + rules)
    assert [target for target in allowed + disallowed if allows(robots, target)] == allowed


@quick
@given(st.lists(st.tuples(st.booleans(), st.text("ab*", max_size=5), st.booleans()), max_size=5))
def test_matching_agrees_with_regular_expressions(rules):
    rules = [(allow, "/" + text + "$" * anchored) for allow, text, anchored in rules]
    lines = (f"{'Allow' if allow else 'Disallow'}: {text}\n" for allow, text in rules)
    robots = parse("User-agent: *\n" + "".join(lines))
    for target in ["/", "/a", "/b", "/aa", "/ab", "/ba", "/aba", "/abab", "/bbab"]:
        hits = [(len(p), allow) for allow, p in rules if re.match(p.replace("*", ".*"), target)]
        assert allows(robots, target) == max(hits, default=(0, True))[1]


def test_wildcards_never_backtrack():
    assert allows(parse("User-agent: *\nDisallow: /" + "*a" * 500 + "b"), "/" + "a" * 5000)


def test_every_rule_in_500_kib_counts():
    rules = "".join(f"Disallow: /{n:050}/\n" for n in range(8200))
    robots = parse("User-agent: *\n" + rules + "Disallow: /last")
    assert 500 * 1024 < len(rules) < robots.size
    assert [allows(robots, t) for t in ["/last", f"/{0:050}/", "/x"]] == [False, False, True]


def test_a_line_cut_by_the_limit_does_not_count():
    start = b"User-agent: *\nDisallow: /\n#".ljust(MAX_ROBOTS_BYTES - 9, b"x")
    assert not allows(parse(start + b"\nAllow: /public\n"), "/private")


@pytest.mark.parametrize(
    ("text", "delay"),
    [("0.01", 0.01), ("86400", 86400), ("2,5", 2.5), ("10s", 10)]
    + [(nonsense, None) for nonsense in ["-1", "soon", "nan", "inf", ""]],
)
def test_crawl_delay(text, delay):
    assert parse(f"User-agent: *\nCrawl-delay: {text}").delay == delay


def test_a_delay_is_for_the_names_above_it():
    body = "User-agent: *\nCrawl-delay: 2\n\nUser-agent: other\nCrawl-delay: 900"
    assert (parse(body).delay, parse(body, "other").delay) == (2, 900)


def test_sitemaps():
    robots = parse("Sitemap: /é.xml\nSitemap:\nSITEMAP:https://b.test/s\nSitemap: /é.xml")
    assert robots.sitemaps == ("http://a.test/%C3%A9.xml", "https://b.test/s")


@pytest.mark.parametrize(
    "user_agent", ["Swarm", "Swarm/1.0 (+https://a.test)", "Mozilla/5.0 (compatible; Swarm/1.0)"]
)
def test_product_token(user_agent):
    assert product_token(user_agent) == "Swarm"


# Each case where we differ from Google's parser, as (file, URL): how many times, and why.
EXCEPTIONS = {
    # Google alone takes "Allow: /x/index.html" to allow "/x/" too. The RFC has no such rule.
    ("index-page", "http://foo.com/allowed-slash/"): 1,
    # RFC 9309, 2.2.2: a URL's non-ASCII octets are percent-encoded before it is compared, so it
    # matches a rule in either spelling. Google leaves that to its caller.
    ("non-ascii-paths", "http://foo.bar/foo/bar/ツ"): 2,
    # The same section's table has "%62%61%7A" match "baz". Google does not decode it.
    ("non-ascii-paths", "http://foo.bar/foo/bar/baz"): 1,
}


def google_cases(path):
    """Yields (robots.txt, URL, agent, allowed) from a file in protobuf's text format."""
    field = re.compile(rb'(\w+): *((?:"(?:[^"\\]|\\.)*"\s*)+|\w+)')
    values = {}
    for name, value in field.findall(re.sub(rb"(?m)^\s*#.*", b"", path.read_bytes())):
        if name in (b"robotstxt", b"testurl", b"useragent"):
            literal = "(" + value.decode("latin-1") + ")"
            values[name] = ast.literal_eval(literal).encode("latin-1")
        elif name == b"expected_outcome":
            url, agent = values[b"testurl"].decode(), values[b"useragent"].decode()
            yield values[b"robotstxt"], url, agent, value == b"ALLOWED"


def test_googles_specification_tests():
    differing, count = Counter(), 0
    for path in conformance_folder("robots").glob("*.textproto"):
        for body, url, agent, allowed in google_cases(path):
            count += 1
            if allows(parse(body, agent), url) != allowed:
                differing[path.stem, url] += 1
    assert count > 100
    assert differing == EXCEPTIONS


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("/wiki/Special:", "/wiki/Special%3a"),
        ("/p?u=https://a.test", "/p?u=https%3A%2F%2Fa.test"),
        ("/a,b@c", "/a%2Cb%40c"),
    ],
)
def test_a_rule_bars_both_spellings_of_a_reserved_character(one, other):
    for rule, target in [(one, other), (other, one)]:
        body = f"User-agent: *\nDisallow: {rule}".encode()
        assert not Robots.parse(body, "swarm", "http://a.test/").allows(f"http://a.test{target}B")
