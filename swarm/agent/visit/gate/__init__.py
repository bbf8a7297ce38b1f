"""The gate, and the requests that a visit needs besides its own.

gate           the one way to the web: block list, `--exclude`, address guard and politeness
options        turns the crawl's settings into the fetcher's
side_requests  asks for a URL of another host, at the agent that owns that host
side_fetcher   makes such a request, once its host's turn has come
issuers        gets the certificate that a server has left out of its chain
login          logs in by a form, and notices when a session has lapsed
acceptance     asks the program's `accept=` whether a response is the page, or only a refusal
"""

from swarm.agent.visit.gate.gate import Gate
from swarm.agent.visit.gate.options import is_local, open_fetcher

__all__ = ["Gate", "is_local", "open_fetcher"]
