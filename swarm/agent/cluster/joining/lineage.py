"""Notices an agent whose folder is not the one that its peers last heard from.

That happens when a folder is put back from a backup, or copied and run twice. Every agent counts
the commits of each of its runs, and tells its latest runs in its gossip. A peer remembers the last
that it heard. If a new run does not descend from that point, the peer ignores its gossip, and waits
to see whether the old run is still alive:

- If it is, the new one is a copy, and is refused before it has fetched anything.
- If not, the folder has gone back in time. The agent is told so, and writes a `Rollback` into the
  roster. The swarm then fetches the lost captures again, and finds the lost links in its archives.

Peers that remember less may admit the new run at once. So one that has yet to admit it keeps the
crawl from ending for a while: see `Gossiper.is_meeting_stranger`.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from swarm.agent.cluster.router import Router
from swarm.agent.state.commit import committed_position
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.world import World
from swarm.errors import SwarmError
from swarm.exchange.messages import RUN_TOKEN_BITS, Diverged, Gossip, Run
from swarm.ring.failure_detector import SUSPECT_SECONDS, Beat, FailureDetector
from swarm.ring.membership import ROLLBACKS, Rollback

log = logging.getLogger(__name__)

# Every gossip message carries this many. A peer that has missed more runs takes the agent on trust.
MAX_RUNS = 4
# After this long, an old run that has died is suspected, and one that is alive has been heard.
DOUBT_SECONDS = SUSPECT_SECONDS + 1.0


class _OwnRun(NamedTuple):
    """One of our runs, as it is stored."""

    run: Run
    start: Rollback  # What is lost, should it turn out to have started from a backup.


class Lineage:
    """This agent's record of its own runs, and its check of its peers'."""

    def __init__(
        self, folder: Path, world: World, store: Store, shared: SharedState, router: Router
    ) -> None:
        last = store.local.load(b"incarnation", int, 0)
        self.is_first_run = not last
        # The clock puts a folder from a backup ahead of the runs that it knows nothing of.
        self.incarnation = max(last + 1, int(world.clock()))
        store.local.save(b"incarnation", self.incarnation)
        self._run = Run(self.incarnation, world.random.getrandbits(RUN_TOKEN_BITS), commits=0)
        self._earlier = store.local.load(b"runs", tuple[_OwnRun, ...], ())[: MAX_RUNS - 1]
        self.stamp = self._run.stamp
        serial, offset = committed_position(store) or (0, 0)
        last_stamp = self._earlier[0].run.stamp if self._earlier else 0
        self._start = Rollback(serial, offset, last_stamp, self.stamp)
        self._lost: dict[int, Run] = {}  # The runs that we have written off, by incarnation.
        self._seen = store.local.load(b"peers' runs", dict[str, Run], {})
        self._doubted: dict[str, tuple[int, float]] = {}  # By peer: a run's token, and since when.
        # By peer, when and from which address its own gossip last came and was admitted.
        self._admitted: dict[str, tuple[float, str]] = {}
        self._has_news = False  # The next commit, which may rely on `_seen`, must store it.
        self._refusal = ""
        self._refusal_on_commit = ""
        self._folder = folder
        self._local = store.local
        self._shared = shared
        self._router = router
        router.on(Diverged, self._receive)

    @property
    def run(self) -> Run:
        """The present run, as far as it is on disk."""
        return self._run

    @property
    def runs(self) -> tuple[Run, ...]:
        """For our gossip: the present run, and then those that it descends from or answers for."""
        return self._run, *(each.run for each in self._earlier), *self._lost.values()

    def has_yet_to_admit(self, name: str, beat: Beat | None) -> bool:
        """Whether a peer's latest `beat`, which others may pass on, is from a run new to us."""
        seen = self._seen.get(name)
        return seen is not None and beat is not None and beat.incarnation > seen.incarnation

    def note_progress(self, sender: str, run: Run) -> None:
        """Notes how far a peer had got when it sent something that we may come to rely on."""
        seen = self._seen.get(sender)
        if seen and _is_same(run, seen) and run.commits > seen.commits:
            self._seen[sender] = run
            self._has_news = True

    def raise_if_refused(self) -> None:
        if self._refusal:
            raise SwarmError(self._refusal)

    def admits(self, sender: str, gossip: Gossip, detector: FailureDetector, now: float) -> bool:
        """Judges a peer's gossip, and tells a run that we do not admit what is wrong with it."""
        if not gossip.runs:
            return True
        run = gossip.runs[0]
        seen = self._seen.get(sender, run)
        if _is_same(run, seen) or _descends(gossip.runs, seen):
            self._seen[sender] = max(run, seen) if _is_same(run, seen) else run
            self._admitted[sender] = now, gossip.address
            return True
        token, since = self._doubted.get(sender, (None, now))
        if token != run.token:
            self._doubted[sender] = run.token, now
        elif now >= since + DOUBT_SECONDS:
            # Peers may pass on a dead run's heartbeats late, so only its own word shows it alive.
            heard_at, address = self._admitted.get(sender, (since, ""))
            beat = detector.beats.get(sender)
            is_heard = beat is not None and beat.incarnation == seen.incarnation
            expected = self._shared.view.expected  # The detector watches no others.
            if heard_at >= since + SUSPECT_SECONDS:
                self._router.send_at(gossip.address, Diverged(run, seen, address), sender)
            elif not is_heard or sender in detector.suspected or sender not in expected:
                self._router.send_at(gossip.address, Diverged(run, seen, ""), sender)
        return False

    def cut(self) -> Callable[[], None]:
        """Counts the commit that is being cut. Call the result once that commit is on disk."""
        run = self._run._replace(commits=self._run.commits + 1)
        refusal = self._refusal_on_commit
        self._local.save(b"runs", (_OwnRun(run, self._start), *self._earlier))
        if self._has_news:
            self.save()

        def committed() -> None:
            self._run = run
            self._refusal = self._refusal or refusal

        return committed

    def save(self) -> None:
        self._has_news = False
        self._local.save(b"peers' runs", self._seen)

    def _receive(self, sender: str, news: Diverged) -> None:
        me = self._shared.me
        if not _is_same(news.run, self._run):
            return
        if news.running_at:
            self._refusal = (
                f"{self._folder} is a copy of agent {me}, which is running at {news.running_at}: "
                "to add an agent, use a new folder"
            )
        elif news.seen.incarnation >= self.incarnation:
            # Peers ignore an incarnation that is lower than one they know.
            self._local.save(b"incarnation", news.seen.incarnation)
            self._refusal_on_commit = (
                f"{self._folder} is older than what its peers know of it, and this machine's "
                "clock is behind: start it again"
            )
        else:
            self._write_off(news.seen)

    def _write_off(self, seen: Run) -> None:
        """Gives up all that was done between our backup and the first run that started from it."""
        me = self._shared.me
        runs = (*reversed(self._earlier), _OwnRun(self._run, self._start))
        # If the clock was set back, runs from the backup may be older than the one that was seen.
        starts = [each.start for each in runs if each.start.run <= seen.stamp]
        known = self._shared.view.rollbacks.get(me, ())
        if new := [start for start in starts if start not in known]:
            log.warning(
                "%s is older than what its peers know of it, as after a restore from a backup. "
                "The pages that it has lost are fetched again.",
                self._folder,
            )
            # An entry that we overwrite unseen is from after the backup, so this one covers it.
            version = max(self.incarnation, self._shared.roster.version(ROLLBACKS, me) + 1)
            self._shared.set(ROLLBACKS, me, (*known, *new), version)
        self._lost[seen.incarnation] = max(seen, self._lost.get(seen.incarnation, seen))


def _is_same(one: Run, other: Run) -> bool:
    return (one.incarnation, one.token) == (other.incarnation, other.token)


def _descends(runs: tuple[Run, ...], seen: Run) -> bool:
    """Whether an agent with these runs has all that it had when we last heard from it."""
    if len(runs) >= MAX_RUNS and all(seen.incarnation < run.incarnation for run in runs):
        return True
    return any(_is_same(run, seen) and run.commits >= seen.commits for run in runs)
