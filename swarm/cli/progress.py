"""Shows a crawl as it runs: a live display on a terminal, and plain lines anywhere else."""

import sys
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import trio

from swarm.agent import Statistics
from swarm.cli import output, summary
from swarm.cli.output import count

POLL_SECONDS = 0.5
LINE_SECONDS = 10.0
# Rates are means over this long. Peers' reports come in steps of a second or two.
RATE_SECONDS = 10.0
# Shorter waits than this are normal, and are not mentioned.
WAIT_SECONDS = 1.0
MAX_AGENT_ROWS = 12


class _ProgressSample(NamedTuple):
    """The crawl's totals at one moment."""

    time: float
    pages: int
    bytes: int


class _RateMeter:
    """The maker of the progress line, whose rates come from a sliding window of samples."""

    def __init__(self) -> None:
        self._samples: deque[_ProgressSample] = deque(maxlen=int(RATE_SECONDS / POLL_SECONDS))

    def line(self, status: Statistics) -> str:
        """Takes a sample, and returns the line."""
        last = _ProgressSample(trio.current_time(), status.pages, status.bytes)
        self._samples.append(last)
        first = self._samples[0]
        seconds = last.time - first.time
        page_rate = max(0, last.pages - first.pages) / seconds if seconds else 0
        byte_rate = max(0, last.bytes - first.bytes) / seconds if seconds else 0
        limit = f"; {summary.progress(status)}" if status.progress else ""
        return (
            f"{count(status.pages, 'page')} ({page_rate:,.1f}/s), {output.size(status.bytes)} "
            f"({output.size(byte_rate)}/s), {status.queued:,} queued, {status.failed:,} failed, "
            f"{output.duration(status.seconds)}{limit}"
        )


async def show_progress(statistics: Callable[[], Statistics]) -> None:
    if sys.stderr.isatty():
        await _live(statistics)
    else:
        await _lines(statistics)


async def _lines(statistics: Callable[[], Statistics]) -> None:
    """Prints a progress line at intervals, and each lasting condition once."""
    meter = _RateMeter()
    line_at = trio.current_time() + LINE_SECONDS
    since: dict[str, float] = {}  # When each of the present conditions began.
    said: set[str] = set()
    while True:
        await trio.sleep(POLL_SECONDS)
        current = statistics()
        now = trio.current_time()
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

    meter = _RateMeter()
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            await trio.sleep(POLL_SECONDS)
            current = statistics()
            lines = [meter.line(current), *summary.conditions(current)]
            if 1 < len(current.agents) <= MAX_AGENT_ROWS:
                lines += summary.agent_table(current)
            live.update(Text("\n".join(map(output.clean, lines))), refresh=True)
