"""Small archives for tests."""

from random import Random

from swarm.archive.storage.disk import Disk
from swarm.archive.warc.writer import FilePlan, WarcWriter
from swarm.web.http.response import Response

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
    return WarcWriter(
        folder,
        agent="ant",
        plan=lambda: FilePlan(warcinfo=list(info.items()), **options),
        disk=disk,
        committed=committed,
        clock=lambda: WHEN,
        random=random,
    )


def commit(archive):
    batch = archive.take_batch()
    archive.flush(batch)
    archive.seal_finished(batch.position)
    return batch.position


def write_archive(folder, responses, **options):
    """Leaves sealed files, and returns each response's `CaptureLocation`."""
    archive = open_archive(folder, **options)
    captures = [archive.append(archive.prepare(each, WHEN)) for each in responses]
    archive.close(commit(archive))
    return captures


def warc_record(url, body=b"hello", date="2020-01-01T00:00:00Z", kind="response", **more):
    """As another tool might write it. `head` replaces the HTTP head, and the rest are headers."""
    block = more.pop("head", b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n") + body
    fields = {"Type": kind, "Target-URI": url, "Date": date, **more}
    header = "".join(
        f"WARC-{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items()
    )
    return (
        f"WARC/1.0\r\n{header}Content-Length: {len(block)}\r\n\r\n".encode() + block + b"\r\n\r\n"
    )


def noisy_pages(count, size=3000):
    """Pages that gzip cannot shrink, so that a few make a file of many pieces."""
    random = Random(count)
    return [
        response(f"http://a.test/{n}", random.randbytes(size), "application/octet-stream")
        for n in range(count)
    ]
