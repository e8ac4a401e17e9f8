"""Removing a person from the log that Django's admin keeps of every add, change and delete."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model, Q, QuerySet

from crm_merge.schema.schema import Schema
from crm_merge.storage import reads
from crm_merge.storage.chunking import chunks

ERASED = "(erased)"
_NAMES_PER_QUERY = 100
_REPR_LENGTH = 200


def forget(schema: Schema, keys: Collection[str], names: Callable[[], Iterable[str]]) -> None:
    """Empty the entries about these records, and take their names out of related models' entries.

    A child's entry may be called after its parent, and a parent's lists its changed inlines.
    `names` is called only if there are such entries. Who did what, and when, stays.
    """
    if not keys or not apps.is_installed("django.contrib.admin"):
        return
    own = _entries(_same_records(schema))
    found = reads.where_in(own.values_list("pk", "object_repr"), "object_id", keys)
    titles = dict(found)
    for ids in chunks(titles):
        own.filter(pk__in=ids).update(object_repr=ERASED, change_message="")
    related = _entries(_related_models(schema))
    if related.exists():
        known = {name.strip() for name in (*titles.values(), *names())}
        # A record that is shown as a bare number gives nobody away.
        known = {name for name in known if name not in ("", ERASED) and not name.isdigit()}
        for chunk in chunks(sorted(known, key=len, reverse=True), _NAMES_PER_QUERY):
            _remove_names(related, chunk)


def replace_key(schema: Schema, key: str, alias: str) -> None:
    if apps.is_installed("django.contrib.admin"):
        _entries(_same_records(schema)).filter(object_id=key).update(object_id=alias)


def _entries(models: Iterable[type[Model]]) -> QuerySet[Any]:
    labels = {(model._meta.app_label, model._meta.model_name) for model in models}
    types = ContentType.objects.filter(
        Q(pk__in=[]) | Q(*(Q(app_label=app, model=name) for app, name in labels), _connector=Q.OR)
    )
    entries = apps.get_model("admin.LogEntry")._base_manager.using(DEFAULT_DB_ALIAS)
    found: QuerySet[Any] = entries.filter(content_type__in=types).order_by()
    return found


def _same_records(schema: Schema) -> list[type[Model]]:
    """The models that show the same records under the same keys: proxies, parents, subclasses."""
    parts = {part.concrete for part in schema.table.lineage}
    pk_names = set(schema.table.lineage[0].pk_fields)
    return [
        model
        for model in apps.get_models()
        if model._meta.concrete_model is schema.table.concrete
        or (
            (model._meta.concrete_model in parts or issubclass(model, schema.table.concrete))
            and _root_key(model) in pk_names
            and _root_key(schema.model) in pk_names
        )
    ]


def _root_key(model: type[Model]) -> Any:
    key: Any = model._meta.pk
    while key.remote_field and key.remote_field.parent_link:
        key = key.target_field
    return key


def _related_models(schema: Schema) -> list[type[Model]]:
    children = {relation.table.concrete for relation in schema.relations}
    parents = {
        field.related_model._meta.concrete_model  # type: ignore[union-attr]
        for field in schema.table.fields.values()
        if field.is_relation
    }
    # Another record of the same model that has the same name is a namesake.
    related = (children | parents) - {model._meta.concrete_model for model in _same_records(schema)}
    return [model for model in apps.get_models() if model._meta.concrete_model in related]


def _remove_names(entries: QuerySet[Any], names: list[str]) -> None:
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")
    mentions = [Q(object_repr__contains=name) for name in names]
    spellings = {spelling for name in names for spelling in (name, json.dumps(name)[1:-1])}
    mentions += [Q(change_message__contains=spelling) for spelling in spellings]
    found = entries.filter(Q(*mentions, _connector=Q.OR))
    for pk, title, message in list(found.values_list("pk", "object_repr", "change_message")):
        entries.filter(pk=pk).update(
            object_repr=pattern.sub(ERASED, title)[:_REPR_LENGTH],
            change_message=_without(pattern, message),
        )


def _without(pattern: re.Pattern[str], message: str) -> str:
    """A change message is plain text, or JSON that names each inline row under "object"."""

    def clean(part: dict[str, Any]) -> dict[str, Any]:
        if isinstance(part.get("object"), str):
            part["object"] = pattern.sub(ERASED, part["object"])
        return part

    try:
        return json.dumps(json.loads(message, object_hook=clean))
    except ValueError:
        return pattern.sub(ERASED, message)
