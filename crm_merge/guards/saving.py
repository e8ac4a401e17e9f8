"""Making it safe to save an instance that was loaded before a merge or an undo.

A merged-away record is not inserted again, and a survivor's merged values are not overwritten with
the old ones. No signal can do this: `pre_save` comes before the UPDATE has waited for the merge's
lock, and `post_save` after the INSERT has committed. So this module wraps Django's private
`Model._do_update`, which also means that an ordinary save needs no extra query.
"""

import time
from collections.abc import Callable
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import wraps
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import Model, Q
from django.db.models.signals import post_save

from crm_merge.errors import RecordMergedAway
from crm_merge.models import Merge, MergedRecord
from crm_merge.registry import schemas
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import JSON_NULL, Row
from crm_merge.signals import merge_in_progress
from crm_merge.storage import journal, model_code, reads, snapshots
from crm_merge.undo.planner import revert_keys

#: Attributes of `instance._state`: when it was last read or saved whole, and each column since.
_READ_AT, _READ_SINCE = "crm_merge_read_at", "crm_merge_read_since"
_NOT_MERGED_SINCE = (
    f"NOT EXISTS (SELECT 1 FROM {Merge._meta.db_table} later WHERE later.content_type_id = %s "
    "AND later.living_key = %s AND (later.merged_at > %s OR later.undone_at > %s))"
)
_NOT_SOFT_DELETED = (
    f"NOT EXISTS (SELECT 1 FROM {MergedRecord._meta.db_table} gone "
    f"JOIN {Merge._meta.db_table} done ON done.id = gone.merge_id "
    "WHERE gone.content_type_id = %s AND gone.key = %s AND gone.lingers AND done.undone_at IS NULL)"
)
#: PostgreSQL reads the journal as it was when the statement began. That answer holds only for a row
#: that nobody has locked, or changed since.
_NOT_BEING_CHANGED = (
    "ROW({0}.*)::text = "
    "(SELECT ROW(latest.*)::text FROM {0} latest WHERE {1} = %s FOR NO KEY UPDATE SKIP LOCKED)"
)

#: What Django's UPDATE sets: (field, model, value).
Values = list[tuple[Any, Any, Any]]


def install(schema: Schema) -> None:
    # A stale instance of a parent class would put back the parent's part of the row.
    for part in schema.table.lineage:
        model: Any = part.concrete
        if not getattr(model._do_update, "guarded", False):
            _track_reads(model)
            _guard_updates(model)
    parts = tuple(part.concrete for part in schema.table.lineage)
    for model in {schema.model, *apps.get_models()}:
        if issubclass(model, parts):
            post_save.connect(_mark_read, sender=model)


def _track_reads(model: Any) -> None:
    from_db, refresh = model.from_db.__func__, model.refresh_from_db

    @wraps(from_db)
    def tracked_from_db(cls: type[Model], *args: Any, **kwargs: Any) -> Any:
        instance = from_db(cls, *args, **kwargs)
        vars(instance._state)[_READ_AT] = time.time()
        return instance

    @wraps(refresh)
    def tracked_refresh(
        self: Model, using: Any = None, fields: Any = None, *a: Any, **k: Any
    ) -> Any:
        fields = None if fields is None else list(fields)
        result = refresh(self, using=using, fields=fields, *a, **k)  # noqa: B026
        _mark_read(self, fields)
        return result

    model.from_db, model.refresh_from_db = classmethod(tracked_from_db), tracked_refresh


@model_code.skipped_in_bulk
def _mark_read(instance: Model, update_fields: Any = None, **_signal: Any) -> None:
    state = vars(instance._state)
    if update_fields is None:
        state[_READ_AT], state[_READ_SINCE] = time.time(), {}
    else:
        state[_READ_SINCE] = state.get(_READ_SINCE, {}) | dict.fromkeys(update_fields, time.time())


def _guard_updates(model: Any) -> None:
    update = model._do_update

    @wraps(update)
    def guarded(
        self: Model, rows: Any, using: str, pk: Any, values: Values, only: Any, *args: Any, **k: Any
    ) -> Any:
        def write(rows: Any, values: Values) -> Any:
            return update(self, rows, using, pk, values, only, *args, **k)

        if self._state.adding or merge_in_progress():
            return write(rows, values)
        registered = _schemas_for(rows.model)
        soft = [schema for schema in registered if model_code.overrides_delete(schema.table)]
        keeps_merged = only is None and using == DEFAULT_DB_ALIAS and _READ_AT in vars(self._state)
        # The first attempt rules a merge out within the UPDATE, so it is usually the only query.
        unmerged = _not_merged_since(registered, self, rows) if keeps_merged else rows
        condition = _not_soft_deleted(soft, self) if values and using == DEFAULT_DB_ALIAS else None
        if condition and (updated := write(unmerged.extra(**condition), values)):
            return updated
        # A soft-deleted row can still be updated, so that update must be rolled back.
        with transaction.atomic(using=rows.db) if soft else nullcontext():
            if not (updated := write(unmerged, values)) and keeps_merged:
                updated = _write_keeping_merged_values(registered, self, rows, values, write)
            if soft or not updated:
                _refuse_if_merged_away(registered, self, updated)
        return updated

    guarded.guarded = True  # type: ignore[attr-defined]
    model._do_update = guarded


def _not_merged_since(registered: list[Schema], instance: Model, rows: Any) -> Any:
    """Leave the row out if a merge or undo has changed it since the instance was read."""
    read_at = _as_datetime(vars(instance._state)[_READ_AT])
    since = connections[DEFAULT_DB_ALIAS].ops.adapt_datetimefield_value(read_at)
    for schema in registered:
        given = [schema.content_type.pk, schema.table.key(instance.pk), since, since]
        rows = rows.extra(where=[_NOT_MERGED_SINCE], params=given)
    return rows


def _not_soft_deleted(soft: list[Schema], instance: Model) -> dict[str, list[Any]] | None:
    """Arguments for `extra()` that leave out a row that a merge has soft-deleted, or may be about
    to. None if no condition is needed, or if none can tell."""
    if len(soft) != 1 or instance._meta.select_on_save:
        return None
    table, connection = soft[0].table, connections[DEFAULT_DB_ALIAS]
    if len(table.lineage) > 1 or table.composite or not table.concrete._meta.managed:
        return None
    (field,) = table.pk_fields
    pk = table.pk(getattr(instance, field.attname))
    where, params = [_NOT_SOFT_DELETED], [soft[0].content_type.pk, table.key(pk)]
    if connection.vendor == "postgresql":
        names = (table.concrete._meta.db_table, str(field.column))
        where.append(_NOT_BEING_CHANGED.format(*map(connection.ops.quote_name, names)))
        params.append(field.get_db_prep_value(pk, connection))
    return {"where": where, "params": params}


def _write_keeping_merged_values(
    registered: list[Schema], instance: Model, rows: Any, values: Values, write: Callable[..., Any]
) -> Any:
    """Run the UPDATE, but keep what a merge or undo wrote since the instance was read."""
    read_at = _as_datetime(vars(instance._state)[_READ_AT])
    with transaction.atomic(savepoint=False):
        for schema in registered:
            newer = _newer_values(schema, instance, read_at, {f.attname for f, _, _ in values})
            vars(instance).update(newer)
            values = [(f, owner, newer.get(f.attname, value)) for f, owner, value in values]
        return write(rows, values)


def _as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC if settings.USE_TZ else None)


def _newer_values(schema: Schema, instance: Model, read_at: datetime, names: set[str]) -> Row:
    """Return the stored values of columns that a merge or undo changed and the caller did not."""
    table, own = schema.table, vars(instance)
    pk = table.pk(instance.pk)
    if not (current := reads.rows_by_pk(table, [pk], lock=True).get(pk)):
        return {}
    merges = Merge.objects.using(DEFAULT_DB_ALIAS).filter(
        Q(merged_at__gt=read_at) | Q(undone_at__gt=read_at),
        content_type=schema.content_type,
        living_key=table.key(pk),
        survivor_key=table.key(pk),
    )
    events = []
    for merge in merges:
        if snapshot := snapshots.read(merge):
            before = {name: snapshot.survivor.get(name) for name in snapshot.changes}
            events += [(merge.merged_at, before)]
            events += [(merge.undone_at, snapshot.changes)] if merge.undone_at else []
    loaded: Row = {}
    read_since = vars(instance._state).get(_READ_SINCE, {})
    for moment, replaced in sorted(events, key=lambda event: event[0]):
        for name in names & replaced.keys():
            again = read_since.get(name) or read_since.get(table.fields[name].name)
            if moment > (_as_datetime(again) if again else read_at):
                loaded.setdefault(name, replaced[name])
    newer = {name: current[name] for name, value in loaded.items() if own.get(name) == value}
    if (name := schema.json_name or "") in loaded and name not in newer:
        versions: tuple[Any, ...] = (current[name], loaded[name], own.get(name))
        if all(isinstance(version, dict) for version in versions):
            newer[name] = revert_keys(*versions)
    return {name: value for name, value in newer.items() if value is not JSON_NULL}


def _schemas_for(model: type[Model]) -> list[Schema]:
    return [
        s for s in schemas() if issubclass(s.table.concrete, model._meta.concrete_model or model)
    ]


def _refuse_if_merged_away(registered: list[Schema], instance: Model, updated: Any) -> None:
    for schema in registered:
        records = journal.soft_deleted(schema) if updated else journal.merged_or_converted(schema)
        own = records.filter(key=schema.table.key(instance.pk))
        if record := own.select_related("merge").last():
            pk, what = schema.table.pk(record.key), f"merged into {record.merge.living_key}"
            if (to := journal.current_records(schema, [pk]).get(pk)) and to.schema is not schema:
                what = f"converted into {to.schema.label} {to.schema.table.key(to.pk)}"
            raise RecordMergedAway(
                f"{schema.label} {record.key} has been {what}. Edit that record, or undo the merge."
            )
