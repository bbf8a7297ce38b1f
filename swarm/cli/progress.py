"""Shows a crawl as it runs: a live display on a terminal, and plain lines anywhere else."""

import sys
from collections import deque
from collections.abc import Callable

import trio

from swarm.agent.admin.statistics import Statistics
from swarm.cli import output, summary
from swarm.cli.output import count

LOOK_SECONDS = 0.5
LINE_SECONDS = 10.0
# Rates are means over this long. Peers' figures come in steps of a second or two.
RATE_SECONDS = 10.0
# A wait that is shorter is the swarm's ordinary life.
WAIT_SECONDS = 1.0
MAX_AGENT_ROWS = 12


class _Meter:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, int, int]] = deque(
            maxlen=int(RATE_SECONDS / LOOK_SECONDS)
        )

    def line(self, now: Statistics) -> str:
        self._samples.append((trio.current_time(), now.pages, now.bytes))
        seconds, pages, size = (
            b - a for a, b in zip(self._samples[0], self._samples[-1], strict=True)
        )
        pages, size = (max(0, amount) / seconds if seconds else 0 for amount in (pages, size))
        return (
            f"{count(now.pages, 'page')} ({pages:,.1f}/s), {output.size(now.bytes)} "
            f"({output.size(size)}/s), {now.queued:,} queued, {now.failed:,} failed, "
            f"{output.duration(now.seconds)}"
        )


async def show_progress(statistics: Callable[[], Statistics]) -> None:
    await (_live if sys.stderr.isatty() else _lines)(statistics)


async def _lines(statistics: Callable[[], Statistics]) -> None:
    meter, line_at = _Meter(), trio.current_time() + LINE_SECONDS
    since: dict[str, float] = {}
    said: set[str] = set()
    while True:
        await trio.sleep(LOOK_SECONDS)
        current, now = statistics(), trio.current_time()
        line = meter.line(current)
        since = {note: since.get(note, now) for note in summary.conditions(current)}
        lasting = [note for note, then in since.items() if now - then >= WAIT_SECONDS]
        output.say(*(note for note in lasting if note not in said))
        said = set(lasting)
        if now >= line_at:
            line_at = now + LINE_SECONDS
            output.say(line)


async def _live(statistics: Callable[[], Statistics]) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    meter = _Meter()
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            await trio.sleep(LOOK_SECONDS)
            current = statistics()
            lines = [meter.line(current), *summary.conditions(current)]
            if 1 < len(current.agents) <= MAX_AGENT_ROWS:
                lines += summary.agent_table(current)
            live.update(Text("\n".join(map(output.clean, lines))), refresh=True)
