from typing import NamedTuple

import pytest

from swarm.agent.model import keys, stored
from swarm.agent.model.history import History
from swarm.agent.model.records import DomainUsage, HostState, Pin, Record
from swarm.codec import ProtocolError, pack

URL = "http://a.test/"
FORMAT_1 = {
    Record: "url depth role hops scope_extension source flags cash priority modified history "
    "requeues round state attempts earlier_pages earlier_bytes agent serial offset size status "
    "page change reason detail queue_rank",
    History: "at visits changes span status page digest content depth when agent serial offset "
    "etag last_modified",
    HostState: "until gap snooze_reason",
    DomainUsage: "recrawl pages bytes near_duplicate hosts",
    Pin: "partition",
}


@pytest.mark.parametrize("kind", FORMAT_1)
def test_released_fields_keep_their_places(kind):
    released = tuple(FORMAT_1[kind].split())
    assert kind._fields[: len(released)] == released


def test_a_row_written_before_a_field_was_added_reads_as_its_default():
    class LaterPin(NamedTuple):
        partition: int
        address: str = "unknown"

    assert stored.decode(LaterPin, stored.encode(Pin(7))) == LaterPin(7, "unknown")


@pytest.mark.parametrize(
    ("length", "value"),
    [
        (keys.URL_KEY_BYTES, Record(URL, depth=3, queue_rank=9)),
        (keys.HOST_KEY_BYTES, HostState(1.5, 2.0, "")),
        (keys.DOMAIN_KEY_BYTES, DomainUsage(pages=4)),
        (keys.PIN_KEY_BYTES, Pin(7)),
    ],
)
def test_a_replicated_row_is_read_as_what_its_key_says(length, value):
    read = stored.decode_replicated(bytes(length), stored.encode(value))
    assert (type(read), read) == (type(value), value)


@pytest.mark.parametrize(
    "row", [(URL,), (*Record(URL), *range(99)), Record(URL, depth=-1), Record(URL, depth="1"), 5]
)
def test_a_damaged_replicated_row_is_refused(row):
    with pytest.raises(ProtocolError):
        stored.decode_replicated(bytes(keys.URL_KEY_BYTES), pack(row))
