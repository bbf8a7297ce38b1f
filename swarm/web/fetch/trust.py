"""Which TLS servers we accept: those that a browser would, and those that the user vouches for.

Python's defaults are narrower than a browser's in four ways, which this module widens: the cipher
suites, servers that lack RFC 5746, a name with an underscore under a wildcard, and a chain that
omits its intermediate. For the last, a certificate names the place of its issuer (RFC 5280's
Authority Information Access). The caller fetches that, and gives it to `add_intermediate`.
"""

import re
import ssl
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import certifi

from swarm.errors import UsageError
from swarm.lru import LruCache
from swarm.userfiles import read_small
from swarm.web import urls
from swarm.web.domains import enclosing
from swarm.web.http.failures import Fault, describe, tls_fault

# All the authorities that browsers trust take a quarter of a megabyte.
MAX_CA_FILE_BYTES = 16 * 2**20
# Fetched for one host. Public authorities have one intermediate, or at most two.
MAX_INTERMEDIATES = 3
MAX_REMEMBERED_HOSTS = 10_000
# Each holds all the system's authorities, about 1 MB. Few issuers sign most certificates.
MAX_CONTEXTS = 32

_BROWSER_CIPHERS = (
    "ECDHE+AESGCM:ECDHE+CHACHA20:DHE+AESGCM:ECDHE+AES:DHE+AES:"
    "AES128-GCM-SHA256:AES256-GCM-SHA384:AES128-SHA:AES256-SHA:!aNULL:!aDSS:!AESCCM:@SECLEVEL=2"
)
_OP_LEGACY_SERVER_CONNECT = 4  # Python names it from 3.12 on.
_ISSUER_UNKNOWN = (2, 20, 21)  # OpenSSL's X509_V_ERR codes for a chain that ends too soon.
_SELF_SIGNED = (18, 19)
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")


class _Intermediate(NamedTuple):
    """A downloaded certificate. It can complete a chain, and can never be the end of one."""

    certificate: bytes | str  # DER or PEM.
    issuer_url: str


class Trust:
    """The TLS settings for each host. It trusts what the system trusts, and `ca_file` too.

    `insecure` holds the hosts that are not checked at all, with their sub-domains, or "*".
    """

    def __init__(self, ca_file: Path | None, insecure: Collection[str] = ()) -> None:
        self.insecure = insecure
        self._own_authorities = _read_ca_file(ca_file) if ca_file else None
        self._intermediates = LruCache[str, tuple[_Intermediate, ...]](MAX_REMEMBERED_HOSTS)
        self._contexts = LruCache[object, ssl.SSLContext](MAX_CONTEXTS)

    def is_insecure(self, host: str) -> bool:
        if not self.insecure:
            return False
        return any(name in self.insecure for name in ("*", *enclosing(host)))

    def context_for(self, host: str, *, is_proxy: bool = False) -> ssl.SSLContext:
        """The context to connect with. Call `check_name` after the handshake."""
        is_checked = is_proxy or not self.is_insecure(host)
        intermediates = self._intermediates.get(host) or ()
        checks_name = "_" not in host
        key = (intermediates, checks_name) if is_checked else None
        context = self._contexts.get(key)
        if context is None:
            context = self._checking(intermediates, checks_name) if is_checked else _accepting()
            self._contexts[key] = context
        return context

    def check_name(self, host: str, tls: ssl.SSLObject) -> None:
        """Checks a name with an underscore, which OpenSSL lets no wildcard stand for."""
        if tls.context.check_hostname or tls.context.verify_mode == ssl.CERT_NONE:
            return
        certificate: Any = tls.getpeercert()
        names = {n.lower() for kind, n in certificate.get("subjectAltName", ()) if kind == "DNS"}
        name = host.removesuffix(".")
        parent = name.partition(".")[2]
        if name not in names and not ("." in parent and f"*.{parent}" in names):
            raise Fault("tls", _advice("Hostname mismatch", host), transient=False)

    def fault(self, host: str, tls: ssl.SSLObject, error: ssl.SSLError) -> Fault:
        """Explains a failed handshake, with the remedy."""
        fault = tls_fault(error)
        if fault.transient or self.is_insecure(host):
            return fault
        code = getattr(error, "verify_code", None)
        words = describe(error).partition(", certificate is not valid for")[0]
        if code in _ISSUER_UNKNOWN + _SELF_SIGNED:
            words += "; --ca-file trusts a private authority"
        issuer_url = self._issuer_url(host, tls) if code in _ISSUER_UNKNOWN else ""
        return Fault("tls", _advice(words, host), transient=False, issuer_url=issuer_url)

    def add_intermediate(self, host: str, data: bytes) -> bool:
        """Uses a certificate from an `issuer_url` for this host. False if it can be of no help."""
        known = self._intermediates.get(host) or ()
        new = _read_intermediate(data)
        if new is None or new in known or len(known) >= MAX_INTERMEDIATES:
            return False
        self._intermediates[host] = (*known, new)
        return True

    def _issuer_url(self, host: str, tls: ssl.SSLObject) -> str:
        if known := self._intermediates.peek(host):
            return known[-1].issuer_url
        # The public form of this call, in Python 3.13, does not decode the certificates.
        chain = tls._sslobj.get_unverified_chain()  # type: ignore[attr-defined]
        return _issuer_url_in(chain[-1].get_info()) if chain else ""

    def _checking(
        self, intermediates: tuple[_Intermediate, ...], checks_name: bool
    ) -> ssl.SSLContext:
        context = _as_a_browser(ssl.create_default_context(), _BROWSER_CIPHERS)
        context.check_hostname = checks_name
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Browsers accept what this would refuse.
        if not context.cert_store_stats()["x509"] and not _has_system_folder():
            context.load_verify_locations(certifi.where())
        if self._own_authorities:
            context.load_verify_locations(cadata=self._own_authorities)
        for each in intermediates:
            # Without this flag a chain must end in a self-signed certificate, and none of these is.
            context.verify_flags &= ~ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_verify_locations(cadata=each.certificate)
        return context


def _accepting() -> ssl.SSLContext:
    context = _as_a_browser(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "ALL:!aNULL:@SECLEVEL=0")
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    return context


def _as_a_browser(context: ssl.SSLContext, ciphers: str) -> ssl.SSLContext:
    context.set_alpn_protocols(["http/1.1"])
    context.set_ciphers(ciphers)
    context.options |= _OP_LEGACY_SERVER_CONNECT
    return context


def _advice(words: str, host: str) -> str:
    return f"{words}; --insecure {host} accepts a bad certificate or old TLS"


def _has_system_folder() -> bool:
    """Whether the system's CA folder holds a certificate. OpenSSL reads it only on demand."""
    folder = ssl.get_default_verify_paths().capath
    try:
        return bool(folder) and any(_HASHED_NAME.fullmatch(f.name) for f in Path(folder).iterdir())
    except OSError:
        return False


def _read_ca_file(path: Path) -> bytes | str:
    data = _pem_or_der(read_small(path, "the CA file", MAX_CA_FILE_BYTES, "give a PEM file"))
    if _load(data) is None:
        raise UsageError(f"{path} holds no certificate: give a PEM file")
    return data


def _read_intermediate(data: bytes) -> _Intermediate | None:
    """None unless `data` is one certificate, of an authority, and issued by another."""
    certificate = _pem_or_der(data)
    loaded = _load(certificate)
    if loaded is None or loaded.cert_store_stats()["x509"] != 1:
        return None
    for fields in loaded.get_ca_certs():
        if _folded(fields["subject"]) != _folded(fields["issuer"]):
            return _Intermediate(certificate, _issuer_url_in(fields))
    return None


def _folded(name: Any) -> set[str]:
    """A name's values without case or spaces. Names that OpenSSL finds equal are equal so too."""
    return {"".join(value.casefold().split()) for part in name for _, value in part}


def _issuer_url_in(fields: Any) -> str:
    return next(filter(None, map(urls.normalise, fields.get("caIssuers", ()))), "")


def _pem_or_der(data: bytes) -> bytes | str:
    # A PEM file may have a BOM, UTF-16 or any text around it. Anything else may be DER.
    text = data.decode("ascii", "ignore").replace("\0", "")
    return text if "-----BEGIN" in text else data


def _load(certificates: bytes | str) -> ssl.SSLContext | None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(cadata=certificates)
    except (ssl.SSLError, ValueError):
        return None
    return context
