"""The view by host in words: a table of hosts, and one host with its sample URLs."""

from collections.abc import Iterable, Mapping

from swarm.agent import HostStatistics
from swarm.cli import output

# A row of the table names this many reasons of each kind. `--host` has the rest.
MAX_REASONS_IN_ROW = 3

HEADING = ("host", "state", "pages", "queued", "failed", "skipped", "next try", "why")


def table(hosts: Iterable[HostStatistics]) -> list[str]:
    return output.table([HEADING, *map(row, hosts)], right=(2, 3, 4, 5, 6))


def row(host: HostStatistics) -> tuple[str, ...]:
    counts = (host.pages, host.queued, host.failed, sum(host.skipped.values()))
    why = [
        f"away: {host.away}" if host.away else "",
        _reasons(host.failures),
        f"skipped: {_reasons(host.skipped)}" if host.skipped else "",
    ]
    figures = (f"{count:,}" for count in counts)
    return host.host, host.state, *figures, _next_try(host), "; ".join(filter(None, why))


def details(host: HostStatistics) -> list[str]:
    lines = [f"{host.host}: {host.state}, {output.count(host.pages, 'page')}."]
    if host.away:
        lines.append(f"It is away ({host.away}), and its queue waits. Next try: {_next_try(host)}.")
    groups = [
        *(("failed", reason, count) for reason, count in host.failures.items()),
        *(("skipped", reason, count) for reason, count in host.skipped.items()),
        ("queued", "", host.queued),
        ("fetched", "", host.fetched),
    ]
    for outcome, reason, count in groups:
        if count:
            lines += ["", f"{count:,} {outcome}{': ' if reason else ''}{reason}"]
            lines += [
                f"  {each.url}  {each.detail if reason else ''}".rstrip()
                for each in host.samples
                if (each.outcome, each.reason) == (outcome, reason)
            ]
    return lines


def _next_try(host: HostStatistics) -> str:
    if host.retry_seconds is None:
        return "-"
    return f"in {output.duration(host.retry_seconds)}" if host.retry_seconds else "now"


def _reasons(counts: Mapping[str, int]) -> str:
    named = [f"{reason} ({count:,})" for reason, count in counts.items()][:MAX_REASONS_IN_ROW]
    more = [f"{len(counts) - len(named)} more"] if len(counts) > len(named) else []
    return ", ".join(named + more)
