"""Fuzzes the HTTP response parser, the content decoders and the cookie jar.

    python benches/fuzz_http.py [--seconds 600] [--seed 0]

Each case is a sound response, mutated. It must parse alike however it is split, raise nothing but
the parser's own error, and read back from its stored bytes as it was read from the wire.
"""

import argparse
import gzip
import time
import zlib
from random import Random

import brotli

from swarm.web.fetch.cookies import CookieJar
from swarm.web.http.codings import zstd
from swarm.web.http.failures import Fault
from swarm.web.http.parser import BodyParser, HeadParser
from swarm.web.http.response import Response

LIMIT = 2**16
ENCODERS = {
    b"gzip": lambda data: gzip.compress(data, mtime=0),
    b"deflate": zlib.compress,
    b"br": lambda data: brotli.compress(data, quality=2),
    b"zstd": zstd.compress,
    b"none": bytes,
}
HEADERS = [
    b"Content-Type: text/html; charset=utf-8",
    b"Connection: close",
    b"Connection: keep-alive",
    b"Set-Cookie: a=b; Path=/; Domain=a.test; Max-Age=10; Secure",
    b"Set-Cookie: c=d; Expires=Wed, 21-Oct-2099 07:28:00 GMT",
    b"X-Folded: a\r\n\tb",
]
TOKENS = [
    *(bytes([byte]) for byte in b"\r\n\0 \t:;,=-0\x0b\x85\xa0\xb2\xff"),
    b"\r\n",
    b"\r\n\r\n",
    b"0\r\n\r\n",
    b"f" * 17,
    b"9" * 5000,
    b"\x1f\x8b",
    b"HTTP/1.1 103 Early Hints\r\n\r\n",
    b"Content-Length: 3\r\n",
    b"Transfer-Encoding: gzip, chunked\r\n",
    b"Content-Encoding: br, zstd\r\n",
]


def parse(pieces):
    """The reason for refusing `pieces`, or the head, body, payload and whether it was cut."""
    heads, head, body, wire, payload = HeadParser(), None, None, [], []
    try:
        for piece in filter(None, pieces):
            if body is None:
                if not (found := heads.feed(piece)):
                    continue
                head, piece = found
                body = BodyParser(head)
            if piece and not body.done:
                parts = body.feed(piece)
                wire.append(parts[0])
                payload.append(parts[1])
    except Fault as fault:
        return fault.detail
    if body is None:
        return "no head"
    if not body.done:
        body.feed(b"")
    return head.raw, b"".join(wire), b"".join(payload) + body.held_back(), body.truncated


def split(data, random):
    cuts = sorted(random.choices(range(len(data) + 1), k=random.choice([1, 5, 300])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def check(data, random):
    """Whether `data` was taken for a response."""
    result = parse([data])
    assert parse(split(data, random)) == result, "the split changed the result"
    if isinstance(result, str):
        return False
    head, wire, payload, truncated = result
    assert head + wire in data
    stored = Response.from_wire("", head, wire, truncated="disconnect" if truncated else None)
    assert b"".join(stored.payload()) == payload, "the stored bytes read differently"
    assert len(stored.content(LIMIT)) <= LIMIT
    assert len(stored.headers.raw) == sum(map(len, stored.parsed.fields.values()))
    assert stored.media_type == stored.media_type.lower()
    jar = CookieJar([], lambda: 0)
    jar.learn("https://a.test", "a.test", "/", stored.header_list("set-cookie"))
    assert not {*"\r\n\0"} & {*jar.header("https://a.test", "a.test", "/")}
    return True


def sound_response(random):
    """Its bytes, and the content that they hold."""
    content = random.randbytes(random.choice([0, 1, 40])) * random.choice([1, 3, 500])
    coding = random.choice(list(ENCODERS))
    body = ENCODERS[coding](content)
    lines = [b"HTTP/1.1 200 OK", b"Content-Encoding: " + coding, *random.sample(HEADERS, 3)]
    end = random.choice([b"\r\n", b"\n"])
    framing = random.choice(["chunked", "length", "close"])
    if framing == "chunked":
        lines.append(b"Transfer-Encoding: chunked")
        pieces = [*filter(None, split(body, random)), b""]
        body = b"".join(b"%x%b%b%b" % (len(piece), end, piece, end) for piece in pieces)
    elif framing == "length":
        lines.append(b"Content-Length: %d" % len(body))
    return end.join([*lines, b"", body]), content


def mutated(random):
    data = bytearray(sound_response(random)[0])
    for _ in range(random.choice([1, 1, 2, 6])):
        at = random.randrange(len(data) + 1)
        if random.random() < 0.3:
            at = data.rfind(b"\n", 0, at) + 1
        gone = random.choice([0, 0, 1, 1, 2, 8, len(data)])
        data[at : at + gone] = random.choice([b"", random.randbytes(1), random.choice(TOKENS)])
    return bytes(data)


def main():
    options = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    options.add_argument("--seconds", type=float, default=600)
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    seed, accepted, slowest = arguments.seed, 0, 0.0
    end = time.monotonic() + arguments.seconds
    while time.monotonic() < end:
        random, start = Random(seed), time.process_time()
        try:
            accepted += check(mutated(random), random)
        except BaseException:
            print(f"stopped at --seed {seed}")
            raise
        slowest = max(slowest, time.process_time() - start)
        seed += 1
    print(f"{seed - arguments.seed} cases, {accepted} accepted, slowest {slowest * 1000:.0f} ms")


if __name__ == "__main__":
    main()
