"""Adds up the agents' tallies, without counting a record twice or missing one that is on its way.

A tally is a sum over the records that an agent holds. Reports are made at different moments, so
during a hand-over a record may be in two of them, or in none. Their plain sum is exact only when
every agent made its report *at rest* under the present ring.

At any other time we add up what each agent has done itself: its tally less what was `moved` to it.
No hand-over changes that. It misses only what merging does, such as finding that two agents have
captured one page. That difference, the *correction*, is measured whenever the plain sum is exact.

The last report of an agent that was taken over lacks its last captures, and the correction makes up
for them. A later report would add them a second time. So the correction also holds that agent's own
work as it was then known, and we go by that until the agent is on the ring again.

That is an estimate, and a summary needs more. So the end of a crawl comes with its *final tally*,
taken while every agent was idle. An agent that has missed some peer's last report goes by that.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from swarm.agent.admin.report import StatusReport
from swarm.agent.state.counters import Tally, Work
from swarm.agent.state.shared import FINAL_TALLY, SAFE, TERMINATION, SharedState
from swarm.codec import ProtocolError, unpack
from swarm.exchange.messages import Report
from swarm.ring.membership import TAKEN_OVER

# A correction is dated by how many messages all the agents had sent, which needs no clock.
_AS_OF = "as of"
_TAKEOVER_KEY = re.compile(r"takeover (?P<number>\d+) of (?P<agent>\w+):")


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
    # An agent that has just joined, or has been away, knows less than its peers.
    correction = max(corrections.values(), key=lambda each: each.get(_AS_OF, 0), default={})
    counts = Counter(correction)
    counted = {name: key for name, key in _takeover_keys(shared).items() if key in correction}
    # The correction may allow for takeovers that we have yet to hear of, such as our own.
    for match in filter(None, map(_TAKEOVER_KEY.fullmatch, correction)):
        name = match["agent"]
        if name in view.members and int(match["number"]) > _count_takeovers(shared, name):
            counted[name] = match.string
    counts.update(_own_work({name: reports[name] for name in reports if name not in counted}))
    for key in counted.values():
        counts.update(
            {name.removeprefix(key): n for name, n in correction.items() if name.startswith(key)}
        )
    # Many agents find the same link, so these two are known only from where the links end up.
    return replace(Tally.from_names(+counts), queued=held.queued, skipped=held.skipped)


def final_tally(
    shared: SharedState, reports: Mapping[str, Report], ended: str | None
) -> Tally | None:
    """The tally with which the crawl has ended, unless the agents' last reports tell more."""
    end, final = shared.roster[TERMINATION].get(""), shared.roster[FINAL_TALLY].get("")
    if not (end and final and end.ended == ended and end.stamp == final.stamp != 0):
        return None
    # An agent that returns after the end may bring captures that the final tally lacks.
    peers = shared.view.accountable.keys() - {shared.me}
    has_last_reports = all(name in reports and reports[name].ended for name in peers)
    if has_last_reports and _is_exact(shared, status_reports(shared, reports)):
        return None
    return Tally.from_names(final.counts)


def measure_correction(
    shared: SharedState, reports: Mapping[str, StatusReport]
) -> dict[str, int] | None:
    """The exact sum less the sum of the agents' own work. None if the former is not known now."""
    if not _is_exact(shared, reports):
        return None
    difference = _held(shared, reports)
    difference.subtract(_own_work(reports))
    correction = _of_visits(difference)
    for agent, key in _takeover_keys(shared).items():
        work = _of_visits(_own_work({agent: reports.get(agent, StatusReport())}))
        correction[key] = 1
        correction.update({key + name: count for name, count in work.items()})
    as_of = sum(Work.from_names(report.work).messages for report in reports.values())
    return correction | {_AS_OF: as_of}


def count_repeats(
    shared: SharedState,
    reports: Mapping[str, StatusReport],
    total: Tally,
    absent: Collection[str],
    ended: str | None,
) -> int:
    """The captures in the crawl's archives that no record names and no later visit called for."""
    taken_over = {name for name in absent if name not in shared.view.accountable}
    if ended == "incomplete" and not _is_confirmed(shared, reports, total):
        # The total may be from before such an agent came back.
        taken_over |= {name for name in shared.view.members if _count_takeovers(shared, name)}
    made = 0
    for name in shared.view.members:
        report = reports.get(name, StatusReport())
        if name in shared.view.forgotten:
            # What it had not uploaded is in no archive, so fetching that again repeats nothing.
            # Its captures of URLs that were visited again still count among the requeues.
            made += max(shared.roster[SAFE].get(name, 0), total.made[name])
        elif total.queued and name in taken_over:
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


def _is_confirmed(shared: SharedState, reports: Mapping[str, StatusReport], total: Tally) -> bool:
    """Whether the agents are known to hold records of just the captures that the total has."""
    held = Tally.from_names(_held(shared, reports))
    return _is_exact(shared, reports) and held.captured == total.captured


def _takeover_keys(shared: SharedState) -> dict[str, str]:
    """For each agent that is off the ring since a takeover, the prefix of its work in a correction.

    The prefix counts the agent's takeovers, since it may have worked between two of them.
    """
    view = shared.view
    prefixes = {}
    for name in view.members:
        if name in view.accountable or name in view.left:
            continue
        if takeovers := _count_takeovers(shared, name):
            prefixes[name] = f"takeover {takeovers} of {name}:"
    return prefixes


def _count_takeovers(shared: SharedState, agent: str) -> int:
    return sum(stream.startswith(agent) for stream in shared.roster[TAKEN_OVER])


def _of_visits(counts: Mapping[str, int]) -> dict[str, int]:
    """A tally less the URLs that wait, which a correction does not cover."""
    return replace(Tally.from_names(counts), queued=0, skipped=Counter()).to_names()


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
