"""Python's cycle collector, in our own processes. A program that embeds a crawl sets its own."""

import gc

# Visits under way hold tens of thousands of objects, which the default of 700 looks over in vain.
YOUNG_OBJECTS = 10_000


def calm_collector() -> None:
    """Call it once the modules are loaded: they are never looked over again."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
