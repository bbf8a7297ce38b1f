"""Whether a fetch is worth trying again, what seems to be at fault, and how long to wait."""

import re
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto

from swarm.web.http.response import Failure, Response


class Trouble(Enum):
    PAGE = auto()  # The server is up, and failed at this one URL.
    SERVER = auto()  # It took the request and gave no answer, or its gateway got none.
    BUSY = auto()  # It asks us to slow down.
    UNREACHABLE = auto()  # No request was sent, so the URL cannot be to blame.


_BY_STATUS = {
    **dict.fromkeys([408, 500], Trouble.PAGE),
    **dict.fromkeys([429, 503], Trouble.BUSY),
    # From 520 up, they are how the large CDNs say that the origin is down.
    **dict.fromkeys([502, 504, 520, 521, 522, 523, 524], Trouble.SERVER),
}


def trouble_in(result: Response | Failure) -> Trouble | None:
    """None if another try would end the same way."""
    if isinstance(result, Response):
        cut = Trouble.PAGE if result.truncated == "disconnect" else None
        return _BY_STATUS.get(result.status, cut)
    if not result.transient:
        return None
    return Trouble.UNREACHABLE if result.reason in ("connect", "dns") else Trouble.SERVER


def retry_after(response: Response, wall_time: float) -> float:
    """The seconds that `Retry-After` asks for. Nonsense is 0."""
    value = (response.header("retry-after") or "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", value):
        return min(float(value), 1e9)
    then = _date(value)
    # Against the server's own clock, which may differ from ours.
    return 0.0 if then is None else then - (_date(response.header("date") or "") or wall_time)


def _date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return mktime_tz((*parts[:9], parts[9] or 0)) if parts else None
    except (ValueError, OverflowError):
        return None
