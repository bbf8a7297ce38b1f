"""Responses made by hand, and the public test files, for tests of the parsers."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from swarm.web.http.response import Response

# Seeded and quick. Raise SWARM_EXAMPLES for a longer search.
quick = settings(
    max_examples=int(os.environ.get("SWARM_EXAMPLES", "60")),
    derandomize=True,
    database=None,
    deadline=None,
)


def response(body=b"", *headers, url="http://a.test/", status=200, media_type="text/html"):
    """Each header is a whole line, with one character for each byte."""
    body = body.encode() if isinstance(body, str) else body
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers]
    if media_type:
        lines.append(f"Content-Type: {media_type}")
    return Response.from_wire(url, "\r\n".join([*lines, "", ""]).encode("latin-1"), body)


def conformance_folder(name):
    root = os.environ.get("SWARM_CONFORMANCE")
    if not root:
        pytest.skip("SWARM_CONFORMANCE does not name the folder of public test files")
    return Path(root) / name
