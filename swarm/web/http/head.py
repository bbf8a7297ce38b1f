"""Reads a response's status line and headers, as tolerantly as a browser."""

import re

_STATUS_LINE = re.compile(r"\s*HTTP/(\d(?:\.\d)?)[ \t]+(\d{3})(?!\d)", re.IGNORECASE | re.ASCII)


class Head:
    """A response's status line and headers, parsed, with their exact bytes in `raw`.

    Any bytes make a head; one with no status line has status 0. In `fields`, names are lower case,
    and text has one character for each byte.
    """

    __slots__ = ("chunked", "fields", "raw", "status", "version")

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        first, *lines = raw.decode("latin-1").lstrip().split("\n")
        match = _STATUS_LINE.match(first)
        self.version: str = match[1] if match else ""
        self.status = int(match[2]) if match else 0
        fields: dict[str, list[str]] = {}
        values: list[str] = []
        for line in lines:
            if line[:1] in " \t":  # An indented line continues the header above it.
                if values and (folded := line.strip(" \t\r")):
                    values[-1] += " " + folded
                continue
            name, colon, value = line.partition(":")
            if colon:
                values = fields.setdefault(name.rstrip(" \t").lower(), [])
                values.append(value.strip(" \t\r"))
            else:
                values = []
        self.fields = fields
        self.chunked = "transfer-encoding" in fields and "chunked" in self.tokens(
            "transfer-encoding"
        )

    def tokens(self, name: str) -> list[str]:
        """The lower-case items of a header that is a list."""
        values = self.fields.get(name)
        if values is None:
            return []
        items = ",".join(values).lower()
        if items.isalnum():
            return [items]
        return [word for item in items.split(",") if (word := item.strip(" \t"))]
