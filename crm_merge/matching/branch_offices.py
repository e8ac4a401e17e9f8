"""Finding records that are linked as parent and branch. They are never duplicates."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.db.models.fields.json import KeyTextTransform

from crm_merge.matching.columns import LinkedColumn
from crm_merge.schema.columns import Column
from crm_merge.schema.schema import Schema
from crm_merge.storage import link_chains, reads
from merge_rules.matching import is_parent_field

#: A parent column that is not a foreign key holds the parent's value of this field.
_EXTERNAL_ID = "external_id"
#: For more records than this, it is quicker to read every parent link in the table.
_MOST_LOOKED_UP = 5_000

# Cached, because each save of a record calls it for every column.
_is_parent_field = lru_cache(maxsize=4096)(is_parent_field)


def parent_columns(schema: Schema, columns: Mapping[str, Column]) -> list[Column]:
    """Return the columns in which a record names its parent among the model's records."""

    def names_a_record(column: Any) -> bool:
        if column.kind == "link":
            target = column.field.related_model._meta.concrete_model
            return issubclass(schema.table.concrete, target)
        return _EXTERNAL_ID in schema.table.fields and column.kind in ("text", "integer")

    return [
        column
        for name, column in columns.items()
        if _is_parent_field(name)
        and not isinstance(column, LinkedColumn)
        and names_a_record(column)
    ]


class Branches:
    """Reads the parent links of one model, and follows them upwards."""

    def __init__(self, schema: Schema, columns: Sequence[Column]) -> None:
        self.schema, self.table, self.columns = schema, schema.table, columns

    def among(self, keys: Sequence[str]) -> list[tuple[int, int]]:
        """Return (branch, ancestor) pairs of positions in `keys`."""
        if not self.columns:
            return []
        at = {key: position for position, key in enumerate(keys)}
        return [
            (at[key], at[ancestor])
            for key, ancestors in self._ancestors(at).items()
            for ancestor in ancestors
            if ancestor in at and ancestor != key
        ]

    def names_parent(self, record: Model) -> bool:
        return any(self._value_in(record, column) not in (None, "") for column in self.columns)

    def related_to(self, record: Model, own: str | None, keys: Collection[str]) -> set[str]:
        """Return those of the keys that are ancestors or branches of a record, saved or not."""
        if not self.columns:
            return set()
        parents = {
            key
            for column in self.columns
            for found in self._keys_of(column, [self._value_in(record, column)]).values()
            for key in found
        }
        ancestors = self._ancestors({*keys, *parents})
        above = parents.union(*(ancestors.get(parent, ()) for parent in parents))
        return {key for key in keys if key in above or own in ancestors.get(key, ())}

    def _ancestors(self, keys: Collection[str]) -> dict[str, set[str]]:
        """Return the ancestors of each of these records that has any. Links may form a loop."""
        if len(keys) > _MOST_LOOKED_UP:
            parents = self._parents(None)
        else:
            parents, seen, wanted = {}, set[str](), set(keys)
            while wanted:
                parents |= (found := self._parents(wanted))
                seen |= wanted | found.keys() if len(self.columns) == 1 else wanted
                wanted = set().union(*found.values()) - seen
        ancestors: dict[str, set[str]] = {}
        for key in parents.keys() & keys:
            above, waiting = set[str](), {key}
            while waiting := {p for k in waiting for p in parents.get(k, ())} - above:
                above |= waiting
            ancestors[key] = above
        return ancestors

    def _parents(self, keys: Collection[str] | None) -> dict[str, set[str]]:
        """Return the parents of these records and perhaps of their ancestors, or of all."""
        parents: dict[str, set[str]] = defaultdict(set)
        for column in self.columns:
            query = self._parent_query(column)
            links = list(query) if keys is None else self._links_from(column, query, keys)
            named = self._keys_of(column, [value for _pk, value in links])
            for pk, value in links:
                parents[self.table.key(pk)] |= named.get(str(value), set())
        return dict(parents)

    def _links_from(
        self, column: Column, query: QuerySet[Any, Any], keys: Collection[str]
    ) -> list[tuple[Any, Any]]:
        """Return these records' keys and parent values. A foreign key is followed to the top."""
        links = list(reads.where_in(query, "pk", map(self.table.pk, keys)))
        if column.kind == "link":
            link: Any = column.field
            starts = (value for _pk, value in links)
            above = link_chains.read(self.table, link.attname, link.target_field.attname, starts)
            links += above.values()
        return links

    def _parent_query(self, column: Column) -> QuerySet[Any, Any]:
        """Return a query for the key and parent value of each record that has one."""
        query, name = self.table.query(), column.source
        if column.origin == "custom":
            query = query.annotate(_parent=KeyTextTransform(name, self.schema.json_name))
            name = "_parent"
        return query.filter(**{f"{name}__isnull": False}).values_list("pk", name)

    def _keys_of(self, column: Column, values: Iterable[Any]) -> dict[str, set[str]]:
        """Return the keys of the records that each value of a parent column names, by its text."""
        link: Any = column.field
        target = link.target_field.attname if column.kind == "link" else _EXTERNAL_ID
        wanted = {value for value in values if value not in (None, "")}
        if [target] == self.table.pk_names:
            return {str(value): {self.table.key(value)} for value in wanted}
        if column.kind != "link":
            wanted = {v for v in map(self._as_external_id, wanted) if v is not None}
        keys: dict[str, set[str]] = defaultdict(set)
        for pk, value in reads.where_in(
            self.table.query().values_list("pk", target), target, wanted
        ):
            keys[str(value)].add(self.table.key(pk))
        return keys

    def _as_external_id(self, value: Any) -> Any:
        try:
            return self.table.fields[_EXTERNAL_ID].to_python(value)
        except ValidationError:
            return None

    def _value_in(self, record: Model, column: Column) -> Any:
        if column.origin != "custom":
            return getattr(record, column.source, None)
        custom = getattr(record, self.schema.json_name or "", None)
        value = custom.get(column.source) if isinstance(custom, dict) else None
        return value if isinstance(value, str | int) else None
