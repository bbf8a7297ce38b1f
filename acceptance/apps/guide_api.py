"""The JSON API behind the sites that need scripts. It serves the topics of `content`."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from acceptance.apps import content

# A rendered page is dear, and half of the topics show as much as all would.
TOPICS = [
    {"id": number, **topic._asdict()} for number, topic in enumerate(content.topics(".pdf")[6:])
]
NEWS_A_BATCH = 10


def news_sentence(number):
    return f"This is report {number} from the harbour."


def _news(cursor):
    """The news never ends. A cursor has a checksum, so that it cannot be guessed."""
    first = 0 if cursor == "start" else int(cursor.partition("-")[0])
    after = first + NEWS_A_BATCH
    items = [
        {"sentence": news_sentence(number), "picture": f"/pictures/news/{number}.png"}
        for number in range(first, after)
    ]
    return {"items": items, "next": f"{after}-{hashlib.sha256(b'%d' % after).hexdigest()[:8]}"}


class _Api(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        match url.path.split("/")[2:], parse_qs(url.query):
            case ["topics"], _:
                self._send(_contents())
            case ["topics", number], _ if number.isdigit():
                self._send(TOPICS[int(number)])
            case ["news"], {"after": [cursor]}:
                self._send(_news(cursor))
            case _:
                self.send_error(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Type"] == "application/json":
            self._send(TOPICS[json.loads(body)["variables"]["id"]])
        elif body == b"list=all+topics":
            self._send(_contents())
        else:
            self.send_error(400)

    def _send(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *details):
        pass


def _contents():
    return [{"id": topic["id"], "title": topic["title"]} for topic in TOPICS]


@contextmanager
def guide_api():
    """Yields its origin."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Api) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
