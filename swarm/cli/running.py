"""Runs a crawl for the command line: what it says at the start and the end, and signals."""

import os
import shlex
import signal
from collections.abc import AsyncIterator

import trio

from swarm.agent.admin.statistics import Statistics
from swarm.agent.settings import Settings
from swarm.api.job import Job
from swarm.api.runner.engine import Engine
from swarm.api.runner.garbage_collector import calm_collector
from swarm.cli import COMMANDS, DONE, FAILED, INTERRUPTED, output, summary
from swarm.cli.output import count
from swarm.cli.progress import show_progress

_READERS = ("ls", "export", "verify")
_SCOPES = {
    "prefix": "below the seeds' folders",
    "site": "the seeds' sites",
    "domain": "the seeds' domains",
    "all": "anywhere",
}


def run_job(job: Job, as_json: bool) -> int:
    calm_collector()
    engine = Engine(job)
    signalled = trio.Event()
    trio.run(_run, engine, job, signalled)
    engine.check()
    final, crew = engine.final, engine.crew
    if final is None or crew is None or crew.lead.started is None:
        return INTERRUPTED
    folder = shlex.quote(job.setup["out"])
    lines = summary.report(final, folder, crew.lead.started.settings)
    names = {seat.started.name for seat in crew.seats if seat.started}
    if all(agent.state == "left" for agent in final.agents if agent.name in names):
        lines.insert(0, "This agent has handed its work over and left. Its WARC files stay here.")
    elif final.ended == "stopped":
        lines.append(f"Resume with `swarm crawl --out {folder}`.")
    elif crew.before and _same_end(crew.before, final) and not engine.setup.retry_failed:
        remedies = "--recrawl to fetch it again, new seeds, or another --out"
        lines.insert(0, f"{folder} is finished already: give {remedies}.")
    if final.captures:
        readers = (
            f"`swarm {c}{' FORMAT' * (c == 'export')} {folder}`" for c in _READERS if c in COMMANDS
        )
        lines.append(f"Read it with {', '.join(readers)} or `swarm status --urls --out {folder}`.")
    uploaded, left = engine.uploads()
    if place := crew.lead.started.settings.upload:
        rest = f"; {left:,} not yet: `swarm crawl --out {folder}` sends the rest" if left else ""
        lines.append(f"Uploaded to {place}: {count(uploaded, 'file')}{rest}.")
    if as_json:
        output.say(*lines)
        output.show_json(final.as_dict())
    else:
        output.show(*lines)
    if signalled.is_set() and (final.ended == "stopped" or crew.lead.started.stays or left):
        return INTERRUPTED
    if final.ended == "complete" and not final.pages:
        output.say("swarm: no seed could be fetched")
        return FAILED
    return FAILED if left else DONE


def _same_end(before: Statistics, after: Statistics) -> bool:
    fetched, now = ((sum(a.captures for a in each.agents), each.failed) for each in (before, after))
    return before.ended == after.ended == "complete" and fetched == now


async def _run(engine: Engine, job: Job, signalled: trio.Event) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(engine.run)
            nursery.start_soon(_obey, signals, engine, signalled)
            try:
                await engine.start()
                if not engine.stopping:
                    output.say(*_opening(engine, job))
                    nursery.start_soon(_show_until, signalled, engine)
                await engine.finish()
            except Exception as error:
                if error is not engine.error:
                    raise
            await engine.close()
            nursery.cancel_scope.cancel()


async def _show_until(signalled: trio.Event, engine: Engine) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(show_progress, engine.statistics)
        await signalled.wait()
        nursery.cancel_scope.cancel()


async def _obey(signals: AsyncIterator[int], engine: Engine, signalled: trio.Event) -> None:
    await anext(signals)
    signalled.set()
    engine.stop(hurry=True)
    output.say("Saving. Ctrl-C again quits at once, and a resume repeats the last moments.")
    while await anext(signals) != signal.SIGINT:
        pass
    os._exit(INTERRUPTED)


def _opening(engine: Engine, job: Job) -> list[str]:
    crew, setup, folder = engine.crew, engine.setup, job.setup["out"]
    assert crew and crew.lead.started
    lead = crew.lead.started
    again = "Recrawling" if setup.recrawl else "Resuming"
    verb = again if crew.before else "Joining the crawl" if setup.join else "Crawling"
    lines = [
        f"{verb} into {folder} with {count(setup.agents, 'agent')}. Ctrl-C saves and stops.",
        f"Scope: {_scope(lead.settings)}. Rate: {_rate(lead.settings)}.",
    ]
    if surplus := sum(seat.surplus for seat in crew.seats):
        lines.append(f"{count(surplus, 'agent')} more will hand their work over and leave.")
    if setup.listen or setup.join or lead.settings.expect > setup.agents:
        secret = f"is a copy of {folder}/secret" if engine.secret_is_ours else "holds the secret"
        lines.append(
            f"Agent {lead.name} is at {lead.address}. To join it, run `swarm crawl --join "
            f"{lead.address} --listen HOST:PORT --secret-file FILE`, where FILE {secret}."
        )
    return lines


def _scope(settings: Settings) -> str:
    parts = [_SCOPES[settings.scope], *(f"all under {suffix}" for suffix in settings.domain)]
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
