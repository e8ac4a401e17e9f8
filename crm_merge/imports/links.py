"""Finding the records that a file's links name: by external id first, and through merges."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from crm_merge import access
from crm_merge.imports import known_rows
from crm_merge.imports.known_rows import Identity, KnownRow
from crm_merge.imports.source_ids import EXPORTED_PREFIX, canonical, is_global, spellings
from crm_merge.imports.target import Target
from crm_merge.models import FormerId, ImportedFile, Source
from crm_merge.registry import find_schema
from crm_merge.schema.roles import field_roles
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Field, table_of
from crm_merge.storage import journal, reads


@dataclass(frozen=True, slots=True)
class NewRecord:
    """In a preview, stands for the key of a record that the import would create."""

    key: str

    def __str__(self) -> str:
        return self.key


@dataclass(kw_only=True)
class Links:
    user: access.User = None
    #: Every source by its id. In a preview, a new one has a negative id.
    sources: dict[int, Source] = field(default_factory=Source.objects.in_bulk)
    #: The file is our own export of this database, so the keys in it are ours.
    is_from_here: bool = False
    #: In a preview: the model that is being imported, and whether the file has an identity.
    planned: tuple[Schema, Callable[[Identity], bool]] | None = None
    _targets: dict[Schema, Target] = field(default_factory=dict)

    def resolve(
        self, owner: Target, name: str, wanted: Collection[Identity]
    ) -> dict[Identity, Any]:
        """Return the value to store in a link for each id that names a record."""
        link: Any = owner.links[name].field
        table, schema = table_of(link.related_model), find_schema(link.related_model)
        pks: dict[Identity, Any] = {}
        if wanted and table.query().exists():
            if schema:
                pks = self._by_external_id(schema, wanted, across=schema is not owner.schema)
            rest = [one for one in wanted if one not in pks]
            pks |= self._by_fields(link, rest, by_pk=not schema or name == owner.scope_name)
        if schema and pks:
            pks = self._allowed(owner, schema, pks)
        if pks and not link.target_field.primary_key:
            query = table.query().values_list("pk", link.target_field.attname)
            values = dict(reads.where_in(query, "pk", set(pks.values())))
            pks = {one: values[pk] for one, pk in pks.items() if values.get(pk) is not None}
        if self.planned and self.planned[0] is schema:
            pks = {one: NewRecord(one.key) for one in wanted if self.planned[1](one)} | pks
        return pks

    def _by_external_id(
        self, schema: Schema, wanted: Collection[Identity], across: bool
    ) -> dict[Identity, Any]:
        keys = {one.key for one in wanted}
        by_key = known_rows.with_keys(schema, keys)
        # The source may have merged that record into another, which then lists its id.
        columns = ("key", *(f"row__{name}" for name in KnownRow._fields))
        listed = FormerId.objects.filter(row__content_type=schema.content_type).order_by("pk")
        former = defaultdict(list)
        for key, *row in reads.where_in(listed.values_list(*columns), "key", map(canonical, keys)):
            former[key].append(KnownRow(*row))
        chosen = {}
        for one in wanted:
            rows = by_key.get(one.key) or former.get(canonical(one.key), [])[::-1]
            rows = [row for row in rows if known_rows.in_scope(row, one.scope)]
            same = [row for row in rows if row.source_id == one.source_id]
            if not same and (is_global(one.key) or one.key.startswith(EXPORTED_PREFIX)):
                same = rows
            elif not same and rows and across:
                same = [row for row in rows if self._is_one_system(schema, one, row)]
            if same:
                chosen[one] = same[0]
        current = known_rows.current_records(schema, set(chosen.values()))
        found = {
            one: to.pk
            for one, row in chosen.items()
            if (to := current.get(row.pk)) and to.schema is schema
        }
        if self.is_from_here:
            ours = [one for one in wanted if one.key.startswith(EXPORTED_PREFIX)]
            found |= _matching(schema.table.pk_fields[0], ours, schema)
        return found | self._by_id_field(schema, [one for one in wanted if one not in found])

    def _is_one_system(self, schema: Schema, one: Identity, row: KnownRow) -> bool:
        """Whether `people.csv` can mean the ids of `companies.csv`, which is another source."""
        only = self._sources_of[schema.content_type.pk] == {row.source_id}
        return only and any(self.sources[pk].is_file_name for pk in (one.source_id, row.source_id))

    @cached_property
    def _sources_of(self) -> dict[int, set[int]]:
        found = defaultdict(set)
        files = ImportedFile.objects.filter(undone_at=None).values_list("content_type", "source")
        for type_id, source_id in files.distinct():
            found[type_id].add(source_id)
        return found

    def _by_id_field(self, schema: Schema, wanted: Collection[Identity]) -> dict[Identity, Any]:
        """Find the records that have these ids themselves, although no import made them."""
        if not wanted:
            return {}
        if schema not in self._targets:
            self._targets[schema] = Target(schema, schema.fixed_layout)
        target = self._targets[schema]
        if target.id_name not in target.stored:
            return {}
        found = records_with_ids(target, target.id_name, wanted, self.sources)
        # An imported record's id belongs to its own source.
        return known_rows.not_imported(schema, found)

    def _by_fields(self, link: Any, wanted: list[Identity], *, by_pk: bool) -> dict[Identity, Any]:
        """Look in the linked model's unique fields and its name.

        A registered model's serial key is left out, because a source's own ids look just like it.
        """
        table, schema = table_of(link.related_model), find_schema(link.related_model)
        roles, found = field_roles(table), dict[Identity, Any]()
        names = [link.target_field, *(f for f in table.fields.values() if f.unique)]
        names += [f for f in table.fields.values() if f.name == "name"]
        for column in dict.fromkeys(names):
            role, is_serial = roles[column.attname], isinstance(column, models.AutoField)
            if not (role.secret or role.encrypted or column.is_relation) and (
                by_pk or not is_serial
            ):
                rest = [one for one in wanted if one not in found]
                found |= _matching(column, rest, schema, table.model)
        return found

    def _allowed(
        self, owner: Target, schema: Schema, pks: dict[Identity, Any]
    ) -> dict[Identity, Any]:
        """Leave out the records that the user may not see, and those of another scope."""
        hidden = access.unseen(schema, self.user, set(pks.values()))
        scopes = reads.scopes(schema, pks.values()) if schema.scope == owner.schema.scope else {}
        return {
            one: pk
            for one, pk in pks.items()
            if pk not in hidden and (not one.scope or scopes.get(pk, one.scope) == one.scope)
        }


def _parsed(column: Field, text: str) -> Any:
    with suppress(ValidationError, ValueError):
        value = column.to_python(text)
        return None if isinstance(value, int) and abs(value) >= 2**63 else value
    return None


def _matching(
    column: Field, wanted: Collection[Identity], schema: Schema | None, model: Any = None
) -> dict[Identity, Any]:
    """Return the key of the one record that has each id in this field."""
    values = {one: _parsed(column, one.key.removeprefix(EXPORTED_PREFIX)) for one in wanted}
    query = table_of(model or column.model).query().values_list(column.attname, "pk")
    holders = defaultdict(list)
    for value, pk in reads.where_in(query, column.attname, set(values.values()) - {None}):
        holders[value].append(pk)
    if schema and column.primary_key:
        moved = journal.current_keys(schema, set(values.values()) - {None})
        holders.update({old: [new] for old, new in moved.items()})
    return {one: holders[v][0] for one, v in values.items() if len(holders.get(v, ())) == 1}


def records_with_ids(
    target: Target,
    name: str,
    wanted: Collection[Identity],
    sources: Mapping[int, Source],
    *,
    exact: bool = False,
) -> dict[Identity, Any]:
    """Return the record that has each id in the named field, and the same source and scope."""
    column, schema = target.stored[name].field, target.schema
    assert column
    spelled = {
        one: [_parsed(column, key) for key in (one.key, *(() if exact else spellings(one.key)))]
        for one in wanted
        if not one.key.startswith("#")
    }
    source = target.source_name if name == target.id_name else ""
    query = target.table.query().values_list(column.attname, "pk", source or "pk").order_by("pk")
    values = {value for each in spelled.values() for value in each} - {None}
    holders = defaultdict(list)
    for value, pk, source_name in reads.where_in(query, column.attname, values):
        holders[value].append((pk, Source.key_for(source_name or "") if source else None))
    if not holders:
        return {}
    pks = [pk for each in holders.values() for pk, _source in each]
    scopes, found = reads.scopes(schema, pks), dict[Identity, Any]()
    for one, each in spelled.items():
        for pk, source_key in (holder for value in each for holder in holders.get(value, ())):
            is_same_source = source_key in (None, sources[one.source_id].key)
            if is_same_source and one.scope in ("", scopes[pk]):
                found.setdefault(one, pk)
    return found
