"""One host's gap, back-off, snooze and robots.txt, with no I/O and no clock."""

from unittest.mock import Mock

import pytest

from swarm.agent.frontier.health import Purpose
from swarm.agent.frontier.host import Host
from swarm.agent.model.records import HostState, RobotsFile
from swarm.web.http.response import Failure, Response

DAY = 86_400
ORIGIN = "http://a.test"
URL = "http://a.test/"
REFUSED = Failure(URL, "connect", transient=True)
SILENT = Failure(URL, "timeout", transient=True)


def answer(status, latency=0.0, retry_after=None):
    headers = {"retry-after": retry_after}
    return Mock(Response, url=URL, status=status, latency=latency, truncated="", header=headers.get)


def gap_after(host, result, now=0.0, attempts=0, is_robots=False, delay=1.0, share=1.0):
    purpose = Purpose.ROBOTS if is_robots else Purpose.URL
    backoff = host.health.count(result, ORIGIN, purpose, attempts, is_ours=False, wall_time=now)
    host.rest(result, backoff, delay, share, now, wall_time=now)
    return host.ready_at - now


def live_host():
    host = Host(b"a")
    gap_after(host, answer(200), now=-10.0)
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
        (answer(500), {"delay": 0}, 1),
        (answer(500), {"delay": 0, "is_robots": True}, 1),
        (answer(429, retry_after="600"), {}, 600),
        (answer(403, retry_after="70"), {}, 70),
        (answer(302, retry_after="30"), {}, 30),
        (answer(200, retry_after="30"), {}, 1),
        (answer(503, retry_after="1700000060"), {}, DAY),
        (answer(503, retry_after="Fri, 01 Jan 2100 00:00:00 GMT"), {}, DAY),
        (SILENT, {"attempts": 2, "is_robots": True}, 4),
    ],
)
def test_the_gap_after_one_request(result, options, gap):
    assert gap_after(Host(b"a"), result, now=100.0, **options) == gap


@pytest.mark.parametrize(("attempts", "gap"), [(0, 0.25), (3, 2)])
def test_a_broken_page_costs_a_host_that_works_only_a_short_rest(attempts, gap):
    assert gap_after(live_host(), answer(500), attempts=attempts, delay=0) == gap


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


def test_the_back_off_grows_up_to_its_cap_and_an_answer_resets_it():
    host, now, gaps = live_host(), 0.0, []
    for _ in range(25):
        gaps.append(gap_after(host, REFUSED, now))
        now += gaps[-1]
    assert gaps[:9] == [1, 2, 4, 8, 16, 32, 60, 60, 60]
    assert (gaps[12] > 100, gaps[-1], host.is_snoozed) == (True, 600, True)
    assert (gap_after(host, answer(404), now), host.is_snoozed) == (1, False)
    assert gap_after(host, REFUSED, now + 10) == 1


def test_the_retries_of_a_dead_ports_robots_txt_count_once_against_the_host():
    host = Host(b"a")
    for attempts in range(3):
        gap_after(host, REFUSED, attempts=attempts, is_robots=True)
    assert (host.health.consecutive_failures, host.health.is_at_fault) == (1, False)


def away_host():
    host = live_host()
    for _ in range(7):
        gap_after(host, REFUSED)
    return host


@pytest.mark.parametrize(("backs_off", "ready_at"), [(True, 1050), (False, 1000)])
def test_a_hosts_next_owner_knows_how_it_has_fared(backs_off, ready_at):
    state = away_host().take_state(now=0.0, wall_time=0.0)
    host = Host(b"a")
    host.restore(state, now=1000.0, wall_time=10.0, backs_off=backs_off)
    assert (host.ready_at, host.is_snoozed) == (ready_at, backs_off)
    assert (gap_after(host, REFUSED, now=2000.0), host.health.is_at_fault) == (128, True)


def test_a_snooze_of_the_first_format_is_taken_up_and_capped():
    host = Host(b"a")
    host.restore(HostState(1e9, 7.0, "long Retry-After"), now=0.0, wall_time=0.0, backs_off=False)
    assert (host.ready_at, host.gap(1), host.is_snoozed) == (DAY, 7, True)


def test_the_later_state_wins_a_merge_and_keeps_the_proof_of_an_answer():
    earlier = live_host().take_state(now=0.0, wall_time=5.0)
    later = HostState(9.0, 0.0, "", at=6.0, failures=2)
    merged = later._replace(origins=(ORIGIN,), good_url=URL)
    assert earlier.merged_with(later) == later.merged_with(earlier) == merged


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
