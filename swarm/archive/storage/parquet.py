"""Writes rows to a Parquet file, in flat memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from swarm.archive.extras import needs
from swarm.archive.storage.outputs import new_file

# One row group is held in memory. Smaller groups would compress worse and be slower to query.
GROUP_ROWS = 50_000
GROUP_CHARS = 16 * 2**20


@contextmanager
def open_table(
    path: Path, columns: Mapping[str, str]
) -> Iterator[Callable[[Sequence[object]], None]]:
    """Gives a function that adds a row. A column's type is Arrow's name for it, or "time"."""
    with needs("parquet"):
        import pyarrow
        import pyarrow.parquet

    time = pyarrow.timestamp("s", "UTC")
    schema = pyarrow.schema(
        (name, time if kind == "time" else pyarrow.type_for_alias(kind))
        for name, kind in columns.items()
    )
    text_columns = [n for n, kind in enumerate(columns.values()) if kind == "string"]
    rows: list[Sequence[object]] = []
    chars = 0

    def flush() -> None:
        nonlocal chars
        if rows:
            by_column = [list(column) for column in zip(*rows, strict=True)]
            writer.write_table(pyarrow.table(by_column, schema=schema))
        rows.clear()
        chars = 0

    def add(row: Sequence[object]) -> None:
        nonlocal chars
        rows.append(row)
        for n in text_columns:
            chars += len(row[n] or "")  # type: ignore[arg-type]
        if len(rows) >= GROUP_ROWS or chars >= GROUP_CHARS:
            flush()

    with (
        new_file(path) as file,
        pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer,
    ):
        yield add
        flush()
