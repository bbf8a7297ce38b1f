"""The index of a WACZ file, keyed and sorted as ReplayWeb.page searches it.

That player works out a URL's key as warcio.js does, which unlike pywb decodes nothing and drops no
session id. It then reads only the block in which that key would lie.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from typing import IO
from urllib.parse import quote

import ada_url

from swarm.archive.warc.gzip_members import deflated
from swarm.archive.warc.methods import RequestQuery

# A player fetches this many index lines for a look-up.
BLOCK_LINES = 1024

_WWW = re.compile(r"\A(https?://)www[0-9]*\.")
_NOT_IN_KEY = re.compile(r"[^!-~]+")


def player_key(url: str) -> str:
    key = url
    if url.startswith(("http:", "https:")):
        with suppress(ValueError):
            parts = ada_url.parse_url(_WWW.sub(r"\1", url).lower())
            site = ",".join(reversed(parts["hostname"].split(".")))
            port = f":{parts['port']}" if parts["port"] else ""
            query = "&".join(sorted(parts["search"][1:].split("&")))
            key = f"{site}{port}){parts['pathname']}{parts['search'][:1]}{query}"
    return _NOT_IN_KEY.sub(lambda run: quote(run[0], errors="replace"), key)


def rekeyed(line: bytes) -> bytes:
    """A CDXJ line with the player's key in place of pywb's."""
    _, timestamp, rest = line.split(b" ", 2)
    fields = json.loads(rest)
    url = str(fields["url"])
    if fields.get("method", "GET") != "GET":
        url = RequestQuery(str(fields["method"]), str(fields.get("requestBody", ""))).added_to(url)
    return b" ".join([player_key(url).encode(), timestamp, rest])


class BlockIndex:
    """A ZipNum index: lines gzipped in blocks, with each block's first key in `summary`."""

    def __init__(self, summary: IO[bytes]) -> None:
        self._summary = summary
        self.count = 0

    def blocks(self, lines: Iterator[bytes]) -> Iterator[bytes]:
        meta = {"format": "cdxj-gzip-1.0", "filename": "index.cdx.gz"}
        self._summary.write(b"!meta 0 %s\n" % json.dumps(meta).encode())
        offset = 0
        while batch := list(islice(lines, BLOCK_LINES)):
            block = deflated(b"".join(batch))
            digest = f"sha256:{sha256(block).hexdigest()}"
            place = json.dumps({"offset": offset, "length": len(block), "digest": digest})
            key, timestamp, _ = batch[0].split(b" ", 2)
            self._summary.write(b"%s %s %s\n" % (key, timestamp, place.encode()))
            offset += len(block)
            self.count += len(batch)
            yield block
