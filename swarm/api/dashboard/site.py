"""Answers the dashboard's requests, each only if it carries the token.

The *token* is the secret in the link that `swarm dashboard` prints. It comes in the query or as a
bearer token. It is never a cookie, which a browser would also send to every other port of the host.
"""

import hashlib
import hmac
import json
import time
from base64 import b64encode
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

import trio

from swarm.api.dashboard import metrics
from swarm.api.dashboard.board import Board
from swarm.api.swarm import Swarm
from swarm.errors import SwarmError

_TEXT = "text/plain; charset=utf-8"
# Further searches for hosts wait, since each costs every agent some work.
_SEARCHES_AT_ONCE = 2


class Site:
    """The ASGI application that serves the page, its data at /state and /hosts, and /metrics."""

    def __init__(self, board: Board, swarm: Swarm, token: str) -> None:
        self._board = board
        self._swarm = swarm
        self._searches = trio.CapacityLimiter(_SEARCHES_AT_ONCE)
        self._token = token.encode()
        style = _asset("page.css")
        script = _asset("drawing.js") + _asset("hosts.js") + _asset("page.js")
        page = _asset("page.html").replace("<style>", f"<style>{style}")
        self._page = page.replace("<script>", f"<script>{script}").encode()
        self._headers = {
            "content-security-policy": (
                f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
                "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
                "frame-ancestors 'none'; require-trusted-types-for 'script'"
            ),
            "cache-control": "no-store",
            "referrer-policy": "no-referrer",
            "x-content-type-options": "nosniff",
            "www-authenticate": "Bearer",
            "allow": "GET, HEAD",
        }

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            for _ in ("startup", "shutdown"):
                await send({"type": (await receive())["type"] + ".complete"})
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            status, kind, body = await self._answer(scope)
            headers = self._headers | {"content-type": kind, "content-length": str(len(body))}
            encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
            await send({"type": "http.response.start", "status": status, "headers": encoded})
            await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Any) -> tuple[int, str, bytes]:
        """Returns the response's status, content type and body."""
        if not self._has_token(scope):
            return 401, _TEXT, b"Open the link that `swarm dashboard` printed, with its token.\n"
        if scope["method"] not in ("GET", "HEAD"):
            return 405, _TEXT, b"The dashboard is read-only.\n"
        board = self._board
        now = time.time()
        match scope["path"]:
            case "/":
                return 200, "text/html; charset=utf-8", self._page
            case "/state":
                return 200, "application/json", json.dumps(board.as_dict(now)).encode()
            case "/hosts":
                answer = await trio.to_thread.run_sync(
                    self._hosts, _query(scope), abandon_on_cancel=True, limiter=self._searches
                )
                return 200, "application/json", json.dumps(answer).encode()
            case "/metrics":
                # A status that is out of date is withheld, so that no alert trusts old numbers.
                status = None if board.trouble(now) else board.status
                return 200, metrics.CONTENT_TYPE, metrics.render(status)
        return 404, _TEXT, b"There is /, /state, /hosts and /metrics.\n"

    def _hosts(self, query: dict[str, str]) -> dict[str, Any]:
        """Asks the swarm for the host of one `name`, or for those that a `search` finds."""
        try:
            if "name" in query:
                hosts = list(filter(None, [self._swarm.host(query["name"])]))
            else:
                hosts = list(self._swarm.hosts(query.get("search", "")))
        except (SwarmError, OSError) as error:
            return {"error": str(error)}
        return {"hosts": [host.as_dict() for host in hosts]}

    def _has_token(self, scope: Any) -> bool:
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            token = _query(scope).get("token", "").encode()
        return hmac.compare_digest(token.strip(), self._token)


def _query(scope: Any) -> dict[str, str]:
    return dict(parse_qsl(scope["query_string"].decode("latin-1")))


def _asset(name: str) -> str:
    return (files("swarm.api.dashboard") / name).read_text("utf-8")


def _digest(source: str) -> str:
    """The hash by which a Content-Security-Policy allows one inline script or style."""
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
