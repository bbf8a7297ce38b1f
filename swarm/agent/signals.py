from swarm.signals import Signal

__all__ = ["Signal"]
