"""Dates as people type them, and as archives store them: fourteen digits in UTC."""

import calendar
import re
from datetime import UTC, date, datetime
from typing import NamedTuple

from swarm.errors import UsageError

_TYPED = re.compile(r"(\d{4})(?:-?(\d\d)(?:-?(\d\d)(?:[T ]?(\d\d)(?::?(\d\d)(?::?(\d\d))?)?)?)?)?")


class Period(NamedTuple):
    """A span of time, from its first second to its last."""

    first: datetime
    last: datetime

    def distance(self, timestamp: str) -> float:
        """How many seconds `timestamp` lies outside the period: 0 if it is within."""
        when = moment(timestamp)
        if when is None:
            return float("inf")
        return max(0, (self.first - when).total_seconds(), (when - self.last).total_seconds())


def period(typed: str | date) -> Period:
    """`2024` is a year, `2024-05-01` a day, and so on to the second. UTC unless it says."""
    text = typed.isoformat() if isinstance(typed, date) else str(typed).strip()
    try:
        if match := _TYPED.fullmatch(text):
            given = [int(part) for part in match.groups() if part]
            # The parts that were left out take their lowest values, and then their highest.
            first = _utc(given + [0, 1, 1, 0, 0, 0][len(given) :])
            last_month = first.month if len(given) > 1 else 12
            _, days = calendar.monthrange(first.year, last_month)
            return Period(first, _utc(given + [0, 12, days, 23, 59, 59][len(given) :]))
        exact = datetime.fromisoformat(text).replace(microsecond=0)
        exact = exact if exact.tzinfo else exact.replace(tzinfo=UTC)
        return Period(exact, exact)
    except ValueError:
        raise UsageError(
            f"{text!r} is no date: write 2024, 2024-05-31, 2024-05-31T12:00 or 20240531120000."
        ) from None


def moment(timestamp: str) -> datetime | None:
    """Parses a timestamp. Returns None if a record's date is missing or impossible."""
    try:
        return datetime.fromisoformat(f"{timestamp[:8]}T{timestamp[8:14]}Z")
    except ValueError:
        return None


def iso(timestamp: str) -> str:
    """Writes a timestamp of fourteen digits in the form of a WARC-Date."""
    t = timestamp
    return f"{t[:4]}-{t[4:6]}-{t[6:8]}T{t[8:10]}:{t[10:12]}:{t[12:14]}Z"


def _utc(parts: list[int]) -> datetime:
    year, month, day, hour, minute, second = parts
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
