"""`swarm status --watch`: a screen that is redrawn on a terminal, and plain text anywhere else."""

import sys
import textwrap
from collections.abc import Iterator
from contextlib import closing, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from swarm.api.swarm import Swarm
from swarm.cli import output
from swarm.cli.overview import overview, parts_of

POLL_SECONDS = 1.0
PLAIN_SECONDS = 10.0  # Plain text is appended and not redrawn, so it is written less often.


def watch(swarm: Swarm, folder: str, as_json: bool) -> None:
    """Shows the status until Ctrl-C, which is the normal way out and no failure."""
    live = sys.stdout.isatty() and not as_json
    seconds = POLL_SECONDS if live or as_json else PLAIN_SECONDS
    with suppress(KeyboardInterrupt), closing(swarm.watch(seconds)) as statuses:
        if live:
            # This uses up `statuses`, so the loop below is only for JSON and plain text.
            _redraw(parts_of(status, folder) for status in statuses)
        for status in statuses:
            if as_json:
                output.show_json(status.as_dict())
            else:
                output.show(*overview(status, folder), "")
            sys.stdout.flush()


def fit(parts: list[list[str]], width: int, height: int) -> list[str]:
    """Returns the lines of one screen, from `parts`, which are groups of lines.

    The first part is wrapped. The longest of the others loses its last line until all fit.
    """
    head, *rest = ([output.clean(line) for line in part] for part in parts)
    head = [piece for line in head for piece in textwrap.wrap(line, width)]
    wanted = sum(map(len, rest))
    room = height - len(head) - len(rest)  # A blank line goes before each part.
    if wanted > room:
        room -= 1  # The last line says how many are hidden.
    while sum(map(len, rest)) > max(room, 0):
        max(reversed(rest), key=len).pop()
    hidden = wanted - sum(map(len, rest))
    note = [f"A taller window shows {output.count(hidden, 'line')} more."] if hidden else []
    return [*head, *(line for part in rest if part for line in ("", *part)), *note]


def _redraw(screens: Iterator[list[list[str]]]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    with Live(console=console, auto_refresh=False, screen=True) as live:
        for parts in screens:
            text = "\n".join(fit(parts, *console.size))
            live.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)
