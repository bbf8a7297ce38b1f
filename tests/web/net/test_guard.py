"""The address guard, as a pure function."""

import pytest

from swarm.errors import UsageError
from swarm.web.net.guard import Guard

PUBLIC = ["93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
PRIVATE = """0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 198.18.0.1
224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 a.test 0x7f.1 010.0.0.1"""


def test_only_public_addresses_pass_by_default():
    assert Guard([], []).permitted("http://a.test", PRIVATE.split() + PUBLIC) == tuple(PUBLIC)


def test_allowed_networks():
    guard = Guard([" 10.0.0.9/8", "fd00::1"], [])
    expected = ("10.1.2.3", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1")
    assert guard.permitted("http://a.test", PRIVATE.split()) == expected
    with pytest.raises(UsageError, match="not a network"):
        Guard(["10.0.0/8"], [])


def test_a_loopback_seed_opens_loopback_for_its_origin_alone():
    guard = Guard([], ["http://localhost:8000"])
    assert guard.permitted("http://localhost:8000", PRIVATE.split()) == ("127.9.9.9", "::1")
    assert guard.permitted("http://localhost:8001", ["127.0.0.1"]) == ()
