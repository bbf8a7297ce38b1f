import gzip
import io
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.errors import UsageError
from swarm.web.seeds.lists import Seed, _plain_seed, parse_seed, read_seeds
from swarm.web.seeds.rows import MAX_LINE_CHARS
from swarm.web.urls import normalise
from tests.support.pages import quick


class Pipe:
    """Gives its bytes in the pieces that it was handed."""

    def __init__(self, pieces):
        self.pieces = filter(None, pieces)

    def read(self, size):
        return next(self.pieces, b"")


def read(source):
    source = source.encode() if isinstance(source, str) else source
    stream = io.BytesIO(source) if isinstance(source, bytes) else source
    bad = {}
    return list(read_seeds(stream, bad.__setitem__)), bad


@pytest.mark.parametrize(
    ("text", "url", "bare"),
    [
        ("a.test", "https://a.test/", True),
        (" A.test:8080/P ", "https://a.test:8080/P", True),
        ("localhost:8000", "https://localhost:8000/", True),
        ("127.0.0.1", "https://127.0.0.1/", True),
        ("[::1]:81", "https://[::1]:81/", True),
        ("faß.test", "https://xn--fa-hia.test/", True),
        ("<HTTP://intranet/a b@c#d>", "http://intranet/a%20b@c", False),
    ],
)
def test_parse_seed(text, url, bare):
    assert parse_seed(text) == Seed(url, None, bare)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *[(text, "not a URL") for text in ["", "word", "two words", "1.5", "http://", "*.a.test"]],
        *[(text, "not a URL") for text in ["http//a.test", "/a.test", "./list", "a..test"]],
        ("ftp://a.test", "not an http"),
        ("https://me:hunter2@a.test", "--auth"),
        ("me:hunter2@a.test", "--auth"),
        ("https://me:hunter2/x@a.test", "not a URL"),
        ("seeds.txt", "--seeds"),
        ("http://a.test/ http://b.test/", "more than one"),
        pytest.param("a.test/" + "x" * 9000, "longer than", id="long"),
    ],
)
def test_a_bad_seed_names_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause) as error:
        parse_seed(text)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_plain_list(codec, end):
    lines = ["# notes", "", "  A.TEST  # ours, mostly", "http://b.test/é,1;x?y=2,3", "- c.test"]
    urls = ["https://a.test/", "http://b.test/%C3%A9,1;x?y=2,3", "https://c.test/"]
    seeds, bad = read(end.join(lines).encode(codec))
    assert ([seed.url for seed in seeds], bad) == (urls, {})


@pytest.mark.parametrize(
    "table",
    [
        "1,a.test\n2,https://b.test/x,y",
        "1 a.test\n2. https://b.test/x,y",
        "a.test\t1\nhttps://b.test/x,y\t2",
        "https://a.test/;1\nhttps://b.test/x,y;2",
        '"1","a.test"\n,\n"2","https://b.test/x,y"',
        "Top sites;;\nMay 2026;;\n\nName;URL;Rank\nA.com, Inc.;a.test;1\nB;https://b.test/x,y;2,0",
        "Sites\nsep=;\n#;Domain\n1;a.test\n#;Domain\n2;https://b.test/x,y",
        'Id,GlobalRank,Domain,Note\n7,1,a.test,"see\nno.test"\n8,2,"https://b.test/x,y",5" disk',
        "domain\turl\trank\na.test\t\t1\nb.test\thttps://b.test/x,y\t2",
        "rank,url\n1,a.test\n2,https://b.test/x,y",
    ],
)
def test_tables(table):
    seeds, bad = read(table)
    assert [seed[:2] for seed in seeds] == [("https://a.test/", 1), ("https://b.test/x,y", 2)]
    assert bad == {}


@pytest.mark.parametrize(
    ("cell", "rank"),
    [(cell, 3000) for cell in ["3000", '"3,000"', "3.000", "3000.0", "3.0E+03"]]
    + [(cell, None) for cell in ["", "n/a", "#N/A", "#DIV/0!", "0.5"]],
)
def test_a_rank_as_spreadsheets_show_it(cell, rank):
    assert read(f"```csv\n{cell},a.test\n```") == ([Seed("https://a.test/", rank, True)], {})


def test_bad_lines_are_reported_by_number_and_lose_nothing_else():
    lines = [b"not a url", b"a.test", b'1,"open', b"x" * 3 * MAX_LINE_CHARS, b"b.test/\xe9"]
    seeds, bad = read(b"\r\n".join([*lines, b"c.test"]))
    assert [seed.url for seed in seeds] == ["https://a.test/", "https://c.test/"]
    assert list(bad) == [1, 3, 4, 5]
    assert "longer than" in bad[4]
    assert "UTF-8" in bad[5]


def test_only_bad_lines():
    seeds, bad = read("1,bad domain\n" * 30)
    assert (seeds, list(bad)) == ([], list(range(1, 31)))


@pytest.mark.parametrize("data", [gzip.compress(b"a.test", mtime=0), b"PK\x03\x04\x14\0"])
def test_a_packed_list_is_refused(data):
    with pytest.raises(UsageError, match="not text"):
        read(data)


def test_an_endless_list_is_streamed():
    stream = Pipe(b"%d,a%d.test\n" % (n, n) for n in itertools.count())
    seeds = itertools.islice(read_seeds(stream, pytest.fail), 100)
    assert [seed.rank for seed in seeds] == list(range(100))


PIECES = ["a.test", "http://é.test/", "url", "rank", "1", *'\r\n\n,;\t"# \0']


@quick
@given(
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 7),
)
def test_any_split_gives_the_same_result(text, codec, size):
    data = text.encode(codec)
    assert read(Pipe(data[i : i + size] for i in range(0, len(data), size))) == read(text)


@quick
@given(st.binary() | st.text().map(str.encode))
def test_garbage_gives_seeds_or_messages(junk):
    seeds, bad = read(b"\n" + junk + b"\na.test/" + junk)
    assert all(normalise(seed.url) == seed.url for seed in seeds)
    assert all(message.isprintable() for message in bad.values())


def test_a_table_gives_each_seed_a_scope_and_a_depth():
    seeds, bad = read(
        "URL;Scope;Max depth;Water depth\n"
        "a.test;Prefix;2,0;7\nb.test;;;7\nc.test;host;1;7\nd.test;site;-1;7\ne.test;page;0"
    )
    assert [(seed.url, seed.scope, seed.depth) for seed in seeds] == [
        ("https://a.test/", "prefix", 2),
        ("https://b.test/", "", None),
        ("https://e.test/", "page", 0),
    ]
    assert "'host' is no scope" in bad[4]
    assert "'-1' is no depth" in bad[5]


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("https://a.test/map.xml,https://a.test/p", ["/map.xml"]),
        ("https://a.test/y,news\nhttps://a.test/z,sport", ["/y", "/z"]),
        ("https://a.test/y;news\r\nhttps://a.test/z?id=1;local sport", ["/y", "/z?id=1"]),
        ("https://a.test/y,news\nhttps://a.test/z", ["/y,news", "/z"]),
        ("https://a.test/7,1,y.html\nhttps://a.test/7,2,z.html", ["/7,1,y.html", "/7,2,z.html"]),
        ("https://a.test/wiki/Paris,_Texas", ["/wiki/Paris,_Texas"]),
        ("https://a.test/x,a\nhttps://a.test/y,**b**\nhttps://a.test/z,c", ["/x", "/y", "/z"]),
        ('"https://a.test/y,news"', ["/y,news"]),
    ],
)
def test_columns_with_no_header_are_told_from_commas_in_urls(text, paths):
    seeds, bad = read(text)
    assert ([seed.url for seed in seeds], bad) == (["https://a.test" + p for p in paths], {})


@pytest.mark.parametrize(
    "text", ["https://a.test/y,news", "https://a.test/?tags=a,b\nhttps://a.test/?tags=c,d"]
)
def test_a_list_that_may_be_a_table_is_refused_with_the_remedy(text):
    with pytest.raises(UsageError, match=r"line 1 may be one URL or several columns.*header"):
        read(text)


HOST_PIECES = ["a", "b1", "-", "xn--", "0", "0x1", ".", ".", ".com", ".txt", "A", "_"]
PATH_PIECES = ["/", "/", ".", "..", "a", "?", "=", "&", "~", "+", "%2e", "#/", "'"]


@settings(max_examples=300)
@given(
    st.sampled_from(["", "http://", "https://"]),
    st.lists(st.sampled_from(HOST_PIECES), max_size=4).map("".join),
    st.sampled_from([".com", ".co.uk", ".csv", ".1", ""]),
    st.lists(st.sampled_from(PATH_PIECES), max_size=5).map("".join),
)
def test_the_quick_way_gives_what_the_parser_does(scheme, name, suffix, path):
    text = scheme + name + suffix + path
    if seed := _plain_seed(text):
        assert seed == parse_seed(text)
