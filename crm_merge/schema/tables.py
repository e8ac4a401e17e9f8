"""The rows of any model as plain dicts, and their keys as text."""

import json
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cache, cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeAlias

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, models
from django.db.models import Model, QuerySet
from django.utils import timezone

from crm_merge import libraries
from crm_merge.libraries.trees import Tree

if TYPE_CHECKING:
    Field: TypeAlias = models.Field[Any, Any]
else:
    Field = models.Field

#: Column values by attribute name (`owner_id`), exactly as stored.
Row: TypeAlias = dict[str, Any]


class JsonNull:
    """JSON's null, which Django reads as None just as it reads SQL's NULL."""


JSON_NULL = JsonNull()


def is_generated(field: Field) -> bool:
    return getattr(field, "generated", False)


def is_modified_time(field: Field) -> bool:
    return getattr(field, "auto_now", False)


def is_automatic_time(field: Field) -> bool:
    """Whether the field is a timestamp that nobody types."""
    stamped = field.default is timezone.now and not field.editable
    return stamped or is_modified_time(field) or getattr(field, "auto_now_add", False)


def stored_as(field: Field) -> Field:
    """Return the field that sets this one's type, following foreign keys and generated columns."""
    while isinstance(field, models.ForeignKey):
        field = field.target_field
    return field.output_field if isinstance(field, models.GeneratedField) else field  # type: ignore[return-value]


def copied(row: Row) -> Row:
    """Copy a row before the host's code gets it, since that may change a list in place."""
    return {name: deepcopy(v) if isinstance(v, list | dict) else v for name, v in row.items()}


class Table:
    """A model's columns, across all the tables that it inherits."""

    def __init__(self, model: type[Model]) -> None:
        self.model = model
        self.concrete: type[Model] = model._meta.concrete_model or model
        meta = self.concrete._meta
        self.label = meta.label_lower
        self.fields: dict[str, Field] = {field.attname: field for field in meta.concrete_fields}
        self.pk_fields: list[Field] = list(meta.pk_fields)
        self.pk_names = [field.attname for field in self.pk_fields]
        self.composite = len(self.pk_fields) > 1
        self.pk_of: Callable[[Row], Any] = itemgetter(*self.pk_names)
        self.json_names = [n for n, f in self.fields.items() if isinstance(f, models.JSONField)]

    @cached_property
    def lineage(self) -> list["Table"]:
        """The tables that hold a part of each row, parents first."""
        parents = [parent for parent in self.concrete._meta.all_parents if not parent._meta.proxy]
        parents.sort(key=lambda parent: len(parent._meta.all_parents))
        return [table_of(model) for model in (*parents, self.concrete)]

    @cached_property
    def own_fields(self) -> list[Field]:
        """The writable columns of this model's own table."""
        return [f for f in self.concrete._meta.local_concrete_fields if not is_generated(f)]

    @cached_property
    def modified_times(self) -> list[str]:
        return [name for name, field in self.fields.items() if is_modified_time(field)]

    @cached_property
    def tree(self) -> Tree | None:
        return libraries.tree_of(self.concrete)

    @cached_property
    def position_columns(self) -> frozenset[str]:
        """The columns that hold a row's position in a tree. `storage.trees` alone writes them."""
        return frozenset(self.tree.columns if self.tree else ())

    def query(self) -> QuerySet[Any]:
        """Every row, whatever the model's managers hide, and never from a replica."""
        return QuerySet(self.model, using=DEFAULT_DB_ALIAS).order_by()

    def instance(self, row: Row) -> Any:
        values = [None if row[name] is JSON_NULL else row[name] for name in self.fields]
        return self.model.from_db(DEFAULT_DB_ALIAS, list(self.fields), values)

    def key(self, pk: Any) -> str:
        """Convert a primary key to the text that our own tables store."""
        return json.dumps([str(part) for part in pk]) if self.composite else str(pk)

    def keys(self, pks: Iterable[Any]) -> list[str]:
        return list(map(self.key if self.composite else str, pks))

    def pk(self, value: Any) -> Any:
        """Convert an instance, a text key or a key to a primary key.

        Raises ValidationError if it cannot be one.
        """
        if isinstance(value, Model):
            value = value.pk
        if not self.composite:
            pk = self.pk_fields[0].to_python(value)
            if (isinstance(pk, int) and abs(pk) >= 2**63) or (isinstance(pk, str) and "\0" in pk):
                raise ValidationError("No database holds such a key.")
            return pk
        parts = json.loads(value) if isinstance(value, str) else value
        return tuple(f.to_python(part) for f, part in zip(self.pk_fields, parts, strict=True))

    def identities(self, row: Row) -> list[tuple[str, Any]]:
        """Return (model label, primary key) for each of the row's tables."""
        return [(part.label, part.pk_of(row)) for part in self.lineage]


class SubclassTable(Table):
    """The columns that a subclass adds to the model that it inherits from, as a table."""

    SUFFIX = ":part"

    def __init__(self, model: type[Model]) -> None:
        super().__init__(model)
        self.label += self.SUFFIX
        self.fields = {field.attname: field for field in self.concrete._meta.local_concrete_fields}
        self.json_names = [name for name in self.json_names if name in self.fields]
        self.lineage = [self]
        self.tree = None


table_of: Callable[[type[Model]], Table] = cache(Table)
part_of: Callable[[type[Model]], SubclassTable] = cache(SubclassTable)


def table_labelled(label: str) -> Table:
    """The table that has this `label`. Raises LookupError."""
    model = apps.get_model(label.removesuffix(SubclassTable.SUFFIX))
    return part_of(model) if label.endswith(SubclassTable.SUFFIX) else table_of(model)
