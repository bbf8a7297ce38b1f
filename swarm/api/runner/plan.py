"""The launch plan: which agents a folder runs, and what each is started with. It starts none.

One agent, the *lead*, starts first and alone is given the seeds. The others then join it. The lead
founds a new crawl only if no sub-folder holds one, so a lost sub-folder never makes a second crawl.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

from swarm.agent import Statistics, open_stopped
from swarm.agent.launch import Launch
from swarm.agent.settings import SHARED, Setup
from swarm.api.folder import Folder
from swarm.api.job import Job
from swarm.api.runner.local import AgentHandle, AgentInfo, AgentSpec
from swarm.api.runner.pipe import why_not_picklable
from swarm.api.seed_lists import readable_lists
from swarm.errors import UsageError
from swarm.exchange.endpoints import is_wildcard, join_address, split_address
from swarm.exchange.keyring import Keyring
from swarm.web.seeds.bookmarks import SeedList

# How long an agent tries to reach the swarm that it is to join.
JOIN_SECONDS = 15.0
# With --expect, someone is starting agents by hand, perhaps the first one last.
EXPECTING_SECONDS = 600.0
# Without `out`, each WARC file is deleted once its pages are consumed, so the files are small.
TEMPORARY_FILE_BYTES = 2**24


@dataclass(eq=False)
class Slot:
    """One agent's place in the folder, which outlasts any restart of its process.

    The plan creates the slots. From then on only the supervisor changes them.
    """

    folder: Path
    listen: str
    advertise: str | None
    surplus: bool  # It is beyond `--agents`, and runs only to hand its work over.
    has_state: bool  # Its folder already holds the crawl.
    awaits_spec: bool = False  # Its process has loaded, and has asked for its spec.
    agent: AgentHandle | None = None  # Set while the agent runs.
    info: AgentInfo | None = None  # Set once the agent has started, and kept if it dies.
    final: Statistics | None = None  # Set once the agent has finished.
    drained: bool = False  # All of its feed has been read into the inbox.
    withdrawn: bool = False  # The crawl stopped before it could join, or has forgotten it.

    @property
    def local_address(self) -> str | None:
        """Where the agent is reached from this machine, whatever it advertises."""
        if self.info is None:
            return None
        host, port = split_address(self.listen)
        if is_wildcard(host):
            host = "::1" if ":" in host else "127.0.0.1"
        if port == 0:
            _, port = split_address(self.info.address)
        return join_address(host, port)


class LaunchPlan:
    """The slots for one run of a folder, and the source of each agent's spec.

    Making one reads the stopped agents' state, so it blocks.
    """

    def __init__(
        self, job: Job, setup: Setup, folder: Folder, secret: str, keyring: Keyring
    ) -> None:
        self._job = job
        self._setup = setup
        self._secret = secret
        self._keyring = keyring
        self._seed_nodes = list(setup.join)

        existing = folder.agents()
        with open_stopped(existing.values()) as stopped:
            # How the crawl stood before this run, if the folder holds one.
            self.before = stopped[0].commands.status() if stopped else None
            still_gathering = bool(stopped) and not stopped[0].crawl_has_started
            known_members = {agent.folder: len(agent.known_agents) for agent in stopped}
            # These must run whatever `--agents` says: they own work, or have files to seal or
            # pages to deliver.
            members = {agent.folder for agent in stopped if agent.is_member}
            needed = members | {
                agent.folder
                for agent in stopped
                if agent.has_open_files or (agent.unread and job.feed)
            }
            self._returning = [
                agent.name
                for agent in stopped
                if job.feed and agent.unread and not (agent.is_member or agent.is_forgotten)
            ]
            # A forgotten agent cannot run, so a new one takes its place beside the members. With
            # no member to join, it is started all the same, and says what to do.
            forgotten = {agent.folder for agent in stopped if agent.is_forgotten and members}

        # A crawl that got nothing, as when it began with no network, has only its failures to try.
        self._retries_failed = setup.retry_failed or bool(self.before and self.before.has_failed)

        usable = (number for number in count(1) if folder.agent(number) not in forgotten)
        wanted = set(islice(usable, setup.agents))
        kept = {number: path for number, path in existing.items() if path not in forgotten}
        numbers = wanted | {number for number, path in kept.items() if path in needed}
        self._departed = [path for number, path in kept.items() if number not in numbers]
        self.slots = [
            Slot(
                folder=folder.agent(number),
                listen=_with_port_offset(setup.listen or "127.0.0.1:0", number - 1),
                advertise=setup.advertise and _with_port_offset(setup.advertise, number - 1),
                surplus=number not in wanted,
                has_state=folder.agent(number) in known_members,
            )
            for number in sorted(numbers)
        ]
        # The lead is the first member, or else the first that is needed, or that holds the crawl.
        self.lead = min(
            self.slots,
            key=lambda s: (s.folder not in members, s.folder not in needed, not s.has_state),
        )

        # On a resume the lead waits until it knows of this many agents. Otherwise a short crawl
        # could end before the new agents are there to take their share.
        self._awaited_members = known_members.get(self.lead.folder, 0)
        if self._awaited_members:
            self._awaited_members += len([slot for slot in self.slots if not slot.has_state])

        self._options = dict(job.options)
        if not setup.join and (not stopped or (still_gathering and not setup.listen)):
            self._options["expect"] = max(setup.agents, job.options.get("expect", 1))
        if bandwidth := job.options.get("max_bandwidth"):  # The agents share this machine's limit.
            self._options["max_bandwidth"] = max(1, bandwidth // setup.agents)

        self._folder = folder.path
        self._seed_lists: Sequence[SeedList] = ()
        self._added_seeds = folder.kept_seeds()
        if self.uses_children:
            self._check_for_children()

    @property
    def uses_children(self) -> bool:
        """Whether each agent gets a child process. A lone agent runs in the caller's."""
        return len(self.slots) > 1

    @contextmanager
    def seed_lists_open(self) -> Iterator[None]:
        """Lets the lead read the job's seed lists, however often it is started within the block."""
        with readable_lists(self._job.lists, self._folder, self.uses_children) as lists:
            self._seed_lists = lists
            yield

    def spec_for(self, slot: Slot) -> AgentSpec:
        """Returns what the slot's agent is to be started with, given the agents that run now."""
        job = self._job
        is_lead = slot is self.lead
        is_restart = slot.info is not None
        options = dict(self._options)
        # A newcomer inherits the shared settings from the lead, and a restart must not reset them.
        if is_restart or not (is_lead or slot.has_state):
            options = {name: value for name, value in options.items() if name not in SHARED}
        launch = Launch(
            folder=slot.folder,
            temporary=self._setup.out is None,
            departed=self._departed if is_lead else (),
            options=options,
            defaults=self._defaults(),
            named=job.named if is_lead else (),
            lists=self._seed_lists if is_lead else (),
            added=self._added_seeds if is_lead else (),
            may_seed=job.may_seed or is_restart,
            amends=not (job.named or job.lists),
            join=self._addresses_to_join(slot),
            join_seconds=EXPECTING_SECONDS if "expect" in job.options else JOIN_SECONDS,
            company=self._awaited_members if is_lead else 0,
            returning=self._returning if is_lead and not is_restart else (),
            leave=slot.surplus,
            revived=is_restart,
            unattended=self._setup.unattended,
            retry_failed=self._retries_failed and is_lead and not is_restart,
            refetch_lost=self._setup.refetch_lost and not is_restart,
            recrawl=self._setup.recrawl and is_lead and not is_restart,
            follow=job.follow,
            priority=job.priority,
            accept=job.accept,
            keyring=self._keyring,
            program_agents=len(self.slots),
            feed=job.feed,
        )
        return AgentSpec(
            launch=launch,
            listen=slot.listen,
            advertise=slot.advertise,
            toward=self._seed_nodes[0] if self._seed_nodes else None,
            secret=self._secret,
            durable=self._setup.out is not None,
            web=job.web,
            log_level=min(logging.getLogger("swarm").getEffectiveLevel(), logging.INFO),
        )

    def _addresses_to_join(self, slot: Slot) -> Sequence[str]:
        others = [other for other in self.slots if other is not slot]
        running = [other.local_address for other in others if other.agent and other.local_address]
        if slot.has_state or not (slot.info or running):
            return running + self._seed_nodes
        # An agent with no state founds a new crawl if it is given no address, or its own among
        # them. So it gets only its neighbours' addresses, even if none of them runs just now.
        return running or [other.local_address for other in others if other.local_address]

    def _defaults(self) -> dict[str, Any]:
        """Returns the settings whose default depends on how the crawl is run."""
        defaults: dict[str, Any] = {}
        if self._options.get("synthetic"):
            defaults |= {"delay": 0.0, "scope": "all"}
        if self._setup.listen or self._setup.join:
            defaults["replicas"] = 1
        if self._setup.out is None:
            defaults |= {"requisites": False, "warc_size": TEMPORARY_FILE_BYTES}
            # It has no use for pictures, but its pages need their scripts as much as any crawl's.
            if (
                "requisites" not in self._options
                and (defaults | self._options).get("scope") != "all"
            ):
                defaults["render"] = "auto"
        return defaults

    def _check_for_children(self) -> None:
        """Refuses arguments that a child could not load."""
        job = self._job
        arguments = job.web._asdict() | {
            "follow": job.follow,
            "priority": job.priority,
            "accept": job.accept,
        }
        for name, value in arguments.items():
            if why := why_not_picklable(value):
                raise UsageError(
                    f"{name}= cannot cross to the agents' processes ({why}): "
                    "leave out what cannot be pickled, or use one agent"
                )


def _with_port_offset(address: str, offset: int) -> str:
    """Gives each agent a port of its own. Port 0, which means any free port, stays 0."""
    host, port = split_address(address)
    if port + offset > 65535:
        raise UsageError(f"there are too few ports from {address} up: start from a lower one")
    return join_address(host, port + offset if port else 0)
