"""The one error of a simulation."""


class BrokenInvariant(AssertionError):
    """The swarm has done what it promises not to."""
