import signal
from collections import Counter
from contextlib import nullcontext
from random import Random
from unittest.mock import AsyncMock

import pytest
import trio

import swarm
from swarm.agent.cluster.router import Router
from swarm.agent.output.file_server import BLOCK_BYTES, FileServer, Listed, SealedFiles
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.api.client.collect import collect
from swarm.api.client.file_client import LocalFileClient, RemoteFileClient
from swarm.api.client.rpc import NoAnswer
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.verify import verify
from swarm.cli import main
from swarm.lab.sim.network import Network
from tests.support.commands import (
    ANYWHERE,
    SECRET,
    archived,
    files,
    serve,
    started,
    until,
)

NAME = "0123abcd"
DATA = Random(1).randbytes(5 * BLOCK_BYTES + 17)


def test_a_running_swarm_is_collected_over_the_link_and_a_stopped_one_from_its_folder(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("SWARM_SECRET", SECRET)
    out, copy = tmp_path / "out", tmp_path / "copy"
    options = ("--delay", 0, "--agents", 2, "--stay", "--out", out)
    with (
        serve("pages=40,hosts=30") as served,
        started("crawl", *served.seeds, *ANYWHERE, *options, secret=SECRET) as crawl,
    ):
        assert any("Scope" in line for line in crawl.stderr)
        address = swarm.Swarm(out, secret=SECRET).status().agents[0].address
        remote = swarm.Swarm(at=address, secret=SECRET)
        until(lambda: remote.status().ended)
        assert main(["collect", str(copy), "--at", address]) == 0
        assert "Copied 2 WARC files" in capsys.readouterr().out
        assert archived(copy) == Counter(served.reachable)
        assert (verify([copy]).clean, verify([copy]).unindexed_files) == (True, 0)
        assert remote.collect(copy) == swarm.Collected(present=2)

        crawl.send_signal(signal.SIGINT)
        crawl.wait()
    assert swarm.Swarm(out).collect(tmp_path / "again").copied == 2
    assert contents(tmp_path / "again") == contents(copy)
    with pytest.raises(swarm.UsageError, match="inside the crawl's folder"):
        swarm.Swarm(out).collect(out / "copy")

    (away,) = (out / "agent-2").glob("*.warc.gz")
    (out / "agent-2").rename(tmp_path / "elsewhere")
    monkeypatch.setattr("swarm.api.client.rpc.FIRST_REPLY_SECONDS", 0.2)
    assert main(["collect", str(tmp_path / "part"), "--out", str(out)]) == 1
    said = capsys.readouterr().out
    assert "Copied 1 WARC file " in said
    assert f"Absent, so their files may be missing: {away.name.split('-')[-2]}." in said


def contents(folder):
    return {path.name: data for path, data in files(folder).items()}


@pytest.fixture
def sealed_files(tmp_path):
    (folder := tmp_path / "agent").mkdir()
    (folder / f"{NAME}-00000.warc.gz").write_bytes(DATA)
    (folder / f"{NAME}-00000.cdxj").write_bytes(b"index")
    return SealedFiles(folder, NAME)


async def collect_from(client, into, name=NAME):
    return await collect(into, {name: lambda: nullcontext(client)})


async def test_a_copy_that_was_cut_and_damaged_moves_only_what_it_lacks(tmp_path, sealed_files):
    class Dying(SealedFiles):
        def read(self, block):
            if block.offset == 3 * BLOCK_BYTES:
                raise NoAnswer
            return super().read(block)

    copy = tmp_path / "copy"
    assert (await collect_from(LocalFileClient(Dying(tmp_path / "agent", NAME)), copy)).absent == [
        NAME
    ]
    assert not find_archives([copy])
    with (copy / f"{NAME}-00000.warc.gz.part").open("r+b") as partial:
        partial.write(b"lost in a power cut")
    result = await collect_from(LocalFileClient(sealed_files), copy)
    assert (result.complete, result.bytes) == (True, len(DATA) - 2 * BLOCK_BYTES)
    assert contents(copy) == contents(tmp_path / "agent")


async def test_a_block_that_never_arrives_right_leaves_no_archive(tmp_path, sealed_files):
    class Garbling(SealedFiles):
        def read(self, block):
            data = super().read(block)
            return data and (data if block.of_index else data[::-1])

    result = await collect_from(
        LocalFileClient(Garbling(tmp_path / "agent", NAME)), tmp_path / "copy"
    )
    assert "keeps arriving damaged" in result.problems[0]
    assert not find_archives([tmp_path / "copy"])


@pytest.mark.parametrize(
    ("name", "serial"), [("../up", 0), ("a/../../up", 0), ("..", 0), (NAME, -1)]
)
async def test_no_name_from_a_peer_leaves_the_folder(tmp_path, sealed_files, name, serial):
    before = files(tmp_path)
    sealed_files.files = lambda start: [Listed(serial, "sealed", len(DATA), 5, "")]
    assert (await collect_from(LocalFileClient(sealed_files), tmp_path / "copy", name)).problems
    assert files(tmp_path) == before


async def test_a_file_that_differs_is_kept_and_an_unsealed_one_is_named(tmp_path, sealed_files):
    (tmp_path / "agent" / f"{NAME}-00001.warc.gz.open").touch()
    (tmp_path / f"{NAME}-00000.warc.gz").write_bytes(b"mine")
    differs, unsealed = (await collect_from(LocalFileClient(sealed_files), tmp_path)).problems
    assert "move it away" in differs and "00001.warc.gz.open is not sealed" in unsealed
    assert (tmp_path / f"{NAME}-00000.warc.gz").read_bytes() == b"mine"


async def test_lost_requests_and_answers_are_asked_for_again(
    tmp_path, sealed_files, autojump_clock
):
    autojump_clock.autojump_threshold = 0.01
    network = Network(Random(1), loss=0.2)
    async with network.open_bus("a:1") as ours, network.open_bus("b:1") as theirs:
        with Store(tmp_path / "agent") as store:
            router = Router(theirs, SharedState(store, NAME, {}), Counter())
            file_server = FileServer(tmp_path / "agent", NAME, Disk(), AsyncMock(), router)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(router.run)
                nursery.start_soon(file_server.run)
                result = await collect_from(RemoteFileClient(ours, NAME, "b:1"), tmp_path / "copy")
                nursery.cancel_scope.cancel()
    assert (result.complete, result.bytes) == (True, len(DATA) + 5)
    assert (tmp_path / "copy" / f"{NAME}-00000.warc.gz").read_bytes() == DATA
