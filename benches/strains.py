"""The scenarios of `faults.py` in which size is the danger: a full disk, and a great many URLs."""

import shutil
import signal
import subprocess
import time
from contextlib import ExitStack

from processes import Agent, check, finish, swarm_of, synthetic

from swarm.lab.synthetic.web import SyntheticWeb

ENDLESS = "uniform,pages=1e9,hosts=4000,skew=0,links=100,foreign=1,latency=0,robots=0,starts=400"


def full_disk(root):
    """With small pages, and with files that are each larger than the disk."""
    for pages, words in [
        ("pages=3000,size=25000", "nearly full"),
        ("pages=30,pdf=0.1,images=0,media_size=4e7", "no room"),
    ]:
        spec = f"powerlaw,{pages},latency=0,spread=0,robots=0"
        with ExitStack() as stack:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "swarm", root], check=True)
            stack.callback(subprocess.run, ["umount", root], check=True)
            agent = Agent(stack, root / "crawl", *synthetic(spec))
            agent.until(lambda agent=agent, words=words: words in agent.said)
            time.sleep(3)
            free, before = shutil.disk_usage(root).free, agent.megabytes()
            # Another program takes the rest, so that writes do fail.
            with (root / "filler").open("wb", buffering=0) as filler:
                filler.write(bytes(free))
            time.sleep(20)
            after = agent.megabytes()
            subprocess.run(["mount", "-o", "remount,size=400m", root], check=True)
            summary = finish([agent])
            check([agent], SyntheticWeb.parse(spec).reachable)
        print(
            f"{pages}: waited with {free / 1e6:.1f} MB free; memory {before:.0f} "
            f"MB then, {after:.0f} MB after 20 s with none; with room, all {summary['pages']} once"
        )
        assert free and after < before + 5


def absence(root, links="1000000"):
    """With no replica, the links for an absent agent can only wait in its peer's outbox."""
    with ExitStack() as stack:
        options = (*synthetic(ENDLESS), "--replicas", 0, "--no-balance")
        here, away = agents = swarm_of(stack, root, 2, *options, joiners=("--weight", 15))
        name = away.name
        away.kill()

        def waiting():
            time.sleep(1)
            shares = {agent.name == name: agent for agent in here.swarm.status().agents}
            return shares[False].queued * shares[True].share

        memory = []
        for quarter in range(1, 5):
            # A little more, since `waiting` is an estimate.
            here.until(lambda quarter=quarter: waiting() > 1.03 * int(links) * quarter / 4)
            memory.append(here.megabytes())
            print(f"{int(links) * quarter // 4:9,} links waiting: {memory[-1]:.0f} MB of memory")
        here.process.send_signal(signal.SIGINT)
        here.finish(130)
        for agent in agents:
            agent.words += ["--max-pages", "0"]
            agent.start()
        assert {agent.finish()["ended"] for agent in agents} == {"limit"}
        web = SyntheticWeb.parse(ENDLESS)
        found = {link for a in agents for page in a.archived() for link in web.links(page)}
        mine, theirs = ({each.url for each in agent.swarm.urls()} for agent in agents)
    assert mine | theirs == found | set(web.seeds) and not mine & theirs
    print(f"all {len(mine | theirs):,} URLs kept, {len(theirs):,} with the agent that was away")
    assert len(theirs) >= int(links) and memory[-1] < 1.15 * memory[1]


def large_takeover(root, urls="300000"):
    """How long it takes to merge a dead agent's state, replicate it and spread it."""
    with ExitStack() as stack:
        options = (*synthetic(ENDLESS), "--max-pages", int(urls) // 100, "--no-balance", "--stay")
        dead, *agents = swarm_of(stack, root, 3, *options, joiners=("--stay",))
        name = dead.name

        def status():
            time.sleep(0.25)
            return agents[0].swarm.status()

        dead.until(lambda: status().ended)
        time.sleep(3)  # For the last figures to spread.
        before = status()
        dead.kill()
        killed_at, spent = time.monotonic(), sum(agent.cpu_seconds() for agent in agents)

        def taken_over():
            now = status()
            states = {agent.name: agent.state for agent in now.agents}
            waiting = any("hand-over" in agent.waiting for agent in now.agents)
            return states[name] == "taken over" and now.queued == before.queued and not waiting

        agents[0].until(taken_over)
        spent = sum(agent.cpu_seconds() for agent in agents) - spent
        print(
            f"{next(a.queued for a in before.agents if a.name == name):,} of {before.queued:,} "
            f"URLs taken over in {time.monotonic() - killed_at:.1f} s, with {spent:.1f} CPU s"
        )
