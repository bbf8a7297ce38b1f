"""The view by host: what one agent knows of its hosts, and how the agents' answers add up.

A host's records are with its owner, but links on their way there, and whatever a guest has
fetched, are with other agents. So a client asks every agent, and sums with `merged_host`.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, NamedTuple

from swarm.agent.admin.outcomes import Outcome, outcome_of
from swarm.agent.model import keys, stored
from swarm.agent.model.records import Record
from swarm.agent.state import host_index
from swarm.agent.state.host_index import HostIndex
from swarm.errors import UsageError
from swarm.web.domains import domain_of

# The most hosts that one command ranks or describes, which takes some milliseconds.
MAX_HOSTS_AT_ONCE = 1000
# A host opens to this many URLs of each outcome and reason, from among so many of its records.
MAX_SAMPLE_URLS = 5
MAX_SAMPLED_RECORDS = 20_000

_STATES = ("failing", "some failures", "held back", "ok")  # By `host_index.severity`.


@dataclass(frozen=True)
class HostStatistics:
    """How the crawl stands at one host. Its fields are public."""

    host: str
    # "failing": it is away, or at least half of the URLs tried have failed. "held back": none has
    # failed, and more are parked than fetched. Otherwise "some failures" or "ok".
    state: str
    affected: int  # The URLs that are the cause of its state, or all that it has if it is "ok".
    pages: int
    fetched: int  # Pages, requisites and redirects.
    queued: int
    failed: int
    failures: dict[str, int]  # By reason.
    skipped: dict[str, int]  # Parked URLs, by the rule that holds them back.
    away: str  # While its queue waits for it to answer again, how its last request failed.
    retry_seconds: float | None  # Until its next request may start. None with nothing queued.
    samples: tuple[Outcome, ...] = ()  # Only from `Swarm.host`.

    @property
    def order(self) -> tuple[int, int, str]:
        """A sort key that puts the worst first."""
        return _STATES.index(self.state), -self.affected, self.host

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `--json` prints it."""
        return asdict(self) | {"samples": [each._asdict() for each in self.samples]}


class HostShare(NamedTuple):
    """One agent's answer about one host."""

    name: str
    counts: dict[str, int]
    away: str
    retry_seconds: float


HostRows = list[tuple[bytes, HostShare]]  # With the hosts' ids, which all agents share.


class HostView:
    """The commands on hosts. `index` is called when it is needed, since it may have to be built."""

    def __init__(self, index: Callable[[], HostIndex], clock: Callable[[], float]) -> None:
        self._index = index
        self._clock = clock

    def worst(self, text: str, most: int) -> list[bytes]:
        """The ids of the worst hosts whose names hold `text`, and of the host of that very name."""
        most = max(1, min(most, MAX_HOSTS_AT_ONCE))
        if not text:
            return self._index().worst(most)
        named = keys.host_id_of(domain_of(text), text)
        candidates = [named, *self._index().worst(MAX_HOSTS_AT_ONCE)]
        return [host_id for host_id, _ in self._rows(candidates, text)][: most + 1]

    def listing(self, text: str, start: bytes) -> tuple[HostRows, bytes | None]:
        """Some hosts whose names hold `text`, in order of id, and the next `start` if any."""
        host_ids, end = self._index().page(text, start[: keys.HOST_ID_BYTES])
        return self._rows(host_ids, text), end

    def describe(self, host_ids: tuple[bytes, ...]) -> HostRows:
        if len(host_ids) > MAX_HOSTS_AT_ONCE or {len(i) for i in host_ids} - {keys.HOST_ID_BYTES}:
            raise UsageError(f"hosts are asked for by id, and {MAX_HOSTS_AT_ONCE:,} at a time")
        return self._rows(host_ids, "")

    def open(self, name: str) -> tuple[HostShare | None, list[Outcome]]:
        """One host, with a few of its URLs for each outcome and reason."""
        host_id = keys.host_id_of(domain_of(name), name)
        index = self._index()
        host = index.get(host_id)
        if host is None:
            return None, []
        wanted = {
            count_name: min(count, MAX_SAMPLE_URLS)
            for count_name, count in host.counts.items()
            if count_name != host_index.PAGES and count > 0
        }
        samples = []
        for data in islice(index.packed_records(host_id, host), MAX_SAMPLED_RECORDS):
            record = stored.decode(Record, data)
            count_name = host_index.count_name(record)
            if wanted.get(count_name):
                samples.append(outcome_of(record))
                wanted[count_name] -= 1
                if not any(wanted.values()):
                    break
        _, share = self._rows([host_id], "")[0]
        return share, samples

    def _rows(self, host_ids: Iterable[bytes], text: str) -> HostRows:
        index, now = self._index(), self._clock()
        rows = []
        for host_id in host_ids:
            host = index.get(host_id)
            if host and text in host.name:
                state = index.state_of(host_id, host)
                wait = max(0.0, state.until - now, state.retry_at - now) if state else 0.0
                away = state.reason if state else ""
                rows.append((host_id, HostShare(host.name, host.counts, away, wait)))
        return rows


def merged_host(answers: Iterable[Any], samples: Iterable[Any] = ()) -> HostStatistics:
    """Sums the agents' `HostShare`s of one host. They and the samples may come as plain data."""
    shares = [HostShare(*each) for each in answers]
    counts: dict[str, int] = {}
    for share in shares:
        host_index.add_counts(counts, share.counts)
    queued = counts.get(host_index.IN_QUEUE, 0)
    away = max(share.away for share in shares) if queued else ""
    kind, affected = host_index.severity(counts, bool(away))
    failures = _by_reason(counts, host_index.FAILED_FOR)
    return HostStatistics(
        host=shares[0].name,
        state=_STATES[kind],
        affected=affected,
        pages=counts.get(host_index.PAGES, 0),
        fetched=counts.get(host_index.FETCHED, 0),
        queued=queued,
        failed=sum(failures.values()),
        failures=failures,
        skipped=_by_reason(counts, host_index.PARKED_FOR),
        away=away,
        retry_seconds=max(share.retry_seconds for share in shares) if queued else None,
        samples=_few_of_each(Outcome(*each) for each in samples),
    )


def _by_reason(counts: dict[str, int], prefix: str) -> dict[str, int]:
    found = [(name[1:], count) for name, count in counts.items() if name.startswith(prefix)]
    return dict(sorted(found, key=lambda pair: (-pair[1], pair[0])))


def _few_of_each(samples: Iterable[Outcome]) -> tuple[Outcome, ...]:
    order = ("failed", "skipped", "queued", "fetched")
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for each in sorted(set(samples), key=lambda e: (order.index(e.outcome), e.reason, e.url)):
        seen[each.outcome, each.reason] += 1
        if seen[each.outcome, each.reason] <= MAX_SAMPLE_URLS:
            kept.append(each)
    return tuple(kept)
