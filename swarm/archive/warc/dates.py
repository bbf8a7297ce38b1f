"""Dates as people type them, and as archives store them: fourteen digits in UTC."""

import calendar
import re
from datetime import UTC, date, datetime
from typing import NamedTuple

from swarm.errors import UsageError

_TYPED = re.compile(r"(\d{4})(?:-?(\d\d)(?:-?(\d\d)(?:[T ]?(\d\d)(?::?(\d\d)(?::?(\d\d))?)?)?)?)?")


class Period(NamedTuple):
    first: datetime
    last: datetime

    def distance(self, timestamp: str) -> float:
        """In seconds, and 0 within the period."""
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
            first = _utc(given + [0, 1, 1, 0, 0, 0][len(given) :])
            days = calendar.monthrange(first.year, first.month if given[1:] else 12)[1]
            return Period(first, _utc(given + [0, 12, days, 23, 59, 59][len(given) :]))
        exact = datetime.fromisoformat(text).replace(microsecond=0)
        exact = exact if exact.tzinfo else exact.replace(tzinfo=UTC)
        return Period(exact, exact)
    except ValueError:
        raise UsageError(
            f"{text!r} is no date: write 2024, 2024-05-31, 2024-05-31T12:00 or 20240531120000."
        ) from None


def moment(timestamp: str) -> datetime | None:
    """None if a record's date is missing or impossible."""
    try:
        return datetime.fromisoformat(f"{timestamp[:8]}T{timestamp[8:14]}Z")
    except ValueError:
        return None


def iso(timestamp: str) -> str:
    t = timestamp
    return f"{t[:4]}-{t[4:6]}-{t[6:8]}T{t[8:10]}:{t[10:12]}:{t[12:14]}Z"


def _utc(parts: list[int]) -> datetime:
    year, month, day, hour, minute, second = parts
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
