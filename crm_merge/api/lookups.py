"""Looking up the models and records that a request names."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Model, QuerySet
from django.utils.translation import gettext as _

from crm_merge import access, hooks
from crm_merge.actions.merges import resolve_many
from crm_merge.api import errors
from crm_merge.registry import ModelNotChosen, choose_schema, content_types, schemas
from crm_merge.schema.schema import Schema

M = TypeVar("M", bound=Model)


def find(visible: QuerySet[M], pk: int) -> M:
    if found := visible.filter(pk=pk).first():
        return found
    raise errors.not_found(visible.model._meta.verbose_name)


def schema_named(label: str | None, among: Sequence[Schema] | None = None) -> Schema:
    """Return the named model's schema, or the default one. A 400 response lists the choices."""
    try:
        return choose_schema(label, among)
    except ModelNotChosen as error:
        sentence = _("Choose from: %s.") % ", ".join(s.label.lower() for s in error.choices)
        code = "invalid_choice" if label else "required"
        raise errors.bad_request("model", sentence, code) from None


def for_model(rows: QuerySet[M], label: str | None) -> QuerySet[M]:
    """Filter our rows to the named model or, without a name, to all registered models."""
    chosen = [schema_named(label).content_type.pk] if label else content_types()
    return rows.filter(content_type__in=chosen)


def listed(rows: QuerySet[M], params: Mapping[str, Any]) -> QuerySet[M]:
    """Filter a list by its `model` parameter."""
    return rows.filter(content_type__in=[s.content_type.pk for s in listed_schemas(params)])


def listed_schemas(params: Mapping[str, Any]) -> list[Schema]:
    """Return the models that a list's `model` parameter asks for.

    Without one, the default model stands for its whole app: a client that works on contacts is
    not given accounts and leads. A filter by run or by merge says which model is meant.
    """
    if label := params.get("model"):
        return [schema_named(label)]
    if not {"run", "caused_by"}.isdisjoint(params):
        return schemas()
    defaults = hooks.get("default_model")[:1]
    apps = {model._meta.app_label for model in defaults}
    return [s for s in schemas() if s.model in defaults or s.model._meta.app_label not in apps]


def readable(user: access.User, *any_of: str) -> list[Schema]:
    """Return all schemas if the user has one of these permissions, else those they may view."""
    if access.allowed(user, *any_of):
        return schemas()
    if found := [schema for schema in schemas() if access.may_view_model(user, schema)]:
        return found
    raise PermissionDenied(_("Ask an administrator for permission to view these records."))


def pk_of(schema: Schema, key: str) -> Any:
    """Parse an id from a request. Returns None if no record could have it."""
    with suppress(ValidationError, TypeError, ValueError, OverflowError, RecursionError):
        pk = schema.table.pk(key)
        # A composite key is JSON inside text, whose parts nothing has checked yet.
        parts = pk if schema.table.composite else ()
        if all(_storable(part) for part in parts):
            return pk
    return None


def _storable(part: Any) -> bool:
    if isinstance(part, int):
        return abs(part) < 2**63
    return part is not None and b"\0" not in str(part).encode()


def stored_key(schema: Schema, key: str) -> str:
    """Return the id as our tables store it, such as a UUID in lower case."""
    return key if (pk := pk_of(schema, key)) is None else schema.table.key(pk)


def missing(key: str) -> errors.ApiError:
    sentence = _("Record %.100s does not exist, or you may not see it.") % key
    return errors.ApiError(404, "missing", sentence)


def records(schema: Schema, keys: Sequence[str], user: access.User) -> list[Any]:
    """Return an instance with only a primary key for each id, or answer with 404.

    An id counts if its record exists or was merged into one that does, because a repeated merge
    names deleted records. The actions read the records' values themselves.
    """
    pks = [pk_of(schema, key) for key in keys]
    current = resolve_many(schema, pks, user=user)
    for key, pk in zip(keys, pks, strict=True):
        if pk not in current:
            raise missing(key)
    return [schema.model(pk=pk) for pk in pks]
