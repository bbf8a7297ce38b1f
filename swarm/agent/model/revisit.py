"""When a continuous crawl visits a URL again. It decides without I/O.

A page is taken to change at random, at a rate λ. A visit t seconds after the last one then *gains*
(1 - (1 + λt) e^-λt) / λ of freshness, and the best schedule visits every page at the same gain.
That visits neither the slowest pages most, nor the fastest: those are stale again at once.
"""

import math
import re
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from swarm.agent.model.history import History, history_in
from swarm.agent.model.records import Record
from swarm.agent.settings import Settings, fixed_schedule

# In a given time, a page gains the most if λt is this.
_BEST_EXPOSURE = 1.7933
# A page that is due and waits has its gain worked out again each time that t grows by this much.
_STEP = 1.25


class Plan(NamedTuple):
    gain: float  # 0 until it is due, and infinite once it must not wait.
    until: float  # The wall time at which to plan again.


def gain_of(rate: float, seconds: float) -> float:
    exposure = rate * seconds
    return (-math.expm1(-exposure) - exposure * math.exp(-exposure)) / rate


class Schedule:
    def __init__(self, settings: Settings) -> None:
        self._greatest = settings.max_interval
        self._least = min(settings.min_interval, self._greatest)
        self._fixed = [
            (seconds, re.compile(pattern).search)
            for seconds, pattern in map(fixed_schedule, settings.every)
        ]
        # The gain at which a page is due: the one that best repays it gets the least interval.
        self._due_gain = gain_of(_BEST_EXPOSURE / self._least, self._least)

    def plan(self, record: Record, now: float) -> Plan:
        """For a record that has a history."""
        history = history_in(record.history)
        fixed = next((seconds for seconds, search in self._fixed if search(record.url)), None)
        latest = history.at + (fixed or self._greatest)
        if now >= latest:
            return Plan(math.inf, math.inf)
        if fixed:
            return Plan(0.0, latest)
        announced = record.modified > history.at  # A sitemap says that it has changed.
        age = _age(record, history)
        seconds = self._least if announced else self._interval(_rate(history, age, self._least))
        if now < history.at + seconds:
            return Plan(0.0, min(history.at + seconds, latest))
        while history.at + seconds * _STEP <= now:
            seconds *= _STEP
        gain = seconds if announced else gain_of(_rate(history, age, seconds), seconds)
        return Plan(gain, min(history.at + seconds * _STEP, latest))

    def _interval(self, rate: float) -> float:
        low, high = self._least, self._greatest
        while high > 1.01 * low:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if gain_of(rate, middle) < self._due_gain else (low, middle)
        return low


def _rate(history: History, age: float, seconds: float) -> float:
    """Changes a second. With nothing to go by, the rate that makes a visit now worth the most."""
    visits = history.visits
    if not visits:
        return _BEST_EXPOSURE / max(age, seconds)
    # A visit sees one change however many there were, and this allows for the rest.
    exposure = -math.log((visits - history.changes + 0.5) / (visits + 1))
    return exposure * visits / (history.span if history.changes else max(history.span, age))


def _age(record: Record, history: History) -> float:
    """How long it had been the same at the last visit, if its sitemap or its server said."""
    date = parsedate_tz(history.last_modified)
    modified = max(record.modified, mktime_tz(date) if date and 1970 <= date[0] <= 9999 else 0)
    return history.at - modified if modified else 0.0
