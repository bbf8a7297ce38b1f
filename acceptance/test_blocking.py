"""A blocked host, judged by the connections that its own socket accepts."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.commands import ended, run, started, until

PAGE = "".join(f'<a href="/{number}">a page</a>' for number in range(500)).encode()


class Site(ThreadingHTTPServer):
    """It answers once it `is_open`, and while it `is_failing` it hangs up on each request."""

    def __init__(self, address):
        super().__init__((address, 0), Handler)
        self.url = f"http://{address}:{self.server_port}/"
        self.is_open = threading.Event()
        self.is_failing = False
        self.connections = self.answers = self.failures = 0

    def verify_request(self, request, client_address):
        self.connections += 1
        return True


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if site.is_failing or not site.is_open.wait(30):
            site.failures += 1
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE + self.path.encode())
        site.answers += 1

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(address):
    with Site(address) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


def test_a_blocked_host_gets_no_connection_while_another_fails(tmp_path):
    with serving("127.0.1.1") as blocked, serving("127.0.1.2") as other:
        other.is_open.set()
        with started("crawl", blocked.url, other.url, "--out", tmp_path, "--delay", "0.2") as crawl:
            until(lambda: other.answers > 2)
            blocked.is_open.set()  # So it is the last that began to answer, and a tempting canary.
            until(lambda: blocked.answers > 2)
            run("block", "127.0.1.1", "--out", tmp_path)
            answers = other.answers
            until(lambda: other.answers > answers + 2)
            connections = blocked.connections
            other.is_failing = True
            until(lambda: other.failures > 4)
            run("stop", "--out", tmp_path)
            ended(crawl)
        assert blocked.connections == connections
