"""The named steps of an agent's write path, at which a simulation can kill it.

The WARC writer and the agent announce each step by calling `Disk.reach` with its name.
"""

# Each point, with the state that a crash there leaves and what recovery does about it.
CRASH_POINTS = {
    "rotate": "A new file has no record yet: it is removed, and the one before it goes on.",
    "append": "Records are written but not synced: they are cut off and fetched again.",
    "fsync": "Records are synced but not committed: they are cut off and fetched again.",
    "journal": "A commit is written but not synced: it stays if whole, and is cut off if not.",
    "commit": "The state names the records: they stay, and unsent links go out.",
    "run": "Sorted rows are written but not listed: they are cut off and written again.",
    "checkpoint": "Sorted rows are listed and the files that they replace remain: those go.",
    "acknowledge": "The links are on disk: a batch that comes again changes nothing.",
    "index": "An index is written but not in place: it is removed and written again.",
    "seal": "An index is in place and its file still open: sealing is done again.",
    "tidy": "A file is sealed and its unsorted index lines remain: they are removed.",
    "hand-over": "The old owner still holds the range: it is sent again and merged.",
}
