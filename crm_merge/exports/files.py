"""Saving an export to a file, in the format that the file's suffix names."""

import gzip
import os
from pathlib import Path

from crm_merge.exports.csv_file import sheet_lines
from crm_merge.exports.sheet import ExportTable
from crm_merge.exports.xlsx_file import write_xlsx


def save(path: Path, sheet: ExportTable, *, raw: bool = False) -> int:
    """Write the file and return its row count. On failure, an existing file is left unchanged."""
    suffix = path.suffix.lower()
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        return _write(path, suffix, sheet, raw)
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        # Keep the permissions of the file that is replaced, because it holds contact data.
        temporary.touch(target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
        written = _write(temporary, suffix, sheet, raw)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    return written


def _write(path: Path, suffix: str, sheet: ExportTable, raw: bool) -> int:
    if suffix == ".xlsx":
        with path.open("wb") as workbook:
            return write_xlsx(workbook, sheet)
    opener = gzip.open if suffix == ".gz" else open
    written = -1
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        for line in sheet_lines(sheet, raw=raw):
            file.write(line)
            written += 1
    return written
