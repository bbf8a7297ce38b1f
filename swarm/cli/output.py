"""All that commands print. Results go to standard output, and the rest to standard error.

Text may come from the web, so none of it reaches a terminal as a control code or as markup.
"""

import json
import logging
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TextIO

# The agents of one folder all notice the same things, at about the same time.
REPEAT_SECONDS = 5.0


def clean(text: object) -> str:
    """Returns one line of plain text, with anything unprintable spelt out as in Python."""
    line = str(text)
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def show(*lines: str) -> None:
    """Prints lines of the result."""
    _write(sys.stdout, map(clean, lines))


def show_row(*cells: object) -> None:
    """Prints a line of the result with tabs between its cells, for `cut` and `awk`."""
    _write(sys.stdout, ["\t".join(map(clean, cells))])


def show_json(value: object) -> None:
    """Prints one line. Paths and the like become strings."""
    _write(sys.stdout, [json.dumps(value, default=str).replace("\x7f", "\\u007f")])


def say(*lines: str) -> None:
    """Prints progress or a message. It is no error if standard error is closed."""
    with suppress(OSError):
        _write(sys.stderr, map(clean, lines))
        sys.stderr.flush()


def table(rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> list[str]:
    """Lays rows out in columns. The columns whose numbers are in `right` are aligned right."""
    cells = [[clean(cell) for cell in row] for row in rows]
    numbers = set(right)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[i]) if i in numbers else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(amount: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if amount < 999.95:
            return f"{amount:.{0 if unit == 'B' else 1}f} {unit}"
        amount /= 1000
    return f"{amount:,.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def print_logs() -> None:
    """Sends what the library logs to standard error."""
    logger = logging.getLogger("swarm")
    logger.handlers = [_LogLines()]
    logger.setLevel(logging.INFO)


class _LogLines(logging.Handler):
    """A log handler that prints each message, unless it has just printed the same one."""

    def __init__(self) -> None:
        super().__init__()
        self._last_message = ""
        self._printed_at = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        now = time.monotonic()
        if message != self._last_message or now > self._printed_at + REPEAT_SECONDS:
            self._last_message = message
            self._printed_at = now
            say(message)


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    encoding = stream.encoding or "utf-8"
    for line in lines:
        stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
