"""Sorted tables in a log-structured merge (LSM) tree (O'Neil et al., 1996).

Keys are hashes, so a B-tree would write a whole page for nearly every row. Here nothing is changed
in place. A commit is appended to the journal, and its rows stay in memory. When those have grown
large, a *checkpoint* writes them out as a sorted *run*, and the journal starts afresh. Runs of a
like size are merged, so a row is written a few times in all and a look-up has few runs to ask.

tree         the whole: recovery, commits and the moves between the parts below
table        one table, and how a read goes through its layers
journal      the commits since the last checkpoint
memtable     their rows, in memory
runs         the files of sorted rows, in compressed blocks
catalog      LMDB, which lists the runs and indexes their blocks
compaction   checkpoints and merges
integrity    checks LMDB's file before it is mapped
merging      reads several sorted layers as one

These modules know nothing of what the tables hold.
"""
