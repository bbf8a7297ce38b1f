"""An agent that has left is not started again, unless its folder needs it."""

import pytest
import trio

import swarm
from swarm.archive.storage.layout import agent_files
from swarm.archive.warc import sealing
from swarm.lab.synthetic.web import SyntheticWeb
from tests.support.commands import run


@pytest.mark.slow
def test_the_open_file_of_an_agent_that_was_killed_after_it_left_is_sealed(tmp_path):
    with swarm.crawl(synthetic="pages=80,hosts=20,latency=0", agents=2, out=tmp_path) as pages:
        count = len(list(pages))
    with swarm.crawl(agents=1, out=tmp_path, recrawl=True) as pages:
        assert len(list(pages)) == count
    (left,) = [agent.name for agent in pages.statistics().agents if agent.state == "left"]
    # This is how a kill between its leaving and its exit leaves its last file.
    *_, last = agent_files(tmp_path / "agent-2", left).values()
    marker = sealing.commit_marker(last.sealed.stat().st_size)
    last.lines.write_bytes(last.index.read_bytes() + marker)
    last.index.unlink()
    last.sealed.rename(last.open)

    with swarm.crawl(out=tmp_path) as pages:
        assert list(pages) == []
    assert not list(tmp_path.rglob("*.open"))
    assert last.sealed.exists()


@pytest.mark.slow
async def test_what_is_followed_from_the_pages_of_an_agent_that_has_left_is_fetched(tmp_path):
    spec = "pages=12,hosts=12,latency=0,robots=0"
    urls = SyntheticWeb.parse(spec).reachable
    async with swarm.crawl(synthetic=spec, agents=2, out=tmp_path) as pages:
        while pages.statistics().pages < len(urls):
            await trio.sleep(0.05)
    # A command takes no pages, so the second agent leaves with its own still in its folder.
    await trio.to_thread.run_sync(run, "crawl", "--out", tmp_path, "--agents", "1")
    assert "left" in [agent.state for agent in swarm.Swarm(tmp_path).status().agents]

    followed = set()
    async with swarm.crawl(out=tmp_path) as pages:
        async for page in pages:
            if page.data:
                followed.add(page.data)
            else:
                page.follow(page.url, headers={"Accept": "text/html"}, data=page.url, links=False)
    assert followed == urls
    assert pages.statistics().ended == "complete"
