"""The defence against crawler traps: sites that make up new URLs without end.

    defence     the rules, in the order in which a URL meets them
    calendars   how far a calendar or a timeline is followed once its pages are empty
    filters     tells a combination of filters from a page

What can be told from one URL or one page alone is in `swarm.web.extract.traps`.
"""

from swarm.agent.frontier.traps.defence import TrapDefence

__all__ = ["TrapDefence"]
