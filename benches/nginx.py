"""An nginx of a benchmark's own, on loopback, with its log as the judge of what was fetched."""

import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

START_SECONDS = 30
MODULES = "/usr/lib/nginx/modules"

_CONFIG = """
{modules} daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{ worker_connections 16384; }}
http {{
    types {{
        text/html html; text/css css; application/javascript js; text/plain txt; text/xml xml;
        image/png png; image/svg+xml svg; application/json json; text/markdown md;
    }}
    default_type application/octet-stream;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    log_format hits '$msec $request_time $status $server_addr $request_uri';
    access_log access.log hits; log_not_found off;
    sendfile on; sendfile_max_chunk 512k; keepalive_requests 1000000;
    server {{ {listen} {site} }}
}}
"""


class Hit(NamedTuple):
    start: float  # Wall time.
    end: float
    status: int
    address: str
    path: str


class Nginx(NamedTuple):
    port: int
    log: Path
    scheme: str

    def url(self, path: str = "/", address: str = "127.0.0.1") -> str:
        return f"{self.scheme}://{address}:{self.port}{path}"

    def take_hits(self) -> list[Hit]:
        """The requests since the last call."""
        rows = [line.split(" ", 4) for line in self.log.read_text().splitlines()]
        self.log.write_text("")
        return [
            Hit(float(end) - float(took), float(end), int(status), address, path)
            for end, took, status, address, path in rows
        ]


@contextmanager
def nginx(
    folder: Path, site: str, addresses: Sequence[str] = ("127.0.0.1",), modules: Sequence[str] = ()
) -> Iterator[Nginx]:
    """Serves `site`, the inside of a `server` block, on one free port of each address."""
    port, tls = free_port(), "ssl_certificate" in site
    folder.mkdir(parents=True, exist_ok=True)
    listen = "".join(f"listen {address}:{port}{' ssl' * tls};\n" for address in addresses)
    files = [Path(MODULES, f"ngx_http_{name}_module.so") for name in modules]
    if missing := [str(path) for path in files if not path.exists()]:
        sys.exit(f"this benchmark needs nginx's {', '.join(missing)}: install it")
    loads = "".join(f"load_module {path};" for path in files)
    (folder / "nginx.conf").write_text(_CONFIG.format(modules=loads, listen=listen, site=site))
    command = [program("nginx"), "-p", str(folder), "-c", "nginx.conf", "-e", "error.log"]
    with server(command, (addresses[0], port)):
        yield Nginx(port, folder / "access.log", "https" if tls else "http")


@contextmanager
def server(
    command: Sequence[str], place: tuple[str, int], folder: Path | None = None
) -> Iterator[None]:
    """Runs a command that is to listen at `place`, and ends it after the block."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as process:
        try:
            give_up_at = time.monotonic() + START_SECONDS
            while not _listens(place):
                if process.poll() is not None or time.monotonic() > give_up_at:
                    sys.exit(f"this did not start: {' '.join(command)}")
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def find(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def program(name: str) -> str:
    return find(name) or sys.exit(f"this benchmark needs {name}: install it")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listens(place: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(place) == 0
