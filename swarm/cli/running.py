"""Runs a crawl for the command line: what it says at the start and the end, and signals."""

import os
import shlex
import signal
from collections.abc import AsyncIterator, Sequence

import trio

from swarm.agent import Statistics
from swarm.agent.settings import Settings
from swarm.api.job import Job
from swarm.api.runner.engine import Engine
from swarm.api.runner.worker import tune_garbage_collector
from swarm.cli import DONE, FAILED, INCOMPLETE, INTERRUPTED, output, summary
from swarm.cli.output import count
from swarm.cli.progress import show_progress
from swarm.web.fetch.proxies import Proxies
from swarm.web.seeds.lists import Seed

# The opening lines name the folders of up to this many seeds.
MAX_NAMED_FOLDERS = 3

_SCOPES = {
    "page": "the seeds and what they embed",
    "prefix": "below the seeds' folders",
    "site": "the seeds' sites",
    "domain": "the seeds' domains",
    "all": "anywhere",
}


def run_job(job: Job, as_json: bool) -> int:
    """Runs the crawl until it ends or is interrupted, and returns the exit code."""
    tune_garbage_collector()
    engine = Engine(job)
    signalled = trio.Event()
    trio.run(_run, engine, job, signalled)
    engine.raise_if_failed()
    final = engine.final
    lead = engine.supervisor.lead.info if engine.supervisor else None
    if final is None or lead is None:  # It was interrupted before any agent had started.
        return INTERRUPTED
    lines = _closing_lines(engine, job)
    if as_json:
        output.say(*lines)
        output.show_json(final.as_dict())
    else:
        output.show(*lines)
    _, not_uploaded = engine.upload_counts()
    if signalled.is_set() and (final.ended == "stopped" or lead.stays or not_uploaded):
        return INTERRUPTED
    if final.ended == "complete" and not final.pages:
        output.say("swarm: no seed could be fetched")
        if not engine.setup.unattended:  # A service manager would start it again, to no end.
            return FAILED
    if not_uploaded:
        return FAILED
    return INCOMPLETE if final.ended == "incomplete" else DONE


def _closing_lines(engine: Engine, job: Job) -> list[str]:
    """Returns the summary of a run that has ended, with what the user can do next."""
    final = engine.final
    supervisor = engine.supervisor
    assert final and supervisor and supervisor.lead.info
    settings = supervisor.lead.info.settings
    before = supervisor.before
    folder = shlex.quote(job.setup["out"])
    lines = summary.report(final, folder, settings)
    if all(agent.state == "left" for agent in final.agents if agent.name in supervisor.agent_names):
        lines.insert(0, "This agent has handed its work over and left. Its WARC files stay here.")
    elif final.ended == "stopped":
        by_hand = ", without --unattended after `swarm stop`" if engine.setup.unattended else ""
        lines.append(f"Resume with `swarm crawl --out {folder}`{by_hand}.")
    elif before and _did_nothing(before, final) and not engine.setup.retry_failed:
        remedies = "--recrawl to fetch it again, new seeds, or another --out"
        lines.insert(0, f"{folder} is finished already: give {remedies}.")
    if final.captures:
        lines.append(
            f"Read it with `swarm ls {folder}`, `swarm export FORMAT {folder}`, "
            f"`swarm verify {folder}` or `swarm status --urls --out {folder}`."
        )
    if settings.upload:
        uploaded, left = engine.upload_counts()
        rest = f"; {left:,} not yet: `swarm crawl --out {folder}` sends the rest" if left else ""
        lines.append(f"Uploaded to {settings.upload}: {count(uploaded, 'file')}{rest}.")
    return lines


def _did_nothing(before: Statistics, after: Statistics) -> bool:
    """Whether the crawl was complete before this run, which then fetched nothing."""
    return (
        before.ended == after.ended == "complete"
        and not before.has_failed
        and before.failed == after.failed
        and sum(a.captures for a in before.agents) == sum(a.captures for a in after.agents)
    )


async def _run(engine: Engine, job: Job, signalled: trio.Event) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(engine.run)
            nursery.start_soon(_handle_signals, signals, engine, signalled)
            try:
                await engine.start()
                if not engine.stopping:
                    output.say(*_opening_lines(engine, job))
                    nursery.start_soon(_show_until, signalled, engine)
                await engine.finish()
            except Exception as error:
                if error is not engine.error:  # `run_job` raises that one, after the close.
                    raise
            await engine.close()
            nursery.cancel_scope.cancel()


async def _show_until(signalled: trio.Event, engine: Engine) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(show_progress, engine.statistics)
        await signalled.wait()
        nursery.cancel_scope.cancel()


async def _handle_signals(
    signals: AsyncIterator[int], engine: Engine, signalled: trio.Event
) -> None:
    """Stops the crawl at the first signal, and exits at once if Ctrl-C follows."""
    await anext(signals)
    signalled.set()
    engine.stop(hurry=True)
    output.say("Saving. Ctrl-C again quits at once, and a resume repeats the last moments.")
    while await anext(signals) != signal.SIGINT:
        pass
    os._exit(INTERRUPTED)


def _opening_lines(engine: Engine, job: Job) -> list[str]:
    """Returns what the command says once the agents have started."""
    supervisor = engine.supervisor
    assert supervisor and supervisor.lead.info
    lead = supervisor.lead.info
    setup = engine.setup
    folder = job.setup["out"]
    if supervisor.before:
        verb = "Recrawling" if setup.recrawl else "Resuming"
    else:
        verb = "Joining the crawl" if setup.join else "Crawling"
    seeds = () if job.lists or supervisor.before else job.named
    lines = [
        f"{verb} into {folder} with {count(setup.agents, 'agent')}. Ctrl-C saves and stops.",
        f"Scope: {_scope(lead.settings, seeds)}. Rate: {_rate(lead.settings)}.",
    ]
    lines += _connection_lines(lead.settings, job.options.get("proxy"))
    if surplus := len([slot for slot in supervisor.slots if slot.surplus]):
        lines.append(f"{count(surplus, 'agent')} more will hand their work over and leave.")
    if setup.listen or setup.join or lead.settings.expect > setup.agents:
        secret = "holds the secret"
        if engine.secret_is_in_folder:
            secret = f"is a copy of {folder}/secret"
        lines.append(
            f"Agent {lead.name} is at {lead.address}. To join it, run `swarm crawl --join "
            f"{lead.address} --listen HOST:PORT --secret-file FILE`, where FILE {secret}."
        )
    return lines


def _connection_lines(settings: Settings, proxy_option: str | None) -> list[str]:
    lines = []
    proxies = Proxies(proxy_option, os.environ).origins
    if proxies and not settings.synthetic:
        source = "" if proxy_option else ", from the environment (`--proxy none` uses none)"
        lines.append(f"Proxy: {' and '.join(proxies)}{source}.")
    if settings.insecure:
        hosts = "any host" if "*" in settings.insecure else ", ".join(settings.insecure)
        lines.append(
            f"TLS is not checked at {hosts}. No login, header or cookie of yours goes there."
        )
    return lines


def _folder_of(seed: Seed) -> str:
    location = seed.url.partition("?")[0]
    folder, _, name = location.rpartition("/")
    if name and "." not in name:
        return f"{location}/ if that is a folder, and else {folder}/"
    return folder + "/"


def _scope(settings: Settings, seeds: Sequence[Seed]) -> str:
    """`seeds` are all that the crawl has, or none if we do not know them all."""
    around_seeds = _SCOPES[settings.scope]
    if settings.scope == "prefix" and 0 < len(seeds) <= MAX_NAMED_FOLDERS:
        around_seeds = "; ".join(f"below {_folder_of(seed)}" for seed in seeds)
    parts = [around_seeds, *(f"all under {suffix}" for suffix in settings.domain)]
    if settings.extra_hops:
        parts.append(f"and {count(settings.extra_hops, 'link')} beyond")
    parts += [f"only {pattern}" for pattern in settings.include]
    parts += [f"not {pattern}" for pattern in settings.exclude]
    if settings.synthetic:
        parts.append(f"on the synthetic web {settings.synthetic}")
    return ", ".join(parts)


def _rate(settings: Settings) -> str:
    gap = f"{settings.delay:g} s" if settings.delay else "no delay"
    robots = {"obey": "obeyed", "pages": "obeyed for pages", "ignore": "ignored"}[settings.robots]
    connections = count(settings.connections, "connection")
    return f"{gap} between requests to a host, {connections} each, robots.txt {robots}"
