"""Sends this agent's sealed files to object storage, in order, beside the crawl.

For each file: upload and check its index and itself, write its receipt, tell the swarm, and only
then delete the local copy, if that is wanted. The receipts are the whole state, and whoever reads
a deleted file follows its receipt.
"""

import logging
import math
from collections import Counter
from pathlib import Path

import trio

from swarm.agent.output.feed import Feed
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SAFE, SharedState
from swarm.agent.world import World
from swarm.archive.storage.layout import WarcPaths, serials, uploaded_as
from swarm.archive.storage.s3 import S3Path
from swarm.archive.warc import sealing
from swarm.errors import SwarmError
from swarm.ring.membership import UPLOADED
from swarm.signals import Signal

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 15.0
# A crawl that has ended waits this long for storage that takes nothing, and then says what is left.
PATIENCE_SECONDS = 60.0
# A file that the feed still needs is looked at again this often.
TIDY_SECONDS = 30.0
# An agent that is interrupted uploads for this long, and leaves the rest to a resume.
HURRY_SECONDS = 3.0
# With a serial, the count in `Ledger.work` of that file's captures, until it is uploaded.
IN_FILE = "file:"


class Uploads:
    def __init__(
        self,
        folder: Path,
        world: World,
        shared: SharedState,
        commits: GroupCommit,
        feed: Feed,
        work: Counter[str],
    ) -> None:
        if shared.settings.upload:
            world.storage.check()
        self._folder, self._world, self._shared = folder, world, shared
        self._commits, self._feed, self._work = commits, feed, work
        self._news, self._turn = Signal(), trio.Lock()
        self._ended = self._concluded = False
        self._trouble = ""
        self._failing_since = math.inf
        self._finishing = trio.CancelScope()
        self._probed: S3Path | None = None
        self._wishes = self._wanted()
        commits.on_sealed = self._news.set
        shared.on_change.append(self._follow_shared_state)

    def conclude(self, ended: bool) -> bool:
        """Once the crawl has `ended`, sends the last files. True when there is no more to try."""
        if ended != self._ended:
            self._ended, self._concluded = ended, False
            self._failing_since = math.inf
            self._news.set()
        return self._concluded or self._place is None

    async def run(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            ended, again_at = self._ended, math.inf
            if self._place:
                done = await self._send(seal=ended)
                now = trio.current_time()
                if ended and self._ended:
                    self._concluded |= done or now >= self._failing_since + PATIENCE_SECONDS
                again_at = now + (TIDY_SECONDS if done else pause)
                pause = FIRST_RETRY_SECONDS if done else min(2 * pause, MAX_RETRY_SECONDS)
            await self._news.wait(again_at)

    def hurry(self) -> None:
        """Bounds `finish`, however large the files and however slow the storage."""
        deadline = trio.current_time() + HURRY_SECONDS
        self._finishing.deadline = min(self._finishing.deadline, deadline)

    async def finish(self) -> None:
        """As the agent stops. Storage that is failing gets no more of its time."""
        if not self._place:
            return
        await self._commits.seal()
        if not self._trouble:
            with trio.CancelScope(deadline=self._finishing.deadline) as self._finishing:
                await self._send(seal=True)
        self._work["unuploaded"] = len(await self._world.disk.run(self._unsent))

    async def close(self) -> None:
        """After the archive has closed."""
        if self._place:
            await self._world.disk.run(self._tidy, math.inf)
            if left := await self._world.disk.run(self._unsent):
                log.warning(
                    "Not uploaded: %s%s. Resume the crawl to send what is left.%s",
                    *(left[0].sealed, f" and {len(left) - 1} more" if left[1:] else ""),
                    self._trouble and f" {self._trouble}",
                )

    @property
    def _place(self) -> S3Path | None:
        url = self._shared.settings.upload
        return S3Path.parse(url) if url else None

    def _wanted(self) -> tuple[str | None, bool]:
        return self._shared.settings.upload, self._shared.settings.delete_uploaded

    def _follow_shared_state(self) -> None:
        if self._wishes != self._wanted():
            self._wishes, self._concluded = self._wanted(), False
            self._news.set()

    async def _send(self, seal: bool) -> bool:
        """One try at all that is sealed. Gives whether nothing is left."""
        async with self._turn:
            if seal:
                await self._commits.seal()
            try:
                await self._send_each(announce=seal)
            except (SwarmError, OSError) as error:
                if not self._trouble:
                    log.warning("Uploading fails, and will be tried again. %s", error)
                self._trouble = str(error)
                self._failing_since = min(self._failing_since, trio.current_time())
                return False
            if self._trouble:
                log.info("Uploading works again.")
            self._trouble = ""
            return True

    async def _send_each(self, announce: bool) -> None:
        place, disk, storage = self._place, self._world.disk, self._world.storage
        left = await disk.run(self._unsent)
        self._work["unuploaded"] = len(left)
        await self._account()
        if place is None:
            return
        if not left and place != self._probed:
            await storage.probe(place)
        if left and announce and not self._trouble:
            log.info("Uploading the last files to %s.", place)
        for names in left:
            for file in (names.index, names.sealed):  # So that no reader finds it with no index.
                if file == names.sealed or file.exists():
                    await storage.upload(file, place / file.name)
            await disk.run(sealing.write_receipt, disk, names, place / names.sealed.name)
            self._work["unuploaded"] -= 1
            self._failing_since = math.inf
            await self._account()
        self._probed = place

    async def _account(self) -> None:
        shared = self._shared
        count = known = shared.view.uploaded.get(shared.me, 0)
        while WarcPaths(self._folder, shared.me, count).receipt.exists():
            count += 1
        if count > known:
            shared.set(UPLOADED, shared.me, count, version=count)
            safe = shared.roster[SAFE].get(shared.me, 0)
            safe += sum(self._work.pop(f"{IN_FILE}{serial}", 0) for serial in range(known, count))
            shared.set(SAFE, shared.me, safe, version=count)
        await self._world.disk.run(self._tidy, self._feed.oldest_serial)

    def _local(self) -> list[tuple[int, WarcPaths, bool]]:
        """The sealed files that are here, and whether each is also where it is to go."""
        me, place = self._shared.me, self._place
        found = (
            (serial, WarcPaths(self._folder, me, serial)) for serial in serials(self._folder, me)
        )
        return [
            (serial, names, uploaded_as(names.sealed) == place / names.sealed.name)
            for serial, names in found
            if place and names.sealed.exists()
        ]

    def _unsent(self) -> list[WarcPaths]:
        return [names for _, names, sent in self._local() if not sent]

    def _tidy(self, below: float) -> None:
        if self._shared.settings.delete_uploaded:
            for serial, names, sent in self._local():
                if sent and serial < below:
                    self._world.disk.remove(names.index)
                    self._world.disk.remove(names.sealed)
