"""A crawl's statistics in words: what it has, what it lacks and why, and what to do about it."""

from collections.abc import Mapping

from swarm.agent import PEERS_WORK, Statistics
from swarm.agent.settings import OPTIONS, Reach, Settings, flag
from swarm.api.client.session import AWAY
from swarm.cli import output
from swarm.cli.output import count

# `swarm status --urls` and `--json` have the rest.
MAX_REASONS = 10

_STATES = {
    None: "Running",
    "complete": "Complete",
    "limit": "At a limit",
    "incomplete": "Incomplete",
    "stopped": "Stopped",
}
_LIMITS = [
    name
    for name in OPTIONS
    if name.startswith("max_")
    and OPTIONS[name].reach is Reach.SWARM
    and name not in ("max_size", "max_interval")
]
# What to do about a failed or skipped URL, by the start of its reason.
_REMEDIES = {
    "robots.txt unavailable": "it gave errors, and no page may be asked for without it",
    "robots.txt": "the site forbids it",
    "long Crawl-delay": "a --delay as long as the site asks for lifts it",
    "private address": "--allow-private CIDR lifts it",
    "nofollow": "--nofollow ignore lifts it",
    "seed's depth": "give the seed table again, with a greater depth",
    "action link": "--actions lifts it",
    "edit link": "only a crawl that is not logged in follows it, with --actions",
    "logout link": "it is never followed",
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
    "no room on the disk": "make room and resume",
    "dns": "the host's name was not found",
    "connect": "no server could be reached there",
    "tls": "--ca-file trusts a private authority, and --insecure HOST a neglected site",
    "logged out": "give fresh --cookies, or --login, with --retry-failed",
    "login failed": "check --login and --auth; `swarm status --urls` has the cause",
    "HTTP 401": "--auth, --login or --cookies logs in",
}
# Another try would end the same way.
_LASTING_FAILURES = ("HTTP 404", "HTTP 410", "redirect loop", "redirect out of scope")


def report(status: Statistics, folder: str, settings: Settings | None = None) -> list[str]:
    """Returns the whole summary. `folder` is already quoted for the commands that it suggests."""
    return [headline(status), *details(status, folder, settings), *conditions(status)]


def headline(status: Statistics) -> str:
    state = "Paused" if status.paused and not status.ended else _STATES[status.ended]
    if status.has_failed:
        state = "No seed could be fetched"
    return (
        f"{state}: {count(status.pages, 'page')} in {output.duration(status.seconds)}; "
        f"{count(status.captures, 'URL')} archived, {output.size(status.bytes)}; "
        f"{status.queued:,} queued."
    )


def details(status: Statistics, folder: str, settings: Settings | None = None) -> list[str]:
    lines = []
    if status.changes:
        lines.append(f"Pages: {', '.join(f'{n:,} {name}' for name, n in status.changes.items())}.")
    lines += _rendering(status, folder)
    if status.ended == "limit":
        lines.append(f"To go on, resume with a higher {_limits(settings)}.")
    if status.ended == "incomplete":
        lines += [f"Left to do: {work.message}." for work in status.unfinished]
        lines.append(f"To go on, resume with `swarm crawl --out {folder}`.")
        if any(work.cause == "hosts away" for work in status.unfinished):
            lines.append("If a host is gone for good, `swarm block HOST` gives it up.")
            lines.append("A Retry-After holds for up to a day; --retry-failed lifts a long one.")
    if len(status.agents) > 1:
        overlap = "unknown" if status.overlap is None else f"{status.overlap:.3f}"
        lines.append(
            f"Overlap {overlap} (fetches a URL); overhead {status.overhead:.2f} "
            "(links sent to peers a fetch)."
        )
    if status.repeats and status.ended in ("complete", "limit", "incomplete"):
        lines.append(f"Archived by more than one agent: {count(status.repeats, 'repeat')}.")
    if status.http_fallbacks:
        lines.append(
            f"Tried over plain http, without your cookies or logins, since https failed: "
            f"{count(status.http_fallbacks, 'seed')}. `swarm why URL` says how."
        )
    if status.failed:
        seeds = f", {status.seeds_failed:,} of them seeds" if status.seeds_failed else ""
        resume = f"swarm crawl --out {folder}" + ("" if status.has_failed else " --retry-failed")
        where = f"`swarm status --hosts --out {folder}` says where"
        lines.append(f"Failed: {count(status.failed, 'URL')}{seeds}. {where}.")
        lines += _reasons(status.failures)
        if not all(reason in _LASTING_FAILURES for reason in status.failures):
            lines.append(f"`{resume}` tries them again.")
    if status.skipped:
        lines += [
            f"Skipped: {count(sum(status.skipped.values()), 'URL')}.",
            *_reasons(status.skipped),
        ]
    if status.dropped:
        listing = f"`swarm status --outcome dropped --out {folder}` lists some"
        lines += [f"Not followed: {count(sum(status.dropped.values()), 'link')}. {listing}."]
        lines += _reasons(status.dropped)
    if status.captures_on_absent_agents:
        away = ", ".join(a.name for a in status.agents if a.state in AWAY)
        lines.append(
            f"On absent agents ({away}): {count(status.captures_on_absent_agents, 'capture')}. "
            "If a disk is gone, `swarm forget AGENT` has its pages fetched again."
        )
    return lines


def _rendering(status: Statistics, folder: str) -> list[str]:
    browser = status.rendering
    lines = []
    if browser.pages:
        found = [count(browser.links, "link")] if browser.links else []
        found += [count(browser.requisites, "requisite")] if browser.requisites else []
        found += [f"more text on {count(browser.texts, 'page')}"] if browser.texts else []
        gain = ", ".join(found) or "nothing more"
        lines.append(f"Rendered in a browser: {count(browser.pages, 'page')}. That found {gain}.")
    if browser.owed:
        lines.append(f"Still to be rendered: {count(browser.owed, 'page')}.")
    if browser.failures:
        pages = count(sum(browser.failures.values()), "page")
        lines += [f"Kept as fetched, since rendering failed: {pages}.", *_reasons(browser.failures)]
    if browser.no_browser:
        lines.append(
            f"Not rendered, for want of a browser: {count(browser.no_browser, 'page')} that may "
            "be empty without JavaScript. Install Chromium (`apt install chromium`) or Chrome, or "
            f"name one with --browser, and resume with `swarm crawl --out {folder}`."
        )
    return lines


def conditions(status: Statistics) -> list[str]:
    """Says what holds the crawl up, or puts it at risk."""
    others = (a.waiting for a in status.agents if a.state == "running" and not status.ended)
    waits = [status.waiting, *(wait for wait in others if not status.waiting.startswith(wait))]
    lines = [f"Waiting for {wait}." for wait in dict.fromkeys(waits) if wait and wait != PEERS_WORK]
    unnamed = [a for a in status.agents if not any(a.name in line for line in lines)]
    if away := [a for a in unnamed if a.state in AWAY and not status.ended]:
        lines.append(f"Absent: {', '.join(f'agent {a.name} at {a.address}' for a in away)}.")
    if status.one_disk:
        lines.append("The crawl's state is on one disk only: there is no peer to hold a replica.")
    return lines


def progress(status: Statistics) -> str:
    """Says how near the crawl is to the limit that it will reach first."""
    near = status.progress
    assert near
    most = {
        "pages": count(int(near.most), "page"),
        "bytes": output.size(near.most),
        "seconds": output.duration(near.most),
    }[near.limit]
    left = "" if near.seconds_left is None else f", {output.duration(near.seconds_left)} left"
    return f"{int(min(100, 100 * near.used / near.most))}% of {most}{left}"


def agent_table(status: Statistics) -> list[str]:
    rows = [
        (
            a.name,
            a.address,
            a.state,
            f"{a.share:.0%}",
            f"{a.captures:,}",
            f"{a.queued:,}",
            f"{a.rates.pages:,.0f}",
        )
        # Agents in trouble come first, in case the screen has no room for all.
        for a in sorted(status.agents, key=lambda a: a.state not in AWAY)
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
