"""One run of a crawl folder, under trio. The command and the Python handles are views of it."""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import trio

from swarm.agent.admin.client import open_stopped
from swarm.agent.admin.commands import Outcome
from swarm.agent.admin.statistics import Statistics
from swarm.agent.settings import Setup
from swarm.api.folder import Folder
from swarm.api.job import Job
from swarm.api.news import News, only
from swarm.api.runner.inbox import Inbox
from swarm.api.runner.plan import Seating
from swarm.api.runner.process import Died
from swarm.api.runner.supervisor import RESTART_SECONDS, Crew
from swarm.api.urls import Perform, outcomes
from swarm.errors import SwarmError
from swarm.exchange.secret import VARIABLE, load_secret
from swarm.web.seeds.lists import Seed


class Engine:
    """`run` is one task. What goes wrong in it is raised by the calls that wait on it."""

    setup: Setup
    secret_is_ours: bool  # It is the folder's own.

    def __init__(self, job: Job) -> None:
        self.crew: Crew | None = None
        self.error: BaseException | None = None
        self.final: Statistics | None = None
        self.stopping = self.closed = self._hurried = False
        self._news = News()
        self.inbox = Inbox(self._news, pages_only=job.feed == "pages")
        self._job = job
        self._closing = False
        self._more = False  # Seeds came after the end, so the agents are to run again.
        self._last_failures: list[Outcome] | None = None

    async def run(self) -> None:
        try:
            with ExitStack() as stack:
                out = self._job.setup.get("out") or stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="swarm-")
                )
                self._folder = stack.enter_context(
                    await trio.to_thread.run_sync(partial(Folder, Path(out), create=True))
                )
                await self._run_crews()
        except BaseException as error:
            self.error = only(error)
            if isinstance(self.error, trio.Cancelled):
                raise
        finally:
            self.closed = True
            self._news.set()

    async def start(self) -> None:
        await self._until(lambda crew: crew.started)

    async def finish(self) -> None:
        await self._until(lambda crew: crew.finished)

    async def wait(self, count: int) -> bool:
        """Waits for so many in the inbox. True if there will be no more before those are done."""
        self.inbox.want(count)
        while True:
            await self._until(lambda crew: len(self.inbox) >= count or crew.drained)
            if len(self.inbox) or not self._more or self.stopping:
                return bool(self.crew and self.crew.drained) or self.closed
            await self._run_again()

    async def add(self, seeds: list[Seed]) -> None:
        """Returns once they are on disk."""
        while True:
            crew = await self._until(lambda crew: next(crew.members(), None))
            if self.stopping:
                raise SwarmError("the crawl has been stopped: add seeds inside its `with` block")
            with suppress(Died):
                if await next(crew.members()).call("add", seeds):
                    return
                break
            await trio.sleep(RESTART_SECONDS)
        here = {seat.started.name for seat in crew.seats if seat.started}
        away = (a for a in self.statistics().agents if a.state not in ("left", "forgotten"))
        if any(agent.name not in here for agent in away):
            raise SwarmError(
                "the swarm has ended: start it with stay=True to add seeds at any time"
            )
        if crew.verdict and not self._more:
            self._folder.drop_seeds()
        self._more = True
        await trio.to_thread.run_sync(self._folder.keep_seeds, seeds)

    def statistics(self) -> Statistics:
        statistics = self.final or (self.crew and self.crew.statistics())
        if not statistics:
            raise SwarmError("the crawl has not started")
        return statistics

    def uploads(self) -> tuple[int, int]:
        """How many of this folder's sealed files are uploaded, and how many wait for it."""
        seats = self.crew.seats if self.crew else ()
        here = {seat.started.name for seat in seats if seat.started}
        ours = [agent for agent in self.final.agents if agent.name in here] if self.final else []
        return sum(agent.uploaded for agent in ours), sum(agent.unuploaded for agent in ours)

    async def failures(self) -> list[Outcome]:
        if self.closed:
            return await trio.to_thread.run_sync(self.failures_when_closed)
        crew = await self._until(lambda crew: all(s.member or s.withdrawn for s in crew.seats))
        agents: list[Perform] = [
            partial(trio.from_thread.run, m.call, "perform") for m in crew.members()
        ]
        try:
            return await trio.to_thread.run_sync(_failures_of, agents)
        except Died:
            raise SwarmError("an agent died as it listed its failures: ask again") from None

    def failures_when_closed(self) -> list[Outcome]:
        if self._last_failures is not None:
            return self._last_failures
        with Folder(self._folder.path, create=False) as folder:
            return _failures_in(folder)

    def stop(self, hurry: bool = False) -> None:
        """The agents save and upload, and then `finish` returns: with `hurry`, in a few seconds."""
        self.stopping = True
        self._hurried |= hurry
        if self.crew:
            self.crew.stop(hurry)

    async def close(self, hurry: bool = False) -> None:
        """Stops, and waits until all is sealed, even if it is cancelled."""
        self._closing = True
        self.stop(hurry)
        if self.crew:
            self.crew.close()
        with trio.CancelScope(shield=True):
            await self._news.until(lambda: self.closed)

    def check(self) -> None:
        if self.error:
            raise self.error

    async def _until(self, condition: Callable[[Crew], object]) -> Crew:
        await self._news.until(lambda: self.closed or (self.crew and condition(self.crew)))
        self.check()
        assert self.crew
        return self.crew

    async def _run_again(self) -> None:
        old = self.crew
        assert old
        old.close()
        await self._until(lambda crew: crew is not old and crew.started)

    async def _run_crews(self) -> None:
        job, folder = self._job, self._folder
        try:
            self._settle_in()
            await self._run_crew(job, self.setup)
        except Exception:
            if not (self.crew and self.crew.started):
                folder.undo(keep_agents=self._holds_work())
            raise
        while self._more and not self._closing:
            again = replace(job, named=(), lists=())
            await self._run_crew(again, replace(self.setup, retry_failed=False, recrawl=False))
        await trio.to_thread.run_sync(self._wind_up)

    async def _run_crew(self, job: Job, setup: Setup) -> None:
        seating = await trio.to_thread.run_sync(Seating, job, setup, self._folder, self._secret)
        self.crew = Crew(seating, self._folder, self.inbox if job.feed else None, self._news)
        self._more = False
        if self.stopping:
            self.crew.stop(self._hurried)
        if self._closing:
            self.crew.close()
        await self.crew.run()
        if self.crew.verdict and not self._more:
            self._folder.drop_seeds()

    def _settle_in(self) -> None:
        job, folder = self._job, self._folder
        remembered = dict(folder.remembered)
        if os.environ.get(VARIABLE) or job.secret:
            remembered.pop("secret_file", None)
        if "listen" in job.setup and job.setup["listen"] != remembered.get("listen"):
            remembered.pop("advertise", None)
        given = remembered | dict(job.setup)
        self.setup = setup = Setup(**given)
        supplied = bool(job.secret or setup.secret_file or os.environ.get(VARIABLE))
        # Peers elsewhere still have the old secret, so a new one would shut us out.
        shared = bool(setup.join or (setup.listen and folder.secret_supplied))
        file = Path(setup.secret_file) if setup.secret_file else None
        self._secret = job.secret or load_secret(file, folder.path, shared).text
        self.secret_is_ours = not supplied
        folder.remember(given, supplied)

    def _holds_work(self) -> bool:
        """Whether any agent's state matters, now that the start has failed."""
        crew = self.crew
        return bool(crew and crew.lead.started and (crew.before or self.setup.join))

    def _wind_up(self) -> None:
        assert self.crew
        live = self.crew.statistics()
        with open_stopped(self._folder.agents().values()) as found:
            if found and live:
                ended = (self.crew.verdict or live).ended
                self.final = replace(found[0].commands.status(), ended=ended, stages=live.stages)
        if not found:
            self._folder.undo(keep_agents=False)
        elif self.setup.out is None:
            failed = self.final and self.final.failed
            self._last_failures = _failures_in(self._folder) if failed else []


def _failures_in(folder: Folder) -> list[Outcome]:
    with open_stopped(folder.agents().values()) as found:
        return _failures_of([agent.commands.perform for agent in found])


def _failures_of(agents: list[Perform]) -> list[Outcome]:
    return [each for each in outcomes(agents) if each.outcome == "failed"]
