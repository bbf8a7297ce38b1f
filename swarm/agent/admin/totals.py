"""Adds up the agents' tallies, without counting a record twice or missing one that is on its way.

A tally is a sum over the records that an agent holds. Reports are made at different moments, so
during a hand-over a record may be in two of them, or in none. Their plain sum is exact only when
every agent made its report *at rest* under the present ring.

At any other time we add up what each agent has done itself: its tally less what was `moved` to it.
No hand-over changes that. It misses only what merging does, such as finding that two agents have
captured one page. That difference, the *correction*, is measured whenever the plain sum is exact.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from swarm.agent.admin.report import StatusReport
from swarm.agent.state.counters import Tally, Work
from swarm.agent.state.shared import SAFE, SharedState
from swarm.codec import ProtocolError, unpack
from swarm.exchange.messages import Report

# A correction is dated by how many messages all the agents had sent, which needs no clock.
_AS_OF = "as of"


def status_reports(shared: SharedState, reports: Mapping[str, Report]) -> dict[str, StatusReport]:
    """The status reports of the members that we have one of."""
    found = {}
    for name in shared.view.members:
        if name in reports:
            with suppress(ProtocolError):  # An agent's first gossip has no status report yet.
                found[name] = unpack(StatusReport, reports[name].status)
    return found


def total_tally(shared: SharedState, reports: Mapping[str, StatusReport]) -> Tally:
    """The tally of the whole crawl."""
    held = Tally.from_names(_held(shared, reports))
    if _is_exact(shared, reports):
        return held
    view = shared.view
    corrections = {name: each.correction for name, each in reports.items() if each.correction}
    if any(name not in reports and name not in view.expected for name in view.members):
        # A peer's correction allows for the work of a former member that we have yet to hear of.
        if shared.me not in corrections:
            return held
        corrections = {shared.me: corrections[shared.me]}
    counts = _own_work(reports)
    # An agent that has just joined, or has been away, knows less than its peers.
    counts.update(max(corrections.values(), key=lambda each: each.get(_AS_OF, 0), default={}))
    # Many agents find the same link, so these two are known only from where the links end up.
    return replace(Tally.from_names(+counts), queued=held.queued, skipped=held.skipped)


def measure_correction(
    shared: SharedState, reports: Mapping[str, StatusReport]
) -> dict[str, int] | None:
    """The exact sum less the sum of the agents' own work. None if the former is not known now."""
    if not _is_exact(shared, reports):
        return None
    difference = _held(shared, reports)
    difference.subtract(_own_work(reports))
    correction = replace(Tally.from_names(difference), queued=0, skipped=Counter()).to_names()
    as_of = sum(Work.from_names(report.work).messages for report in reports.values())
    return correction | {_AS_OF: as_of}


def count_repeats(
    shared: SharedState, reports: Mapping[str, StatusReport], total: Tally, absent: Collection[str]
) -> int:
    """The captures in the crawl's archives that no record names and no later visit called for."""
    made = 0
    for name in shared.view.members:
        report = reports.get(name, StatusReport())
        if name in shared.view.forgotten:
            # What it had not uploaded is in no archive, so fetching that again repeats nothing.
            # Its captures of URLs that were visited again still count among the requeues.
            made += max(shared.roster[SAFE].get(name, 0), total.made[name])
        elif total.queued and name in absent and name not in shared.view.accountable:
            # It was taken over. What its replica never got may still be queued, and so no repeat.
            made += total.captured[name]
        else:
            # The last report of an agent that was killed lacks its last captures.
            made += max(Work.from_names(report.work).captures, total.captured[name])
    return max(0, made - total.requeues - sum(total.captured.values()))


def _is_exact(shared: SharedState, reports: Mapping[str, StatusReport]) -> bool:
    view = shared.view
    return len(view.members) == 1 or all(
        name in reports and reports[name].at_rest_under in (view.version, None)
        for name in view.accountable
    )


def _held(shared: SharedState, reports: Mapping[str, StatusReport]) -> Counter[str]:
    # The records of an agent that has left or was taken over are counted by their new owners.
    return _sum(reports[name].tally for name in shared.view.accountable if name in reports)


def _own_work(reports: Mapping[str, StatusReport]) -> Counter[str]:
    counts = _sum(report.tally for report in reports.values())
    counts.subtract(_sum(report.moved for report in reports.values()))
    return counts


def _sum(parts: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return total
