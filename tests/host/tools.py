"""Helpers for tests on the host's models."""

from contextlib import contextmanager

import pytest
from django.apps import apps
from django.contrib.auth.models import Group, Permission, User
from django.db import connection
from django.db.models import QuerySet

from crm_merge import MergeRefused, actions

PERMISSIONS = ("review", "merge", "merge_in_bulk", "undo", "import", "export", "configure")


def dump():
    """Every host table as the database itself returns it, after checking its foreign keys."""
    connection.check_constraints()
    tables = {}
    with connection.cursor() as cursor:
        for model in apps.get_app_config("host").get_models(include_auto_created=True):
            cursor.execute(f'SELECT * FROM "{model._meta.db_table}"')
            if rows := cursor.fetchall():
                tables[model._meta.db_table] = sorted(map(repr, rows))
    return tables


def make(model, /, **values):
    return model._default_manager.create(**values)


def all_rows(model):
    return QuerySet(model).order_by("pk")


def column(model, name):
    return list(all_rows(model).values_list(name, flat=True))


def fresh(record):
    return QuerySet(type(record)).get(pk=record.pk)


@contextmanager
def merged(*records, **options):
    """Merge into the first record as previewed, let the test look, then undo it all exactly."""
    before = dump()
    options = {"survivor": records[0]} | options
    plan = actions.preview(records, **options)
    assert dump() == before
    merge = actions.merge(records, fingerprint=plan.fingerprint, **options)
    assert dump() != before
    yield plan
    assert actions.undo(merge).undone == [merge.pk]
    assert dump() == before


def refused(*records, **options):
    """Why the records cannot be merged into the first, having checked that nothing changed."""
    before = dump()
    with pytest.raises(MergeRefused) as caught:
        actions.merge(records, **{"survivor": records[0]} | options)
    assert dump() == before
    return caught.value


def held(*records, **options):
    """The (code, field) of each problem, on which the preview and the merge agree."""
    plan = actions.preview(records, **{"survivor": records[0]} | options)
    assert refused(*records, **options).problems == plan.problems
    return [(problem.code, problem.field) for problem in plan.problems]


def rule(fields, strategy, **options):
    return {"rules": [{"fields": fields.split(), "strategy": strategy, **options}]}


def make_user(name, *permissions, tenants=(), **values):
    user = User.objects.create_user(name, **values)
    ours = Permission.objects.filter(content_type__app_label="crm_merge")
    user.user_permissions.set(ours.filter(codename__in=permissions))
    user.groups.set(Group.objects.get_or_create(name=tenant)[0] for tenant in tenants)
    return user


@contextmanager
def receiving(signal, receiver, sender):
    signal.connect(receiver, sender=sender, weak=False)
    try:
        yield
    finally:
        signal.disconnect(receiver, sender=sender)
