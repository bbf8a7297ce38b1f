"""What a visit asks for, the fingerprint by which it is asked for once, and what of it is secret.

A request may carry credentials in its headers or its body. They are sent only to its own origin,
and the archive gets the request with `[redacted]` in their place. A program's request is
`encrypted` as it is made, and that form is the one that is stored, compared and redirected. Only
the visit that sends it has it `decrypted`.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote_plus, unquote_plus

from xxhash import xxh3_128_hexdigest

from swarm.codec import extensible, pack, unpack
from swarm.web.urls import duplicate_key, split

REDACTED = "[redacted]"
# A request's method, headers and body together. It is part of a record, which must fit in a batch.
MAX_REQUEST_BYTES = 2**18
# A program's data for one request, packed. It is read and sent with the record each time.
MAX_DATA_BYTES = 2**16

# A value is text, a number or a list of these. With that type, mypy would refuse a form that mixes
# them, so they are checked at the call.
Form = Mapping[str, Any] | Iterable[tuple[str, Any]]

METHOD = re.compile(r"[A-Z][A-Z_-]*")
# Any header may hold a key, so only those that are known to hold none are archived as they are.
_PUBLIC_HEADER = re.compile(
    r"(?:accept|content|if|sec)(?:-.*)?|cache-control|dnt|origin|pragma|priority|range|referer"
    r"|upgrade-insecure-requests|user-agent|x-requested-with",
    re.IGNORECASE,
)
_SECRET_FIELD = re.compile(
    r"pass(?:w|phrase|code)|pwd|secret|credential|(?:api|private).?key|authorization"
    r"|(?:access|refresh|auth|session|api).?token|^token$|bearer"
    r"|(?<![a-z])(?:pass|pw|pin|otp|auth|jwt)(?![a-z])",
    re.IGNORECASE,
)
_CONTENT_LENGTH = re.compile(rb"(?<=\r\nContent-Length: )\d+")


@extensible
class Request(NamedTuple):
    """An HTTP request as the crawl wants it, before cookies and the usual headers are added.

    The order of the fields is part of the stored format.
    """

    url: str  # Normalised.
    method: str = "GET"
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()
    secret_fields: tuple[str, ...] = ()  # Of the body, beside those whose names say that they are.
    # For the target of a POST's redirect, a digest of that POST. The page after a login or a search
    # is not the one that a link to the same URL gets.
    cause: str = ""
    # The fragment, such as "#/about", of a page that the URL's scripts show. It is never sent.
    route: str = ""
    is_encrypted: bool = False  # The values of its secret headers are.
    encrypted_body: str = ""  # It stands in for a `body` that has a secret field.

    @classmethod
    def unpacked(cls, url: str, packed: bytes) -> "Request":
        """The inverse of `packed`. Raises `ProtocolError` for bytes that it could not have made."""
        return unpack(cls, packed)._replace(url=url) if packed else cls(url)

    def packed(self) -> bytes:
        """All but the URL, as a record holds it. That is nothing for a plain GET."""
        return b"" if self.is_plain_get else pack(self._replace(url=""))

    @property
    def is_plain_get(self) -> bool:
        has_body = self.body or self.encrypted_body
        return self.method == "GET" and not (has_body or self.headers or self.cause or self.route)

    @property
    def fingerprint(self) -> str:
        """What two requests share if they are the same: the URL, method, headers and body."""
        url = duplicate_key(self.url)
        if self.is_plain_get:
            return url
        if self.route:
            return url + self.route
        headers = sorted((name.lower(), value) for name, value in self.headers)
        body = self.encrypted_body or self.body
        # A normalised URL has no space, so this is never the fingerprint of a plain GET.
        return f"{url} {self.method} {xxh3_128_hexdigest(pack((body, headers, self.cause)))}"

    @property
    def has_credentials(self) -> bool:
        has_secret_header = any(is_secret_header(name) for name, _ in self.headers)
        return has_secret_header or self._has_secret_body

    @property
    def _has_secret_body(self) -> bool:
        return bool(self.encrypted_body) or self.archived_body != self.body

    def encrypted(self, encrypt: Callable[[bytes], str]) -> "Request":
        """The request with no credential in the clear. `encrypt` must be deterministic."""
        if self.is_encrypted or not self.has_credentials:
            return self
        request = self._with_secret_headers(lambda value: encrypt(value.encode()))
        if self._has_secret_body:
            request = request._replace(body=b"", encrypted_body=encrypt(self.body))
        return request._replace(is_encrypted=True)

    def decrypted(self, decrypt: Callable[[str], bytes]) -> "Request":
        """The inverse of `encrypted`."""
        if not self.is_encrypted:
            return self
        request = self._with_secret_headers(lambda value: decrypt(value).decode())
        body = decrypt(self.encrypted_body) if self.encrypted_body else self.body
        return request._replace(body=body, encrypted_body="", is_encrypted=False)

    @property
    def archived_body(self) -> bytes:
        """The body, with the value of each secret field redacted if it is a form or JSON."""
        if not self.body:
            return b""
        try:
            value = json.loads(self.body)
            redacted = self._redacted_json(value)
        except (ValueError, RecursionError):
            return b"&".join(map(self._redacted_pair, self.body.split(b"&")))
        return self.body if redacted == value else json.dumps(redacted).encode()

    def redirected(self, status: int, url: str) -> "Request | None":
        """What a browser would ask for after this redirect. None if that would leak a secret."""
        if self.is_plain_get:
            return Request(url)
        request = self._replace(url=url)
        keeps_method = self.method in ("GET", "HEAD")
        if not keeps_method and (status == 303 or (self.method == "POST" and status < 303)):
            headers = (each for each in self.headers if not each[0].lower().startswith("content-"))
            cause = xxh3_128_hexdigest(self.fingerprint.encode())
            request = Request(
                url, headers=tuple(headers), cause=cause, is_encrypted=self.is_encrypted
            )
        origin, _, _ = split(self.url)
        if split(url)[0] in (origin, origin.replace("http:", "https:", 1)):
            return request
        if request._has_secret_body:
            return None
        public = (each for each in request.headers if not is_secret_header(each[0]))
        return request._replace(headers=tuple(public))

    def _with_secret_headers(self, convert: Callable[[str], str]) -> "Request":
        headers = (
            (name, convert(value) if is_secret_header(name) else value)
            for name, value in self.headers
        )
        return self._replace(headers=tuple(headers))

    def _is_secret(self, field: str) -> bool:
        return field in self.secret_fields or bool(_SECRET_FIELD.search(field))

    def _redacted_pair(self, pair: bytes) -> bytes:
        name, _, value = pair.partition(b"=")
        if value and self._is_secret(unquote_plus(name.decode("latin-1"))):
            return name + b"=" + quote_plus(REDACTED).encode()
        return pair

    def _redacted_json(self, value: object) -> object:
        if isinstance(value, list):
            return [self._redacted_json(item) for item in value]
        if isinstance(value, dict):
            return {
                name: REDACTED if self._is_secret(name) else self._redacted_json(item)
                for name, item in value.items()
            }
        return value


def is_secret_header(name: str) -> bool:
    return not _PUBLIC_HEADER.fullmatch(name)


def with_content_length(head: bytes, length: int) -> bytes:
    """A request's head, made to agree with its `archived_body`."""
    return _CONTENT_LENGTH.sub(b"%d" % length, head, count=1)
