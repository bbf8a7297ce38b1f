"""Hosts in network namespaces of their own, on one bridge. Needs root and iproute2.

The bridge is in a namespace too, so nothing here can reach the machine's own network.
"""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

NETWORK = "10.77.0.0/24"


class Host(NamedTuple):
    namespace: str
    address: str

    def command(self, *words):
        """The command line that runs `words` on this host, as the same process."""
        return ["ip", "netns", "exec", self.namespace, *map(str, words)]

    def run(self, *words, **keywords):
        return subprocess.run(self.command(*words), check=True, text=True, **keywords)

    @contextmanager
    def names(self, pairs):
        """Gives the programs that run here a hosts file of these addresses and names."""
        folder = Path("/etc/netns", self.namespace)
        folder.mkdir(parents=True)
        try:
            (folder / "hosts").write_text("".join(f"{ip} {name}\n" for ip, name in pairs))
            yield
        finally:
            shutil.rmtree(folder)

    def drop(self, rule):
        """Drops the incoming packets that an nftables expression matches. Needs nftables."""
        chain = "type filter hook input priority 0"
        self.run("nft", "-f", "-", input=f"table inet t {{ chain c {{ {chain}; {rule} drop; }}; }}")

    def mend(self):
        self.run("nft", "flush", "ruleset")


@contextmanager
def hosts(count):
    """Gives `count` hosts, and removes them all afterwards."""
    with ExitStack() as stack:

        def namespace(suffix):
            name = f"swarm{os.getpid()}-{suffix}"
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
            return name

        def ip(name, words):
            subprocess.run(["ip", "-n", name, *words.split()], check=True)

        hub, made = namespace("hub"), []
        ip(hub, "link add bridge0 up type bridge")
        for index in range(count):
            host = Host(namespace(index), f"{NETWORK.rpartition('.')[0]}.{index + 1}")
            ip(hub, f"link add v{index} up type veth peer name eth0 netns {host.namespace}")
            ip(hub, f"link set v{index} master bridge0")
            ip(host.namespace, f"address add {host.address}/24 dev eth0")
            ip(host.namespace, "link set eth0 up")
            ip(host.namespace, "link set lo up")
            made.append(host)
        yield made
