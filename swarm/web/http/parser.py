"""Finds where a response's head and body end.

The parsers do no I/O, and give the same result however the input is split into pieces.
"""

import re

from swarm.web.http.chunked import ChunkState, Dechunker
from swarm.web.http.failures import Fault
from swarm.web.http.head import Head

# Interim heads included. Chrome's limit is the same.
MAX_HEAD_BYTES = 256 * 2**10

_BLANK_LINE = re.compile(rb"\n\r?\n")
_FINAL_HEAD = re.compile(rb"HTTP/1\.1 [2-9][0-9]{2}[ \r][^\n]*+(?:\n[^\r\n][^\n]*+)*+\n\r\n")
_LENGTH = re.compile(r"\+?([0-9]{1,18})")


class HeadParser:
    """An incremental parser of a response's head.

    It skips blank lines and interim (1xx) heads, and raises `Fault` on what is not HTTP.
    """

    __slots__ = ("_buffer", "_room")

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._room = MAX_HEAD_BYTES  # What is left of the limit, after the bytes dropped so far.

    def feed(self, data: bytes) -> tuple[Head, bytes] | None:
        """The final head and the bytes after it, once it is whole."""
        buffer = self._buffer
        # Nearly every final head arrives in one piece, which need not be copied.
        if not buffer and (whole := _FINAL_HEAD.match(data, 0, max(0, self._room))):
            return Head(whole[0]), data[whole.end() :]
        searched = max(0, len(buffer) - 2)  # The blank line may begin in the previous piece.
        buffer += data
        while True:
            if buffer[:1].isspace():
                self._drop(len(buffer) - len(buffer.lstrip()))
            if not b"HTTP/".startswith(buffer[:5].upper()):
                raise Fault("protocol", "the answer is not HTTP", transient=False)
            blank = _BLANK_LINE.search(buffer, searched, max(0, self._room))
            if blank is None:
                if len(buffer) >= self._room:
                    raise Fault("protocol", f"a head over {MAX_HEAD_BYTES} bytes", transient=False)
                return None
            head = Head(bytes(buffer[: blank.end()]))
            self._drop(len(head.raw))
            if head.status < 100:
                raise Fault("protocol", "a bad status line", transient=False)
            if head.status >= 200 or head.status == 101:
                return head, bytes(buffer)
            searched = 0

    def _drop(self, count: int) -> None:
        del self._buffer[:count]
        self._room -= count


class BodyParser:
    """An incremental parser of a body, which follows the framing that `head` declares.

    The body ends at its last chunk, at its Content-Length, or else with the connection.
    """

    __slots__ = ("_left", "dechunker", "done", "length", "reusable", "truncated")

    def __init__(self, head: Head, method: str = "GET") -> None:
        self.dechunker: Dechunker | None = None
        self.length: int | None = None
        if method == "HEAD" or head.status in (101, 204, 304):
            self.length = 0
        elif head.chunked:
            self.dechunker = Dechunker()
        else:
            self.length = declared_length(head)
        self._left = self.length
        self.done = self.length == 0
        self.truncated = False
        connection_tokens = head.tokens("connection")
        # Whether another request may follow on the connection, once this is done.
        self.reusable = (
            "close" not in connection_tokens
            and (head.version == "1.1" or "keep-alive" in connection_tokens)
            and head.status != 101
        )

    def feed(self, data: bytes) -> tuple[bytes, bytes]:
        """The part of `data` that is the body's, and its payload. b"" means the end of input."""
        if not data:
            self._end()
            return b"", b""
        if self.dechunker is not None:
            payload, used = self.dechunker.feed(data)
            wire = data[:used]
            if self.dechunker.state is ChunkState.BROKEN:
                self._end()
            elif self.dechunker.state is ChunkState.DONE:
                self.done = True
        elif self._left is None:
            wire = payload = data
        else:
            wire = payload = data[: self._left]
            self._left -= len(wire)
            self.done = not self._left
        if len(wire) < len(data):
            self.reusable = False
        return wire, payload

    def held_back(self) -> bytes:
        """Payload that `feed` has yet to give. Ask once, when no more will be fed."""
        return self.dechunker.finish() if self.dechunker else b""

    def _end(self) -> None:
        if self.dechunker is None:
            self.truncated = bool(self._left)
        else:
            whole = self.dechunker.state in (
                ChunkState.DONE,
                ChunkState.TRAILER,
                ChunkState.UNFRAMED,
            )
            self.truncated = not whole and not self.held_back()
        self.done = True
        self.reusable = False


def declared_length(head: Head) -> int | None:
    """Content-Length. As in a browser, a malformed one is ignored, and two that differ fail."""
    length = None
    for token in head.tokens("content-length"):
        if number := _LENGTH.fullmatch(token):
            if length is not None and length != int(number[1]):
                raise Fault("protocol", "Content-Length headers that differ", transient=False)
            length = int(number[1])
    return length
