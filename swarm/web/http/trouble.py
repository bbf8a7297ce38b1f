from swarm.web.http.failures import Trouble, retry_after, trouble_in

__all__ = ["Trouble", "retry_after", "trouble_in"]
