"""Compaction: a checkpoint turns the frozen memtables into a run, and a merge joins several runs.

Merging is *tiered*: when a level has `FANOUT` runs, they become one run of the next level. So a row
is written once for each level, and the levels grow in number as the logarithm of the state's size.

Tombstones would make a queue slow, since each scan for its head would pass all that it ever held.
So a checkpoint looks for long *dead ranges*, in which every row is deleted, and takes their blocks
out of the runs' indexes. Only the blocks at the two ends of such a range still need tombstones.

Each job is a generator that reads and computes, and writes nothing. It yields the weight of the
rows that it has handled, so that its caller can pace it, and returns the `Update` to be written.
"""

from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar

from swarm.agent.state.lsm.catalog import SLOTS, Manifest, Merge
from swarm.agent.state.lsm.journal import JournalEnd
from swarm.agent.state.lsm.merging import END, ROW_OVERHEAD_BYTES, KeyRanges, merged
from swarm.agent.state.lsm.runs import Run, RunBuilder, RunInfo, index_prefix
from swarm.agent.state.lsm.table import Table

# More would write less, and give each look-up more runs to ask.
FANOUT = 5
# A dead range is cleared if it has this many rows. One tombstone in so many is tried as a start.
MIN_DEAD_ROWS = 64
_ROWS_A_STEP = 512

Result = TypeVar("Result")
Job = Generator[int, None, Result]


class Update(NamedTuple):
    """The outcome of a checkpoint, or of one step of a merge."""

    manifest: Manifest
    output: RunBuilder  # Blocks to append to one run.
    deleted: dict[int, list[bytes]]  # The index entries to delete, by slot.


def has_free_slots(manifest: Manifest) -> bool:
    """Whether a checkpoint would leave enough slots for the merges that free some."""
    return len(manifest.all_runs) < SLOTS * 3 // 4


def checkpoint(
    manifest: Manifest,
    tables: Sequence[Table],
    runs: Sequence[Run],
    gaps: Mapping[str, KeyRanges],
    next_journal: int,
) -> Job[Update]:
    """`runs` includes the unfinished ones. `gaps` are those that the tables had when they froze."""
    output = RunBuilder(_new_run(manifest, level=0))
    deleted: dict[int, list[bytes]] = defaultdict(list)
    for table in sorted(tables, key=lambda table: table.prefix):
        rows = table.frozen.rows
        live: list[bytes] = []
        tombstones: list[bytes] = []  # Only those that may hide a row are worth keeping.
        for keys in _in_steps(table.frozen.keys):
            live += [key for key in keys if rows[key] is not None]
            tombstones += [key for key in keys if rows[key] is None and table.may_be_in_runs(key)]
            yield len(keys) * ROW_OVERHEAD_BYTES // 2
        starts = tombstones[::MIN_DEAD_ROWS] + [start for start, _ in gaps[table.name]]
        dead = yield from _dead_ranges(table, sorted(starts))
        needed = {key for key in tombstones if key not in dead}
        for run in runs:
            for start, end in dead if table.name in run.info.tables else ():
                yield from _clear(run, table.prefix, start, end, deleted[run.info.slot], needed)
        for keys in _in_steps(sorted([*live, *sorted(needed)])):
            yield output.add(table.name, keys, list(map(rows.get, keys)))
    output.finish()
    manifest = manifest._replace(
        first_journal=next_journal,
        journal_end=max(manifest.journal_end, JournalEnd(next_journal, 0)),
        runs=(*manifest.runs, output.info) if output.blocks else manifest.runs,
        next_number=manifest.next_number + 1,
    )
    return Update(manifest, output, deleted)


def due_merge(manifest: Manifest) -> Merge | None:
    """The merge to work on, begun or not. The lowest level goes first, since it fills soonest."""
    begun = {merge.output.level: merge for merge in manifest.merges}
    by_level = [
        (level, list(runs)) for level, runs in groupby(manifest.runs, lambda run: run.level)
    ]
    for level, runs in reversed(by_level):
        if level in begun:
            return begun[level]
        if len(runs) >= FANOUT:
            return Merge(tuple(run.number for run in runs[:FANOUT]), _new_run(manifest, level))
    return None


def merge_step(
    manifest: Manifest, merge: Merge, runs: Mapping[int, Run], most_weight: int
) -> Job[Update]:
    """Takes a merge further by rows of about this weight, or to its end."""
    inputs = [runs[number] for number in merge.inputs]
    # A tombstone has nothing left to hide once it reaches the oldest run.
    keeps_tombstones = merge.inputs[0] != manifest.runs[0].number
    output = RunBuilder(merge.output)
    others = tuple(each for each in manifest.merges if each != merge)
    manifest = manifest._replace(next_number=max(manifest.next_number, merge.output.number + 1))
    weight = 0
    for name in sorted({name for run in inputs for name in run.info.tables}, key=index_prefix):
        prefix = index_prefix(name)
        if prefix < index_prefix(merge.table):
            continue
        layers = [partial(run.block_at, prefix) for run in inputs]
        for rows in merged(layers, merge.key if name == merge.table else b""):
            keys = sorted(rows)
            if weight >= most_weight:
                output.finish()
                rest = Merge(merge.inputs, output.info, name, keys[0])
                return Update(manifest._replace(merges=(*others, rest)), output, {})
            if not keeps_tombstones:
                keys = [key for key in keys if rows[key] is not None]
            handled = output.add(name, keys, list(map(rows.get, keys)))
            handled += (len(rows) - len(keys)) * ROW_OVERHEAD_BYTES
            weight += handled
            yield handled
    output.finish()
    runs_after = _with_output(manifest.runs, [run.info for run in inputs], output.info)
    return Update(manifest._replace(runs=runs_after, merges=others), output, {})


def _with_output(
    runs: tuple[RunInfo, ...], inputs: list[RunInfo], output: RunInfo
) -> tuple[RunInfo, ...]:
    """The runs after a merge. An output that has hardly grown stays at the level of its inputs."""
    if output.size > 2 * max(run.size for run in inputs):
        output = output._replace(level=output.level + 1)
    first = runs.index(inputs[0])
    later = runs[first + len(inputs) :]
    return (*runs[:first], output, *later) if output.size else (*runs[:first], *later)


def _new_run(manifest: Manifest, level: int) -> RunInfo:
    slot = min(set(range(SLOTS)) - {run.slot for run in manifest.all_runs})
    return RunInfo(manifest.next_number, slot, level)


def _dead_ranges(table: Table, starts: list[bytes]) -> Job[KeyRanges]:
    """The long dead ranges that begin at any of these keys, as of the frozen memtable."""
    dead = KeyRanges()
    for start in starts:
        if start in dead:
            continue
        count = 0
        end = END
        for rows in merged(table.older_layers(), start):
            end = min((key for key, value in rows.items() if value is not None), default=END)
            count += sum(1 for key in rows if key < end)
            yield len(rows) * ROW_OVERHEAD_BYTES
            if end != END:
                break
        if count >= MIN_DEAD_ROWS:
            dead.add(start, end)
    return dead


def _clear(
    run: Run, prefix: bytes, start: bytes, end: bytes, deleted: list[bytes], needed: set[bytes]
) -> Job[None]:
    """Clears a dead range from one run.

    The blocks that lie wholly within it are listed in `deleted`. A block that reaches beyond it
    must stay, so its rows in the range are listed in `needed`, as keys that need a tombstone.
    """
    within = list(run.last_keys(prefix, start, end))
    for edge in (start, end):
        block = run.block_at(prefix, edge)
        if block and (block.keys[0] < start or block.keys[-1] >= end):
            rows = zip(block.keys, block.values, strict=True)
            needed.update(key for key, value in rows if start <= key < end and value is not None)
            if within and within[0] == block.keys[-1]:
                del within[0]
    deleted += [prefix + key for key in within]
    yield (len(within) + MIN_DEAD_ROWS) * ROW_OVERHEAD_BYTES


def _in_steps(keys: list[bytes]) -> Generator[list[bytes], None, None]:
    return (keys[first : first + _ROWS_A_STEP] for first in range(0, len(keys), _ROWS_A_STEP))
