"""Writes the outcome of a rendering: to the archive, to the page's record and to the feed.

All three go in one commit. So after a kill a page has either all of them, or is still owed.
"""

from functools import partial

from swarm.agent.model.history import CHANGED, UNCHANGED, Place, history_in
from swarm.agent.model.records import Record, RenderState
from swarm.agent.output.feed import Feed, Item
from swarm.agent.rendering.findings import Found
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.world import World
from swarm.archive.warc.record import DOM_URI, SCREENSHOT_URI
from swarm.archive.warc.writer import Prepared, WarcWriter
from swarm.browser.page_load import Rendering


class RenderOutcomes:
    """The writer of renderings. Like the `Recorder`, it prepares first and then does not await."""

    def __init__(
        self,
        me: str,
        world: World,
        writer: WarcWriter,
        crawldb: CrawlDb,
        feed: Feed,
    ) -> None:
        self._me = me
        self._disk = world.disk
        self._writer = writer
        self._crawldb = crawldb
        self._feed = feed

    async def prepare(self, page: Record, url: str, rendering: Rendering) -> list[Prepared]:
        """The records of the DOM, and of the screenshot if there is one."""
        # They have the date of the visit, by which a reader finds the capture that they belong to.
        when = history_in(page.history).visited_at
        prepare = partial(self._writer.prepare_rendering, url, when, rendering.page.url)
        blocks = {DOM_URI: rendering.page.html.encode(), SCREENSHOT_URI: rendering.screenshot}
        return [await self._disk.run(prepare, kind, data) for kind, data in blocks.items() if data]

    def can_deliver(self, body: Place) -> bool:
        """Whether the program, if there is one, can be given the page that has this capture."""
        return not self._feed.is_wanted or self._feed.can_deliver(body)

    def keep(
        self, key: bytes, page: Record, body: Place, records: list[Prepared], found: Found
    ) -> None:
        serial, offset, _ = self._writer.append(records[0])
        for each in records[1:]:
            self._writer.append(each)
        has_paid = found.has_paid or page.rendering == RenderState.OWED
        state = RenderState.PAID if has_paid else RenderState.RENDERED
        self._crawldb.merge(key, page._replace(rendering=state, rendered_text=found.text_digest))
        self._crawldb.work.found_by_rendering.update(
            links=found.links, requisites=found.requisites, texts=int(found.has_text)
        )
        change = _change_by_byte(page)
        if page.rendered_text and change == UNCHANGED and found.text_digest != page.rendered_text:
            change = CHANGED  # The source is the same, and what it loads is not.
        item = Item(serial, offset, body, page.size, page.depth, True, change)
        self._deliver(key, item._replace(rendering=Place(self._me, serial, offset)))

    def keep_plain(self, key: bytes, page: Record, body: Place | None, state: RenderState) -> None:
        """Settles a page with no rendering. Give its `body` if the program is yet to get it."""
        self._crawldb.merge(key, page._replace(rendering=state))
        # The feed is in the order of our files, so a page that joins it now needs a record now.
        if body and (self._feed.is_wanted or state != RenderState.PASSED_OVER):
            serial, offset, _ = self._writer.append_note(page.url, [("not-rendered", state.text)])
            change = _change_by_byte(page)
            self._deliver(key, Item(serial, offset, body, page.size, page.depth, True, change))

    def _deliver(self, key: bytes, item: Item) -> None:
        record = self._crawldb.get(key)  # The program may have given it data since it was begun.
        self._feed.add(item.of(record) if record else item)


def _change_by_byte(page: Record) -> str:
    """What a program is told. The record's own `change` counts only one of text or links."""
    history = history_in(page.history)
    return history.last_change if page.change == UNCHANGED and history.gist else page.change
