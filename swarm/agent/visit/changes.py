"""Tells a page that says something new from one whose bytes alone have changed.

Many pages differ on every visit, by a token in a form or a time in the URL of a counter. The
summary and the revisit schedule count only a change of the page's *gist*: its text and its links.

A first crawl pays nothing for this. When a page's bytes first change, its earlier capture is read
from the archive, and from then on its history has the gist. If that capture is on another machine
or has been moved away, that one visit counts as a change.
"""

from hashlib import sha1
from pathlib import Path

from swarm.agent.model.history import CHANGED, History
from swarm.agent.output.feed import folder_with
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.visit import Comparison
from swarm.archive.storage.disk import Disk
from swarm.archive.warc.writer import read_capture
from swarm.errors import SwarmError
from swarm.web.extract.links import Kind, extract
from swarm.web.extract.text import is_html, plain_text_of
from swarm.web.http.response import Response
from swarm.web.urls import duplicate_key, without_tracking


class Gists:
    """The reader of the gists of a response and of the capture before it."""

    def __init__(self, folder: Path, disk: Disk, recorder: Recorder) -> None:
        self._folder = folder
        self._disk = disk
        self._recorder = recorder

    async def refine(self, by_byte: Comparison, response: Response, earlier: History) -> Comparison:
        """Adds to a comparison by byte what the gists show, if the bytes of a page differ."""
        if by_byte.change != CHANGED or not (200 <= response.status < 300 and is_html(response)):
            return by_byte
        gist = await self._recorder.parse(response, lambda: gist_of(response))
        earlier_gist = earlier.gist or await self._archived_gist(earlier)
        return by_byte._replace(gist=gist, has_same_gist=gist == earlier_gist)

    async def _archived_gist(self, earlier: History) -> bytes:
        if not earlier.agent:
            return b""
        try:
            response = await self._disk.run(self._read, earlier)
        except (SwarmError, OSError):
            return b""
        try:
            return await self._recorder.parse(response, lambda: gist_of(response))
        finally:
            response.body.close()

    def _read(self, earlier: History) -> Response:
        place = earlier.place
        return read_capture(folder_with(place, self._folder) or self._folder, *place)


def gist_of(page: Response) -> bytes:
    """A digest of the text that a reader sees, and of the set of pages that it links or frames."""
    links = {
        duplicate_key(without_tracking(url))
        for url, kind in extract(page).items()
        if kind in (Kind.PAGE, Kind.EMBEDDED_PAGE)
    }
    return sha1("\0".join([plain_text_of(page), *sorted(links)]).encode(errors="replace")).digest()
