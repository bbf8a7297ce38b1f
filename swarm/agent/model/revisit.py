"""When a continuous crawl visits a URL again: Cho and Garcia-Molina's optimal refresh policy.

A page is taken to change as a Poisson process, at a rate λ that we estimate from its history. A
visit t seconds after the last one then *gains* (1 - (1 + λt) e^-λt) / λ of freshness, and the best
schedule visits every page at the same gain. So the pages visited most are neither the slowest to
change nor the fastest, which are stale again at once. We call λt the *exposure*: the number of
changes to expect.
"""

import math
import re
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from swarm.agent.model.history import History, history_in
from swarm.agent.model.records import Record
from swarm.agent.settings import Settings, fixed_schedule

# Of all pages last visited t seconds ago, the one with this exposure gains the most from a visit.
_BEST_EXPOSURE = 1.7933
# While a page is due and waits, its gain is worked out again each time that t grows by this factor.
_REPLAN_FACTOR = 1.25


class Plan(NamedTuple):
    """What the schedule says of one URL at one moment."""

    gain: float  # 0 until the URL is due, and infinite once it is overdue.
    until: float  # The wall time at which to plan again.


class Schedule:
    """The revisit policy for one set of settings. It keeps no state and does no I/O."""

    def __init__(self, settings: Settings) -> None:
        self._max_interval = settings.max_interval
        self._min_interval = min(settings.min_interval, settings.max_interval)
        self._fixed = [
            (seconds, re.compile(pattern).search)
            for seconds, pattern in map(fixed_schedule, settings.every)
        ]
        # A page is due at this gain, which the most rewarding page reaches at the least interval.
        self._due_gain = gain_of(_BEST_EXPOSURE / self._min_interval, self._min_interval)

    def plan(self, record: Record, now: float) -> Plan:
        assert record.history, "only a URL that has been visited can be revisited"
        history = history_in(record.history)
        fixed = next((seconds for seconds, search in self._fixed if search(record.url)), None)
        overdue_at = history.visited_at + (fixed or self._max_interval)
        if now >= overdue_at or history.is_in_future(now):
            return Plan(gain=math.inf, until=math.inf)
        if fixed:
            return Plan(gain=0.0, until=overdue_at)

        announced = record.modified > history.visited_at  # A sitemap says that it has changed.
        age = _age(record, history)
        if announced:
            seconds = self._min_interval
        else:
            seconds = self._interval(_rate(history, age, self._min_interval))
        if now < history.visited_at + seconds:
            return Plan(gain=0.0, until=min(history.visited_at + seconds, overdue_at))

        while history.visited_at + seconds * _REPLAN_FACTOR <= now:
            seconds *= _REPLAN_FACTOR
        gain = seconds if announced else gain_of(_rate(history, age, seconds), seconds)
        return Plan(gain, until=min(history.visited_at + seconds * _REPLAN_FACTOR, overdue_at))

    def _interval(self, rate: float) -> float:
        """The seconds after which a page with this rate is due, found by bisection to 1%."""
        low, high = self._min_interval, self._max_interval
        while high > 1.01 * low:
            middle = math.sqrt(low * high)
            if gain_of(rate, middle) < self._due_gain:
                low = middle
            else:
                high = middle
        return low


def gain_of(rate: float, seconds: float) -> float:
    exposure = rate * seconds
    return (-math.expm1(-exposure) - exposure * math.exp(-exposure)) / rate


def _rate(history: History, age: float, seconds: float) -> float:
    """Estimates the page's changes a second.

    After only one visit, we assume the rate that makes a visit after `seconds` worth the most,
    or a lower one if the page's `age` shows that it had been the same for longer.
    """
    visits = history.visits
    if not visits:
        return _BEST_EXPOSURE / max(age, seconds)
    # A visit sees one change however many there were. The logarithm allows for those unseen.
    exposure = -math.log((visits - history.changes + 0.5) / (visits + 1))
    observed_seconds = history.span if history.changes else max(history.span, age)
    return exposure * visits / observed_seconds


def _age(record: Record, history: History) -> float:
    """How long the page had been the same at the last visit, if its sitemap or its server said."""
    date = parsedate_tz(history.last_modified)
    by_server = mktime_tz(date) if date and 1970 <= date[0] <= 9999 else 0
    modified = max(record.modified, by_server)
    return history.visited_at - modified if modified else 0.0
