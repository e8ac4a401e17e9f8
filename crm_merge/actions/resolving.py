"""Following old keys."""

from collections.abc import Iterable
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model

from crm_merge import access
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads


def resolve(model: type[Model], pk: Any, *, user: access.User = None) -> Any:
    """The key of the living record that this key became, through any chain of merges.

    A record that was never merged resolves to itself. None if there is no such record, or the user
    may not see it.
    """
    schema = get_schema(model)
    try:
        pk = schema.table.pk(pk)
    except (ValidationError, TypeError, ValueError):
        return None
    return resolve_many(schema, [pk], user=user).get(pk)


def resolve_many(schema: Schema, pks: Iterable[Any], *, user: access.User = None) -> dict[Any, Any]:
    """The living key for each of these keys that has one."""
    living = {pk: pk for pk in pks if pk is not None}
    living |= journal.forwards(schema, living)
    found = reads.present(schema.table.query(), set(living.values()))
    found -= access.unseen(schema, user, found)
    return {old: new for old, new in living.items() if new in found}
