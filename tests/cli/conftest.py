import logging
import signal

import pytest

from swarm.cli import main


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `swarm` in this process, in an empty folder. Gives the exit code and both streams."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SWARM_SECRET", raising=False)
    logger, on_term = logging.getLogger("swarm"), signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(logger, "handlers", logger.handlers[:])
    yield lambda *words: (main([str(word) for word in words]), *capsys.readouterr())
    logger.setLevel(logging.NOTSET)
    signal.signal(signal.SIGTERM, on_term)
