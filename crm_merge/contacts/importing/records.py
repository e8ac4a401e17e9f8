"""Turning a table's rows into typed records, each with the identity that it is known by."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from crm_merge.contacts.custom_values import to_json
from crm_merge.contacts.importing.columns import Column, Role
from crm_merge.contacts.importing.outcome import Problems, quoted
from crm_merge.contacts.importing.table import Table


@dataclass(slots=True, kw_only=True)
class Record:
    line: int
    source: str
    key: str = ""
    set_id: str = ""
    exported_id: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    custom: dict[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {name: to_json(value) for name, value in self.fields.items()} | self.custom


def read_records(
    table: Table, columns: list[Column], source: str, problems: Problems
) -> Iterator[Record]:
    """Yield the good rows, and add the others to `problems`."""
    first_lines: defaultdict[str, dict[str, int]] = defaultdict(dict)
    repeats: Counter[str] = Counter()
    id_header = next((column.header for column in columns if column.name == "external_id"), "")
    for line, cells in table.rows():
        record = Record(line=line, source=source)
        if not _fill(record, columns, cells, problems):
            continue
        record.source = record.fields.get("source", source)
        record.key = record.fields.get("external_id") or _key_from_values(record, repeats)
        if (first := first_lines[record.source].setdefault(record.key, line)) == line:
            yield record
        else:
            cause = f"{quoted(record.key)} is also the id on line {first}. Each row needs its own."
            problems.add(line, id_header, cause)


def _fill(record: Record, columns: list[Column], cells: list[str], problems: Problems) -> bool:
    is_good = True
    for column in columns:
        if column.index >= len(cells) or not (text := cells[column.index]):
            continue
        try:
            value = column.read(text)
        except ValueError as error:
            problems.add(record.line, column.label, f"{quoted(text)} {error}{_hint(column)}")
            is_good = False
            continue
        if value is None:
            continue
        if column.role is Role.FIELD:
            record.fields[column.name] = value
        elif column.role is Role.CUSTOM:
            record.custom[column.name] = to_json(value)
        elif column.role is Role.SET_ID:
            record.set_id = value
        else:
            record.exported_id = value
    return is_good


def _hint(column: Column) -> str:
    return " Or make this custom field text, in the admin." if column.role is Role.CUSTOM else ""


def _key_from_values(record: Record, repeats: Counter[str]) -> str:
    """Identical rows with no id are separate contacts, so each repeat gets a key of its own."""
    content = json.dumps(record.as_json(), sort_keys=True).encode()
    digest = hashlib.sha256(content).hexdigest()[:32]
    repeats[digest] += 1
    return f"#{digest}-{repeats[digest]}"
