"""The whole of a status, in lines that fit 80 columns."""

from swarm.agent.admin.report import Rates
from swarm.agent.admin.statistics import Statistics
from swarm.cli import output, summary

# `--json` has the rest.
MAX_PAIR_ROWS = 12
MAX_HOST_ROWS = 5
MAX_ORDERS_NAMED = 10


def overview(now: Statistics, folder: str) -> list[str]:
    return [line for part in parts_of(now, folder) for line in ("", *part)][1:]


def parts_of(now: Statistics, folder: str) -> list[list[str]]:
    """In each but the first, the lines that matter least come last."""
    parts = [
        [summary.headline(now), _rates(now), *summary.conditions(now)],
        [*summary.details(now, folder), *_orders(now)],
        summary.agent_table(now),
        _stalled(now),
        _busiest(now),
        _pairs(now),
    ]
    return [part for part in parts if part]


def _rates(now: Statistics) -> str:
    if now.ended:
        pages, size = (n / now.seconds if now.seconds else 0.0 for n in (now.pages, now.bytes))
        return f"On average: {pages:,.1f} pages/s, {output.size(size)}/s."
    return f"Now: {_per_second(now.rates)}; {output.count(now.hosts, 'host')}."


def _per_second(rates: Rates) -> str:
    return (
        f"{rates.pages:,.1f} pages/s, {output.size(rates.bytes)}/s, "
        f"{rates.requests:,.1f} requests/s, {rates.errors:,.1f} errors/s"
    )


def _orders(now: Statistics) -> list[str]:
    delays = [f"{host} {seconds:g} s" for host, seconds in now.delays.items()]
    lines = []
    for title, names in (("Blocked", now.blocked), ("Delays", delays)):
        more = len(names) - MAX_ORDERS_NAMED
        if names:
            shown = ", ".join(names[:MAX_ORDERS_NAMED])
            lines.append(f"{title}: {shown}{f' and {more:,} more' if more > 0 else ''}.")
    return lines


def _stalled(now: Statistics) -> list[str]:
    rows = [
        (h.host, h.reason, output.duration(h.retry_seconds) if h.retry_seconds else "now")
        for h in now.stalled[:MAX_HOST_ROWS]
    ]
    heading = (f"stalled hosts ({now.stalled_hosts:,})", "reason", "next try")
    return output.table([heading, *rows], right=(2,)) if rows else []


def _busiest(now: Statistics) -> list[str]:
    rows = [(h.host, f"{h.requests:,}", f"{h.rate:,.1f}") for h in now.busiest[:MAX_HOST_ROWS]]
    heading = ("busiest hosts", "requests", "a second")
    return output.table([heading, *rows], right=(1, 2)) if rows else []


def _pairs(now: Statistics) -> list[str]:
    # By whole seconds, or the rows of a healthy swarm would keep changing places.
    pairs = sorted(now.pairs, key=lambda p: (p.mode == "exchange", -int(p.exchange_seconds)))
    rows = [
        (
            *(p.agent, p.peer, p.mode, _cost(p.exchange_seconds), _cost(p.retrieval_seconds)),
            *(f"{p.links:,}", output.size(p.bytes)),
        )
        for p in pairs[:MAX_PAIR_ROWS]
    ]
    heading = ("from", "to", "mode", "link cost", "fetch cost", "links", "sent")
    lines = output.table([heading, *rows], right=(3, 4, 5, 6)) if rows else []
    if more := len(pairs) - len(rows):
        lines.append(
            f"--json has {output.count(more, 'pair')} more, which cost no more than these."
        )
    return lines


def _cost(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else output.duration(seconds)
