"""A crawl's statistics in words: what it has, what it lacks and why, and what to do about it."""

from collections.abc import Mapping

from swarm.agent.admin.statistics import PEERS_WORK, Statistics
from swarm.agent.settings import OPTIONS, Reach, Settings, flag
from swarm.cli import output
from swarm.cli.output import count

# `swarm status --urls` and `--json` have the rest.
MAX_REASONS = 10

_STATES = {None: "Running", "complete": "Complete", "limit": "At a limit", "stopped": "Stopped"}
_LIMITS = [
    name
    for name in OPTIONS
    if name.startswith("max_")
    and OPTIONS[name].reach is Reach.SWARM
    and name not in ("max_size", "max_interval")
]
# By the start of a reason.
_REMEDIES = {
    "robots.txt": "the site forbids it",
    "long Crawl-delay": "a --delay as long as the site asks for lifts it",
    "private address": "--allow-private CIDR lifts it",
    "trap": "--no-trap-defence lifts it",
    "max-pages-per-domain": "raise --max-pages-per-domain and resume",
    "max-bytes-per-domain": "raise --max-bytes-per-domain and resume",
    "out of scope": "widen --scope, --include or --exclude and resume",
    "redirect out of scope": "give its target as a seed",
    "requisite": "--requisites lifts it",
    "blocked": "`swarm block --off HOST` lifts it",
    "truncated: length": "raise --max-size, with --retry-failed",
    "truncated: time": "raise --timeout, with --retry-failed",
    "timeout": "raise --timeout, with --retry-failed",
    "dns": "the host's name was not found",
    "connect": "no server could be reached there",
    "tls": "--ca-file trusts a private authority",
    "HTTP 401": "--auth or --cookies logs in",
}


def report(now: Statistics, folder: str, settings: Settings | None = None) -> list[str]:
    """`folder` is as a command would name it."""
    return [headline(now), *details(now, folder, settings), *conditions(now)]


def headline(now: Statistics) -> str:
    state = "Paused" if now.paused and not now.ended else _STATES[now.ended]
    return (
        f"{state}: {count(now.pages, 'page')} in {output.duration(now.seconds)}; "
        f"{count(now.captures, 'URL')} archived, {output.size(now.bytes)}; "
        f"{now.queued:,} queued."
    )


def details(now: Statistics, folder: str, settings: Settings | None = None) -> list[str]:
    lines = []
    if now.changes:
        lines.append(f"Pages: {', '.join(f'{n:,} {name}' for name, n in now.changes.items())}.")
    if now.ended == "limit":
        lines.append(f"To go on, resume with a higher {_limits(settings)}.")
    if len(now.agents) > 1:
        overlap = "unknown" if now.overlap is None else f"{now.overlap:.3f}"
        lines.append(
            f"Overlap {overlap} (fetches a URL); overhead {now.overhead:.2f} "
            "(links sent to peers a fetch)."
        )
    if now.repeats and now.ended in ("complete", "limit"):
        lines.append(f"Archived by more than one agent: {count(now.repeats, 'repeat')}.")
    if now.failed:
        seeds = f", {now.seeds_failed:,} of them seeds" if now.seeds_failed else ""
        resume = f"swarm crawl --out {folder} --retry-failed"
        lines.append(f"Failed: {count(now.failed, 'URL')}{seeds}. `{resume}` tries them again.")
        lines += _reasons(now.failures)
    if now.skipped:
        lines += [f"Skipped: {count(sum(now.skipped.values()), 'URL')}.", *_reasons(now.skipped)]
    if now.dropped:
        lines += [f"Not followed: {count(sum(now.dropped.values()), 'link')}."]
        lines += _reasons(now.dropped)
    if now.captures_on_absent_agents:
        away = ", ".join(a.name for a in now.agents if a.state in ("absent", "taken over"))
        lines.append(
            f"On absent agents ({away}): {count(now.captures_on_absent_agents, 'capture')}. "
            "If a disk is gone, `swarm forget AGENT` has its pages fetched again."
        )
    return lines


def conditions(now: Statistics) -> list[str]:
    """What holds the crawl up, or puts it at risk."""
    others = (a.waiting for a in now.agents if a.state == "running" and not now.ended)
    waits = [now.waiting, *(wait for wait in others if not now.waiting.startswith(wait))]
    lines = [f"Waiting for {wait}." for wait in dict.fromkeys(waits) if wait and wait != PEERS_WORK]
    if now.one_disk:
        lines.append("The crawl's state is on one disk only: there is no peer to hold a replica.")
    return lines


def agent_table(now: Statistics) -> list[str]:
    rows = [
        (
            *(a.name, a.address, a.state, f"{a.share:.0%}"),
            *(f"{a.captures:,}", f"{a.queued:,}", f"{a.rates.pages:,.0f}"),
        )
        # Those in trouble first, for a screen that has no room for all.
        for a in sorted(now.agents, key=lambda a: a.state not in ("absent", "taken over"))
    ]
    heading = ("agent", "address", "state", "share", "archived", "queued", "pages/s")
    return output.table([heading, *rows], right=(3, 4, 5, 6))


def remedy(reason: str) -> str:
    return next((text for start, text in _REMEDIES.items() if reason.startswith(start)), "")


def _reasons(counts: Mapping[str, int]) -> list[str]:
    rows = [
        ("", f"{n:,}", reason, remedy(reason)) for reason, n in list(counts.items())[:MAX_REASONS]
    ]
    if rest := list(counts.values())[MAX_REASONS:]:
        rows.append(("", f"{sum(rest):,}", "other reasons", ""))
    return output.table(rows, right=(1,))


def _limits(settings: Settings | None) -> str:
    given = [
        f"{flag(name)} (now {value:,})"
        for name in _LIMITS
        if settings and (value := getattr(settings, name)) is not None
    ]
    return " or ".join(given) or "limit"
