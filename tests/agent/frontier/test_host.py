"""One host's gap, back-off, snooze and robots.txt, with no I/O and no clock."""

from unittest.mock import Mock

import pytest

from swarm.agent.frontier.host import MAX_CONSECUTIVE_FAILURES, Host, RobotsFile
from swarm.agent.model.reasons import Reason
from swarm.web.http.response import Failure, Response

URL = "http://a.test/"
REFUSED = Failure(URL, "connect", transient=True)
SILENT = Failure(URL, "timeout", transient=True)


def answer(status, latency=0.0, retry_after=None):
    headers = {"retry-after": retry_after}
    return Mock(Response, status=status, latency=latency, truncated="", header=headers.get)


def gap_after(host, result, now=0.0, attempts=0, is_robots=False, delay=1.0, share=1.0, round=0):
    backoff = host.count_result(result, attempts, is_robots, wall_time=0.0)
    host.rest(now, delay, backoff, share, round)
    return host.ready_at - now


def down_host():
    host = Host(b"a")
    for _ in range(MAX_CONSECUTIVE_FAILURES):
        assert not host.snooze_reason
        gap_after(host, REFUSED)
    return host


@pytest.mark.parametrize(
    ("result", "options", "gap"),
    [
        (answer(200), {}, 1),
        (answer(404), {}, 1),
        (answer(200), {"share": 0.25}, 4),
        (answer(200, latency=1.9), {}, 1),
        (answer(200, latency=5), {}, 5),
        (answer(200, latency=500), {}, 60),
        (answer(500), {"delay": 0}, 0.25),
        (answer(500), {"delay": 0, "attempts": 3}, 2),
        (answer(500), {"delay": 0, "is_robots": True}, 1),
        (answer(429, retry_after="600"), {}, 600),
        (SILENT, {"attempts": 2}, 4),
    ],
)
def test_the_gap_after_one_request(result, options, gap):
    assert gap_after(Host(b"a"), result, now=100.0, **options) == gap


def test_the_longer_of_the_delay_and_the_crawl_delay_holds():
    host = Host(b"a")
    host.set_crawl_delay(5)
    host.raise_crawl_delay(2)
    assert (host.gap(1), host.gap(9)) == (5, 9)
    host.set_crawl_delay(0)
    assert host.gap(1) == 1


def test_nothing_cuts_a_wait_short():
    host = Host(b"a")
    host.wait_until(50)
    host.wait_until(10)
    host.book(start=20, now=0)
    assert gap_after(host, answer(200)) == 50


def test_the_back_off_doubles_up_to_its_cap_and_an_answer_resets_it():
    host = Host(b"a")
    gaps = [gap_after(host, REFUSED, now=100.0 * n) for n in range(8)]
    assert gaps == [1, 2, 4, 8, 16, 32, 60, 60]
    assert gap_after(host, answer(404), now=1000.0) == 1
    assert gap_after(host, REFUSED, now=2000.0) == 1


@pytest.mark.parametrize(
    ("result", "is_robots", "failures"),
    [(SILENT, False, 1), (REFUSED, False, 4), (REFUSED, True, 1)],
)
def test_retries_count_against_the_host_only_if_no_page_reaches_it(result, is_robots, failures):
    host = Host(b"a")
    for attempts in range(4):
        gap_after(host, result, attempts=attempts, is_robots=is_robots)
    assert host.consecutive_failures == failures


@pytest.mark.parametrize(
    ("now", "round", "reason", "failures"),
    [(599, 0, Reason.HOST_DOWN, MAX_CONSECUTIVE_FAILURES), (600, 0, "", 0), (1, 1, "", 0)],
)
def test_a_host_that_is_down_is_snoozed_for_a_time_or_a_round(now, round, reason, failures):
    host = down_host()
    host.expire_snooze(now, round)
    assert (host.snooze_reason, host.consecutive_failures) == (reason, failures)


def test_a_long_retry_after_snoozes_the_host_in_place_of_a_wait():
    host = Host(b"a")
    assert gap_after(host, answer(503, retry_after="3600")) == 0
    host.expire_snooze(3599, round=0)
    assert host.snooze_reason == Reason.LONG_RETRY_AFTER
    host.expire_snooze(3600, round=0)
    assert not host.snooze_reason


@pytest.mark.parametrize(("reason", "ready_at"), [("", 30), (Reason.LONG_RETRY_AFTER, 0)])
def test_a_stored_wait_or_snooze_is_taken_up(reason, ready_at):
    host = Host(b"a")
    host.restore(until=30, crawl_delay=7, snooze_reason=reason)
    host.expire_snooze(29, round=0)
    assert (host.ready_at, host.gap(1), host.snooze_reason) == (ready_at, 7, reason)


RULES = RobotsFile(100.0, 5, URL + "robots.txt", b"User-agent: *\nDisallow: /", "", "")
NO_ANSWER = RobotsFile(200.0, 6, URL + "robots.txt", b"", "timeout", "")


@pytest.mark.parametrize(
    ("file", "wall_time", "round", "recrawl_round", "is_current"),
    [
        (RULES, 99, 5, 0, True),
        (RULES, 100, 5, 0, False),
        (RULES, 99, 6, 0, True),
        (RULES, 99, 6, 6, False),
        (NO_ANSWER, 99, 6, 0, True),
        (NO_ANSWER, 99, 7, 0, False),
    ],
)
def test_how_long_a_robots_file_holds(file, wall_time, round, recrawl_round, is_current):
    assert file.is_current(wall_time, round, recrawl_round) == is_current


def test_earlier_rules_stand_in_for_a_failure_and_for_nothing_else():
    assert NO_ANSWER.falling_back_on(RULES) == RULES._replace(expires=200.0, round=6)
    assert NO_ANSWER.falling_back_on(None) == NO_ANSWER
    assert NO_ANSWER.falling_back_on(NO_ANSWER._replace(reason="dns")) == NO_ANSWER
    assert RULES.falling_back_on(RULES._replace(body=b"")) == RULES
