"""Fifty hosts on loopback addresses, of which three fail, each in its own way."""

import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import ThreadingMixIn

HOSTS = [f"127.0.1.{number}" for number in range(1, 51)]
FORBIDDEN, CLOSED, BUSY = HOSTS[7], HOSTS[19], HOSTS[33]


class _Server(ThreadingMixIn, HTTPServer):
    daemon_threads = True


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, name = self.server.server_address[0], self.path.rpartition("/")[2]
        status, body = 200, ""
        if host == FORBIDDEN:
            status = 403
        elif not name.isdecimal():
            status = 404
        elif host == BUSY and name != "0":
            status = 503
        else:
            number = int(name)
            targets = [f"/{4 * number + n}" for n in range(1, 5)]
            targets += [f"/gone-{number}"] if number % 10 == 3 else []
            body = f"<p>{host} {name}</p>" + "".join(f'<a href="{each}">.</a>' for each in targets)
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def troubled_web():
    """Yields a seed for each host. The web has no end."""
    with ExitStack() as stack:
        seeds = []
        for host in HOSTS:
            server = stack.enter_context(_Server((host, 0), _Handler, bind_and_activate=False))
            server.socket.bind((host, 0))
            seeds.append(f"http://{host}:{server.socket.getsockname()[1]}/0")
            if host != CLOSED:
                server.server_activate()
                threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
        yield seeds
