"""TLS is as wide as a browser's, and no wider unless the user asks."""

import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import certifi
import pytest
import trio

from swarm.web.fetch.options import FetchOptions, parse_header
from swarm.web.fetch.trust import Trust
from tests.support.certificates import Chain
from tests.support.fetching import HERE
from tests.support.rawserver import reply

ISSUER = "http://ca.test/middle.der"
needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


async def test_a_server_with_only_rsa_key_exchange(serve, fetcher, authority):
    chain = Chain(authority.file, "a.test", rsa=True)
    context = chain.server(whole=True)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AES128-GCM-SHA256")
    server = serve({"/": reply()}, tls=context)
    assert (await fetcher(ca_file=authority.file).fetch(server.url(host="a.test"), HERE)).status


@contextmanager
def s_server(chain):
    """OpenSSL's own server, which sends what is typed. The line "r" makes it renegotiate."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["openssl", "s_server", "-accept", f"127.0.0.1:{port}", "-tls1_2", "-msg"]
    command += ["-cert", chain.whole_file, "-cert_chain", chain.middle_file]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        try:
            read_until(process, b"ACCEPT")
            yield process, port
        finally:
            process.kill()


def read_until(process, text):
    return any(text in line for line in process.stdout)


@needs_openssl
async def test_a_server_that_renegotiates_after_the_request(fetcher, authority):
    def answer():
        read_until(process, b"Accept-Encoding")
        process.stdin.write(b"r\n")
        if read_until(process, b">>> TLS 1.2, Handshake [length 0010], Finished"):
            process.stdin.write(reply("again"))

    with s_server(Chain(authority.file, "a.test")) as (process, port):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.to_thread.run_sync, answer)
            response = await fetcher(ca_file=authority.file).fetch(f"https://a.test:{port}/", HERE)
            process.kill()
    assert response.content(None) == b"again"


async def test_a_server_that_lacks_secure_renegotiation(authority):
    """No current library can play such a server, so this is its first message, by hand."""
    hello = b"\x03\x03" + bytes(32) + b"\x00" + b"\xc0\x2f" + b"\x00"  # It has no extensions.
    message = b"\x02" + len(hello).to_bytes(3) + hello
    incoming = ssl.MemoryBIO()
    client = Trust(None).context_for("a.test").wrap_bio(incoming, ssl.MemoryBIO(), False, "a.test")
    for received in (b"", b"\x16\x03\x03" + len(message).to_bytes(2) + message):
        incoming.write(received)
        with pytest.raises(ssl.SSLWantReadError):  # It goes on to wait for the certificate.
            client.do_handshake()


@pytest.mark.parametrize(
    ("host", "is_covered"),
    [("a_b.site.test", True), ("a_b.other.test", False), ("a_b.c.site.test", False)],
)
async def test_an_underscore_under_a_wildcard(serve, fetcher, authority, host, is_covered):
    server = serve({"/": reply()}, tls=authority.server("*.site.test"))
    result = await fetcher(ca_file=authority.file).fetch(server.url(host=host), HERE)
    assert (len(server.log) == 1) == is_covered, result
    assert (await fetcher().fetch(server.url(host=host), HERE)).reason == "tls"


async def test_a_missing_intermediate_is_named_and_can_be_supplied(serve, fetcher, authority):
    chain = Chain(authority.file, "a.test", issuer_url=ISSUER)
    url = serve({"/": reply()}, tls=chain.server()).url(host="a.test")
    one = fetcher(ca_file=authority.file)
    assert (await one.fetch(url, HERE)).issuer_url == ISSUER
    assert not one.trust.add_intermediate("a.test", b"<html>Not found")
    assert one.trust.add_intermediate("a.test", chain.middle)
    assert (await one.fetch(url, HERE)).status == 200


async def test_a_downloaded_certificate_is_never_an_authority(serve, fetcher, authority, tmp_path):
    stranger = Chain(tmp_path / "stranger.pem", "a.test", issuer_url=ISSUER)
    url = serve({"/": reply()}, tls=stranger.server()).url(host="a.test")
    one = fetcher(ca_file=authority.file)
    assert not one.trust.add_intermediate("a.test", stranger.middle + stranger.root)
    assert one.trust.add_intermediate("a.test", stranger.middle)
    assert not one.trust.add_intermediate("a.test", stranger.root)
    assert (await one.fetch(url, HERE)).reason == "tls"


def neglected(authority, fault):
    if fault == "expired":
        return authority.server("a.test", not_after=datetime(2020, 1, 1, tzinfo=UTC))
    context = authority.server("b.test" if fault == "mismatch" else "a.test")
    if fault == "protocol":
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1
    return context


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
@pytest.mark.parametrize("fault", ["expired", "mismatch", "protocol"])
async def test_a_neglected_site_needs_insecure_and_gets_no_secret(
    serve, fetcher, authority, tmp_path, fault
):
    context = neglected(authority, fault)
    server = serve({"/": reply()}, tls=context)
    url = server.url(host="a.test")
    (tmp_path / "c.txt").write_text("a.test\tFALSE\t/\tFALSE\t0\tsession\ts3cret\n")
    options = {"headers": (parse_header("X-Key: s3cret", [url]),), "ca_file": authority.file}
    options["cookie_file"] = tmp_path / "c.txt"
    refusal = await fetcher(insecure=("b.test",), **options).fetch(url, HERE)
    assert fault in refusal.detail
    assert "--insecure a.test" in refusal.detail
    for host in ("a.test", "*"):
        assert (await fetcher(insecure=(host,), **options).fetch(url, HERE)).is_unverified
        assert b"s3cret" not in server.log[-1].raw


def test_an_empty_system_folder_falls_back_on_certifi(tmp_path, monkeypatch, authority):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none.pem"))
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "empty"))
    monkeypatch.setattr(certifi, "where", lambda: str(authority.file))
    assert len(Trust(None).context_for("a.test").get_ca_certs()) == 1


async def test_an_unchecked_connection_is_not_used_once_insecure_is_lifted(
    serve, fetcher, authority
):
    url = serve({"/": reply()}, tls=authority.server("b.test")).url(host="a.test")
    one = fetcher(insecure=("a.test",))
    assert (await one.fetch(url, HERE)).status == 200
    one.configure(FetchOptions())
    assert (await one.fetch(url, HERE)).reason == "tls"
