"""The credentials in a program's requests reach their host, and no file of the crawl."""

import gzip
import json
import pickle
import stat

import pytest
import trio

import swarm
from swarm.agent.state.store import Table
from swarm.exchange.keyring import users_key_path
from swarm.web.http.request import Request
from tests.api.test_following import HOME, Site, moved
from tests.support.commands import SECRET, free_address


def request(name):
    """Its `public` field shows that a search for the secrets looks where the requests are."""
    return {
        "form": {"password": f"hunter2-{name}"},
        "headers": {"Authorization": f"hunter2 {name}", "Cookie": f"s=hunter2-{name}"},
        "data": f"public-{name}",
    }


def received(site):
    return [
        (each.headers["authorization"], each.headers["cookie"], each.content.decode())
        for each in site.requests
        if each.method == "POST"
    ]


def sent(*names):
    return [(f"hunter2 {x}", f"s=hunter2-{x}", f"password=hunter2-{x}") for x in names]


@pytest.fixture
def site():
    return Site({"/": "home", "/post": "done", "/old": moved("/post", 307)})


@pytest.fixture
def written(monkeypatch, tmp_path):
    """Gives every row that was put in any table, and every file as it is and decoded."""
    rows, put = [], Table.put

    def spy(table, key, value):
        rows.append(key + bytes(value or b""))
        put(table, key, value)

    def read():
        files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
        inflated = [gzip.decompress(each) for each in files if each.startswith(b"\x1f\x8b")]
        return b"".join(rows), b"".join(files + inflated)

    monkeypatch.setattr(Table, "put", spy)
    return read


def assert_hidden(*contents):
    for content in contents:
        assert b"hunter2" not in content
        assert b"hunter2".hex().encode() not in content


def test_they_survive_a_restart_and_are_in_no_row_or_file(site, written, tmp_path):
    seeds = [HOME, swarm.Request(HOME + "post", **request("seed"))]
    with site.crawl(seeds, out=tmp_path, max_pages=2) as pages:
        for page in pages:
            assert_hidden(pickle.dumps(page))
            if page.url == HOME:
                page.follow("old", **request("followed"))
                page.follow("old", **request("followed"))
                pages.add(swarm.Request(HOME + "post", **request("added")))
    assert len(received(site)) == 1
    swarm.Swarm(tmp_path).add(swarm.Request(HOME + "post", **request("kept")))
    assert b"public-kept".hex().encode() in written()[1]
    assert_hidden(*written())

    with site.crawl(seeds, out=tmp_path, max_pages=100) as pages:
        list(pages)
    # The followed request is sent to /old, and again to where that redirects.
    assert sorted(received(site)) == sent("added", "followed", "followed", "kept", "seed")
    rows, files = written()
    assert all(f"public-{name}".encode() in rows for name in ("seed", "followed", "added", "kept"))
    assert_hidden(rows, files)
    assert users_key_path().read_bytes().strip() not in files
    assert stat.S_IMODE(users_key_path().stat().st_mode) == 0o600


def test_the_folder_alone_does_not_give_them_away(site, tmp_path, monkeypatch):
    with site.crawl(out=tmp_path / "crawl", max_pages=1) as pages:
        for page in pages:
            page.follow("post", **request("a"))
    with monkeypatch.context() as another_user:
        another_user.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
        with site.crawl(out=tmp_path / "crawl", max_pages=9) as pages:
            assert list(pages) == []
    assert [each.reason for each in pages.failures()] == ["no key to its credentials"]
    assert site.log == ["GET /"]
    with site.crawl(out=tmp_path / "crawl", retry_failed=True) as pages:
        list(pages)
    assert received(site) == sent("a")


async def test_they_cross_to_an_agent_that_has_only_the_secret(written, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    address, sites = free_address(), [Site({"/": "done"}), Site({"/": "done"})]
    seeds = [swarm.Request(f"http://site{n}.test/", **request("a")) for n in range(24)]

    async def run(number, seeds, keywords):
        out = tmp_path / str(number)
        async with sites[number].crawl(seeds, out=out, secret=SECRET, **keywords) as pages:
            async for _ in pages:
                pass

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run, 0, seeds, {"listen": address, "expect": 2})
        nursery.start_soon(run, 1, (), {"join": address})
    assert received(sites[1])
    assert received(sites[0]) + received(sites[1]) == sent("a") * 24
    assert_hidden(*written())
    assert not (tmp_path / "home").exists()


def test_a_secret_that_peers_need_may_not_lie_beside_them(site, tmp_path):
    with site.crawl(out=tmp_path, listen="127.0.0.1:0") as pages:
        page = next(pages)
        with pytest.raises(swarm.UsageError, match="move the file `secret` out"):
            page.follow("post", **request("a"))
        page.follow("post", form={"q": "tea"})
        assert len(list(pages)) == 1


def test_a_temporary_crawl_keeps_its_key_in_memory(site, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with site.crawl(swarm.Request(HOME + "post", **request("a"))) as pages:
        next(pages)
        assert list(tmp_path.glob("*/swarm.json")) and not list(tmp_path.rglob("secret"))
    assert received(site) == sent("a")


@pytest.mark.parametrize("field", ["token", "jwt", "bearerToken"])
def test_a_token_is_a_credential_and_a_cursor_is_none(field):
    seed = swarm.Request(HOME, json={field: "hunter2", "page_token": "7"}).as_seed()
    archived = Request.unpacked(HOME, seed.request).archived_body
    assert json.loads(archived) == {field: "[redacted]", "page_token": "7"}


def test_the_key_does_not_move_with_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", "state")
    assert users_key_path() == tmp_path / ".local/state/swarm/secret"
