"""Checks of the host's settings, database and Celery configuration."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage
from django.db import connection

from crm_merge.checks.findings import Finding, as_messages, nearest
from crm_merge.conf import DEFAULTS
from crm_merge.jobs import dispatch
from crm_merge.registry import schemas


def check_project(**_options: Any) -> list[CheckMessage]:
    return as_messages([*_settings(), *_models(), *_database()])


def check_deployment(**_options: Any) -> list[CheckMessage]:
    if dispatch.reaches_other_processes() or dispatch.celery_app().conf.task_always_eager:
        return []
    text = "Celery has no broker that a worker can reach, so queued merges and scans cannot start."
    return as_messages([("W011", text, "Set CELERY_BROKER_URL, and run a worker.")])


def _settings() -> Iterator[Finding]:
    given = getattr(settings, "CRM_MERGE", {})
    if not isinstance(given, Mapping):
        text = f"CRM_MERGE is of type {type(given).__name__}, not a dict."
        yield "E001", text, 'Write it like CRM_MERGE = {"SNAPSHOT_DAYS": 30}.'
        return
    for name, value in given.items():
        if name not in DEFAULTS:
            text = f"CRM_MERGE has no setting “{name}”."
            yield "E001", text, nearest(str(name).upper(), DEFAULTS)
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
