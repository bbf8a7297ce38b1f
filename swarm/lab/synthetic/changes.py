"""When pages change: a Poisson process a page, readable at any time without its history."""

import math

from swarm.lab.synthetic.chance import Chance
from swarm.lab.synthetic.spec import WebSpec

# The Last-Modified of a page that never changes: 1 January 2000.
FIRST_PUBLISHED = 946_684_800


class ChangeSchedule:
    """The schedule on which pages change. A page is named by its label."""

    def __init__(self, spec: WebSpec, chance: Chance) -> None:
        self._spec = spec
        self._chance = chance

    def rate(self, label: str) -> float:
        """Changes a second: log-uniform among the pages that change, and 0 for the others."""
        spec = self._spec
        if not spec.changing or self._chance.share(f"changing {label}") >= spec.changing:
            return 0.0
        share = self._chance.share(f"rate {label}")
        return 1 / (spec.fastest * math.pow(spec.slowest / spec.fastest, share))

    def latest(self, label: str, now: float) -> int:
        """The Unix time of the last change. It is whole seconds, so Last-Modified is exact."""
        rate = self.rate(label)
        if not rate:
            return FIRST_PUBLISHED
        # Time is cut into slots of one mean interval. The process is memoryless, so each slot can
        # have draws of its own, and we go back slot by slot until one has a change before `now`.
        slot = math.floor(now * rate)
        while True:
            latest = None
            place = float(slot)  # The time, in mean intervals.
            count = 0
            while True:
                place -= math.log1p(-self._chance.share(f"change {slot} {count} {label}"))
                if place >= slot + 1 or math.ceil(place / rate) > now:
                    break
                latest = math.ceil(place / rate)
                count += 1
            if latest is not None:
                return latest
            slot -= 1
