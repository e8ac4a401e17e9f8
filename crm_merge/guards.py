"""What a registered model does differently outside merges."""

from functools import wraps
from typing import Any

from django.apps import apps
from django.db import transaction
from django.db.models import Model, signals

from crm_merge.actions.erasing import forget_deleted
from crm_merge.errors import RecordMergedAway
from crm_merge.registry import find_schema, schemas
from crm_merge.schema.schema import Schema
from crm_merge.signals import merge_in_progress
from crm_merge.storage import hooks, journal, reads


def install(schema: Schema, **_signal: Any) -> None:
    concrete = schema.table.concrete
    for model in {concrete, *apps.get_models()}:
        if model._meta.concrete_model is concrete:
            signals.pre_delete.connect(_note_deleting, sender=model)
            signals.post_delete.connect(_erase_deleted, sender=model)
    # A stale instance of a parent class would put back the parent's part of the row.
    for part in schema.table.lineage:
        _guard_updates(part.concrete)


def _deleting(origin: Any, sender: type[Model]) -> list[Model]:
    """Django announces all the rows of one `delete()` before it deletes any. Collecting them
    on the queryset or instance that started it lets us erase them in one go."""
    batches: dict[type[Model], list[Model]] = vars(origin).setdefault("_crm_merge_deleting", {})
    return batches.setdefault(sender, [])


@hooks.skipped_in_bulk
def _note_deleting(
    sender: type[Model], instance: Model, origin: Any = None, **_signal: Any
) -> None:
    if not merge_in_progress():
        _deleting(instance if origin is None else origin, sender).append(instance)


@hooks.skipped_in_bulk
def _erase_deleted(
    sender: type[Model], instance: Model, origin: Any = None, **_signal: Any
) -> None:
    noted = _deleting(instance if origin is None else origin, sender)
    if noted and (schema := find_schema(sender)):
        table = schema.table
        rows = {
            table.pk(record): {n: v for n, v in vars(record).items() if n in table.fields}
            for record in noted
            if record.pk is not None
        }
        noted.clear()
        still_there = reads.present(table.query(), rows)
        forget_deleted(schema, {pk: row for pk, row in rows.items() if pk not in still_there})


def _guard_updates(model: Any) -> None:
    """Make `save()` on a stale instance fail, where Django would insert the row again.

    No signal can do this: `pre_save` comes before the UPDATE has waited for the merge's lock, and
    `post_save` after the INSERT has committed. So it wraps the private method between the two,
    which also means that an ordinary save pays no extra query.
    """
    update = model._do_update
    if getattr(update, "guarded", False):
        return

    @wraps(update)
    def guarded(self: Model, rows: Any, *args: Any, **kwargs: Any) -> Any:
        found = [] if self._state.adding or merge_in_progress() else _schemas_for(rows.model)
        if any(hooks.overrides_delete(schema.table) for schema in found):
            # A row that was only flagged is still there to update, so the update must be undone.
            with transaction.atomic(using=rows.db):
                updated = update(self, rows, *args, **kwargs)
                _refuse_if_merged_away(found, self, updated)
                return updated
        updated = update(self, rows, *args, **kwargs)
        if not updated:
            _refuse_if_merged_away(found, self, updated)
        return updated

    guarded.guarded = True  # type: ignore[attr-defined]
    model._do_update = guarded


def _schemas_for(model: type[Model]) -> list[Schema]:
    return [
        s for s in schemas() if issubclass(s.table.concrete, model._meta.concrete_model or model)
    ]


def _refuse_if_merged_away(found: list[Schema], instance: Model, updated: Any) -> None:
    for schema in found:
        records = journal.lingering(schema) if updated else journal.merged_away(schema)
        if (
            record := records.filter(key=schema.table.key(instance.pk))
            .select_related("merge")
            .last()
        ):
            raise RecordMergedAway(
                f"{schema.label} {record.key} has been merged into {record.merge.living_key}. "
                "Edit that record, or undo the merge."
            )
