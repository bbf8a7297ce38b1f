from tests.support.fetching import authority, fetcher, no_proxy_variables, serve

__all__ = ["authority", "fetcher", "no_proxy_variables", "serve"]
