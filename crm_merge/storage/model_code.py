"""Whether a model has code of its own that must see each write."""

from collections.abc import Iterable
from inspect import signature
from typing import Any

from asgiref.sync import async_to_sync
from django.db.models import ForeignKey, Manager, Model, signals

from crm_merge import libraries
from crm_merge.schema.tables import Table, is_generated, table_of
from crm_merge.storage import catalog


def has_save_hooks(table: Table) -> bool:
    model = table.model
    overridden = model.save is not Model.save or model.save_base is not Model.save_base
    return overridden or _has_receivers(model, signals.pre_save, signals.post_save)


def saves_plainly(table: Table) -> bool:
    """Whether the model's `save()` does no more than send its signals around one plain UPDATE."""
    model: Any = table.model
    update = model._do_update
    update = update.__wrapped__ if getattr(update, "guarded", False) else update
    steps = ("save", "save_base", "_save_parents", "_save_table")
    return (
        all(getattr(model, name) is getattr(Model, name) for name in steps)
        and update is vars(Model)["_do_update"]
        and type(table.concrete._base_manager) is Manager
        and len(table.lineage) == 1
        and not model._meta.auto_created
        and not any(is_generated(f) or hasattr(f, "get_placeholder") for f in table.fields.values())
    )


def deletes_plainly(table: Table) -> bool:
    """Whether `delete()` of a row without children only sends its signals around one DELETE."""
    meta = table.model._meta
    links: list[Any] = [f for f in meta.get_fields(include_hidden=True) if f.auto_created]
    return (
        not (overrides_delete(table) or meta.auto_created)
        and len(table.lineage) == 1
        # We cannot see the children of any other kind of link.
        and all(f.concrete or f.many_to_many or isinstance(f.field, ForeignKey) for f in links)
    )


def takes_update_fields(table: Table) -> bool:
    parameters = signature(table.model.save).parameters.values()
    return any(p.name == "update_fields" or p.kind is p.VAR_KEYWORD for p in parameters)


def takes_any_keyword(table: Table) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in signature(table.model.save).parameters.values())


def overrides_delete(table: Table) -> bool:
    """Whether the model has its own `delete()`, which may only soft-delete."""
    return table.model.delete is not Model.delete


def has_delete_hooks(table: Table) -> bool:
    senders = {table.model, *(part.concrete for part in table.lineage[:-1])}
    return overrides_delete(table) or any(
        _has_receivers(sender, signals.pre_delete, signals.post_delete) for sender in senders
    )


def any_in(tables: Iterable[Table]) -> bool:
    """Whether writing to these tables runs code, which may write to any other row."""
    return any(
        has_save_hooks(table)
        or has_delete_hooks(table)
        or _has_receivers(table.model, signals.m2m_changed)
        for table in set(tables)
    )


def has_side_effects(tables: Iterable[Table]) -> bool:
    """Whether writing to these tables runs code or a trigger."""
    whole = {table_of(table.model) for table in tables}
    return any_in(whole) or catalog.current().has_triggers(whole)


def send_raw(signal: Any, model: type[Model], *, to_all: bool, **about: Any) -> None:
    """Send a signal for a row that is written with SQL, with `raw=True` as `loaddata` does.

    History and search libraries ignore such saves, so their receivers get `raw=False`. Without
    `to_all`, only those are called.
    """
    plain, asynchronous = signal._live_receivers(model)
    for receiver in [*plain, *map(async_to_sync, asynchronous)]:
        if (recording := libraries.records_changes(receiver)) or to_all:
            receiver(signal=signal, sender=model, raw=not recording, **about)


def is_recorded_before_save(table: Table) -> bool:
    return any(map(libraries.records_changes, signals.pre_save._live_receivers(table.model)[0]))


def _has_receivers(sender: type[Model], *model_signals: Any) -> bool:
    """Whether anything but our own receivers listens. Django has no public way to list them."""
    return any(
        not getattr(receiver, "skipped_in_bulk", False)
        for signal in model_signals
        for receivers in signal._live_receivers(sender)
        for receiver in receivers
    )


def skipped_in_bulk(receiver: Any) -> Any:
    """Mark one of our receivers, whose work a merge does for itself."""
    receiver.skipped_in_bulk = True
    return receiver
