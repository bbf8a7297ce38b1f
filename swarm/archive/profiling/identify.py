"""Finds one capture's format from its content. Runs in a worker, which is free to crash."""

import os
import re
import tempfile
import time
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from swarm.archive.document import Document
from swarm.archive.extras import needs
from swarm.archive.page.fetched import well_formed

with needs("profile"):
    import pygfried
    from PIL import Image
    from pymediainfo import MediaInfo

# A format is known by its PUID, its id in the PRONOM registry. These stand in where there is none.
UNKNOWN, EMPTY, REVISIT = "UNKNOWN", "EMPTY", "REVISIT"

Match = Mapping[str, Any]

_PLAIN_TEXT = "x-fmt/111"
_BARE_SVG = re.compile(rb"(?>\s+|<!--.*?-->|<!DOCTYPE svg[^>]*>)*<svg[\s>]", re.DOTALL)
_EXTENSION = re.compile(r"[^:]*:/*[^/?#]*/[^?#;]*(\.[A-Za-z0-9]{1,8})(?:[?#;]|\Z)")
# These name the program that made a page, and say nothing of what it sent.
_PROGRAMS = {".php", ".asp", ".aspx", ".jsp", ".cgi", ".pl", ".cfm", ".do", ".action"}


class Identified(NamedTuple):
    """What was found out about one capture. It is a row of the profile's Parquet table."""

    url: str
    timestamp: str
    status: int | None
    declared: str  # The media type that the server gave.
    puid: str
    name: str = ""
    version: str = ""
    mime: str = ""
    basis: str = ""  # What the match rests on: "signature", "extension" or "text".
    bytes: int = 0  # The size of the decoded content.
    width: int | None = None
    height: int | None = None
    duration: float | None = None  # Seconds.
    bit_rate: float | None = None  # Bits a second.
    cpu_seconds: float = 0.0
    file: str = ""
    offset: int = 0


class _Scratch:
    """The temporary file that holds the body under examination.

    pygfried reads only files, and tells CSS and JavaScript from other text by extension.

    One file is written over and renamed, which is cheaper than a new one each time.
    """

    def __init__(self) -> None:
        self._stem = self._path = f"{tempfile.mkdtemp()}/body"
        self._file = Path(self._path).open("w+b")  # noqa: SIM115

    def hold(self, chunks: Iterable[bytes], extension: str) -> tuple[str, int]:
        """Replaces the file's content, and returns its path and its size."""
        self._file.seek(0)
        self._file.writelines(chunks)
        return self.rename(extension), self._file.truncate()

    def rename(self, extension: str) -> str:
        if self._path != self._stem + extension:
            self._path = str(Path(self._path).rename(self._stem + extension))
        return self._path

    def start(self) -> bytes:
        return os.pread(self._file.fileno(), 1024, 0)


def identify(document: Document) -> Identified:
    scratch = _prepared()
    started = time.process_time()
    record = document.record
    found = Identified(
        document.url,
        document.timestamp,
        document.status or None,
        document.media_type,
        REVISIT,
        file=well_formed(str(record.path)),
        offset=record.offset,
    )
    if not document.has_body:
        return found
    match, path, size = _best_match(scratch, document)
    found = found._replace(bytes=size)
    if match:
        found = _described(found, match, path)
    elif size:
        found = found._replace(puid=UNKNOWN, name="Unknown")
    else:
        found = found._replace(puid=EMPTY, name="Empty")
    return found._replace(cpu_seconds=time.process_time() - started)


def _best_match(scratch: _Scratch, document: Document) -> tuple[Match | None, str, int]:
    """Returns Siegfried's match for the content, if any, with the content's path and size."""
    extension = _extension(document.url)
    path, size = scratch.hold(document.chunks(), extension)
    match = _match(path) if size else None
    if size and (not match or match["id"] == _PLAIN_TEXT) and _BARE_SVG.match(scratch.start()):
        # Most SVG on the web leaves out the declaration by which PRONOM knows it.
        path, _ = scratch.hold(chain([b'<?xml version="1.0"?>'], document.chunks()), ".svg")
        match = _match(path)
    elif size and not match and extension:
        # Siegfried will not call something text if its name promises more.
        match = _match(path := scratch.rename(""))
    return match, path, size


def _match(path: str) -> Match | None:
    matches = pygfried.identify(path, detailed=True)["files"][0]["matches"]
    return matches[0] if matches and matches[0]["id"] != UNKNOWN else None


def _described(found: Identified, match: Match, path: str) -> Identified:
    mime = match["mime"].partition(",")[0].strip()
    basis = next(
        (word for word in ("container", "byte", "xml", "extension") if word in match["basis"]),
        "text",
    )
    found = found._replace(
        puid=match["id"],
        name=match["format"],
        version=match["version"],
        mime=mime,
        basis=basis if basis in ("extension", "text") else "signature",
    )
    if mime.startswith("image/") and mime != "image/svg+xml":
        return _with_dimensions(found, path)
    if mime.startswith(("audio/", "video/")) or re.search("Audio|Video", match["class"]):
        return _with_length(found, path)
    return found


def _with_dimensions(found: Identified, path: str) -> Identified:
    try:
        with Image.open(path) as image:
            return found._replace(width=image.width, height=image.height)
    except Exception:  # noqa: BLE001  A damaged image, whatever it raises, still has its format.
        return found


def _with_length(found: Identified, path: str) -> Identified:
    # Given a name, MediaInfo would open whatever files a playlist refers to.
    with open(path, "rb") as file:  # noqa: PTH123
        facts = MediaInfo.parse(file, output="General;%Duration% %OverallBitRate%")
    duration, _, rate = facts.partition(" ")
    if not (seconds := _number(duration) / 1000):
        return found
    return found._replace(duration=seconds, bit_rate=_number(rate) or found.bytes * 8 / seconds)


def _number(text: str) -> float:
    return float(text) if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", text) else 0.0


def _extension(url: str) -> str:
    match = _EXTENSION.match(url)
    return match[1].lower() if match and match[1].lower() not in _PROGRAMS else ""


@cache
def _prepared() -> _Scratch:
    """Loads the signatures, so that the first record is not timed with that, and makes the file."""
    Image.MAX_IMAGE_PIXELS = None  # Only headers are read.
    warnings.filterwarnings("ignore", module="PIL")
    pygfried.identify(__file__)
    return _Scratch()
