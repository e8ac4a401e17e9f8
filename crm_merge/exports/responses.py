"""Sending an export as a download."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from tempfile import TemporaryFile
from typing import IO

from django.http import FileResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from crm_merge.exports import csv_file
from crm_merge.exports.record_rows import BATCH
from crm_merge.exports.sheet import ExportTable
from crm_merge.exports.xlsx_file import write_xlsx
from crm_merge.storage.chunking import chunks

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
CSV = "text/csv"


def dated_name(*parts: object) -> str:
    name = slugify(" ".join(map(str, parts)), allow_unicode=True)[:80]
    return f"{name}-{timezone.now():%Y-%m-%d}"


def file_response(sheet: ExportTable, name: str, kind: str) -> StreamingHttpResponse:
    """Send the sheet as "xlsx", as "csv", or as "raw" CSV for a loader. `name` has no suffix."""
    if kind == "xlsx":
        with closing(sheet.rows):
            return written_file(lambda file: write_xlsx(file, sheet), f"{name}.xlsx", XLSX)
    return StreamingHttpResponse(
        _stream(sheet, raw=kind == "raw" or sheet.for_loader),
        content_type=f"{CSV}; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, f"{name}.csv")},
    )


def written_file(
    write: Callable[[IO[bytes]], object], name: str, content_type: str
) -> FileResponse:
    """Write a file to disk first, so that a refusal shows a page and not half a file."""
    with ExitStack() as on_failure:
        write(file := on_failure.enter_context(TemporaryFile()))
        on_failure.pop_all()
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=name, content_type=content_type)


def _stream(sheet: ExportTable, *, raw: bool) -> Iterator[str]:
    with closing(sheet.rows):
        if not raw:
            yield csv_file.BYTE_ORDER_MARK
        yield from map("".join, chunks(csv_file.sheet_lines(sheet, raw=raw), BATCH))
