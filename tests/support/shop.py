"""A shop on loopback for the example spiders, and the means to run one.

The listing, the API and the account are on the first host. Each product's link redirects to one of
the other hosts, so that two agents both have work. The last two servers are HTTP proxies.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

SPIDERS = Path(__file__).parents[2] / "examples" / "spiders"
ACCOUNT = "kim:hunter2"
PRODUCTS = 20
PER_PAGE = 4
PATIENCE_SECONDS = 120

# Runs an example as it is, with more keywords for `swarm.crawl`. It may kill itself and its agents
# straight after printing so many items.
_DRIVER = """
import builtins, functools, itertools, json, os, runpy, sys, swarm
options, kill_after = json.loads(sys.argv.pop(1))
swarm.crawl = functools.partial(swarm.crawl, **options)
printed = itertools.count(1)
def counted(line, print=print):
    print(line, flush=True)
    if next(printed) == kill_after:
        os.killpg(0, 9)
builtins.print = counted
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


class Shop:
    def __init__(self):
        self.origins = []
        self.proxies = []
        self.requests = []  # Each is a method, a URL and the origin of the server that got it.
        self.challenged = set()  # The paths that have had their one captcha.

    def arguments(self, spider):
        home = self.origins[0]
        return {
            "listing": [f"{home}/"],
            "api_cursor": [f"{home}/api"],
            "login": [f"{home}/login", f"{home}/orders/0"],
            "proxies": [f"{home}/", *self.proxies],
        }[spider]

    def items(self, spider):
        """What the spider should find, as `distinct` gives it."""

        def item(n):
            named = {"name": f"Tea {n}", "url": self._product_url(n)}
            return {
                "listing": named | {"price": f"€{n}.50"},
                "api_cursor": {"id": n},
                "login": {"order": f"Order {n}"},
                "proxies": named,
            }[spider]

        return distinct(map(item, range(PRODUCTS)))

    def answer(self, method, path, headers, body, is_proxied):
        """Returns a status, headers and a body."""
        match method, *path.split("/")[1:]:
            case "GET", "":
                return 301, {"Location": "/list/0"}, ""
            case "GET", "list", first:
                row = '<li class=product><a href="../go/{0}">x</a><b class=price>€{0}.50</b>'
                return 200, {}, _listing(row, int(first))
            case "GET", "go", number:
                return 302, {"Location": self._product_url(int(number))}, ""
            case "GET", "tea", number:
                if is_proxied and int(number) % 10 == 3 and path not in self.challenged:
                    self.challenged.add(path)
                    return 200, {}, "Please solve this captcha."
                return 200, {}, f"<h1>Tea {number}</h1><a href=/unwanted>More</a>"
            case "POST", "api":
                return 307, {"Location": "/api/v2"}, ""
            case "POST", "api", "v2":
                first = int(json.loads(body)["cursor"] or 0)
                end = first + PER_PAGE
                products = [{"id": n} for n in range(first, end)]
                text = json.dumps({"products": products, "next": end < PRODUCTS and str(end)})
                return 200, {"Content-Type": "application/json"}, text
            case "GET", "login":
                fields = "<input type=hidden name=csrf value=c5rf><input name=user>"
                return 200, {}, f"<form method=post>{fields}<input type=password name=password>"
            case "POST", "login":
                user, password = ACCOUNT.split(":")
                if dict(parse_qsl(body)) != {"csrf": "c5rf", "user": user, "password": password}:
                    return 403, {}, "Wrong."
                return 303, {"Location": "/orders/0", "Set-Cookie": "session=5e55; Path=/"}, ""
            case "GET", "orders", first:
                if "session=5e55" not in headers.get("Cookie", ""):
                    return 302, {"Location": "/login"}, ""
                return 200, {}, _listing("<li class=order>Order {0}</li>", int(first))
        return 404, {}, "Not here."

    def _product_url(self, number):
        return f"{self.origins[1 + number % (len(self.origins) - 1)]}/tea/{number}"


def _listing(row, first):
    end = first + PER_PAGE
    more = f'<a class=next href="{end}">Next</a>' if end < PRODUCTS else ""
    return "".join(map(row.format, range(first, end))) + more


@contextmanager
def serving(address, answer, requests):
    """Serves `answer`, which is like `Shop.answer`, and lists the `requests`. Gives the origin."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            is_proxied = not self.path.startswith("/")
            requests.append((self.command, self.path if is_proxied else origin + self.path, origin))
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            path = urlsplit(self.path).path
            status, headers, text = answer(self.command, path, self.headers, sent, is_proxied)
            body = text.encode()
            self.send_response(status)
            usual = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body)}
            for name, value in (usual | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_POST = do_HEAD = respond

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((address, 0), Handler) as server:
        origin = f"http://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield origin
        finally:
            server.shutdown()


@contextmanager
def open_shop(hosts=3):
    shop = Shop()
    with ExitStack() as stack:
        for number in range(1, hosts + 3):
            origin = stack.enter_context(serving(f"127.0.0.{number}", shop.answer, shop.requests))
            (shop.origins if number <= hosts else shop.proxies).append(origin)
        yield shop


def environment(**more):
    """With no proxy from outside, so that all traffic stays on loopback."""
    ours = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return ours | {"ACCOUNT": ACCOUNT} | more


def run_spider(name, arguments, kill_after=0, **options):
    """Runs an example in a process group of its own, and returns the items that it printed."""
    options = {"delay": 0, "allow_private": "127.0.0.0/8"} | options
    given = json.dumps([options, kill_after], default=str)
    done = subprocess.run(
        [sys.executable, "-c", _DRIVER, given, SPIDERS / f"{name}.py", *arguments],
        capture_output=True,
        text=True,
        env=environment(),
        process_group=0,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == (-9 if kill_after else 0), done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def distinct(items):
    return {json.dumps(item, sort_keys=True) for item in items}
