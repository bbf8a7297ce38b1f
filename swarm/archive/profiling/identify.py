"""Finds one capture's format from its content. Runs in a worker, which is free to crash."""

import re
import tempfile
import time
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from swarm.archive.document import Document, well_formed
from swarm.archive.extras import needs

with needs("profile"):
    import pygfried
    from PIL import Image
    from tinytag import TinyTag

# Stand where a PRONOM id would, for what has none.
UNKNOWN, EMPTY, REVISIT = "UNKNOWN", "EMPTY", "REVISIT"

_EXTENSION = re.compile(r"[^:]*:/*[^/?#]*/[^?#;]*(\.[A-Za-z0-9]{1,8})(?:[?#;]|\Z)")
# These name the program that made a page, and say nothing of what it sent.
_PROGRAMS = {".php", ".asp", ".aspx", ".jsp", ".cgi", ".pl", ".cfm", ".do", ".action"}


class Identified(NamedTuple):
    url: str
    timestamp: str
    status: int | None
    declared: str
    puid: str
    name: str = ""
    version: str = ""
    mime: str = ""
    basis: str = ""
    bytes: int = 0  # Of the content.
    width: int | None = None
    height: int | None = None
    duration: float | None = None  # Seconds.
    bit_rate: float | None = None  # Bits a second.
    cpu_seconds: float = 0.0
    file: str = ""
    offset: int = 0


class _Scratch:
    """pygfried reads only files, and tells CSS and JavaScript from other text by extension.

    One file is written over and renamed, which is cheaper than a new one each time.
    """

    def __init__(self) -> None:
        self._stem = self._path = f"{tempfile.mkdtemp()}/body"
        self._file = Path(self._path).open("wb")  # noqa: SIM115

    def hold(self, chunks: Iterable[bytes], extension: str) -> tuple[str, int]:
        """Gives the path and the size."""
        if self._path != self._stem + extension:
            self._path = str(Path(self._path).rename(self._stem + extension))
        self._file.seek(0)
        self._file.writelines(chunks)
        return self._path, self._file.truncate()


def identify(document: Document) -> Identified:
    scratch, started = _prepared(), time.process_time()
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
    path, size = scratch.hold(document.chunks(), _extension(document.url))
    found = _described(found, path, size) if size else found._replace(puid=EMPTY, name="Empty")
    return found._replace(cpu_seconds=time.process_time() - started)


def _described(found: Identified, path: str, size: int) -> Identified:
    matches = pygfried.identify(path, detailed=True)["files"][0]["matches"]
    if not matches or matches[0]["id"] == UNKNOWN:
        return found._replace(puid=UNKNOWN, name="Unknown", bytes=size)
    match = matches[0]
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
        bytes=size,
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
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            # Given no name, it goes by the content.
            tag = TinyTag.get(filename="", file_obj=file, tags=False)
    except Exception:  # noqa: BLE001  As for an image.
        return found
    if not tag.duration:
        return found
    # For a video, tinytag gives the rate of its sound alone.
    sound = tag.bitrate if found.mime.startswith("audio/") else None
    rate = sound * 1000 if sound else found.bytes * 8 / tag.duration
    return found._replace(duration=tag.duration, bit_rate=rate)


def _extension(url: str) -> str:
    match = _EXTENSION.match(url)
    return match[1].lower() if match and match[1].lower() not in _PROGRAMS else ""


@cache
def _prepared() -> _Scratch:
    """Pays for the signatures before any record is timed."""
    Image.MAX_IMAGE_PIXELS = None  # Only headers are read.
    warnings.filterwarnings("ignore", module="PIL")
    pygfried.identify(__file__)
    return _Scratch()
