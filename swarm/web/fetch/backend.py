"""What `Fetcher` needs of an HTTP client.

There are two backends: our own HTTP/1.1 client in `http1`, which keeps the exact wire bytes, and
`httpx_backend`, which wraps a transport from the user or from the simulator. A backend only moves
bytes. Deadlines, size caps, cookies and digests belong to `Fetcher`, so both behave alike.
"""

from collections.abc import Sequence
from typing import Protocol

from swarm.web.http.head import Head


class ResponseStream(Protocol):
    """A response whose head has arrived. Call `read` until `done`, and always call `aclose`."""

    head: Head
    address: str | None  # The server's, or None if it is not known, as behind a proxy.
    length: int | None  # Of the body, if the head declares it.
    done: bool  # Whether the body has ended, whole or not.
    truncated: str | None  # Why it ended early, in the words of WARC-Truncated.
    connect_time: float  # Seconds spent connecting.
    latency: float  # Seconds from sending the request to receiving the head.

    async def read(self, max_bytes: int) -> tuple[bytes, bytes]:
        """The next bytes of the body as on the wire, and the same without chunk framing.

        A broken connection raises nothing: it sets `done` and `truncated`.
        """

    def held_back(self) -> bytes:
        """Payload that `read` kept back in case it was framing. Ask once, after the last read."""

    async def aclose(self) -> None:
        """Releases the connection, for reuse if the body was read to its end."""


class Backend(Protocol):
    """An HTTP client that sends one request and follows no redirect."""

    # False if it may run in virtual time, where the clock would leap ahead while a thread works.
    allows_threads: bool

    def needs_addresses(self, url: str) -> bool:
        """False if a proxy looks up the name in `url`, so that the caller need not."""

    async def send(
        self, url: str, addresses: Sequence[str], request: bytes, connect_seconds: float
    ) -> ResponseStream:
        """Sends `request`, a head and any body for the normalised `url`, to one of `addresses`.

        Raises `Fault` if no response comes.
        """

    async def aclose(self) -> None:
        """Closes the idle connections."""
