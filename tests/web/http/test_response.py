import gzip
import tracemalloc
import zlib
from random import Random

import brotli
import pytest

from swarm.web.http.codings import zstd
from swarm.web.http.response import Response
from swarm.web.http.spool import MAX_MEMORY_BYTES, Spool

TEXT = b" ".join(b"%d" % number for number in range(150_000))
GZIP = gzip.compress(TEXT, 1)
FAST = {
    "gzip": lambda data: gzip.compress(data, 1),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}
BR, ZSTD = FAST["br"](TEXT), zstd.compress(TEXT)


def response(headers, body=b"", **keywords):
    return Response.from_wire("", b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % headers, body, **keywords)


def coded(coding, body):
    return response(b"Content-Encoding: " + coding.encode(), body)


WHOLE = {
    "gzip": ("GZip", GZIP),
    "junk after gzip": ("x-gzip", GZIP + b"<!-- 0.2 s -->"),
    "no trailer": ("gzip", GZIP[:-8]),
    "wrong CRC": ("gzip", GZIP[:-8] + bytes(8)),
    "two members": ("gzip", gzip.compress(TEXT[:9]) + gzip.compress(TEXT[9:], 1)),
    "gzip twice": ("gzip, gzip", gzip.compress(GZIP, 1)),
    "gzip named twice": ("gzip, gzip", GZIP),
    "zlib": ("deflate", zlib.compress(TEXT, 1)),
    "zlib with a small window": ("deflate", zlib.compress(TEXT, 1, wbits=10)),
    "bare deflate": ("deflate", GZIP[10:-8]),
    "brotli": ("br", BR),
    "junk after brotli": ("br", BR + b"junk"),
    "brotli over gzip": ("gzip, br", FAST["br"](GZIP)),
    "zstd": ("zstd", ZSTD),
    "zstd frames and junk": ("zstd", zstd.compress(TEXT[:9]) + zstd.compress(TEXT[9:]) + b"junk"),
    **{f"plain as {name}": (name, TEXT) for name in ["none", "utf-8", "gzip", "br", "zstd"]},
}


@pytest.mark.parametrize("case", WHOLE)
def test_whatever_decodes_is_used(case):
    assert coded(*WHOLE[case]).content(None) == TEXT
    assert coded(*WHOLE[case]).content(10) == TEXT[:10]
    assert coded(*WHOLE[case]).content(2**20) == TEXT


@pytest.mark.parametrize("second", [b"one", b"two", b"a longer one"])
def test_a_last_member_that_looks_like_the_whole_hides_no_other(second):
    body = gzip.compress(b"one", mtime=0) + gzip.compress(second, mtime=0)
    assert coded("gzip", body).content(100) == b"one" + second


@pytest.mark.parametrize("coding", [*FAST, "deflate"])
@pytest.mark.parametrize("page", [b"<!DOCTYPE html><html><a href=/a>", b"<html><body>hi</body>"])
def test_a_short_plain_page_under_a_false_label(coding, page):
    assert coded(coding, page).content(None) == page


@pytest.mark.parametrize("coding", FAST)
def test_a_cut_body_gives_its_start(coding):
    body = FAST[coding](TEXT)
    start = coded(coding, body[: len(body) // 2]).content(None)
    assert len(start) > len(TEXT) // 4
    assert TEXT.startswith(start)


@pytest.mark.parametrize("coding", FAST)
def test_a_bomb_decodes_in_flat_memory(coding):
    bomb = coded(coding, FAST[coding](bytes(30 * 2**20)))
    tracemalloc.start()
    assert len(bomb.content(1000)) == 1000
    assert sum(map(len, bomb.decoded(None))) == 30 * 2**20
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20


@pytest.mark.parametrize("body", [b"<html>\n<a>", b"hello", b"abc\r\nnot a chunk", b"42\n"])
def test_a_head_that_says_chunked_may_be_wrong(body):
    assert response(b"Transfer-Encoding: chunked", body).content(None) == body


def test_a_cut_first_chunk_is_still_a_chunk():
    cut = response(b"Transfer-Encoding: chunked", b"abc\r\nstart", truncated="time")
    assert cut.content(None) == b"start"


def test_headers():
    one = response(
        b'X: Jos\xe9\r\nx:2\r\n\tmore\r\nno colon\r\nContent-Type: Text/HTML;Charset="UTF-8"'
    )
    assert one.header_list("x") == one.headers.get_list("X") == ["José", "2 more"]
    assert (one.header("x"), one.header("y")) == ("José", None)
    assert one.media_type == "text/html"
    assert response(b"A: b").media_type == ""


@pytest.mark.parametrize("size", [0, 1, MAX_MEMORY_BYTES, MAX_MEMORY_BYTES + 1, 2**20 + 7])
def test_a_spool_gives_back_what_went_in(size):
    data, spool = Random(size).randbytes(size), Spool()
    for start in range(0, size, 700):
        spool.write(data[start : start + 700])
    assert (spool.read(), spool.read(), len(spool)) == (data, data, size)
    assert spool.on_disk == (size > MAX_MEMORY_BYTES)
    spool.close()
    with pytest.raises(ValueError, match="closed"):
        spool.read()


def test_a_page_is_inflated_once(monkeypatch):
    page = coded("gzip", gzip.compress(b"x" * 500_000))
    assert not page.fits(1000)
    monkeypatch.setattr("swarm.web.http.codings.decode", None)
    assert (len(page.content(10**7)), page.content(2), page.fits(10**6)) == (500_000, b"xx", True)
