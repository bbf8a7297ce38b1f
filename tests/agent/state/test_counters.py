from collections import Counter

from swarm.agent.state.counters import Tally, Work


def test_a_tally_is_stored_under_the_released_names():
    tally = Tally(queued=1, pages=2, bytes=3, requeues=4, seeds_failed=5)
    tally.captured["me"], tally.changes["new"] = 6, 7
    tally.skipped["trap: too deep"], tally.failed["HTTP 404"] = 8, 9
    names = "queued,pages,bytes,requeues,seeds_failed,captured:me,change:new"
    names += ",skipped:trap: too deep,failed:HTTP 404"
    assert tally.to_names() == {name: n for n, name in enumerate(names.split(","), 1)}
    assert Tally.from_names(tally.to_names()) == tally


def test_work_is_stored_whole_and_reported_without_its_peers_and_files():
    reported = {"captures": 1, "sent": 2, "handed": 3, "messages": 4, "malformed": 5}
    reported |= {"unuploaded": 6, "dropped:firewall": 7, "traffic:gossip": 8}
    stored = reported | {"peer:bytes:b": 9, "peer:links:b": 10, "file:12": 11}
    work = Work.from_stored(stored)
    assert (work.links_sent, work.links_handed_over) == (2, 3)
    assert (work.bytes_to["b"], work.links_to["b"], work.captures_in_file[12]) == (9, 10, 11)
    assert (work.to_names(), work.to_report()) == (stored, reported)


def test_reports_add_up_whatever_else_they_hold():
    total = Work()
    total.add({"captures": 1, "dropped:firewall": 2})
    total.add({"captures": 3, "dropped:firewall": 4, "unknown": 5})
    assert total == Work(captures=4, dropped=Counter(firewall=6))
