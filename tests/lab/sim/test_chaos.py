"""Random scripts of faults pass, and they find each bug that is planted in the agent."""

import pytest

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.frontier.health import Health
from swarm.agent.state.crawldb import CrawlDb
from swarm.lab import BrokenInvariant
from swarm.lab.sim.chaos import PATIENCE_SECONDS, chaotic_simulation

# Each bug: what plants it, the first seed that finds it, and what the checker then says. After a
# change to the scripts, plant the bug and try the seeds from 0 to find the first one again.
BUGS = {
    "a site's outage is charged to its URLs": (
        (Health, "_is_to_blame", lambda *arguments: False),
        31,
        "pages early",
    ),
    "a page that comes nearer to a seed is not read again": (
        (CrawlDb, "due_for_rereading", lambda crawldb, key: None),
        18,
        "pages early",
    ),
    "an agent that returns late takes over from its finished peers": (
        (Gossiper, "unmet", ()),
        3,
        "again, with no fault|still wait",
    ),
}
BUG_SEEDS = {seed for _, seed, _ in BUGS.values()}
# Those seeds end sooner than this, unless a bug makes an agent wait for ever.
BUG_PATIENCE_SECONDS = 300


@pytest.mark.parametrize("seed", sorted({*range(12), 20, 24, 58, 133, 198, 1395, *BUG_SEEDS}))
def test_mixed_faults_break_no_invariant(seed):
    seconds = BUG_PATIENCE_SECONDS if seed in BUG_SEEDS else PATIENCE_SECONDS
    result = chaotic_simulation(seed).run(seconds)
    assert result.statistics.ended in ("complete", "limit")


@pytest.mark.parametrize("bug", BUGS)
def test_a_random_script_finds_a_planted_bug(monkeypatch, bug):
    patch, seed, message = BUGS[bug]
    monkeypatch.setattr(*patch)
    with pytest.raises(BrokenInvariant, match=message):
        chaotic_simulation(seed).run(BUG_PATIENCE_SECONDS)
