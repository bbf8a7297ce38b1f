"""What a record, a host's state, a domain's usage or a pin must satisfy when a peer supplies it.

A peer may have a fault or a damaged disk. Whatever passes here can be merged, ranked, counted and
fetched with no further check.
"""

from swarm.agent.model import keys, undecided
from swarm.agent.model.history import CHANGES, History, is_sound
from swarm.agent.model.opic import LANES, TOP_MAGNITUDE
from swarm.agent.model.records import (
    CAPTURED,
    MAX_PRIORITY,
    NO_LIMIT,
    QUEUED,
    REQUISITE,
    SEED,
    DomainUsage,
    HostState,
    Makers,
    Meta,
    Pin,
    Record,
    RenderState,
    RobotsFile,
    UndecidedLinks,
    Value,
)
from swarm.codec import ProtocolError, unpack
from swarm.ring.partitions import PARTITIONS
from swarm.web import urls
from swarm.web.http.request import MAX_DATA_BYTES, MAX_REQUEST_BYTES, METHOD, Request

# A petabyte. A peer's counts are added up, and the sums must still fit in a stored integer.
_MAX_COUNT = 2**50

_KINDS: dict[int, type[Value]] = {
    keys.URL_KEY_BYTES: Record,
    keys.ORIGIN_KEY_BYTES: RobotsFile,
    keys.HOST_KEY_BYTES: HostState,
    keys.DOMAIN_KEY_BYTES: DomainUsage,
    keys.PIN_KEY_BYTES: Pin,
    keys.UNDECIDED_KEY_BYTES: UndecidedLinks,
}


def kind_at(key: bytes) -> type[Value]:
    """What this key holds. Raises `ProtocolError` if no agent could have made the key."""
    kind = _KINDS.get(len(key))
    if kind is None or not keys.has_valid_partition(key):
        raise ProtocolError("an invalid key")
    return kind


def checked(value: Value) -> Value:
    """Takes a value whose fields have the right types. Raises `ProtocolError` if it is unsound."""
    match value:
        case Record():
            valid = _is_valid_record(value)
        case DomainUsage():
            valid = _are_counts(*value)
        case Pin():
            valid = 0 <= value.partition < PARTITIONS
        case HostState():
            is_url = not value.good_url or urls.normalise(value.good_url) == value.good_url
            valid = is_url and _are_counts(value.failures)
        case RobotsFile():
            valid = True
        case UndecidedLinks():
            page, links = undecided.unpacked(value)
            valid = _is_valid_record(page) and all(map(_is_valid_link, links))
    if not valid:
        raise ProtocolError("an invalid record")
    return value


def _is_valid_record(record: Record) -> bool:
    return (
        SEED <= record.role <= REQUISITE
        and QUEUED <= record.state <= CAPTURED
        and _are_counts(record.depth, record.hops, record.size, record.modified)
        and _are_counts(record.earlier_pages, record.earlier_bytes, record.requeues)
        and _are_counts(record.link_depth, record.read_at, record.extra_hops)
        and _are_counts(record.links_left - NO_LIMIT)
        and record.round >= 0
        and (not record.makers or _are_sound_makers(unpack(Makers, record.makers)))
        and RenderState.NONE <= record.rendering <= RenderState.PAID
        and _are_counts(record.rendered_text)
        and bool(record.rendering or not record.rendered_text)
        and 0 <= record.attempts < 256
        and len(record.cash) <= LANES
        and max(record.cash, default=0) <= TOP_MAGNITUDE
        and abs(record.priority) <= MAX_PRIORITY
        and (not record.change or record.change in CHANGES)
        and (not record.history or is_sound(unpack(History, record.history)))
        and urls.normalise(record.url) == record.url
        and (not record.request or is_valid_request(record.request))
        and (not record.meta or len(unpack(Meta, record.meta).data) <= MAX_DATA_BYTES)
    )


def _is_valid_link(link: undecided.UndecidedLink) -> bool:
    return _is_valid_record(
        Record(link.url, cash=link.cash, modified=link.modified, request=link.request)
    )


def is_valid_request(packed: bytes) -> bool:
    # A redirect adds a little to a request that was within the limit.
    is_small = len(packed) <= 2 * MAX_REQUEST_BYTES
    return is_small and bool(METHOD.fullmatch(Request.unpacked("", packed).method))


def _are_sound_makers(makers: Makers) -> bool:
    return _are_counts(makers.total, *(count for _, count in makers.by_agent))


def _are_counts(*numbers: int) -> bool:
    return min(numbers) >= 0 and max(numbers) < _MAX_COUNT
