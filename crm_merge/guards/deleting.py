"""Deleting a registered record erases the person from our tables too."""

from typing import Any

from django.apps import apps
from django.db.models import Model, signals

from crm_merge.registry import find_schema
from crm_merge.retention.erasure import erase_deleted_records
from crm_merge.schema.schema import Schema
from crm_merge.signals import merge_in_progress
from crm_merge.storage import model_code, reads


def install(schema: Schema) -> None:
    concrete = schema.table.concrete
    for model in {concrete, *apps.get_models()}:
        if model._meta.concrete_model is concrete:
            signals.pre_delete.connect(_collect_deleted, sender=model)
            signals.post_delete.connect(_erase_batch, sender=model)


def _batch_for(origin: Any, sender: type[Model]) -> list[Model]:
    """Return the list that collects the instances of one `delete()` call.

    Django sends `pre_delete` for every row before it deletes any. The list is kept on the queryset
    or instance that started the call, so that all its rows are erased together.
    """
    batches: dict[type[Model], list[Model]] = vars(origin).setdefault("_crm_merge_deleting", {})
    return batches.setdefault(sender, [])


@model_code.skipped_in_bulk
def _collect_deleted(
    sender: type[Model], instance: Model, origin: Any = None, **_signal: Any
) -> None:
    if not merge_in_progress():
        _batch_for(instance if origin is None else origin, sender).append(instance)


@model_code.skipped_in_bulk
def _erase_batch(sender: type[Model], instance: Model, origin: Any = None, **_signal: Any) -> None:
    batch = _batch_for(instance if origin is None else origin, sender)
    if batch and (schema := find_schema(sender)):
        table = schema.table
        rows = {
            table.pk(record): {n: v for n, v in vars(record).items() if n in table.fields}
            for record in batch
            if record.pk is not None
        }
        batch.clear()
        still_there = reads.present(table.query(), rows)
        erase_deleted_records(
            schema, {pk: row for pk, row in rows.items() if pk not in still_there}
        )
