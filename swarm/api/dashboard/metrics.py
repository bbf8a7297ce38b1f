"""A status as Prometheus metrics. Labels are agents, states and reasons, and never hosts.

A count of URLs is a gauge and no counter, since a retry or a forgotten agent lowers it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from swarm.agent import Statistics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_STATES = ("running", "paused", "complete", "limit", "incomplete", "stopped")


def render(status: Statistics | None) -> bytes:
    """Returns the metrics. With no status there is only `swarm_up`, so none is ever stale."""
    return generate_latest(_Metrics(status))


class _Metrics(Collector):
    """A Prometheus collector that reports one status."""

    def __init__(self, status: Statistics | None) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        yield _metric("up", "Whether the swarm's status could be read.", bool(self._status))
        if self._status:
            yield from _of_crawl(self._status)
            yield from _of_agents(self._status)


def _of_crawl(now: Statistics) -> Iterator[Metric]:
    state = now.ended or ("paused" if now.paused else "running")
    yield _metric("state", "1 for the crawl's state.", {s: s == state for s in _STATES}, "state")
    yield _metric("pages", "Pages archived.", now.pages)
    yield _metric("captures", "Responses archived.", now.captures)
    yield _metric("captured_bytes", "Size of the responses archived.", now.bytes)
    yield _metric("queued_urls", "URLs that wait to be fetched.", now.queued)
    yield _metric("failed_urls", "URLs that failed.", now.failures, "reason")
    yield _metric("skipped_urls", "URLs that a rule holds back.", now.skipped, "reason")
    yield _metric("dropped_links_total", "Links not followed.", now.dropped, "reason")
    yield _metric("active_hosts", "Hosts under way.", now.hosts)
    yield _metric("stalled_hosts", "Hosts that are slow, failing or backed off.", now.stalled_hosts)
    yield _metric("blocked_hosts", "Hosts that are blocked.", len(now.blocked))
    if now.overlap is not None:
        yield _metric("overlap_ratio", "Fetches for each URL fetched.", now.overlap)
    yield _metric("overhead_ratio", "Links sent to peers for each fetch.", now.overhead)
    yield _metric("sent_links_total", "Links sent to peers.", now.sent)
    yield _metric("sent_bytes_total", "Bytes sent to peers.", now.traffic, "kind")
    yield _metric("malformed_messages_total", "Messages dropped as malformed.", now.malformed)
    yield _metric("absent_captures", "Captures of absent agents.", now.captures_on_absent_agents)
    yield _metric("one_disk", "1 if no peer is there to hold a replica.", now.one_disk)


def _of_agents(now: Statistics) -> Iterator[Metric]:
    states = {(agent.name, agent.state): 1 for agent in now.agents}
    yield _metric("agent_state", "1 for each agent's state.", states, "agent", "state")
    for name, field, text in [
        ("share_ratio", "share", "Share of the ring."),
        ("captures_total", "captures", "Responses that the agent has archived."),
        ("queued_urls", "queued", "URLs that wait at the agent."),
        ("uploaded_files_total", "uploaded", "WARC files uploaded."),
        ("unuploaded_files", "unuploaded", "Sealed WARC files that wait for their upload."),
    ]:
        values = {agent.name: getattr(agent, field) for agent in now.agents}
        yield _metric(f"agent_{name}", text, values, "agent")
    for name, field, text in [
        ("exchange_seconds", "exchange_seconds", "How long a link would take to reach the peer."),
        ("retrieval_seconds", "retrieval_seconds", "The agent's median fetch."),
        ("sent_links_total", "links", "Links sent to the peer."),
        ("sent_bytes_total", "bytes", "Bytes sent to the peer."),
    ]:
        by_pair = {(pair.agent, pair.peer): getattr(pair, field) for pair in now.pairs}
        yield _metric(f"pair_{name}", text, by_pair, "agent", "peer")
    modes = {(pair.agent, pair.peer, pair.mode): 1 for pair in now.pairs}
    yield _metric("pair_mode", "1 for the mode in use.", modes, "agent", "peer", "mode")


def _metric(
    name: str,
    text: str,
    values: float | Mapping[Any, float],
    *labels: str,
) -> Metric:
    """Makes one metric, of a number or of a mapping from the values of its labels to numbers."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"swarm_{name}", text, labels=labels)
    samples = values if isinstance(values, Mapping) else {(): values}
    for key, value in samples.items():
        metric.add_metric([key] if isinstance(key, str) else key, value)
    return metric
