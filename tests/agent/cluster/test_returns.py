"""Agents that come back late, from a backup, twice over, or from a freeze."""

import shutil

import pytest
import trio

from swarm.errors import SwarmError
from swarm.exchange import messages
from swarm.exchange.bus import Lane
from swarm.exchange.messages import Batch, Piece, Safe
from swarm.exchange.streams import FIRST_RESEND_SECONDS
from swarm.lab.sim.simulation import Simulation
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.seeds.lists import Seed

WEB = "powerlaw,pages=150,hosts=10,skew=0,links=5,size=300"


def simulate(agents=3, **options):
    options = {"delay": 1, "replicas": 1, "mode": "exchange", "seed": 2, **options}
    return Simulation(SyntheticWeb.parse(WEB), agents, **options)


def test_an_agent_that_returns_alone_after_the_end_fetches_nothing_and_ends_incomplete():
    simulation, alone = simulate(), []
    machines = simulation.machines
    simulation.at(6, simulation.crash, 1)
    simulation.at(100, simulation.restart_alone, 1)
    simulation.after_end(lambda: (alone.append(machines[1].statistics), simulation.resume()))
    result = simulation.run(seconds=250)
    assert not [fetch for fetch in result.fetches if fetch.time > 100]
    assert alone[0].ended == "incomplete"
    assert machines[0].name in str(alone[0].unfinished)
    repeats = sum(pages.total() for pages in result.archived) - len(result.reachable)
    for machine in machines:
        totals = machine.statistics
        assert (totals.ended, totals.pages, totals.repeats) == ("complete", 150, repeats)


def test_an_agent_with_no_replica_does_its_own_part_alone():
    simulation = simulate(replicas=0)
    for number in range(3):
        simulation.at(6, simulation.stop, number)
    simulation.at(20, simulation.restart_alone, 1)
    result = simulation.run(seconds=200)
    assert {fetch.agent for fetch in result.fetches if fetch.time > 20} == {1}
    assert result.statistics.ended == "incomplete"


def test_a_limit_that_an_absent_agent_keeps_from_being_reached_ends_incomplete():
    simulation = simulate(max_pages=120)
    simulation.at(6, simulation.crash, 1)
    totals = simulation.run().statistics
    assert totals.pages < 120
    assert totals.ended == "incomplete"
    assert simulation.machines[1].name in str(totals.unfinished)


@pytest.mark.parametrize(("replicas", "restarted_at"), [(0, 22), (1, 22), (1, 80)])
def test_the_pages_that_a_backup_lacks_are_fetched_again(replicas, restarted_at):
    simulation = simulate(replicas=replicas, delay=2)
    simulation.at(6, simulation.back_up, 1)
    simulation.at(21, simulation.restore, 1)
    simulation.at(restarted_at, simulation.restart, 1)
    simulation.at(restarted_at + 8, simulation.jump_clock, 1, -60)
    result = simulation.run(seconds=300)
    assert set().union(*result.archived) == result.reachable
    assert (result.statistics.ended, result.statistics.pages) == ("complete", 150)


def test_a_copy_of_a_running_agents_folder_is_refused():
    simulation = simulate(delay=2)

    def start_a_copy():
        original, copy = simulation.machines[1], simulation._add_machine()
        copy.name, copy.folder = original.name, original.folder.with_name("copy")
        shutil.copytree(original.folder, copy.folder)
        simulation.at(trio.current_time() + 1, simulation._start, copy)

    simulation.at(8, start_a_copy)
    with pytest.raises(SwarmError, match=r"copy is a copy .* running at agent1\.test"):
        simulation.run(seconds=60)
    assert 3 not in {fetch.agent for fetch in simulation.checker.fetches}


@pytest.mark.parametrize("action", ["pause", "block"])
def test_after_a_freeze_an_agent_listens_before_it_fetches(action):
    simulation = simulate(latency=0.05, stay=True)

    def order(on):
        for host in sorted({url.split("/")[2] for url in simulation.web.reachable}):
            arguments = {"on": on, "host": host} if action == "block" else {"on": on}
            simulation.machines[0].agent.perform(action, arguments)

    simulation.at(8, simulation.freeze, 1, 4)
    simulation.at(9, order, True)
    simulation.at(15, order, False)
    simulation.at(19, lambda: simulation.machines[0].agent.perform("stop", {}))
    result = simulation.run()
    assert not [request for request in result.requests if 11 < request.start < 15]
    assert [fetch for fetch in result.fetches if fetch.agent == 1 and fetch.time > 15]


def test_a_swarm_with_three_seconds_of_latency_ends():
    result = simulate(latency=3, delay=0).run(seconds=900)
    assert (result.statistics.ended, result.coverage, result.repeats) == ("complete", 1, 0)


@pytest.mark.parametrize("agents", [2, 3])
def test_an_agent_whose_replica_has_a_full_disk_finds_another_or_says_so(agents):
    simulation, seen = simulate(agents, delay=2), []
    full = simulation.machines[1]
    simulation.at(6, setattr, full.disk, "free", 2**20)
    simulation.at(15, lambda: seen.append(simulation.machines[0].agent.statistics()))
    simulation.at(16, setattr, full.disk, "free", 2**40)
    assert simulation.run().coverage == 1
    assert not [agent for agent in seen[0].agents if full.name in agent.replicas]
    assert seen[0].one_disk == (agents == 2)


def test_a_backup_from_before_any_peer_joined_meets_them_again():
    simulation = simulate(agents=1, replicas=0)
    simulation.at(2, simulation.back_up, 0)
    simulation.at(3, simulation.join)
    simulation.after_end(lambda: (simulation.restore(0), simulation.restart_alone(0)))
    simulation.after_end(lambda: simulation.resume(added=[min(simulation.web.reachable)]))
    # For a while the two halves were two crawls, and each has fetched the other's pages.
    simulation.checker.repeats = True
    simulation.run(seconds=300)
    for machine in simulation.machines:
        totals = machine.statistics
        assert (totals.ended, totals.pages, len(totals.agents)) == ("complete", 150, 2)


def test_records_that_wait_to_be_handed_back_after_the_end_are_not_counted_twice():
    simulation, pages = simulate(agents=2, delay=0, stay=True), []

    def hold_the_peers_records():
        """This is the state that a takeover leaves, if the peer is back at once."""
        simulation.set(0, 1, bandwidth=0)
        ours, theirs = (machine.agent._parts for machine in simulation.machines)
        for key, data in theirs.store.records.scan():
            ours.crawldb.receive_replicated(key, data, skew=0.0)
        ours.commits.after(ours.delivery.owe)

    simulation.at(6, hold_the_peers_records)
    simulation.at(9, lambda: pages.extend(m.agent.statistics().pages for m in simulation.machines))
    simulation.at(10, lambda: simulation.machines[0].agent.perform("stop", {}))
    simulation.run(seconds=100)
    assert pages == [150, 150]


def test_a_lost_piece_of_replication_is_sent_again_as_soon_as_the_replica_misses_it():
    simulation, sent = simulate(agents=2, delay=0.1, latency=0.02), []
    network = simulation.network

    def lose_one_piece(source, target, lane, payload):
        message, now = messages.decode(payload).message, trio.current_time()
        if source.startswith("agent0") and isinstance(message, Piece) and message.number == 8:
            sent.append(now)
        network.set(source, target, loss=1 if sent == [now] and lane == Lane.BULK else 0)

    network.observers.append(lose_one_piece)
    simulation.run(seconds=100)
    assert len(sent) == 2
    assert sent[1] - sent[0] < FIRST_RESEND_SECONDS


def test_an_agent_that_thaws_after_the_end_fetches_nothing_and_ends_incomplete():
    simulation = simulate(agents=2, delay=0.5)
    simulation.at(3, simulation.freeze, 1, 40)
    simulation._alone = simulation.machines[1]  # Its peer is not started again for it.
    result = simulation.run(seconds=200)
    assert not [request for request in result.requests if request.start > 40]
    assert [each.statistics.ended for each in result.summaries] == ["complete", "incomplete"]


@pytest.mark.parametrize("replicas", [0, 1])
def test_pages_that_a_lost_run_dated_far_ahead_are_fetched_again(replicas):
    simulation = simulate(agents=2, replicas=replicas)
    simulation.at(4, simulation.back_up, 1)
    simulation.at(5, simulation.jump_clock, 1, 86_400)
    simulation.at(8, simulation.join)  # Its records go to peers, and so outlive the restore.
    simulation.at(12, simulation.restore, 1)
    simulation.at(12, simulation.jump_clock, 1, -86_400)
    simulation.at(13, simulation.restart, 1)
    result = simulation.run(seconds=300)
    assert set().union(*result.archived) == result.reachable


def test_a_restore_that_loses_a_lobbys_pins_counts_no_page_twice():
    simulation = simulate(key="ip", replicas=0, delay=0.3)
    simulation.at(0.05, simulation.back_up, 1)
    simulation.after_end(lambda: (simulation.restore(1), simulation.resume()))
    result = simulation.run(seconds=300)
    assert (result.statistics.ended, result.statistics.pages) == ("complete", 150)


def test_an_agent_that_was_killed_while_it_read_added_seeds_resumes_with_them():
    simulation = simulate(agents=2, delay=0)
    simulation.restart_after = 1
    simulation.after_end(simulation.crash_at, 1, "commit")
    simulation.after_end(lambda: simulation.resume(added=[max(simulation.web.reachable)]))
    simulation.run(seconds=100)
    assert simulation.machines[1].statistics.ended == "complete"


def test_a_replica_that_has_lost_acknowledged_pieces_gets_a_new_stream():
    simulation = simulate(agents=2, delay=0.5)

    def lose_pieces():
        """This is what a restore does if it goes back too little for gossip to notice."""
        for replica in simulation.machines[1].agent._parts.replicas._replicas.values():
            replica.pieces = replica.whole_pieces = 1

    simulation.at(3, lose_pieces)
    assert simulation.run(seconds=60).statistics.ended == "complete"


def test_an_agent_that_returns_and_misses_its_peers_last_reports_counts_no_page_twice():
    simulation = simulate(agents=2, delay=0.3)
    network, machines = simulation.network, simulation.machines

    def lose_the_peers_last_report(source, target, lane, payload):
        peer = machines[0].agent
        if peer and source.startswith("agent0"):
            network.set(source, target, loss=1 if peer._parts.gossiper.mine.ended else 0)

    simulation.at(3.4, simulation.crash, 1)
    simulation.after_end(
        lambda: (network.observers.append(lose_the_peers_last_report), simulation.resume())
    )
    result = simulation.run(seconds=200)
    assert [each.statistics.pages for each in result.summaries] == [150, 150, 150]


def test_pages_whose_records_a_restore_has_lost_count_as_repeats():
    simulation = simulate(agents=2, replicas=0, delay=0.5)
    simulation.at(2, simulation.back_up, 0)
    simulation.at(3, simulation.leave, 1)
    simulation.at(3.1, simulation.join)
    simulation.at(8, simulation.restore, 0)
    simulation.at(9, simulation.restart, 0)
    result = simulation.run(seconds=200)
    copies = sum(pages.total() for pages in result.archived)
    assert result.statistics.repeats == copies - 150 > 0


def test_heartbeats_that_come_late_do_not_make_a_restored_folder_pass_for_a_copy():
    web = SyntheticWeb.parse("powerlaw,pages=60,hosts=6,skew=0,links=3,size=300")
    simulation = Simulation(web, 3, delay=1, replicas=1, mode="exchange", seed=2)
    simulation.at(0.5, simulation.back_up, 2)
    simulation.at(3, lambda: simulation.set(None, 0, cut=True))
    simulation.at(5, simulation.restore, 2)
    simulation.at(5.1, lambda: (simulation.set(2, 0, cut=False), simulation.set(2, 1, cut=True)))
    simulation.at(5.2, simulation.restart, 2)
    # Agent 0 now learns from agent 1 of the old run's last heartbeats.
    simulation.at(8, lambda: simulation.set(1, 0, cut=False))
    simulation.at(10, simulation.heal)
    assert simulation.run(seconds=200).statistics.ended == "complete"


def test_a_restore_is_noticed_though_a_new_agent_takes_the_folder_on_trust():
    web = SyntheticWeb.parse("powerlaw,pages=60,hosts=6,skew=0,links=3,size=300")
    simulation = Simulation(web, 2, delay=0.3, replicas=1, mode="exchange", seed=2)

    def return_beside_a_new_agent():
        simulation.restore(1)
        simulation.join()
        simulation.at(trio.current_time() + 2, simulation.restart, 1)

    simulation.at(1.5, simulation.back_up, 1)
    simulation.after_end(return_beside_a_new_agent)
    result = simulation.run(seconds=200)
    assert set().union(*result.archived) == result.reachable


def test_a_restore_that_goes_back_only_past_one_acknowledgement_is_noticed(caplog):
    web = SyntheticWeb.parse("powerlaw,pages=60,hosts=6,skew=0,links=3,size=300")
    simulation = Simulation(web, 2, delay=1, replicas=0, mode="exchange", seed=2)

    def undo_the_next_batch(source, target, lane, payload):
        if source.startswith("agent0") and messages.pick(payload, Batch):
            simulation.back_up(1)
        elif source.startswith("agent1") and messages.pick(payload, Safe):
            simulation.network.observers.remove(undo_the_next_batch)
            simulation.at(trio.current_time(), simulation.restore, 1)
            simulation.at(trio.current_time() + 0.5, simulation.restart, 1)

    simulation.at(3.1, simulation.network.observers.append, undo_the_next_batch)
    assert simulation.run(seconds=100).coverage == 1
    assert "older than what its peers know" in caplog.text


def test_an_agent_that_has_left_takes_no_seeds():
    simulation, refusals = simulate(agents=2, delay=0.2, latency=0.1), []

    def add_once_it_has_left():
        agent = simulation.machines[1].agent
        if not agent.has_left:
            simulation.at(trio.current_time() + 0.05, add_once_it_has_left)
            return
        with pytest.raises(SwarmError, match="has left") as refusal:
            agent.perform("add", {"seeds": (Seed("http://site1.test/1.html", None, False),)})
        refusals.append(refusal)

    simulation.at(2, simulation.leave, 1)
    simulation.at(2, add_once_it_has_left)
    simulation.run(seconds=100)
    assert refusals


def test_a_backup_from_before_any_peer_joined_leaves_them_their_hosts():
    web = SyntheticWeb.parse("powerlaw,pages=60,hosts=6,skew=0,links=3,size=300")
    simulation = Simulation(web, 1, delay=1, seed=2)
    simulation.at(2, simulation.back_up, 0)
    simulation.at(2.5, simulation.join)
    simulation.at(5, simulation.restore, 0)
    simulation.at(5.5, simulation.restart, 0)
    assert simulation.run(seconds=100).coverage == 1  # The checker times each host's gaps.


def test_an_agent_that_is_cut_off_does_not_leave_unheard():
    web = SyntheticWeb.parse("powerlaw,pages=10,hosts=1,size=300")
    simulation = Simulation(web, 2, delay=1, replicas=0, seed=2)
    idle = 1 - simulation.owner("site0.test")  # It has nothing to hand over.
    simulation.at(2, simulation.split, [idle])
    simulation.at(3, simulation.leave, idle)
    simulation.at(14, simulation.heal)
    assert simulation.run(seconds=60).statistics.ended == "complete"
