"""Opening a file for an import: finding its model, its table, its source and its mapping."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.db.models import Max

from crm_merge import access
from crm_merge.imports import known_rows, sources, update_marks
from crm_merge.imports.mapping import ColumnMap, column_map_class
from crm_merge.imports.readers.files import InputFile
from crm_merge.imports.readers.streams import Source as Content
from crm_merge.imports.readers.table import FileTable, find_table, plain
from crm_merge.imports.results import ImportRefused, Options
from crm_merge.imports.source_ids import is_global
from crm_merge.imports.sources import ChosenSource
from crm_merge.imports.target import Target
from crm_merge.models import ImportedFile, SourceMapping
from crm_merge.registry import choose_schema, schemas
from crm_merge.schema.schema import Schema


@dataclass(frozen=True, slots=True, kw_only=True)
class OpenedFile:
    table: FileTable
    layout: ColumnMap
    options: Options
    source: ChosenSource
    #: The source's mapping before this import.
    remembered: dict[str, str]
    #: The order of day and month in the columns of the source's earlier files, by label.
    earlier_date_orders: dict[str, str]
    #: Unsaved.
    file: ImportedFile
    user: access.User
    #: The state of the imports before it was opened, and a way to open it again.
    latest_import: object
    reopen: Callable[[], "OpenedFile"]


def latest_import() -> object:
    """Return a value that changes with each import and each undo of one."""
    return ImportedFile.objects.aggregate(Max("pk"), Max("undone_at"))


def may_import(user: access.User, schema: Schema) -> bool:
    """Whether the user may import any file into the model."""
    target = Target(schema, schema.fixed_layout)
    may_write = target.allows(user, "add") or target.allows(user, "change")
    return access.allowed(user, "import") and may_write


def open_file(
    name: str, content: Content, options: Options, schema: Schema | None, user: access.User
) -> OpenedFile:
    """Read a file's first rows. Without a schema, the file says which model it is for."""
    access.require(user, "import")
    data, latest = InputFile(content, options), latest_import()
    target = Target(schema or recognise_model(name, data))
    if not may_import(user, target.schema):
        target.require(user, "add")
    if (tree := target.table.tree) and not tree.parent:
        raise ImportRefused(
            f"{target.schema.label} cannot be imported: only its tree library can add nodes."
        )
    table, mapper = table_for(target, data), column_map_class(target)
    file = ImportedFile(
        content_type=target.schema.content_type,
        name=name[-sources.MAX_NAME :],
        digest=data.digest(),
        formats={"separator": table.separator},
        user_id=user and user.pk,
    )
    usual = mapper(target, table.headers, options, table.head)
    owners = sources.owners_for(target, user)
    source = sources.choose(table, usual, file, options, user, owners)
    stored = sources.mappings(target, owners).get(source.source.pk)
    file.mapping_owner, remembered = (stored.owner, stored.targets) if stored else (owners[0], {})
    formats = _earlier_formats(target, source)
    mark = update_marks.mark_of(table.headers, (cells for _line, cells in table.head))
    if any(mark in one.get("update_marks", ()) for _owner, one in formats):
        raise ImportRefused(
            "This file is from `dedupe export changes`. Its blank cells mean that a field is "
            "unchanged, but an import would clear them. Load it into the source, and import a "
            "new export from there."
        )
    return OpenedFile(
        table=table,
        layout=mapper(target, table.headers, options, table.head, remembered)
        if remembered
        else usual,
        options=options,
        source=source,
        remembered=remembered,
        earlier_date_orders={
            k: v
            for owner, one in formats
            if owner in owners
            for k, v in one.get("date_orders", {}).items()
        },
        file=file,
        user=user,
        latest_import=latest,
        reopen=partial(open_file, name, content, options, target.schema, user),
    )


def _earlier_formats(target: Target, source: ChosenSource) -> list[tuple[str, dict[str, Any]]]:
    files = ImportedFile.objects.filter(
        source_id=source.source.pk or 0, content_type=target.schema.content_type, undone_at=None
    )
    return list(files.order_by("pk").values_list("mapping_owner", "formats"))


def table_for(target: Target, data: InputFile, *, or_fullest_row: bool = False) -> FileTable:
    """Find the table by the model's headers, and by those that any source's mapping names."""
    is_known = column_map_class(target).header_test(target)
    stored = SourceMapping.objects.filter(content_type=target.schema.content_type)
    mapped = {plain(header) for one in stored for header in one.targets} - {""}

    def names_field(header: str) -> bool:
        return is_known(header) or (bool(mapped) and plain(header) in mapped)

    # The models of one app can share a test, and recognising a file asks for each of them.
    if (key := (is_known, frozenset(mapped), or_fullest_row)) not in data.tables:
        data.tables[key] = find_table(data, names_field, or_fullest_row=or_fullest_row)
    return data.tables[key]


def recognise_model(name: str, data: InputFile) -> Schema:
    """Return the model whose profile recognises the file, or else the default model."""
    default = choose_schema(None)
    for schema in schemas():
        if schema is not default and (recognises := schema.imports.recognises):
            with suppress(ImportRefused):
                table = table_for(Target(schema), data)
                if recognises(table, name) and not _was_imported_as(default, schema, data, table):
                    return schema
    return default


def _was_imported_as(default: Schema, other: Schema, data: InputFile, table: FileTable) -> bool:
    """Whether the file's rows are the default model's already, as leads can be contacts."""
    files = ImportedFile.objects.filter(undone_at=None)
    if files.filter(content_type=other.content_type).exists():
        return False
    if files.filter(content_type=default.content_type, digest=data.digest()).exists():
        return True
    target = Target(other)
    layout = column_map_class(target)(
        target, table.headers, replace(data.options, mapping={}, set_column=""), table.head
    )
    ids = [cells[c.index] for c in layout.columns if c.is_id for _line, cells in table.head]
    found = known_rows.with_keys(default, filter(None, ids))
    return any(row.record_type or is_global(row.key) for same in found.values() for row in same)
