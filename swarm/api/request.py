"""`swarm.Request`: a program's request, checked and packed at the call that makes it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from json import dumps
from typing import Any
from urllib.parse import urlencode

import msgpack

from swarm.errors import UsageError
from swarm.web.fetch.options import CONNECTION_HEADERS, CONTROL, as_latin1
from swarm.web.http import request as http
from swarm.web.seeds.lists import Seed, parse_seed
from swarm.web.urls import normalise

Encrypt = Callable[[bytes], str]

_HEADER_NAME = re.compile(r"[A-Za-z0-9_!#$%&'*+.^`|~-]+")


class Request:
    """A request with a method, a body, headers or data, as a seed or for `pages.add`.

        swarm.Request("https://shop.example/api", json={"cursor": None}, data="first")

    data     any msgpack value, which comes back as `page.data` and is never sent
    method   by default GET, or POST if there is `json` or `form`
    json     a value to send as JSON
    form     fields to send as a form, or in the query if the method is GET
    headers  for this request alone
    links    False fetches it and follows nothing from it but a redirect

    Two requests are the same if their URL, method, headers and body are.
    """

    def __init__(
        self,
        url: str,
        *,
        data: Any = None,
        method: str | None = None,
        json: Any = None,
        form: http.Form | None = None,
        headers: Mapping[str, str] | None = None,
        links: bool = True,
    ) -> None:
        if not isinstance(url, str):
            raise UsageError(f"a request's URL is a str, not {type(url).__name__}")
        if json is not None and form is not None:
            raise UsageError("a request has one body: give json= or form=, not both")
        if not isinstance(links, bool):
            raise UsageError(f"links= takes True or False, not {links!r}")
        self._seed = Seed(url, None, bare=False) if normalise(url) == url else parse_seed(url)
        self.url = self._seed.url
        self.method = _method(method, has_body=json is not None or form is not None)
        self.data = data
        self.links = links
        body = b""
        fields = _headers(headers)
        if form is not None and self.method in ("GET", "HEAD"):
            self.url = _with_query(self.url, _form(form))
        elif form is not None:
            body = _form(form).encode()
            fields = _with_content_type(fields, "application/x-www-form-urlencoded")
        elif json is not None:
            body = _json(json)
            fields = _with_content_type(fields, "application/json")
        self._request = http.Request(self.url, self.method, body, fields)
        self._packed_data = _packed(data)
        if (size := len(self._request.packed())) > http.MAX_REQUEST_BYTES:
            most = http.MAX_REQUEST_BYTES // 2**10
            raise UsageError(f"a request's headers and body take up to {most} KiB, not {size:,} B")

    def __repr__(self) -> str:
        return f"<Request {self.method} {self.url}>"

    def as_seed(self, secret_fields: Sequence[str] = ()) -> Seed:
        """The form that agents take. The archive hides the body's `secret_fields`."""
        request = self._request._replace(secret_fields=tuple(secret_fields))
        return self._seed._replace(
            url=self.url,
            bare=self._seed.bare and request.is_plain_get and self.data is None and self.links,
            request=request.packed() or self._seed.request,  # Only a plain GET keeps its route.
            data=self._packed_data,
            links=self.links,
        )


def encrypted(seed: Seed, encrypt: Encrypt) -> Seed:
    """The seed with no credential in the clear. Only that form may reach an agent or a file."""
    if not seed.request:
        return seed
    request = http.Request.unpacked(seed.url, seed.request)
    return seed._replace(request=request.encrypted(encrypt).packed())


def _packed(data: object) -> bytes:
    if data is None:
        return b""
    try:
        # Strictness refuses what would come back as another type, such as a tuple.
        packed: bytes = msgpack.packb(data, strict_types=True)
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(
            "data= takes None, bool, int (of 64 bits), float, str, bytes, and lists and dicts of "
            f"these: {error}"
        ) from None
    if len(packed) > http.MAX_DATA_BYTES:
        most = http.MAX_DATA_BYTES // 2**10
        raise UsageError(f"data= takes up to {most} KiB as msgpack, not {len(packed):,} B")
    return packed


def _method(method: object, has_body: bool) -> str:
    if method is None:
        return "POST" if has_body else "GET"
    is_method = isinstance(method, str) and http.METHOD.fullmatch(method.upper())
    if not is_method or str(method).upper() in ("CONNECT", "TRACE"):
        raise UsageError(f"method= takes an HTTP method such as 'POST' or 'HEAD', not {method!r}")
    return str(method).upper()


def _headers(headers: object) -> tuple[tuple[str, str], ...]:
    """No message here shows a value, which may be a credential."""
    if headers is None:
        return ()
    if not isinstance(headers, Mapping):
        raise UsageError(f"headers= takes a mapping of str to str, not {type(headers).__name__}")
    for name, value in headers.items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise UsageError("headers= has a key that is no header's name")
        if not isinstance(value, str) or CONTROL.search(value):
            raise UsageError(f"headers= takes one line of text for {name}")
        if name.lower() in CONNECTION_HEADERS:
            raise UsageError(f"headers= cannot set {name}, which belongs to the connection")
    return tuple((name, as_latin1(value.strip())) for name, value in headers.items())


def _with_content_type(
    headers: tuple[tuple[str, str], ...], media_type: str
) -> tuple[tuple[str, str], ...]:
    if any(name.lower() == "content-type" for name, _ in headers):
        return headers
    return (*headers, ("Content-Type", media_type))


def _json(value: object) -> bytes:
    try:
        return dumps(value, separators=(",", ":"), allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"json= takes what JSON can hold: {error}") from None


def _form(form: object) -> str:
    fields: Any = form.items() if isinstance(form, Mapping) else form
    pairs = []
    if isinstance(fields, str | bytes) or not isinstance(fields, Iterable):
        raise UsageError(f"form= takes a mapping or pairs, not {type(form).__name__}")
    for field in fields:
        if not (isinstance(field, tuple | list) and len(field) == 2 and isinstance(field[0], str)):
            raise UsageError("form= takes a mapping or pairs, of a name and a value")
        name, given = field
        for value in given if isinstance(given, tuple | list) else [given]:
            if not isinstance(value, str | int | float):
                kind = type(value).__name__
                raise UsageError(f"form= takes text or a number for {name!r}, not {kind}")
            pairs.append((name, value))
    return urlencode(pairs, errors="replace")


def _with_query(url: str, query: str) -> str:
    joined = normalise(f"{url}{'&' if '?' in url else '?'}{query}") if query else url
    if joined is None:
        raise UsageError("form= is too long for a URL: send it with method='POST'")
    return joined
