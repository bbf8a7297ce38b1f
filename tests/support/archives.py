"""Small archives for tests."""

from random import Random

from swarm.archive.disk import Disk
from swarm.archive.writer import Archive
from swarm.web.response import Response

WHEN = 1_700_000_000.0  # 2023-11-14T22:13:20Z


def response(url="http://a.test/", body=b"hello", media_type="text/html", head=None, **options):
    """`body` is as on the wire, with any chunk framing."""
    if head is None:
        head = (
            f"HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        head = head.encode()
    request = b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
    return Response.from_wire(url, head, body, request_head=request, address="192.0.2.1", **options)


def open_archive(folder, committed=None, disk=None, info=None, **options):
    disk, info = disk or Disk(durable=False), info or {"software": "test"}
    random = Random(str(committed))
    return Archive(folder, "ant", info, disk, committed, lambda: WHEN, random, **options)


def commit(archive):
    batch = archive.cut()
    archive.flush(batch)
    archive.settle(batch.position)
    return batch.position


def write_archive(folder, responses, **options):
    """Leaves sealed files, and returns each response's `Capture`."""
    archive = open_archive(folder, **options)
    captures = [archive.append(archive.prepare(each, WHEN)) for each in responses]
    archive.close(commit(archive))
    return captures
