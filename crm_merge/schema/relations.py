"""Finding every column, in any model, that can point at a given model's rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import connection, models
from django.db.models import Model, QuerySet
from django.utils.text import capfirst

from crm_merge.schema.columns import label_for
from crm_merge.schema.tables import Field, Row, Table, stored_as, table_of

STAY = "stay"
KEEP_SURVIVOR = "keep_survivor"
KEEP_LATEST = "keep_latest"
COLLISION_POLICIES = (KEEP_SURVIVOR, KEEP_LATEST)


@dataclass(frozen=True, kw_only=True, eq=False)
class Relation:
    """One column of a child table, and the parent's column that it holds."""

    #: Every name that `relations=` and `collisions=` accept for it; the first is the usual one.
    names: tuple[str, ...]
    label: str
    table: Table
    field: Field
    target: str
    #: For a generic relation: the child's content type column, and the models it may name.
    type_column: str | None = None
    types: tuple[type[Model], ...] = ()
    #: The many-to-many field that this is one end of.
    many_to_many: Any = None
    #: The reverse end of a symmetrical many-to-many. Pages do not count it again.
    mirror: bool = False
    #: The link from a subclass's table to its parent's.
    subclass: bool = False
    #: Whether the database refuses a row that points at nothing.
    constrained: bool = False
    #: Whether Django deletes or changes the child when its parent is deleted.
    cascades: bool = False

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def column(self) -> str:
        return self.field.attname

    @property
    def count_name(self) -> str:
        return f"{self.name.lower().replace('.', '_')}_count"

    def value_for(self, parent: Row) -> Any:
        """Return the value by which a child points at this parent, or None if none can."""
        if self.type_column is None:
            return parent[self.target]
        try:
            value = self.field.to_python(key := parent[self.target])
        except ValidationError:
            return None
        # An integer column cannot hold a key that is out of range, or the text key "007".
        if type(value) is int and (value not in self._integers or str(value) != str(key)):
            return None
        return value

    @cached_property
    def _integers(self) -> range:
        least, most = connection.ops.integer_field_range(stored_as(self.field).get_internal_type())
        return range(least, most + 1)

    def value_in(self, child: Row) -> Any:
        """Return the child's link value, or None if its generic key names another model."""
        if self.type_column and child[self.type_column] not in self.type_ids():
            return None
        return child[self.column]

    def type_ids(self) -> list[int]:
        manager = apps.get_model("contenttypes.ContentType")._default_manager
        found = manager.get_for_models(*self.types, for_concrete_models=False)
        return [content_type.pk for content_type in found.values()]

    def query(self) -> QuerySet[Any]:
        rows = self.table.query()
        if self.type_column:
            return rows.filter(**{f"{self.type_column}__in": self.type_ids()})
        return rows


@cache
def relations_of(table: Table) -> list[Relation]:
    """Return all relations to the table, including hidden, inherited, generic and proxy ones."""
    lineage = [part.concrete for part in table.lineage]
    found: list[Relation] = []
    for model in apps.get_models(include_auto_created=True):
        if not model._meta.proxy:
            found += _foreign_keys(model, lineage)
            found += _generic_keys(model, lineage)
    return found


def generic_keys(model: type[Model]) -> list[tuple[str, Field, Field]]:
    """The name, content type field and key field of each of the model's generic foreign keys."""
    get: Any = model._meta.get_field
    return [
        (field.name, get(field.ct_field), get(field.fk_field))
        for field in model._meta.private_fields
        if hasattr(field, "ct_field") and hasattr(field, "fk_field")
    ]


def foreign_keys(fields: Iterable[Field]) -> list[Any]:
    return [field for field in fields if isinstance(field, models.ForeignKey)]


def _foreign_keys(model: type[Model], lineage: list[type[Model]]) -> Iterator[Relation]:
    for field in foreign_keys(model._meta.local_fields):
        remote = field.remote_field
        inherits = field in model._meta.parents.values()
        if remote.model._meta.concrete_model not in lineage or (inherits and model in lineage):
            continue
        names = [] if remote.hidden else [remote.name, remote.get_accessor_name() or remote.name]
        label = _label(model, remote.related_name if names else None)
        many, many_name, mirror = _many_to_many_end(model, field)
        if many_name and model._meta.auto_created:
            names, label = [many_name], label_for(many_name.rpartition(".")[2])
        elif many_name:
            names.append(many_name)
        yield Relation(
            names=(*names, f"{model._meta.label}.{field.name}"),
            label=label,
            table=table_of(model),
            field=field,
            target=field.target_field.attname,
            many_to_many=many,
            mirror=mirror,
            subclass=inherits,
            constrained=field.db_constraint and model._meta.managed,
            cascades=remote.on_delete is not models.DO_NOTHING,
        )


def _many_to_many_end(through: type[Model], key: Field) -> tuple[Any, str | None, bool]:
    """The many-to-many field that uses this key, its name from this end, and if it mirrors."""
    many: Any
    for model in apps.get_models():
        for many in model._meta.local_many_to_many:
            remote = many.remote_field
            # django-taggit's manager is listed here too, but its rows are ordinary children.
            if remote.through is not through or not isinstance(many, models.ManyToManyField):
                continue
            if many.m2m_field_name() == key.name:
                return many, many.name, False
            if many.m2m_reverse_field_name() == key.name:
                if remote.symmetrical:
                    return many, many.name, True
                hidden_name = f"{model._meta.label}.{many.name}"
                return many, hidden_name if remote.hidden else remote.name, False
    return None, None, False


def _generic_keys(model: type[Model], lineage: list[type[Model]]) -> Iterator[Relation]:
    # Tables that share one key share a relation: a comment may name a row by any of their types.
    families: dict[Field, list[type[Model]]] = {}
    for parent in lineage:
        if not table_of(parent).composite:
            families.setdefault(stored_as(parent._meta.pk), []).append(parent)
    declared = [
        field
        for field in lineage[-1]._meta.private_fields
        if field.one_to_many and field.related_model._meta.concrete_model is model
    ]
    for name, type_field, key_field in generic_keys(model):
        if key_field not in model._meta.local_fields:
            continue
        names = [field.name for field in declared if field.object_id_field_name == key_field.name]
        for pk, family in families.items():
            if isinstance(key_field, models.IntegerField) and isinstance(pk, models.UUIDField):
                continue
            yield Relation(
                names=(*names, f"{model._meta.label}.{name}"),
                label=_label(model, names[0] if names else None),
                table=table_of(model),
                field=key_field,
                target=family[0]._meta.pk.attname,
                type_column=type_field.attname,
                types=tuple(m for m in apps.get_models() if m._meta.concrete_model in family),
                cascades=bool(names),
            )


def _label(model: type[Model], related_name: str | None) -> str:
    if related_name:
        return label_for(related_name)
    return str(capfirst(model._meta.verbose_name_plural))
