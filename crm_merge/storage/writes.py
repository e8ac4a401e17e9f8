"""Changing, deleting and restoring whole rows: through the host's code if it has any."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models import ProtectedError, RestrictedError, signals
from django.db.models.expressions import DatabaseDefault
from django.utils import timezone

from crm_merge.errors import MergeRefused
from crm_merge.schema.relations import relations_of
from crm_merge.schema.tables import JSON_NULL, Field, Row, Table, copied
from crm_merge.storage import hooks, reads, sql

#: A row as it is, and the columns to change in it.
Edit = tuple[Row, Row]


def write_exactly(table: Table, edits: Sequence[Edit]) -> None:
    """Write just these values, running nobody's code."""
    for part in table.lineage:
        own = {field.attname for field in part.own_fields}
        touched = [(row, changes) for row, changes in edits if not own.isdisjoint(changes)]
        changed = set().union(*(changes for _, changes in touched))
        fields = [field for field in part.own_fields if field.attname in changed]
        names = [field.attname for field in fields]
        # One statement serves all rows: each is locked, so it can be given its own values again.
        values = [
            [changes[name] if name in changes else row[name] for name in names]
            + [row[name] for name in part.pk_names]
            for row, changes in touched
        ]
        if fields:
            sql.update(part, fields, part.pk_fields, values)


def save(table: Table, edits: Sequence[Edit]) -> list[Row]:
    """Write as `save()` would. Returns what really changed in each row, which hooks can add to."""
    if not hooks.has_save_hooks(table):
        now = {name: _now(table.fields[name]) for name in table.modified_times}
        edits = [(row, changes | now if changes else changes) for row, changes in edits]
        write_exactly(table, edits)
        return [changes for _, changes in edits]
    for at, (row, changes) in enumerate(edits):
        # An earlier row's code may have written to this one, and a save writes every column.
        current = reads.rows_by_pk(table, [table.pk_of(row)]).values() if at else [row]
        for stored in current:
            edited_instance(table, stored, changes).save()
    saved = reads.rows_by_pk(table, [table.pk_of(row) for row, _ in edits])
    if len(saved) < len(edits):
        raise MergeRefused("The model's own code deleted the surviving record.", code="guard")
    names = [field.attname for part in table.lineage for field in part.own_fields]
    afterwards = [(row, asked, saved[table.pk_of(row)]) for row, asked in edits]
    return [
        {name: new[name] for name in names if name in asked or new[name] != old[name]}
        for old, asked, new in afterwards
    ]


def edited_instance(table: Table, row: Row, changes: Row) -> Any:
    """The row loaded and then changed, so that code which tracks changes sees them."""
    instance = table.instance(copied(row))
    for name, value in (row | copied(changes)).items():
        if value is JSON_NULL or (value is None and _needs_json_null(table, name)):
            setattr(instance, name, models.Value(None, models.JSONField()))
        elif name in changes:
            setattr(instance, name, value)
    return instance


def _needs_json_null(table: Table, name: str) -> bool:
    return name in table.json_names and not table.fields[name].null


def _now(field: Field) -> Any:
    if isinstance(field, models.DateTimeField):
        return timezone.now()
    now = datetime.now()
    return now.time() if isinstance(field, models.TimeField) else now.date()


def delete_exactly(table: Table, rows: Sequence[Row]) -> None:
    for part in reversed(table.lineage):
        sql.delete(part, [part.pk_of(row) for row in rows])


def delete(table: Table, rows: Sequence[Row], replaced: Collection[Any] = ()) -> set[Any]:
    """Delete these rows and no other. Returns the keys of those that were only flagged.

    The children of a `replaced` key stay, so `delete()`, which would cascade, is left out there.
    """
    if not hooks.has_delete_hooks(table):
        delete_exactly(table, rows)
        return set()
    for row in rows:
        try:
            with _nothing_else_lost(table):
                instance = table.instance(copied(row))
                if table.pk_of(row) not in replaced:
                    instance.delete()
                    continue
                about = {"instance": instance, "origin": instance, "using": DEFAULT_DB_ALIAS}
                signals.pre_delete.send(table.model, **about)
                delete_exactly(table, [row])
                signals.post_delete.send(table.model, **about)
        except (ProtectedError, RestrictedError) as error:
            raise MergeRefused(
                f"Other rows keep a {table.model._meta.verbose_name} from being deleted.",
                code="guard",
            ) from error
    return reads.present(table.query(), [table.pk_of(row) for row in rows])


@contextmanager
def _nothing_else_lost(table: Table) -> Iterator[None]:
    """The last guard: refuse if deleting one row deletes any other, or unlinks a child.

    It reads the statements themselves, so it also sees what a host's hook does.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    allowed = {_bare(part.concrete._meta.db_table): 1 for part in table.lineage}
    links = {(_bare(r.table.concrete._meta.db_table), r.field.column) for r in relations_of(table)}
    lost: list[str] = []

    def watch(execute: Callable[..., Any], statement: str, *arguments: Any) -> Any:
        result = execute(statement, *arguments)
        found = _LOSSES.match(statement)
        if found and (rows := arguments[-1]["cursor"].rowcount) > 0:
            name = _bare(found["deleted"] or found["updated"])
            if found["deleted"]:
                allowed[name] = allowed.get(name, 0) - rows
                if allowed[name] < 0 and name in _host_tables():
                    lost.append(name)
            elif (name, found["column"]) in links:
                lost.append(name)
        return result

    with connection.execute_wrapper(watch):
        yield
    if lost:
        raise MergeRefused(
            f"Deleting a {table.model._meta.verbose_name} would also delete or unlink "
            f"{_host_tables()[lost[0]]}, so nothing was merged.",
            code="guard",
        )


def _bare(table_name: str) -> str:
    return table_name.replace('"', "")


# A table's name may hold spaces, and may follow its schema's.
_NAME = r'(?:"[^"]+"|[\w.])+'
_LOSSES = re.compile(
    rf"\s*(?:DELETE\s+FROM\s+(?P<deleted>{_NAME})"
    rf'|UPDATE (?P<updated>{_NAME}) SET "(?P<column>[^"]+)" = (?:%s|NULL) WHERE)',
    re.IGNORECASE,
)


@cache
def _host_tables() -> dict[str, str]:
    return {
        _bare(model._meta.db_table): str(model._meta.verbose_name_plural)
        for model in apps.get_models(include_auto_created=True)
        if not model._meta.proxy and model._meta.app_label != "crm_merge"
    }


def insert_exactly(table: Table, rows: Sequence[Row]) -> None:
    """Put rows back under their own keys. A column added since takes its default."""
    for part in table.lineage:
        groups: dict[tuple[Field, ...], list[list[Any]]] = defaultdict(list)
        for row in rows:
            values = {
                field: row[field.attname] if field.attname in row else _default(field)
                for field in part.own_fields
            }
            given = {f: v for f, v in values.items() if not isinstance(v, DatabaseDefault)}
            groups[tuple(given)].append(list(given.values()))
        for fields, group in groups.items():
            sql.insert(part, fields, group)


def _default(field: Field) -> Any:
    automatic = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
    return _now(field) if automatic else field.get_default()


def announce_restored(table: Table, pks: Sequence[Any], *, created: bool) -> None:
    """Tell receivers of rows written exactly, as `loaddata` does: with `raw=True`."""
    if hooks.has_save_hooks(table) and not table.model._meta.auto_created:
        for row in reads.rows_by_pk(table, pks).values():
            signals.post_save.send(
                table.model,
                instance=table.instance(row),
                created=created,
                update_fields=None,
                raw=True,
                using=DEFAULT_DB_ALIAS,
            )
