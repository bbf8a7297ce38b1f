import errno

from swarm.web.http.failures import connect_fault

PUBLIC = ["93.184.216.34", "2606:2800::1"]


def test_no_route_is_our_fault_unless_it_is_to_ipv6():
    error = OSError(errno.ENETUNREACH, "")
    assert connect_fault(error, PUBLIC[0]).local
    assert not connect_fault(error, PUBLIC[1]).local
