from contextlib import contextmanager

import pytest
from django.apps import apps
from django.db import connection
from django.db.models import QuerySet

from crm_merge import MergeRefused, actions


def dump(*without):
    """The project's tables, but for histories and the given models."""
    connection.check_constraints()
    tables = {}
    with connection.cursor() as cursor:
        for model in apps.get_app_config("project").get_models():
            if model._meta.managed and model not in without and "Historical" not in model.__name__:
                cursor.execute(f'SELECT * FROM "{model._meta.db_table}"')
                tables[model.__name__] = sorted(map(repr, cursor.fetchall()))
    return {name: rows for name, rows in tables.items() if rows}


def fresh(record):
    return QuerySet(type(record)).get(pk=record.pk)


def column(model, name):
    return list(QuerySet(model).order_by("pk").values_list(name, flat=True))


def pair(model, first=None, second=None):
    create = model._default_manager.create
    return create(name="Ann", **first or {}), create(name="Ann", note="Met", **second or {})


def merge(*records, **options):
    """Merge into the first record, as previewed."""
    options = {"survivor": records[0].pk} | options
    plan = actions.preview(records, **options)
    return actions.merge(records, fingerprint=plan.fingerprint, **options)


@contextmanager
def merged(*records, without=(), **options):
    """Merge into the first record, let the test look, then undo it all exactly."""
    before = dump(*without)
    plan = actions.preview(records, survivor=records[0].pk, **options)
    done = merge(*records, **options)
    assert dump(*without) != before
    yield plan
    actions.undo(done)
    assert dump(*without) == before


def held(*records, **options):
    """The codes of the problems that the preview shows, and that stop the merge."""
    before, plan = dump(), actions.preview(records, survivor=records[0].pk, **options)
    with pytest.raises(MergeRefused):
        merge(*records, **options)
    assert dump() == before
    return [problem.code for problem in plan.problems]


def run_sql(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
