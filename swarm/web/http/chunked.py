"""Takes the framing off a chunked body. However the input is split, the result is the same."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

# A size with its extensions, or a trailer line. Signed uploads, the longest, use about 100.
MAX_CHUNK_LINE_BYTES = 4096

_SIZE_LINE = re.compile(rb"[ \t]*+([0-9a-fA-F]{1,16})[ \t]*+(?:;[^\n]*+|\r?)\n")


class State(Enum):
    FIRST_SIZE = auto()
    SIZE = auto()
    DATA = auto()
    DATA_END = auto()
    TRAILER = auto()
    DONE = auto()
    BROKEN = auto()
    UNFRAMED = auto()  # The head said chunked, and the first line is no size: all is payload.


_FIRST_SIZE, _SIZE, _DATA, _DATA_END, _TRAILER, _DONE, _BROKEN, _UNFRAMED = State


class Dechunker:
    __slots__ = ("_left", "_line", "chunks", "state")

    def __init__(self) -> None:
        self.state: State = _FIRST_SIZE
        self.chunks = 0  # Those that ended as they should, and trailer lines.
        self._left = 0
        self._line = b""

    def feed(self, data: bytes) -> tuple[bytes, int]:
        """The payload in `data`, and how many of its bytes belong to the body."""
        payload = []
        at, end, state = 0, len(data), self.state
        while at < end and state is not _DONE and state is not _BROKEN:
            if state is _DATA:
                piece = data[at : at + self._left]
                payload.append(piece)
                at += len(piece)
                self._left -= len(piece)
                if not self._left:
                    state = _DATA_END
                continue
            if state is _UNFRAMED:
                payload.append(data[at:])
                at = end
                break
            stop = min(end, at + MAX_CHUNK_LINE_BYTES - len(self._line))
            stop = data.find(b"\n", at, stop) + 1 or stop
            line, at = self._line + data[at:stop], stop
            if line[-1] != 10 and len(line) < MAX_CHUNK_LINE_BYTES:
                self._line = line
                break
            self._line = b""
            state = self._after(state, line)
            if state is _UNFRAMED:
                payload.append(line)
        self.state = state
        return b"".join(payload), at

    def finish(self) -> bytes:
        """The payload that was held back in case it was the first size."""
        return self._line if self.state is _FIRST_SIZE else b""

    def _after(self, state: State, line: bytes) -> State:
        if state is _DATA_END:
            if line != b"\r\n" and line != b"\n":
                return _BROKEN
            self.chunks += 1
            return _SIZE
        if state is _TRAILER:
            self.chunks += 1
            return _DONE if line == b"\r\n" or line == b"\n" else _TRAILER
        size = _SIZE_LINE.fullmatch(line)
        if size is None:
            return _UNFRAMED if state is _FIRST_SIZE else _BROKEN
        self._left = int(size[1], 16)
        return _DATA if self._left else _TRAILER


def dechunk(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The payload, as far as the framing holds."""
    dechunker = Dechunker()
    for piece in pieces:
        if payload := dechunker.feed(piece)[0]:
            yield payload
        if dechunker.state in (_DONE, _BROKEN):
            return
    if payload := dechunker.finish():
        yield payload


def is_framed(pieces: Iterable[bytes]) -> bool:
    """Whether a whole stored body begins with a sound chunk, and not just a line of hex digits."""
    dechunker = Dechunker()
    for piece in pieces:
        dechunker.feed(piece)
        if dechunker.chunks or dechunker.state in (_DONE, _BROKEN, _UNFRAMED):
            break
    return dechunker.chunks > 0 or dechunker.state in (_DONE, _TRAILER)
