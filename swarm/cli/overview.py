"""The whole of a status, in lines that fit 80 columns."""

from swarm.agent import Rates, Statistics
from swarm.cli import output, summary

# `--json` has the rest.
MAX_PAIR_ROWS = 12
MAX_HOST_ROWS = 5
MAX_ORDERS_NAMED = 10


def overview(status: Statistics, folder: str) -> list[str]:
    """Returns the parts of the status, with a blank line between them."""
    lines: list[str] = []
    for part in parts_of(status, folder):
        if lines:
            lines.append("")
        lines += part
    return lines


def parts_of(status: Statistics, folder: str) -> list[list[str]]:
    """Returns groups of lines. All but the first may be cut short from the end to fit a screen."""
    parts = [
        [summary.headline(status), _rates(status), *_progress(status), *summary.conditions(status)],
        [*summary.details(status, folder), *_orders(status)],
        summary.agent_table(status),
        _stalled(status),
        _busiest(status),
        _pairs(status),
    ]
    return [part for part in parts if part]


def _rates(status: Statistics) -> str:
    if status.ended:
        pages = status.pages / status.seconds if status.seconds else 0.0
        size = status.bytes / status.seconds if status.seconds else 0.0
        return f"On average: {pages:,.1f} pages/s, {output.size(size)}/s."
    return f"Now: {_per_second(status.rates)}; {output.count(status.hosts, 'host')}."


def _progress(status: Statistics) -> list[str]:
    return [f"Limit: {summary.progress(status)}."] if status.progress and not status.ended else []


def _per_second(rates: Rates) -> str:
    return (
        f"{rates.pages:,.1f} pages/s, {output.size(rates.bytes)}/s, "
        f"{rates.requests:,.1f} requests/s, {rates.errors:,.1f} errors/s"
    )


def _orders(status: Statistics) -> list[str]:
    delays = [f"{host} {seconds:g} s" for host, seconds in status.delays.items()]
    lines = []
    for title, names in (
        ("Blocked", status.blocked),
        ("Excluded", status.excluded),
        ("Delays", delays),
    ):
        more = len(names) - MAX_ORDERS_NAMED
        if names:
            shown = ", ".join(names[:MAX_ORDERS_NAMED])
            lines.append(f"{title}: {shown}{f' and {more:,} more' if more > 0 else ''}.")
    return lines


def _stalled(status: Statistics) -> list[str]:
    rows = [
        (h.host, h.reason, output.duration(h.retry_seconds) if h.retry_seconds else "now")
        for h in status.stalled[:MAX_HOST_ROWS]
    ]
    heading = (f"stalled hosts ({status.stalled_hosts:,})", "reason", "next try")
    return output.table([heading, *rows], right=(2,)) if rows else []


def _busiest(status: Statistics) -> list[str]:
    rows = [(h.host, f"{h.requests:,}", f"{h.rate:,.1f}") for h in status.busiest[:MAX_HOST_ROWS]]
    heading = ("busiest hosts", "requests", "a second")
    return output.table([heading, *rows], right=(1, 2)) if rows else []


def _pairs(status: Statistics) -> list[str]:
    # Whole seconds are compared, or the rows of a healthy swarm would keep changing places.
    pairs = sorted(status.pairs, key=lambda p: (p.mode == "exchange", -int(p.exchange_seconds)))
    rows = [
        (
            p.agent,
            p.peer,
            p.mode,
            _cost(p.exchange_seconds),
            _cost(p.retrieval_seconds),
            f"{p.links:,}",
            output.size(p.bytes),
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
    return f"{1000 * seconds:.0f} ms" if seconds < 0.9995 else output.duration(seconds)
