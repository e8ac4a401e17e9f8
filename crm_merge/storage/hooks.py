"""Whether a model has code of its own that must see each write."""

from collections.abc import Iterable
from inspect import signature
from typing import Any

from django.db.models import Model, signals

from crm_merge.schema.tables import Table


def has_save_hooks(table: Table) -> bool:
    model = table.model
    overridden = model.save is not Model.save or model.save_base is not Model.save_base
    return overridden or _has_receivers(model, signals.pre_save, signals.post_save)


def takes_update_fields(table: Table) -> bool:
    parameters = signature(table.model.save).parameters.values()
    return any(p.name == "update_fields" or p.kind is p.VAR_KEYWORD for p in parameters)


def overrides_delete(table: Table) -> bool:
    """Such a model may only flag its rows as deleted."""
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
