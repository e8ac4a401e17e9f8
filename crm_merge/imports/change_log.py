"""Writing values to records, and storing what changed so that it can be undone."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import DataError, IntegrityError, transaction
from django.db.models import Model

from crm_merge.errors import Refused
from crm_merge.imports.row_values import Values
from crm_merge.imports.target import Target
from crm_merge.matching.on_save import note_bulk_write
from crm_merge.models import ImportChange
from crm_merge.schema.columns import to_json
from crm_merge.schema.constraints import check_constraints, unique_constraints
from crm_merge.schema.tables import Row, Table, table_of
from crm_merge.sets import search_text
from crm_merge.storage import codec, encryption, model_code, sql, writes


class NotSaved(Exception):
    """The database or the model's own code refused a record."""

    def __init__(self, cause: str, name: str = "") -> None:
        super().__init__(cause)
        self.cause, self.name = cause, name


@contextmanager
def saving() -> Iterator[None]:
    """Write one record in a savepoint. Raises NotSaved, without the database's own words."""
    try:
        with transaction.atomic():
            yield
    except ValidationError as error:
        raise from_validation(error) from None
    except (IntegrityError, DataError):
        raise NotSaved("The database refuses it. Is a unique value already in use?") from None
    except Refused as error:
        raise NotSaved(str(error)) from None


def from_validation(error: ValidationError) -> NotSaved:
    name, errors = next(iter(error.update_error_dict({}).items()))
    return NotSaved(" ".join(ValidationError(errors).messages), name * (name != NON_FIELD_ERRORS))


def has_constraints(table: Table) -> bool:
    """Whether the database checks anything in a row but its key."""
    return any(
        check_constraints(part) or len(unique_constraints(part)) > 1 for part in table.lineage
    )


def can_refuse(table: Table) -> bool:
    return model_code.has_save_hooks(table) or has_constraints(table)


def write(target: Target, edits: Sequence[tuple[Row, Values]]) -> list[Values]:
    """Give locked records these values as `save()` would. Returns each one's values afterwards."""
    if not edits:
        return []
    table, modified = target.table, target.profile.modified
    asked = [(row, target.changes(row, values)) for row, values in edits]
    saved = [row | new for (row, _), new in zip(asked, writes.save(table, asked), strict=True)]
    if modified:
        column = target.stored[modified].source
        times = [{column: changes[column]} if column in changes else {} for _row, changes in asked]
        writes.write_exactly(table, list(zip(saved, times, strict=True)))
        saved = [row | time for row, time in zip(saved, times, strict=True)]
    copied = search_text.copied_columns(target.schema)
    edited = (table.pk_of(row) for row, changes in asked if not copied.isdisjoint(changes))
    search_text.note_edits(target.schema, table.keys(edited))
    if not model_code.has_save_hooks(table):
        note_bulk_write(target.schema.model)
    return list(map(target.values, saved))


def dumps(target: Target, values: Mapping[str, Any]) -> str:
    """Return a record's values as text, with secret and encrypted ones encrypted."""
    stored = {}
    for name, value in values.items():
        field = target.writable[name].field
        if name in target.encrypted or name in target.secrets:
            stored[name] = encryption.encrypt(field, value)
        else:
            stored[name] = codec.encode(field, value) if field else to_json(value)
    return codec.dumps(stored) if stored else ""


def loads(target: Target, text: str) -> Values:
    """Reverse `dumps()`, without the fields that have gone or can no longer be read."""
    values = {}
    for name, stored in json.loads(text or "{}").items():
        if column := target.writable.get(name):
            with suppress(Exception):  # A host's field may raise anything.
                if encryption.is_encrypted(stored):
                    values[name] = encryption.decrypt(column.field, stored)
                elif column.field:
                    values[name] = codec.decode(column.field, stored)
                else:
                    values[name] = column.from_json(stored)
    return values


def store(changes: Sequence[ImportChange]) -> None:
    fields = [field for field in table_of(ImportChange).own_fields if not field.primary_key]
    rows = [[getattr(change, field.attname) for field in fields] for change in changes]
    sql.insert(table_of(ImportChange), fields, rows)


def save_columns(model: type[Model], names: Sequence[str], instances: Iterable[Any]) -> None:
    sql.update_rows(model, names, [[getattr(one, n) for n in (*names, "pk")] for one in instances])
