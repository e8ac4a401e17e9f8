"""Send our queries to the primary database, even if the host's routers prefer a replica.

A replica can lag, and a merge that was decided on old rows destroys data. Reads are made in too
many places to give each a `using()`: related managers, prefetches, validation, permission checks,
`visible_to`, and the host's own code inside a merge. So this wraps Django's router instead.

A query is ours if it is about one of our models, or if our code is on the call stack. That also
covers streamed responses and signal receivers. The host's other queries are routed as it chose.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from django.db import DEFAULT_DB_ALIAS, router
from django.db.models import Model

from crm_merge.signals import merge_in_progress

_PACKAGE = "crm_merge."


def install() -> None:
    """Wrap the router's methods. An entry in its list would be lost to `override_settings`."""
    if "allow_relation" not in vars(router):
        vars(router).update(
            db_for_read=_preferring_primary(router.db_for_read),
            db_for_write=_preferring_primary(router.db_for_write),
            allow_relation=_allowing_replica_rows(router.allow_relation),
        )


def _preferring_primary(route: Callable[..., str]) -> Callable[..., str]:
    @wraps(route)
    def db_for(model: type[Model], **hints: Any) -> str:
        alias = route(model, **hints)
        if alias == DEFAULT_DB_ALIAS or not _is_our_query(model):
            return alias
        return _primary(model, hints) or alias

    return db_for


def _allowing_replica_rows(allow: Callable[..., bool]) -> Callable[..., bool]:
    """Let our rows point at an object that the host read from a replica, such as its user."""

    @wraps(allow)
    def allow_relation(first: Model, second: Model, **hints: Any) -> bool:
        if allow(first, second, **hints):
            return True
        models = first._meta.model, second._meta.model
        if first._state.db == second._state.db or not _is_our_query(*models):
            return False
        homes = {_primary(o._meta.model, {"instance": o}) or o._state.db for o in (first, second)}
        return len(homes) == 1

    return allow_relation


def _is_our_query(*models: type[Model]) -> bool:
    if merge_in_progress() or any(model.__module__.startswith(_PACKAGE) for model in models):
        return True
    frame = inspect.currentframe()
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith(_PACKAGE) and module != __name__:
            return True
        frame = frame.f_back
    return False


def _primary(model: type[Model], hints: dict[str, Any]) -> str | None:
    """The database that the model is written to, or None if the routers give no reason to move."""
    with suppress(Exception):  # A router may raise for a model that is read-only.
        if written_to := _ask_routers("db_for_write", model, hints):
            return written_to
        # Many routers answer only for reads. Without an answer, Django follows the instance.
        instance = hints.get("instance")
        routed = _ask_routers("db_for_read", model, hints) or (
            instance is not None and _ask_routers("db_for_read", instance._meta.model, {})
        )
        if routed and model._meta.managed and router.allow_migrate_model(DEFAULT_DB_ALIAS, model):
            return DEFAULT_DB_ALIAS
    return None


def _ask_routers(method: str, model: type[Model], hints: dict[str, Any]) -> str | None:
    answers = (getattr(r, method)(model, **hints) for r in router.routers if hasattr(r, method))
    return next(filter(None, answers), None)
