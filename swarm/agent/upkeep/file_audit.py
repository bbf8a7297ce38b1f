"""Keeps the swarm from relying on WARC files that are no longer where they were sealed.

A file that was deleted looks the same as one that was moved to other storage, so only the user can
tell them apart. Until then the file is *missing*: its URLs stay done, and no new revisit record
refers to it. With `--refetch-lost` it is *lost*, and its URLs are queued again, at whichever agents
hold their records. Both lists are in the shared state.
"""

import logging

import trio

from swarm.agent.launch import Launch
from swarm.agent.output.feed import Feed
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import LOST_FILES, MISSING_FILES, SharedState
from swarm.archive.storage.disk import Disk
from swarm.archive.warc.manifest import Manifest

log = logging.getLogger(__name__)

# A file that goes while the crawl runs is noticed within this time.
AUDIT_SECONDS = 10.0
# `swarm verify` names the rest.
MAX_NAMED_FILES = 5


class FileAudit:
    """The task that compares the manifests with the folders. Making one does a first audit."""

    def __init__(
        self, launch: Launch, disk: Disk, shared: SharedState, commits: GroupCommit, feed: Feed
    ) -> None:
        self._disk = disk
        self._shared = shared
        self._commits = commits
        self._manifests = [Manifest(launch.folder, shared.me)]
        for folder in launch.departed:
            self._manifests += Manifest.all_below(folder)
        self._named: dict[str, dict[int, str]] = {}  # By agent, what the log has said is missing.
        for manifest in self._manifests:
            missing = manifest.missing()
            if launch.refetch_lost:
                self._give_up(manifest, missing)
            self._report(manifest, missing)
        if shared.lost_files:  # These pages reach the program when they are fetched again.
            feed.done(
                [
                    item
                    for item in feed.unread()
                    if shared.is_lost(item.body.agent, item.body.serial)
                ]
            )

    async def run(self) -> None:
        while True:
            for manifest in self._manifests:
                missing = await self._disk.run(manifest.missing)
                self._report(manifest, missing)
                lost = [
                    n
                    for serial, n in missing.items()
                    if self._shared.is_lost(manifest.agent, serial)
                ]
                if lost:  # `verify` goes on naming a file until the state has given it up.
                    await self._commits.flush()
                    await self._disk.run(self._mark_lost, manifest, lost)
            await trio.sleep(AUDIT_SECONDS)

    def _mark_lost(self, manifest: Manifest, names: list[str]) -> None:
        try:
            manifest.give_up(self._disk, names)
        except OSError as error:  # The next audit tries again.
            log.warning("Cannot write to %s: %s.", manifest.folder, error.strerror)

    def _give_up(self, manifest: Manifest, missing: dict[int, str]) -> None:
        before = self._shared.lost_files.get(manifest.agent, frozenset())
        if new := {serial: name for serial, name in missing.items() if serial not in before}:
            lost = sorted(before.union(new))
            self._shared.set(LOST_FILES, manifest.agent, lost, version=len(lost))
            log.info("Given up, and to be fetched again: %s.", _listing(new))

    def _report(self, manifest: Manifest, missing: dict[int, str]) -> None:
        shared, agent = self._shared, manifest.agent
        missing = {
            serial: name for serial, name in missing.items() if not shared.is_lost(agent, serial)
        }
        if missing.keys() != shared.missing_files.get(agent, frozenset()):
            shared.set(MISSING_FILES, agent, sorted(missing))
        if missing and missing != self._named.get(agent):
            log.warning(
                "Not in %s: %s. Files that you have moved elsewhere are not fetched again. "
                "If they are gone, resume with --refetch-lost.",
                manifest.folder,
                _listing(missing),
            )
        self._named[agent] = missing


def _listing(files: dict[int, str]) -> str:
    names = ", ".join(list(files.values())[:MAX_NAMED_FILES])
    more = len(files) - MAX_NAMED_FILES
    return f"{names} and {more:,} more" if more > 0 else names
