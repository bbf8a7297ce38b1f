"""Sends this agent's sealed WARC files to object storage, in order, while the crawl goes on.

For each file it uploads and checks the index and then the file, writes a receipt, tells the swarm,
and only then deletes the local copy, if that is wanted. The receipts are the whole state, so a kill
repeats at most one upload. Whoever reads a deleted file follows its receipt.
"""

import logging
import math
from pathlib import Path
from typing import NamedTuple

import trio

from swarm.agent.output.feed import Feed
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.counters import Work
from swarm.agent.state.shared import SAFE, SharedState
from swarm.agent.world import World
from swarm.archive.storage.layout import WarcPaths, agent_files, find_paths, uploaded_as
from swarm.archive.storage.s3 import S3Path
from swarm.archive.warc import sealing
from swarm.errors import SwarmError
from swarm.ring.membership import UPLOADED
from swarm.signals import Signal

log = logging.getLogger(__name__)

# After a failure, the pause before the next try doubles from the first of these to the second.
FIRST_RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 15.0
# A crawl that has ended waits this long for storage that takes nothing, and then says what is left.
PATIENCE_SECONDS = 60.0
# An uploaded file that the feed still needs is kept, and looked at again this often.
DELETE_AGAIN_SECONDS = 30.0
# An agent that is interrupted uploads for this long, and leaves the rest to a resume.
HURRY_SECONDS = 3.0


class _LocalFile(NamedTuple):
    """A sealed WARC file that is on our disk."""

    serial: int
    paths: WarcPaths
    uploaded: bool  # It has a receipt from the present destination.


class Uploads:
    """The task that uploads sealed files. It does nothing while `--upload` is not set."""

    def __init__(
        self,
        folder: Path,
        world: World,
        shared: SharedState,
        commits: GroupCommit,
        feed: Feed,
        work: Work,
    ) -> None:
        if shared.settings.upload:
            world.storage.check()
        self._folder = folder
        self._disk = world.disk
        self._storage = world.storage
        self._shared = shared
        self._commits = commits
        self._feed = feed
        self._work = work
        self._wake = Signal()
        self._uploading = trio.Lock()  # `run` and `finish` must not upload at the same time.
        self._crawl_ended = False
        self._concluded = False  # Since the crawl ended, all is uploaded or we have given up.
        self._error = ""  # Why the last try failed, if it did.
        self._failing_since = math.inf
        self._finishing = trio.CancelScope()
        self._checked_destination: S3Path | None = None
        self._options = self._current_options()
        commits.sealed.subscribe(self._wake.set)
        shared.changed.subscribe(self._follow_options)

    def conclude(self, ended: bool) -> bool:
        """Has the last files sent once the crawl has `ended`. True when there is no more to try."""
        if ended != self._crawl_ended:
            self._crawl_ended = ended
            self._concluded = False
            self._failing_since = math.inf
            self._wake.set()
        return self._concluded or self._destination is None

    async def run(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            wake_at = math.inf
            if self._destination:
                ended = self._crawl_ended
                succeeded = await self._try_upload(seal=ended)
                now = trio.current_time()
                given_up = now >= self._failing_since + PATIENCE_SECONDS
                # The try counts as the last only if the crawl was over both before and after it.
                if ended and self._crawl_ended and (succeeded or given_up):
                    self._concluded = True
                if succeeded:
                    wake_at = now + DELETE_AGAIN_SECONDS
                    pause = FIRST_RETRY_SECONDS
                else:
                    wake_at = now + pause
                    pause = min(2 * pause, MAX_RETRY_SECONDS)
            await self._wake.wait(wake_at)

    def hurry(self) -> None:
        """Bounds the time of `finish`, however large the files and however slow the storage."""
        deadline = trio.current_time() + HURRY_SECONDS
        self._finishing.deadline = min(self._finishing.deadline, deadline)

    async def finish(self) -> None:
        """Seals and uploads what is left as the agent stops, unless the storage is failing."""
        if not self._destination:
            return
        await self._commits.seal()
        if not self._error:
            # A cancel scope can be entered only once, so each call hands its deadline on.
            self._finishing = trio.CancelScope(deadline=self._finishing.deadline)
            with self._finishing:
                await self._try_upload(seal=True)
        self._work.unuploaded = len(await self._disk.run(self._unsent))

    async def close(self) -> None:
        """Deletes what was kept for the feed, and warns of what is not uploaded. Call it last."""
        if not self._destination:
            return
        await self._disk.run(self._delete_uploaded, math.inf)
        if unsent := await self._disk.run(self._unsent):
            others = f" and {len(unsent) - 1} more" if len(unsent) > 1 else ""
            cause = f" {self._error}" if self._error else ""
            log.warning(
                "Not uploaded: %s%s. Resume the crawl to send what is left.%s",
                unsent[0].sealed,
                others,
                cause,
            )

    @property
    def _destination(self) -> S3Path | None:
        url = self._shared.settings.upload
        return S3Path.parse(url) if url else None

    def _current_options(self) -> tuple[str | None, bool]:
        return self._shared.settings.upload, self._shared.settings.delete_uploaded

    def _follow_options(self) -> None:
        if self._options != self._current_options():
            self._options = self._current_options()
            self._concluded = False
            self._wake.set()

    async def _try_upload(self, seal: bool) -> bool:
        """Tries once to upload every sealed file. Returns whether none is left."""
        async with self._uploading:
            if seal:
                await self._commits.seal()
            try:
                await self._upload_unsent(announce=seal)
            except (SwarmError, OSError) as error:
                if not self._error:
                    log.warning("Uploading fails, and will be tried again. %s", error)
                self._error = str(error)
                self._failing_since = min(self._failing_since, trio.current_time())
                return False
            if self._error:
                log.info("Uploading works again.")
            self._error = ""
            return True

    async def _upload_unsent(self, announce: bool) -> None:
        destination = self._destination
        unsent = await self._disk.run(self._unsent)
        self._work.unuploaded = len(unsent)
        await self._act_on_receipts()
        if destination is None:
            return
        # With nothing to upload yet, a probe tells the user early of a bucket that will refuse us.
        if not unsent and destination != self._checked_destination:
            await self._storage.probe(destination)
        if unsent and announce and not self._error:
            log.info("Uploading the last files to %s.", destination)
        for paths in unsent:
            # The index goes first, so that no reader finds the file without it.
            if paths.index.exists():
                await self._storage.upload(paths.index, destination / paths.index.name)
            target = destination / paths.sealed.name
            await self._storage.upload(paths.sealed, target)
            await self._disk.run(sealing.write_receipt, self._disk, paths, target)
            self._work.unuploaded -= 1
            self._failing_since = math.inf
            await self._act_on_receipts()
        self._checked_destination = destination

    async def _act_on_receipts(self) -> None:
        """Tells the swarm how many of our files and captures are uploaded, and deletes them."""
        shared, me = self._shared, self._shared.me
        announced = shared.view.uploaded.get(me, 0)
        uploaded = announced
        while find_paths(self._folder, me, uploaded).receipt.exists():
            uploaded += 1
        if uploaded > announced:
            shared.set(UPLOADED, me, uploaded, version=uploaded)
            captures = shared.roster[SAFE].get(me, 0)
            for serial in range(announced, uploaded):
                captures += self._work.captures_in_file.pop(serial, 0)
            shared.set(SAFE, me, captures, version=uploaded)
        await self._disk.run(self._delete_uploaded, self._feed.oldest_serial)

    # The methods below block on the disk, and so run in a thread.

    def _local_files(self) -> list[_LocalFile]:
        me, destination = self._shared.me, self._destination
        if destination is None:
            return []
        found = []
        for serial, paths in agent_files(self._folder, me).items():
            if paths.sealed.exists():
                uploaded = uploaded_as(paths.sealed) == destination / paths.sealed.name
                found.append(_LocalFile(serial, paths, uploaded))
        return found

    def _unsent(self) -> list[WarcPaths]:
        return [file.paths for file in self._local_files() if not file.uploaded]

    def _delete_uploaded(self, below_serial: float) -> None:
        if not self._shared.settings.delete_uploaded:
            return
        for file in self._local_files():
            if file.uploaded and file.serial < below_serial:
                self._disk.remove(file.paths.index)
                self._disk.remove(file.paths.sealed)
