from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benches.fuzz_http import TOKENS, check, mutated, parse, sound_response, split
from swarm.web.http.parser import MAX_HEAD_BYTES
from swarm.web.http.response import Response

STARTS = [b"", b"HTTP/1.1 200 OK\r\n", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"]
garbage = st.lists(st.sampled_from([*TOKENS, b"1\r\nx\r\n"]) | st.binary(max_size=9)).map(b"".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.sampled_from(STARTS), garbage, st.integers())
def test_garbage_parses_alike_in_any_split(start, rest, seed):
    check(start + rest, Random(seed))
    assert parse([start, *(bytes([byte]) for byte in rest)]) == parse([start + rest])


def test_mutated_responses_parse_alike_in_any_split():
    random = Random(0)
    assert 500 < sum(check(mutated(random), random) for _ in range(1000)) < 1000


def test_sound_responses_give_their_content_in_any_split():
    random = Random(0)
    for _ in range(300):
        data, content = sound_response(random)
        head, wire, _, truncated = parse(split(data, random))
        assert (head + wire, truncated) == (data, False)
        assert Response.from_wire("", head, wire).content(None) == content


@pytest.mark.parametrize("seed", range(3))
def test_the_limit_on_a_head_is_exact(seed):
    head = b"HTTP/1.1 200 OK\r\nX: ".ljust(MAX_HEAD_BYTES - 4, b"y")
    assert parse(split(head + b"\r\n\r\nbody", Random(seed)))[1] == b"body"
    assert "a head over" in parse(split(head + b"y\r\n\r\nbody", Random(seed)))
