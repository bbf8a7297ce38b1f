"""One run of a crawl folder, under trio. Both `swarm crawl` and `swarm.crawl()` drive an `Engine`.

It locks the folder, settles the options and the secret, has a supervisor run the agents, and works
out the final statistics. If seeds are added after the crawl has ended, it runs the agents again.
"""

import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import trio

from swarm.agent import Outcome, Statistics, open_stopped, remembered, undelivered
from swarm.agent.settings import Setup
from swarm.api.folder import Folder
from swarm.api.job import Job
from swarm.api.request import encrypted
from swarm.api.runner.inbox import Inbox
from swarm.api.runner.plan import LaunchPlan
from swarm.api.runner.process import AgentDied
from swarm.api.runner.supervisor import RESTART_SECONDS, Supervisor
from swarm.api.urls import Perform, outcomes
from swarm.errors import SwarmError, ungroup
from swarm.exchange.keyring import Keyring
from swarm.exchange.secret import VARIABLE, load_secret
from swarm.signals import Signal
from swarm.web.seeds.lists import Seed

log = logging.getLogger(__name__)


class Engine:
    """A crawl that runs in one task and is controlled from others.

    Start `run` as a task, and then call `start`, `finish` and `close` in that order. `run` does not
    raise: it keeps its error in `error`, and the calls that wait on it raise that.
    """

    setup: Setup  # How the agents are run: what the caller gave, over what the folder remembers.
    secret_is_in_folder: bool  # The caller gave no secret, so the folder's own is in use.
    keyring: Keyring

    def __init__(self, job: Job) -> None:
        self._job = job
        self._changed = Signal()
        self.inbox = Inbox(self._changed, pages_only=job.feed == "pages")
        self.supervisor: Supervisor | None = None
        self.error: BaseException | None = None
        self.final: Statistics | None = None
        self.stopping = False
        self.closed = False
        self._hurried = False
        self._closing = False
        self._late_seeds: set[Seed] = set()  # They came after the end, so the agents run again.
        self._saved_failures: list[Outcome] | None = None

    async def run(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                stack.push_async_callback(self._close_transport)
                out = self._job.setup.get("out")
                if not out:
                    out = stack.enter_context(tempfile.TemporaryDirectory(prefix="swarm-"))
                folder = await trio.to_thread.run_sync(partial(Folder, Path(out), create=True))
                self._folder = stack.enter_context(folder)
                await self._run_in_folder()
        except BaseException as error:
            self.error = ungroup(error)
            if isinstance(self.error, trio.Cancelled):
                raise
        finally:
            self.closed = True
            self._changed.set()

    async def start(self) -> None:
        """Waits until the agents have started."""
        supervisor = await self._until(lambda supervisor: supervisor.started)
        lead = supervisor.lead.info
        if lead and (options := remembered(lead.settings, self._job.options)):
            text = "In force from earlier runs: %s. The value `none` lifts one."
            log.info(text, ", ".join(options))

    async def finish(self) -> None:
        """Waits until the crawl has ended or been stopped, and the agents have saved."""
        await self._until(lambda supervisor: supervisor.finished)

    async def wait_for_pages(self, count: int) -> bool:
        """Waits until the inbox holds `count` entries, or no more are coming for now.

        Returns True in that case, so that the consumer should accept a shorter batch.
        """
        inbox = self.inbox
        inbox.want(count)
        while True:
            await self._until(lambda each: len(inbox) >= count or inbox.is_awaited or each.drained)
            if inbox.is_awaited:
                return True
            if len(self.inbox) or not self._late_seeds or self.stopping:
                return bool(self.supervisor and self.supervisor.drained) or self.closed
            await self._restart_agents()

    async def add(self, seeds: list[Seed]) -> int:
        """Adds seeds. Returns how many were new, once they are on disk."""
        seeds = [encrypted(seed, self.keyring.encrypt) for seed in seeds]
        while True:
            supervisor = await self._until(lambda each: next(each.running_agents(), None))
            if self.stopping:
                raise SwarmError("the crawl has been stopped: add seeds inside its `with` block")
            try:
                agent = next(supervisor.running_agents())
                added: int | None = await agent.call("add", seeds)
                if added is not None:
                    return added
                new = await agent.call("new_among", seeds)
            except AgentDied:
                await trio.sleep(RESTART_SECONDS)
            else:
                if new := [seed for seed in new if seed not in self._late_seeds]:
                    await self._keep_late_seeds(supervisor, new)
                return len(new)

    def statistics(self) -> Statistics:
        statistics = self.final or (self.supervisor and self.supervisor.statistics())
        if not statistics:
            raise SwarmError("the crawl has not started")
        return statistics

    def upload_counts(self) -> tuple[int, int]:
        """Returns how many of this folder's sealed files are uploaded, and how many are not."""
        if not (self.supervisor and self.final):
            return 0, 0
        names = self.supervisor.agent_names
        ours = [agent for agent in self.final.agents if agent.name in names]
        return sum(agent.uploaded for agent in ours), sum(agent.unuploaded for agent in ours)

    async def failures(self) -> list[Outcome]:
        if self.closed:
            return await trio.to_thread.run_sync(self.failures_when_closed)
        supervisor = await self._until(lambda supervisor: supervisor.all_running)
        # The listing runs in a thread, and calls back into this loop for each batch of URLs.
        agents: list[Perform] = [
            partial(trio.from_thread.run, agent.call, "perform")
            for agent in supervisor.running_agents()
        ]
        try:
            return await trio.to_thread.run_sync(_failures_of, agents)
        except AgentDied:
            raise SwarmError("an agent died as it listed its failures: ask again") from None

    def failures_when_closed(self) -> list[Outcome]:
        if self._saved_failures is not None:
            return self._saved_failures
        with Folder(self._folder.path, create=False) as folder:
            return _failures_in(folder)

    def stop(self, hurry: bool = False) -> None:
        """Has the agents save and upload. With `hurry`, `finish` returns within a few seconds."""
        self.stopping = True
        if hurry:
            self._hurried = True
        if self.supervisor:
            self.supervisor.stop(hurry)

    async def close(self, hurry: bool = False) -> None:
        """Stops the crawl and waits until `run` has returned, even if the caller is cancelled."""
        self._closing = True
        self.stop(hurry)
        if self.supervisor:
            self.supervisor.close()
        with trio.CancelScope(shield=True):
            await self._changed.until(lambda: self.closed)

    def raise_if_failed(self) -> None:
        if self.error:
            raise self.error

    async def _until(self, condition: Callable[[Supervisor], object]) -> Supervisor:
        """Waits until the condition holds or the run is over, and raises the run's error."""
        await self._changed.until(
            lambda: self.closed or (self.supervisor and condition(self.supervisor))
        )
        self.raise_if_failed()
        assert self.supervisor
        return self.supervisor

    async def _close_transport(self) -> None:
        """Closes the caller's transport, which every start of the agents has shared."""
        if transport := self._job.web.transport:
            with trio.CancelScope(shield=True):
                await transport.aclose()

    async def _keep_late_seeds(self, supervisor: Supervisor, seeds: list[Seed]) -> None:
        """Saves seeds that came after the end of the crawl, for the agents' next start."""
        names = supervisor.agent_names
        for agent in self.statistics().agents:
            # An agent in another folder has exited, and we cannot start it again.
            if agent.state not in ("left", "forgotten") and agent.name not in names:
                raise SwarmError(
                    "the swarm has ended: start it with stay=True to add seeds at any time"
                )
        self._drop_crawled_seeds(supervisor)
        self._late_seeds.update(seeds)
        await trio.to_thread.run_sync(self._folder.keep_seeds, seeds)

    def _drop_crawled_seeds(self, supervisor: Supervisor) -> None:
        """Deletes the folder's kept seeds once a run that was given them all has ended."""
        if supervisor.termination and not self._late_seeds:
            self._folder.drop_seeds()

    async def _restart_agents(self) -> None:
        """Closes the agents, so that `_run_in_folder` starts them again with the late seeds."""
        old = self.supervisor
        assert old
        old.close()
        await self._until(lambda supervisor: supervisor is not old and supervisor.started)

    async def _run_in_folder(self) -> None:
        try:
            self._settle_setup()
            await self._run_agents(self._job.encrypted(self.keyring.encrypt), self.setup)
        except Exception:
            if not (self.supervisor and self.supervisor.started):
                self._folder.undo(keep_agents=self._failed_start_holds_work())
            raise
        while self._late_seeds and not self._closing:
            job = replace(self._job, named=(), lists=())
            setup = replace(self.setup, retry_failed=False, refetch_lost=False, recrawl=False)
            await self._run_agents(job, setup)
        await trio.to_thread.run_sync(self._read_final_state)

    async def _run_agents(self, job: Job, setup: Setup) -> None:
        plan = await trio.to_thread.run_sync(
            LaunchPlan, job, setup, self._folder, self._secret, self.keyring
        )
        inbox = self.inbox if job.feed else None
        self.supervisor = Supervisor(plan, self._folder, inbox, self._changed)
        self._late_seeds = set()
        if self.stopping:
            self.supervisor.stop(self._hurried)
        if self._closing:
            self.supervisor.close()
        with plan.seed_lists_open():
            await self.supervisor.run()
        self._drop_crawled_seeds(self.supervisor)

    def _settle_setup(self) -> None:
        """Merges the job's setup with the folder's, finds the secret, and saves the result."""
        job = self._job
        folder = self._folder
        kept = dict(folder.remembered)
        secret_given = bool(job.secret or os.environ.get(VARIABLE))
        if secret_given:
            kept.pop("secret_file", None)
        if "listen" in job.setup and job.setup["listen"] != kept.get("listen"):
            kept.pop("advertise", None)
        merged = kept | dict(job.setup)
        setup = Setup(**merged)
        self.setup = setup

        # Peers on other machines already have a secret, so making a new one would shut us out.
        must_exist = bool(setup.join or (setup.listen and folder.secret_supplied))
        file = Path(setup.secret_file) if setup.secret_file else None
        # A temporary crawl is never resumed, so a secret that is made for it stays in memory.
        home = folder.path if setup.out else None
        self._secret = job.secret or load_secret(file, home, must_exist).text
        supplied = secret_given or file is not None
        self.secret_is_in_folder = bool(home) and not supplied
        has_remote_peers = bool(setup.listen or setup.join)
        self.keyring = Keyring(self._secret, self.secret_is_in_folder, has_remote_peers)
        folder.remember(merged, supplied)

    def _failed_start_holds_work(self) -> bool:
        """Whether a new agent may have taken work from an older crawl before the start failed."""
        supervisor = self.supervisor
        return bool(supervisor and supervisor.lead.info and (supervisor.before or self.setup.join))

    def _read_final_state(self) -> None:
        """Reads the final statistics from disk, where every agent's last commit is counted."""
        assert self.supervisor
        live = self.supervisor.statistics()
        with open_stopped(self._folder.agents().values()) as stopped:
            if stopped and live:
                end = self.supervisor.termination or live
                self.final = replace(
                    stopped[0].commands.status(),
                    ended=end.ended,
                    unfinished=end.unfinished,
                    stages=live.stages,
                )
                # The agents may have been well ahead of a program that then left its loop.
                untaken = sum(agent.unread for agent in stopped) - self.inbox.in_hand
                lead = self.supervisor.lead.info
                goes_on = self.final.queued or (lead and lead.settings.continuous)
                if self._job.feed and end.ended == "stopped" and untaken > 0 and not goes_on:
                    left = undelivered(untaken, [agent.name for agent in stopped if agent.unread])
                    self.final = replace(self.final, ended="incomplete", unfinished=(left,))
        if not stopped:  # The run was stopped before it had made a crawl.
            self._folder.undo(keep_agents=False)
        elif self.setup.out is None:  # The temporary folder is about to be deleted.
            any_failed = self.final and self.final.failed
            self._saved_failures = _failures_in(self._folder) if any_failed else []


def _failures_in(folder: Folder) -> list[Outcome]:
    with open_stopped(folder.agents().values()) as stopped:
        return _failures_of([agent.commands.perform for agent in stopped])


def _failures_of(agents: list[Perform]) -> list[Outcome]:
    return [each for each in outcomes(agents) if each.outcome == "failed"]
