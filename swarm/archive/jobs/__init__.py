"""Runs a function over every record of an archive, in processes that are free to crash.

Start at `runner`. It has `pieces` split the files into `tasks`, which one of the `pools` hands to
a `sandbox`, the parent of each `worker` process. The `journal` lets a killed job resume.
`pickling` carries a script's own functions to the workers, and `progress` shows how far a job is.
Of the archive, it imports only `document`, `warc`, `storage` and `extras`.
"""
