"""`swarm status --watch`: a screen that is redrawn on a terminal, and plain text anywhere else."""

import sys
from collections.abc import Iterator
from contextlib import closing, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from swarm.api.control import Swarm
from swarm.cli import output
from swarm.cli.overview import overview

LOOK_SECONDS = 1.0
PLAIN_SECONDS = 10.0


def watch(swarm: Swarm, folder: str, as_json: bool) -> None:
    """Until Ctrl-C, which is the way out and no failure."""
    live = sys.stdout.isatty() and not as_json
    seconds = LOOK_SECONDS if live or as_json else PLAIN_SECONDS
    with suppress(KeyboardInterrupt), closing(swarm.watch(seconds)) as statuses:
        if live:
            _redraw(overview(now, folder) for now in statuses)
        for now in statuses:
            if as_json:
                output.show_json(now.as_dict())
            else:
                output.show(*overview(now, folder), "")
            sys.stdout.flush()


def _redraw(screens: Iterator[list[str]]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    with Live(console=console, auto_refresh=False) as live:
        for lines in screens:
            live.update(Text("\n".join(map(output.clean, lines))), refresh=True)
