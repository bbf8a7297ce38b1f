"""pywb on loopback, replaying a crawl from Swarm's own index."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from nginx import free_port, server


@contextmanager
def replaying(wayback, folder):
    """Gives a client for the collection, which it makes in the working directory."""
    collection, port = Path("collections/c"), free_port()
    export = ["export", "cdxj", folder, f"--out={collection}/indexes/index.cdxj"]
    subprocess.run([sys.executable, "-m", "swarm", *export], check=True, capture_output=True)
    (collection / "archive").mkdir()
    for path in Path(folder).rglob("*.warc.gz"):
        (collection / "archive" / path.name).hardlink_to(path)
    with (
        server([wayback, "-b", "127.0.0.1", "-p", str(port)], ("127.0.0.1", port)),
        httpx.Client(base_url=f"http://127.0.0.1:{port}/c/", trust_env=False, timeout=60) as client,
    ):
        yield client
