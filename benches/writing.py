"""A WARC writer for the benchmarks that make their own archives."""

import time
from random import Random

from swarm.archive.storage.disk import Disk
from swarm.archive.warc.writer import FilePlan, WarcWriter


def new_writer(folder, agent, seed=0):
    """It starts with no files and syncs nothing, since the archive is thrown away."""
    return WarcWriter(
        folder,
        agent=agent,
        plan=FilePlan,
        disk=Disk(durable=False),
        committed=None,
        clock=time.time,
        random=Random(seed),
    )
