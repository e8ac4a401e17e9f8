"""Changing, deleting and restoring whole rows: through the host's code if it has any."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from django.db import DEFAULT_DB_ALIAS, models
from django.db.models import ProtectedError, RestrictedError, signals
from django.db.models.expressions import DatabaseDefault
from django.utils import timezone

from crm_merge import libraries
from crm_merge.errors import MergeRefused
from crm_merge.schema.relations import relations_of
from crm_merge.schema.tables import JSON_NULL, Field, Row, Table, copied
from crm_merge.signals import merge_in_progress
from crm_merge.storage import catalog, codec, model_code, reads, single_rows, sql
from crm_merge.storage.delete_guard import nothing_else_lost

#: A row as it is, and the columns to change in it.
Edit = tuple[Row, Row]

_SAVE = {"update_fields": None, "using": DEFAULT_DB_ALIAS}


def write_exactly(table: Table, edits: Sequence[Edit]) -> None:
    """Write just these values with SQL: no `save()` and no signals."""
    fixed = catalog.current().fixed
    for part in table.lineage:
        own = {f.attname for f in part.own_fields if not fixed or catalog.place_of(f) not in fixed}
        touched = [(row, changes) for row, changes in edits if not own.isdisjoint(changes)]
        changed = own & set().union(*(changes for _, changes in touched))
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


def save(
    table: Table, edits: Sequence[Edit], *, may_overwrite: bool = True, as_if: Sequence[Row] = ()
) -> list[Row]:
    """Write as `save()` would. Returns what really changed in each row, which hooks can add to.

    The options are those of `save_each()`.
    """
    if not model_code.has_save_hooks(table):
        now = {name: _now(table.fields[name]) for name in table.modified_times}
        edits = [(row, changes | now if changes else changes) for row, changes in edits]
        write_exactly(table, edits)
        if not (catalog.current().has_triggers([table]) or _has_objects(table, edits)):
            return [changes for _, changes in edits]
    else:
        save_each(table, edits, may_overwrite=may_overwrite, as_if=as_if)
    saved = reads.rows_by_pk(table, [table.pk_of(row) for row, _ in edits])
    if len(saved) < len(edits):
        raise MergeRefused("The model's own code deleted the surviving record.", code="guard")
    names = [field.attname for part in table.lineage for field in part.own_fields]
    afterwards = [(row, asked, saved[table.pk_of(row)]) for row, asked in edits]
    return [
        {name: new[name] for name in names if name in asked or new[name] != old[name]}
        for old, asked, new in afterwards
    ]


def save_each(
    table: Table,
    edits: Sequence[Edit],
    *,
    only_changes: bool = False,
    may_overwrite: bool = True,
    as_if: Sequence[Row] = (),
) -> None:
    """Save the rows in turn, each as it is once the host's code has run for those before it.

    `only_changes` passes `update_fields`, if the model's `save()` takes it. Without
    `may_overwrite`, it refuses to replace a value that an earlier row's code has written. With
    `as_if`, each instance is loaded with these values, so that code which tracks changes compares
    with them.
    """
    options = save_options(table)
    only_changes = only_changes and model_code.takes_update_fields(table)
    # Outside a merge, our own guards must see the save too.
    is_plain = merge_in_progress() and model_code.saves_plainly(table)
    columns = tuple(field for field in table.own_fields if field not in table.pk_fields)
    with single_rows.of(table) as rows:
        for at, (row, changes) in enumerate(edits):
            # Saving every column would erase even a write that went past Django's cursor.
            if not (stored := rows.current(row, always_read=not only_changes)):
                name = table.model._meta.verbose_name
                raise MergeRefused(f"The model's own code deleted a {name}.", code="guard")
            if not may_overwrite and codec.differing(table, row, {n: stored[n] for n in changes}):
                raise MergeRefused("The model's own code changed a planned value.", code="guard")
            instance = edited_instance(table, stored | as_if[at] if as_if else stored, changes)
            fields = tuple(table.fields[name] for name in changes) if only_changes else columns
            names = [field.name for field in fields] if only_changes else None
            if is_plain:
                _save_plainly(rows, instance, fields, frozenset(names) if names else None)
            elif names:
                instance.save(update_fields=names, **options)
            else:
                instance.save(**options)


def _save_plainly(
    rows: single_rows.SingleRows,
    instance: Any,
    fields: tuple[Field, ...],
    update_fields: frozenset[str] | None,
) -> None:
    """Do what `Model.save()` does, with a statement that is built once."""
    table, created = rows.table, False
    about = {"using": DEFAULT_DB_ALIAS, "update_fields": update_fields, "raw": False}
    signals.pre_save.send(table.model, instance=instance, **about)
    if not rows.update(instance, fields):
        created = not instance._save_table(cls=table.concrete, **about)
    signals.post_save.send(table.model, instance=instance, created=created, **about)


def _has_objects(table: Table, edits: Sequence[Edit]) -> bool:
    """Whether a library's field is given an object, which it may read back as something else."""
    names = [n for n, f in table.fields.items() if not type(f).__module__.startswith("django.")]
    values = (changes.get(name) for name in names for _row, changes in edits)
    return not all(value is None or codec.is_plain(value) for value in values)


def save_options(table: Table) -> dict[str, Any]:
    options = libraries.save_options(table.model)
    return options if options and model_code.takes_any_keyword(table) else {}


def edited_instance(table: Table, row: Row, changes: Row) -> Any:
    """Load an instance and then change it, so that code which tracks changes sees them."""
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


def delete(
    table: Table,
    rows: Sequence[Row],
    replaced: Collection[Any] = (),
    staying: Collection[Table] = (),
) -> set[Any]:
    """Delete these rows and no other. Returns the keys of those that were soft-deleted.

    The children of a `replaced` key stay, so `delete()`, which would cascade, is left out there.
    """
    if not model_code.has_delete_hooks(table):
        delete_exactly(table, rows)
        triggered = catalog.current().has_triggers([table])
        return reads.present(table.query(), map(table.pk_of, rows)) if triggered else set()
    # The code of a related row may have written to these since they were read.
    stored = reads.rows_by_pk(table, pks := [table.pk_of(row) for row in rows])
    try:
        _delete_each(table, [stored[pk] for pk in pks if pk in stored], replaced, staying)
    except (ProtectedError, RestrictedError) as error:
        raise MergeRefused(
            f"Other rows keep a {table.model._meta.verbose_name} from being deleted.", code="guard"
        ) from error
    return reads.present(table.query(), pks)


def _delete_each(
    table: Table, doomed: Sequence[Row], replaced: Collection[Any], staying: Collection[Table]
) -> None:
    """Delete the rows in turn. Where `delete()` would find no children, it need not look."""
    cascading = [relation for relation in relations_of(table) if relation.cascades]
    childless = set(map(table.pk_of, doomed)) if model_code.deletes_plainly(table) else set()
    for relation in cascading if childless else ():
        counts = zip(doomed, reads.count_children(relation, doomed), strict=True)
        childless -= {table.pk_of(row) for row, count in counts if count}
    # If the host's code adds a child meanwhile, only a constraint would tell.
    is_loose = not all(relation.constrained for relation in cascading)
    with nothing_else_lost(table, staying) as check, single_rows.of(table) as rows:
        for row in filter(None, map(rows.current, doomed)):
            pk, instance = table.pk_of(row), table.instance(copied(row))
            if pk in replaced or (pk in childless and not (is_loose and rows.are_stale)):
                about = {"instance": instance, "origin": instance, "using": DEFAULT_DB_ALIAS}
                signals.pre_delete.send(table.model, **about)
                rows.delete(row)
                signals.post_delete.send(table.model, **about)
                setattr(instance, table.model._meta.pk.attname, None)
            else:
                instance.delete()
            check()


def insert_exactly(table: Table, rows: Sequence[Row]) -> None:
    """Put rows back under their own keys. A column added since takes its default."""
    computed = catalog.current().computed
    for part in table.lineage:
        own = [field for field in part.own_fields if catalog.place_of(field) not in computed]
        groups: dict[tuple[Field, ...], list[list[Any]]] = defaultdict(list)
        for row in rows:
            values = {
                field: row[field.attname] if field.attname in row else default_for(field)
                for field in own
            }
            given = {f: v for f, v in values.items() if not isinstance(v, DatabaseDefault)}
            groups[tuple(given)].append(list(given.values()))
        for fields, group in groups.items():
            sql.insert(part, fields, group)


def default_for(field: Field) -> Any:
    """Return what a new row gets in this column."""
    automatic = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
    return _now(field) if automatic else field.get_default()


def send_pre_save(table: Table, edits: Sequence[Edit]) -> None:
    """Send `pre_save` to audit logs, so that they can compare these edits with the stored rows."""
    for row, changes in edits if model_code.is_recorded_before_save(table) else ():
        if changes:
            instance = edited_instance(table, row, changes)
            model_code.send_raw(
                signals.pre_save, table.model, to_all=False, instance=instance, **_SAVE
            )


def send_post_save(table: Table, pks: Sequence[Any], *, created: bool) -> None:
    """Send `post_save` for rows that were written with SQL."""
    if pks and model_code.has_save_hooks(table) and not table.model._meta.auto_created:
        stored = reads.rows_by_pk(table, pks).values()
        with single_rows.of(table) as rows:
            for row in filter(None, map(rows.current, stored)):
                about = {"instance": table.instance(row), "created": created, **_SAVE}
                model_code.send_raw(signals.post_save, table.model, to_all=True, **about)
