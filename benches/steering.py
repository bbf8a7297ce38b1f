"""Three agents in network namespaces, started by one command, against the server's own log.

    python benches/steering.py

It checks each agent's status, how soon a block holds, and how soon a killed agent shows. Needs
root and iproute2, and takes about a minute.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import namespaces
from processes import SECRET, SWARM, Agent, until

SITES = [f"site{number}.test" for number in range(24)]
CRAWL = ("--listen", "0.0.0.0:7400", "--join", "crawlers.test:7400", "--scope", "all")
CRAWL += ("--allow-private", namespaces.NETWORK, "--delay", 0.5, "--ip-delay", 0, "--no-sitemaps")


class Pages(BaseHTTPRequestHandler):
    """Endless sites that link to each other, where every tenth page is missing."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        site, name = self.headers["Host"], self.path[1:]
        number = int(name) if name.isdigit() else 0
        status = 404 if name == "robots.txt" or number % 10 == 9 else 200
        line = [time.monotonic(), self.client_address[0], site, name, status]
        os.write(1, json.dumps(line).encode() + b"\n")
        links = [f"/{2 * number + 1}", f"/{2 * number + 2}", f"//{SITES[number % 24]}/{number + 1}"]
        body = "".join(f'<a href="{link}">{site}</a>' for link in links).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


def start(stack, host, *words, **keywords):
    process = stack.enter_context(subprocess.Popen(host.command(*words), **keywords))
    stack.callback(process.kill)
    return process


def watch(stack, host, folder):
    """A list that fills with each status from this host, and when it came."""
    words = (*SWARM, "status", "--watch", "--json", "--out", folder)
    lines, seen = start(stack, host, *words, stdout=subprocess.PIPE).stdout, []
    stamped = ((time.monotonic(), json.loads(line)) for line in lines)
    Thread(target=seen.extend, args=[stamped], daemon=True).start()
    return seen


def counts_in(log):
    answers = [(client, status) for _, client, _, name, status in log if name != "robots.txt"]
    statuses = Counter(status for _, status in answers)
    return statuses[200], {"HTTP 404": statuses[404]}, Counter(client for client, _ in answers)


def counts_of(status):
    captures = {agent["address"].split(":")[0]: agent["captures"] for agent in status["agents"]}
    return status["pages"], status["failures"], captures


def first_death(statuses):
    gone = ("absent", "taken over")
    return next((at for at, s in statuses if any(a["state"] in gone for a in s["agents"])), None)


def main(stack, root):
    *hosts, server = stack.enter_context(namespaces.hosts(4))
    names = [(server.address, site) for site in SITES] + [
        (h.address, "crawlers.test") for h in hosts
    ]
    with (root / "log").open("ab") as file:
        start(stack, server, sys.executable, __file__, "serve", stdout=file)
    agents = []
    for host in hosts:
        stack.enter_context(host.names(names))
        program = host.command(*SWARM)
        agents.append(
            Agent(
                stack,
                root / host.address,
                *(f"http://{s}/" for s in SITES),
                *CRAWL,
                program=program,
            )
        )

    def log():
        return [json.loads(line) for line in (root / "log").read_text().split("\n")[:-1]]

    def order(index, *words):
        words = (*SWARM, *words, "--out", agents[index].folder)
        hosts[index].run(*words, stdout=subprocess.DEVNULL)

    agents[0].until(lambda: len({line[1] for line in log()}) == 3)
    seen = [watch(stack, host, agent.folder) for host, agent in zip(hosts, agents, strict=True)]
    time.sleep(15)
    served = [line[0] for line in log() if line[4] == 200]
    for host, statuses in zip(hosts, seen, strict=True):
        at, status = statuses[-1]
        rate = sum(at - 10 < then <= at for then in served) / 10
        lag = at - served[status["pages"] - 1]
        print(
            f"{host.address}, live: {status['rates']['pages']:.1f} pages/s, the server {rate:.1f}; "
            f"its count of pages is {lag:.1f} s old"
        )
        assert 0 <= lag < 5 and abs(status["rates"]["pages"] - rate) < 0.2 * rate

    order(0, "pause")
    time.sleep(5)
    truth = counts_in(log())
    print(f"paused: the server saw {truth[0]} pages, {truth[1]}, by agent {dict(truth[2])}")
    for host, statuses in zip(hosts, seen, strict=True):
        assert counts_of(statuses[-1][1]) == truth, counts_of(statuses[-1][1])
        assert statuses[-1][1]["overlap"] == 1
        print(f"{host.address}, paused: the same")
    assert max(Counter((s, n) for _, _, s, n, _ in log() if n != "robots.txt").values()) == 1
    order(1, "pause", "--off")
    time.sleep(2)

    # The order goes in at one agent, for a host of the one that is to be killed.
    site = next(line[2] for line in reversed(log()) if line[1] == hosts[2].address)
    typed_at = time.monotonic()
    order(0, "block", site)
    returned_at = time.monotonic()
    time.sleep(6)

    killed_at = time.monotonic()
    agents[2].kill()
    for host, statuses in zip(hosts[:2], seen, strict=False):
        seconds = until(partial(first_death, statuses)) - killed_at
        print(f"{host.address} shows the killed agent after {seconds:.1f} s")
        assert 0 < seconds < 15

    theirs = {line[2] for line in log() if line[1] == hosts[2].address and line[0] > returned_at}
    agents[0].until(lambda: theirs - {site} <= {e[2] for e in log() if e[0] > killed_at + 1})
    time.sleep(2)
    last = max(line[0] for line in log() if line[2] == site)
    print(
        f"the blocked host's last request: {last - typed_at:+.1f} s after `swarm block` began, "
        f"which took {returned_at - typed_at:.1f} s; none in the {time.monotonic() - last:.0f} s "
        "since, through a takeover"
    )
    assert typed_at - 3 < last < min(typed_at + 5, returned_at)
    order(1, "stop", "--keep-trying", "0")
    assert [agent.finish()["ended"] for agent in agents[:2]] == ["stopped"] * 2


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        ThreadingHTTPServer.request_queue_size = 128
        ThreadingHTTPServer.handle_error = lambda *_: None  # A killed agent resets its connections.
        ThreadingHTTPServer(("0.0.0.0", 80), Pages).serve_forever()
    os.environ["SWARM_SECRET"] = SECRET
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as everything:
        main(everything, Path(scratch))
