"""The checker, which stops a simulation at the first broken invariant.

oracle      `Checker`: repeats, custody, endings, totals and archives
politeness  the gaps between the requests to each host
reach       the pages that the crawl must fetch, and those that it may
excuses     what each fault excuses
"""

from swarm.lab.sim.checker.errors import BrokenInvariant
from swarm.lab.sim.checker.oracle import Checker

__all__ = ["BrokenInvariant", "Checker"]
