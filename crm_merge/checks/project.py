"""The host's settings, database and Celery."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage
from django.db import connection

from crm_merge import dispatch
from crm_merge.checks.findings import Finding, as_messages, nearest
from crm_merge.conf import DEFAULTS, SQLITE_OPTIONS
from crm_merge.registry import schemas

_SCHEDULERS = ("crm_merge.schedules", "django_celery_beat")


def check_project(**_options: Any) -> list[CheckMessage]:
    return as_messages([*_settings(), *_models(), *_database(), *_sweep()])


def check_deployment(**_options: Any) -> list[CheckMessage]:
    if dispatch.reaches_other_processes():
        return []
    fault = (
        "Celery has no broker that a worker can reach, so queued merges and scans wait for ever, "
        "and snapshots never expire."
    )
    return as_messages([("W011", fault, "Set CELERY_BROKER_URL, and run a worker and beat.")])


def _settings() -> Iterator[Finding]:
    given = getattr(settings, "CRM_MERGE", {})
    if not isinstance(given, Mapping):
        fault = f"CRM_MERGE is of type {type(given).__name__}, not a dict."
        yield "E001", fault, 'Write it like CRM_MERGE = {"SNAPSHOT_DAYS": 30}.'
        return
    for name, value in given.items():
        if name not in DEFAULTS:
            yield (
                "E001",
                f"CRM_MERGE has no setting “{name}”.",
                nearest(str(name).upper(), DEFAULTS),
            )
        elif type(value) is not int or value < 1:
            yield "E001", f"CRM_MERGE[“{name}”] is {value!r}.", "Give a whole number of 1 or more."


def _models() -> Iterator[Finding]:
    if not schemas():
        fix = (
            "Call crm_merge.register(YourModel) in the ready() of an installed app, "
            "or add “crm_merge.contacts” to INSTALLED_APPS."
        )
        yield "W004", "No model is registered with crm_merge.", fix


def _database() -> Iterator[Finding]:
    if connection.vendor not in ("postgresql", "sqlite"):
        yield "E013", f"{connection.display_name} is not supported.", "Use PostgreSQL or SQLite."
    elif connection.vendor == "sqlite" and dispatch.celery_app().conf.broker_url:
        mode = connection.settings_dict["OPTIONS"].get("transaction_mode") or ""
        if mode.upper() not in ("IMMEDIATE", "EXCLUSIVE"):
            fault = "On this SQLite, a worker and a request can fail with “database is locked”."
            yield "W009", fault, f"Set DATABASES['default']['OPTIONS'] = {SQLITE_OPTIONS}."


def _sweep() -> Iterator[Finding]:
    """Entries that django-celery-beat keeps in the database cannot be seen from here."""
    conf = dispatch.celery_app().conf
    if not conf.broker_url or any(map(apps.is_installed, _SCHEDULERS)):
        return
    if all(entry.get("task") != dispatch.SWEEP for entry in conf.beat_schedule.values()):
        fault = "The sweep is not scheduled: lost work is not resumed and snapshots never expire."
        entry = {dispatch.SWEEP: {"task": dispatch.SWEEP, "schedule": 30}}
        yield "W010", fault, f"Add {entry} to CELERY_BEAT_SCHEDULE."
