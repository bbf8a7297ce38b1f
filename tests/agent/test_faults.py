"""Agents crash, lose their disks and are cut off. The simulator checks each archive at the end."""

import contextlib
import errno
import tempfile
from pathlib import Path
from random import Random
from typing import Any

import pytest
import trio

from swarm.agent.cluster import seed_chunks
from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.replication import Replication
from swarm.agent.frontier.politeness import Politeness
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import TERMINATION, CrawlEnd
from swarm.agent.visit.capture import Recorder
from swarm.codec import ProtocolError, pack, unpack
from swarm.exchange import messages
from swarm.lab.sim.checker import BrokenInvariant
from swarm.lab.sim.crash_points import CRASH_POINTS
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.escrow import Account

WEB = "powerlaw,pages=150,hosts=10,skew=0,links=5,size=300"


def simulate(agents=3, spec=WEB, **options):
    return Simulation(SyntheticWeb.parse(spec), agents, **{"delay": 1, "replicas": 1, **options})


def archived(result):
    return set().union(*result.archived)


@pytest.mark.parametrize("victim", range(3))
def test_a_replica_takes_over_within_15_seconds_and_repeats_little(victim):
    simulation = simulate(seed=2)
    simulation.at(6, simulation.destroy, victim)
    result = simulation.run()
    before = [fetch for fetch in result.fetches if fetch.agent == victim]
    hosts = {fetch.url.split("/")[2] for fetch in before}
    after = [f for f in result.fetches if f.time > 6 and f.url.split("/")[2] in hosts]
    assert result.coverage == 1
    assert after[0].time < 6 + 15
    assert all(fetch.time > 5 for fetch in before if fetch.url in {f.url for f in after})
    missing = len(result.reachable - archived(result))
    assert result.statistics.captures_on_absent_agents == missing > 0


@pytest.mark.parametrize("replicas", [0, 1])
@pytest.mark.parametrize("victim", [0, 2])
def test_after_forget_the_survivors_hold_every_page(victim, replicas):
    simulation = simulate(replicas=replicas, seed=2)
    simulation.at(8, simulation.destroy, victim)
    simulation.at(40, simulation.forget, victim)
    result = simulation.run()
    assert archived(result) == result.reachable
    assert result.statistics.captures_on_absent_agents == 0


def test_with_more_agents_absent_than_replicas_cover_the_crawl_waits_and_names_them():
    simulation = simulate()
    for victim in (0, 1):
        simulation.at(5, simulation.crash, victim)
    with pytest.raises(
        BrokenInvariant, match=r"still wait for .*absent agents: \w{8} at agent[01]"
    ):
        simulation.run(seconds=90)


@pytest.mark.parametrize("change", ["join", "leave"])
def test_an_absent_agents_partitions_wait_for_it_though_the_ring_changes(change):
    simulation = simulate(replicas=0, delay=2)
    simulation.at(12, simulation.crash, 1)
    simulation.at(22, *{"join": [simulation.join], "leave": [simulation.leave, 1]}[change])
    simulation.at(50, simulation.restart, 1)
    result = simulation.run()
    assert sum(pages.total() for pages in result.archived) == len(result.reachable)
    assert any(25 < fetch.time < 50 for fetch in result.fetches)


def test_a_takeover_ends_no_crawl_whose_seeds_are_read_in_part(monkeypatch):
    monkeypatch.setattr(seed_chunks, "CHUNK_SEEDS", 1)
    monkeypatch.setattr(GroupCommit, "pace", lambda self: trio.sleep(trio.current_time() < 4))
    simulation, waits = simulate(spec="chain,pages=8,hosts=8,starts=8", delay=0.1), []
    simulation.at(3.5, simulation.crash, 0)
    simulation.at(30, lambda: waits.extend(m.agent.statistics() for m in simulation.machines[1:]))
    simulation.at(31, simulation.restart, 0)
    assert simulation.run().coverage == 1
    assert [wait.waiting.startswith("the rest of agent") for wait in waits] == [True, True]


def test_a_token_that_passes_through_an_idle_agent_spoils_the_standstill():
    simulation, states = simulate(1, max_pages=1, stay=True), []

    def pass_a_token_on():
        agent = simulation.machines[0].agent
        parts = agent._parts
        balance = parts.budget.balances["pages"]
        parts.router.on(messages.Idle, lambda sender, idle: states.append(idle.state))
        parts.shared.set(TERMINATION, "", CrawlEnd(0, "limit", 0))
        for gift in (0, 1):
            giver = Account(balance.allotment, False, {balance._me: gift}, {})
            balance.trade(
                {"giver": giver, "taker": Account(balance.allotment, True, {}, {})}, False
            )
            parts.router.send(agent.name, messages.Poll(1))
            parts.termination.step(True, "pages", False, trio.current_time())
        agent.stop()

    simulation.at(10, pass_a_token_on)
    simulation.run()
    assert states[0].tokens == states[1].tokens == {"pages": 0}
    assert states[0] != states[1]


def test_replication_is_restored_after_a_loss():
    simulation = simulate(4, delay=3)
    for time, victim in [(5, 0), (20, 1), (35, 2)]:
        simulation.at(time, simulation.destroy, victim)
    assert simulation.run().coverage == 1


def test_both_sides_of_a_split_keep_working():
    simulation = simulate(4, delay=2, seed=1)
    simulation.at(5, simulation.split, [0, 1])
    simulation.at(40, simulation.heal)
    result = simulation.run()
    assert {fetch.agent < 2 for fetch in result.fetches if 20 < fetch.time < 40} == {True, False}
    assert archived(result) == result.reachable
    copies = sum(pages.total() for pages in result.archived)
    assert result.statistics.repeats == copies - len(result.reachable) > 0


@pytest.mark.parametrize("power", [False, True])
@pytest.mark.parametrize("point", CRASH_POINTS)
def test_a_crash_at_each_point_leaves_each_page_archived_once(point, power):
    spec = "powerlaw,pages=40,hosts=8,skew=0,links=3,size=300"
    world = {"rotate_bytes": 4000, "checkpoint_bytes": 10_000}
    simulation = simulate(2, spec, replicas=0, delay=0.2, world=world)
    simulation.crash_at(0, point, 1 if point == "hand-over" else 2)
    struck = []
    simulation.at(5, lambda: struck.append(simulation.machines[0].disk.crashed))
    if power:
        simulation.at(5, simulation.power_cut, 0)
    simulation.at(6, simulation.restart, 0)
    result = simulation.run()
    assert struck == [point]
    assert sum(sum(pages.values()) for pages in result.archived) == len(result.reachable)


def test_the_docs_list_each_crash_point():
    page = (Path(__file__).parents[2] / "docs/guarantees.md").read_text()
    assert [p for p, text in CRASH_POINTS.items() if f"| `{p}` | {text} |" not in page] == []


def test_a_full_disk_stops_fetching_until_there_is_room(caplog):
    simulation = simulate(2, delay=0.5)
    disk = simulation.machines[0].disk
    simulation.at(3, setattr, disk, "free", 300)
    simulation.at(30, setattr, disk, "free", 2**40)
    result = simulation.run()
    times = [fetch.time for fetch in result.fetches if fetch.agent == 0]
    assert not [time for time in times if 4.5 < time < 30]
    assert (max(times) > 30, result.coverage, result.overlap) == (True, 1, 1)
    assert "disk is nearly full" in caplog.text


@pytest.mark.parametrize("failing", [1, 2], ids=["as it arrives", "as it is compressed"])
def test_a_body_that_the_disk_cannot_take_waits_for_room(failing, monkeypatch, caplog):
    opened, real = [], tempfile.TemporaryFile

    def temporary_file(**keywords):
        opened.append(keywords)
        if len(opened) in (failing, 2 * failing):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(**keywords)

    monkeypatch.setattr(tempfile, "TemporaryFile", temporary_file)
    simulation = simulate(1, "chain,pages=1,size=2000000,spread=0")
    simulation.checker.repeats = True
    result = simulation.run()
    assert [fetch.time > 30 for fetch in result.fetches] == [False, False, True]
    assert (archived(result), result.statistics.failed) == (result.reachable, 0)
    assert "no room for http://site0.test/" in caplog.text


def test_nothing_piles_up_in_memory_while_a_replicas_disk_is_full():
    simulation, waiting = simulate(delay=0.5), []

    def count():
        parts = [machine.agent._parts for machine in simulation.machines]
        waiting.append(sum(len(p.commits._waiting) + len(p.replication._waiting) for p in parts))

    simulation.at(2, setattr, simulation.machines[0].disk, "free", 0)
    simulation.at(40, count)
    simulation.at(90, count)
    simulation.at(91, setattr, simulation.machines[0].disk, "free", 2**40)
    result = simulation.run()
    assert waiting[0] == waiting[1] > 0
    assert (result.coverage, result.overlap) == (1, 1)


def test_an_overloaded_agent_keeps_its_event_loop_quick(monkeypatch):
    keep, rounds = Recorder.keep, [0]

    def slowly(*arguments, **keywords):
        trio.lowlevel.current_clock().jump(0.1)
        rounds[-1] += 1
        return keep(*arguments, **keywords)

    class Counting(trio.abc.Instrument):
        def before_io_wait(self, timeout):
            rounds.append(0)

    monkeypatch.setattr(Recorder, "keep", slowly)
    simulation = simulate(1, "uniform,pages=400,hosts=100,starts=100,latency=0,size=300", delay=0)
    simulation.at(0, trio.lowlevel.add_instrument, Counting())
    assert simulation.run().coverage == 1
    assert sum(pages for pages in rounds if pages > 4) < 200


def mangled(value, random):
    if isinstance(value, tuple) and value and random.random() < 0.9:
        index = random.randrange(len(value))
        return (*value[:index], mangled(value[index], random), *value[index + 1 :])
    if isinstance(value, dict) and value and random.random() < 0.9:
        name = random.choice(list(value))
        return {**value, name: mangled(value[name], random)}
    return random.choice([None, 1.5, float("nan"), 2**64 - 1, (), ((),), {"": ()}, "\0", b"\xc1"])


def test_malformed_messages_stop_no_agent():
    simulation, random = simulate(delay=0.2, max_pages=140), Random(1)
    rejected = []

    def corrupt(source, target, lane, payload):
        for data in (
            payload[: random.randrange(len(payload))],
            pack(mangled(unpack(tuple[Any, ...], payload), random)),
        ):
            with contextlib.suppress(ProtocolError):
                messages.decode(data)
                continue
            rejected.append(data)
            for machine in simulation.machines:
                if machine.agent and machine.address == target:
                    machine.agent._parts.router.deliver(data)

    simulation.network.observers.append(corrupt)
    result = simulation.run()
    assert len(result.fetches) == 140
    assert result.statistics.malformed > len(rejected) / 2 > 100


class TestTheCheckerCatches:
    def test_an_acknowledgement_before_its_commit(self, monkeypatch):
        monkeypatch.setattr(Replication, "after", lambda self, callback: callback())
        with pytest.raises(BrokenInvariant, match="before its commit"):
            simulate().run()

    def test_an_early_end(self, monkeypatch):
        monkeypatch.setattr(Delivery, "empty", True)
        simulation = simulate(spec="chain,pages=30,hosts=30", delay=0, replicas=0, mode="exchange")
        simulation.at(1, lambda: simulation.set(bandwidth=10))
        with pytest.raises(BrokenInvariant, match="pages early"):
            simulation.run()

    def test_an_impolite_guest(self, monkeypatch):
        monkeypatch.setattr(Politeness, "_share", lambda self, key: 1.0)
        with pytest.raises(BrokenInvariant, match="more requests than its rate"):
            simulate(mode="crossover").run()
