"""The fixtures that all applications share, and the table of figures that ends a run."""

from pathlib import Path

import pytest

from acceptance.browser import chromium
from acceptance.players import PLAYERS, replay

pytest.register_assert_rewrite("acceptance.checks")


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module", params=PLAYERS)
def player(request, browser, replayed, tmp_path_factory):
    """Each player in turn, loaded with the `Crawl` that the module's `replayed` fixture gives."""
    folder = tmp_path_factory.mktemp(request.param)
    with replay(request.param, browser, replayed.folder, folder) as player:
        yield player


@pytest.fixture
def figure(request):
    """A function that adds a line to the figures, whether the test then passes or fails."""
    return lambda text: request.node.user_properties.append(("figure", text))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    for report in sorted(reports, key=lambda report: report.nodeid):
        for _, text in report.user_properties:
            terminalreporter.line(f"{Path(report.fspath).stem.removeprefix('test_'):10} {text}")
