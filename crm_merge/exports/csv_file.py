"""Rows of values as CSV."""

import csv
import gzip
import os
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from crm_merge.exports.cells import as_text
from crm_merge.exports.formulas import guard


class _Echo:
    def write(self, line: str) -> str:
        return line


def lines(rows: Iterable[Sequence[Any]], *, raw: bool = False) -> Iterator[str]:
    """A line for each row, to write or to stream. Unless `raw`, no cell can run as a formula."""
    writer = csv.writer(_Echo())
    cell = as_text if raw else _guarded
    for row in rows:
        yield writer.writerow(map(cell, row))


def _guarded(value: Any) -> str:
    return as_text(value) if isinstance(value, int | float | Decimal) else guard(as_text(value))


def write_csv(path: Path, rows: Iterable[Sequence[Any]], *, raw: bool = False) -> int:
    """Write a header and rows, and count the rows. A failure leaves any earlier file as it was."""
    compress = path.suffix.lower() == ".gz"
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        return _write(path, lines(rows, raw=raw), compress)
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        # Contact data is no more readable than the file that it replaces.
        draft.touch(target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
        written = _write(draft, lines(rows, raw=raw), compress)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return written


def _write(path: Path, text: Iterator[str], compress: bool) -> int:
    opener = gzip.open if compress else open
    written = -1
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        for line in text:
            file.write(line)
            written += 1
    return written
