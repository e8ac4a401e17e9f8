"""Describing how a file is read, so that pages can show that without opening it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from django.utils.text import Truncator

from crm_merge import hooks
from crm_merge.imports.columns import ColumnUse, is_secret
from crm_merge.imports.mapping import SKIP, ColumnMap, column_map_class
from crm_merge.imports.opening import OpenedFile, recognise_model, table_for
from crm_merge.imports.readers.files import InputFile
from crm_merge.imports.readers.table import FileTable, find_table
from crm_merge.imports.records import reader_for
from crm_merge.imports.results import ImportRefused, Options, Problems
from crm_merge.imports.target import Target
from crm_merge.registry import ModelNotChosen
from crm_merge.schema.roles.nested_secrets import MASK
from crm_merge.schema.schema import Schema

_VALUES = 3
_LONGEST_VALUE = 60


def guess_model(name: str, data: InputFile, among: Sequence[Schema], first: Schema) -> Schema:
    """Return the model that a file is likeliest to be for. `first` wins a tie.

    The default model's app tells its own models apart. Any other model is chosen for knowing
    more of the file's headers.
    """
    apps = {model._meta.app_label for model in hooks.get("default_model")}
    rivals = [schema for schema in among if schema.model._meta.app_label not in apps]
    with suppress(ModelNotChosen):
        if (recognised := recognise_model(name, data)) in among:
            if recognised.model not in hooks.get("default_model"):
                return recognised
            rivals.insert(0, recognised)
    rivals.sort(key=lambda schema: schema is not first)
    if len(rivals) < 2:
        return rivals[0] if rivals else first
    targets = [Target(schema) for schema in rivals]
    tests = {one.schema: column_map_class(one).header_test(one) for one in targets}
    try:
        table = find_table(data, lambda header: any(test(header) for test in tests.values()))
    except ImportRefused:
        return rivals[0]
    return max(rivals, key=lambda schema: sum(map(tests[schema], table.headers)))


def sample_of(opened: OpenedFile, sheets: list[str]) -> dict[str, Any]:
    """Return the file's source, its encoding, and each column with its target and a few values."""
    source = opened.source.source
    sample = _describe(opened.table, opened.layout, sheets)
    for column in sample["columns"]:
        column["is_remembered"] = opened.remembered.get(column["label"]) == column["target"]
    about = {"name": source.name, "is_new": source.pk is None, "reason": opened.source.reason}
    return sample | {"source": about}


def sample_of_refused(schema: Schema, data: InputFile) -> dict[str, Any]:
    """Describe what can be read of a file that does not open, so that its choices can be mended."""
    target, sheets = Target(schema), data.sheet_names()
    try:
        table = table_for(target, data, or_fullest_row=True)
        layout = column_map_class(target)(target, table.headers, Options(), table.head)
    except ImportRefused:
        return {"sheets": sheets}
    sample = _describe(table, layout, sheets)
    for column in sample["columns"]:
        column["target"] = data.options.mapping.get(column["label"], column["target"])
    return sample


def fills_a_field(layout: ColumnMap) -> bool:
    return any(column.role in (ColumnUse.FIELD, ColumnUse.FULL_NAME) for column in layout.columns)


def _describe(table: FileTable, layout: ColumnMap, sheets: list[str]) -> dict[str, Any]:
    # What is private stays so, wherever its column is sent.
    usual = type(layout)(layout.target, table.headers, Options(), table.head)
    columns, rows = [], [cells for _line, cells in table.head]
    for column, by_itself in zip(layout.columns, usual.columns, strict=True):
        distinct = dict.fromkeys(filter(None, (row[column.index] for row in rows)))
        values = [_short(text) for text in islice(distinct, _VALUES)]
        is_hidden = column.is_hidden or by_itself.is_hidden or by_itself.target == SKIP
        columns.append(
            {
                "label": column.label,
                "target": column.target,
                "values": [MASK] if values and (is_hidden or is_secret(column.header)) else values,
                "existing_field": column.custom.label if column.custom and column.custom.pk else "",
            }
        )
    reader = reader_for(layout, Problems())
    # Only a name with an accent, or in another script, shows whether the encoding is right.
    names = sorted(dict.fromkeys(filter(None, map(reader.who, rows))), key=str.isascii)
    return {
        "sheets": sheets,
        "sheet": table.sheet.tab,
        "line": table.header_line,
        "encoding": table.sheet.encoding,
        "product": layout.product,
        "names": names[:_VALUES],
        "columns": columns,
    }


def _short(text: str) -> str:
    return Truncator(text[: 2 * _LONGEST_VALUE]).chars(_LONGEST_VALUE)
