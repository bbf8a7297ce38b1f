"""Fixtures for tests of the fetcher. Import those that a module needs."""

import os
import ssl
from contextlib import ExitStack

import pytest
import trustme

from swarm.web.fetch.fetcher import Fetcher
from swarm.web.fetch.options import FetchOptions
from tests.support.rawserver import RawServer

HERE = ["127.0.0.1"]


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def serve():
    """Starts `RawServer`s, and stops them after the test."""
    with ExitStack() as stack:
        yield lambda *args, **keywords: stack.enter_context(RawServer(*args, **keywords))


@pytest.fixture
async def fetcher():
    """Makes `Fetcher`s from options, and closes them after the test."""
    made = []

    def make(transport=None, **options):
        made.append(Fetcher(FetchOptions(**options), transport, resolver=resolve_here))
        return made[-1]

    yield make
    for one in made:
        await one.aclose()


async def resolve_here(host):
    return HERE


class Authority:
    """A certificate authority of our own. `file` makes a client trust it."""

    def __init__(self, folder):
        self._ca = trustme.CA()
        self.file = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.file)

    def server(self, *names, **keywords):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(*names, **keywords).configure_cert(context)
        return context


@pytest.fixture
def authority(tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    # Loading the system's certificates would take most of each test's time.
    trustme.CA().cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    return authority
