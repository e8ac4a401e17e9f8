"""Reading just the values that matching needs, as rows of (scope, *values)."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from django.core.exceptions import ObjectDoesNotExist
from django.db import DEFAULT_DB_ALIAS
from django.db.models import F, Model, QuerySet, TextField, Value

from crm_merge.matching import encrypted_fields
from crm_merge.matching.columns import LinkedColumn
from crm_merge.matching.config import MatchConfig
from crm_merge.schema.columns import Column
from crm_merge.schema.tables import Table
from crm_merge.storage import journal, model_code, reads
from crm_merge.storage.match_keys import Integers
from crm_merge.storage.reused_query import ReusedQuery, is_unfiltered
from merge_rules.matching import Row

_PAGE = 10_000


def _values(query: QuerySet[Any], scope: str | None, names: Iterable[Any]) -> QuerySet[Any, Any]:
    scoped: QuerySet[Any] = query.annotate(_scope=F(scope) if scope else Value(None, TextField()))
    return scoped.values_list("pk", "_scope", *names)


@lru_cache(maxsize=256)
def _by_pk(table: Table, scope: str | None, names: tuple[str, ...]) -> ReusedQuery:
    return ReusedQuery(_values(table.query(), scope, names).order_by("pk"), "pk")


class MatchRecords:
    """Reads a model's records by text key, without those that a merge has soft-deleted."""

    def __init__(self, config: MatchConfig) -> None:
        self.config, self.schema = config, config.schema
        self.columns = [config.columns[name] for name in config.rules.field_names]
        self._derived = config.derived_in_use
        #: Read after the rules' own columns, to work the derived ones out, and then dropped.
        self._inputs = list({c.name: c for d in self._derived for c in d.inputs}.values())
        self.columns += self._inputs
        #: Read with the others, but only for the digest: a new parent can change a record's set.
        self.columns += config.branches.columns
        self._parents: dict[str, Row] = {}
        self.has_custom = any(column.origin == "custom" for column in self.columns)
        self._is_spread = self.has_custom or bool(self._derived)
        self._names = tuple(column.source for column in self.columns if column.origin == "field")
        if self.has_custom and self.schema.json_name:
            self._names += (self.schema.json_name,)

    def query(self) -> QuerySet[Any]:
        return self.schema.model._default_manager.using(DEFAULT_DB_ALIAS).order_by()

    def pages(self, only: QuerySet[Any] | None = None) -> Iterator[dict[str, Row]]:
        """All records. No cursor stays open between pages, so the caller may write meanwhile.

        Raises Refused if a derived column's pattern has to be stopped.
        """
        query = self._values(only).order_by("pk")
        page = list(query[:_PAGE])
        while page:
            yield self._by_key(page, strict=True)
            page = list(query.filter(pk__gt=page[-1][0])[:_PAGE]) if len(page) == _PAGE else []

    def read(self, keys: Iterable[str]) -> dict[str, Row]:
        """Those of these records that exist, in key order."""
        pks = sorted(map(self.schema.table.pk, keys))
        if not pks:
            return {}
        if is_unfiltered(query := self.query()):
            return self._by_key(_by_pk(self.schema.table, self.schema.scope, self._names).rows(pks))
        return self._by_key(list(reads.where_in(self._values(query).order_by("pk"), "pk", pks)))

    def read_one(self, key: str, *more: Any) -> tuple[dict[str, Row], tuple[Any, ...]] | None:
        """Read a record, soft-deleted or not, and the values of `more` expressions in one query."""
        query = self.query().filter(pk=self.schema.table.pk(key))
        for row in _values(query, self.schema.scope, (*self._names, *more)):
            key = self.schema.table.key(row[0])
            return self._completed({key: row[1 : -len(more)]}), row[-len(more) :]
        return None

    def first(self, query: QuerySet[Any], count: int) -> dict[str, Row]:
        """Read the first records of an ordered query."""
        return self._by_key(list(self._values(query)[:count]))

    def of_instance(self, record: Model) -> Row:
        """Return the row for an instance's values in memory."""
        custom = getattr(record, self.schema.json_name or "", None) if self.has_custom else None
        fields = [self._attribute(record, c) for c in self.columns if c.origin == "field"]
        row = self._spread((self._scope_of(record), *fields, *[custom] * self.has_custom))
        return row[: 1 + len(self.config.rules.field_names)]

    @staticmethod
    def _attribute(record: Model, column: Column) -> Any:
        if not isinstance(column, LinkedColumn):
            # A generated column has no value until its row is saved.
            return getattr(record, column.source, None)
        try:
            linked = getattr(record, column.link.name)
        except ObjectDoesNotExist:
            return None
        return getattr(linked, column.source.removeprefix(f"{column.link.name}__"), None)

    def _scope_of(self, record: Any) -> Any:
        if self.schema.scope is None:
            return None
        *path, last = self.schema.scope.split("__")
        for step in path:
            if (record := getattr(record, step, None)) is None:
                return None
        return getattr(record, "pk" if last == "pk" else record._meta.get_field(last).attname)

    def _values(self, query: QuerySet[Any] | None = None) -> QuerySet[Any, Any]:
        return _values(self.query() if query is None else query, self.schema.scope, self._names)

    def _by_key(self, page: list[tuple[Any, ...]], *, strict: bool = False) -> dict[str, Row]:
        key = self.schema.table.key
        found: dict[str, Row] = {key(row[0]): row[1:] for row in page}
        if model_code.overrides_delete(self.schema.table):
            for gone in journal.soft_deleted_among(self.schema, found):
                del found[gone]
        return self._completed(found, strict=strict)

    def _completed(self, found: dict[str, Row], *, strict: bool = False) -> dict[str, Row]:
        """Fill in the custom fields and derived columns, and set the parent columns aside."""
        if self._is_spread:
            found = {key: self._spread(row, strict=strict) for key, row in found.items()}
        if count := len(self.config.branches.columns):
            for name, row in found.items():
                found[name], parents = row[:-count], row[-count:]
                if any(parents):
                    self._parents[name] = parents
        return found

    def _spread(self, row: Row, *, strict: bool = False) -> Row:
        """Fill in the places of the custom fields, from the last value, and of derived columns."""
        fields = iter(row[1:])
        custom = row[-1] if self.has_custom and isinstance(row[-1], dict) else {}
        values = [
            next(fields) if c.origin == "field" else custom.get(c.source) for c in self.columns
        ]
        if self._derived:
            start = len(self.config.rules.field_names)
            end = start + len(self._inputs)
            inputs = zip(self._inputs, values[start:end], strict=True)
            derived = self.config.derived.values(self._derived, inputs, strict=strict)
            named = zip(self.columns, values[:start], strict=False)
            values[:end] = [derived.get(column.name, value) for column, value in named]
        return (row[0], *values)

    def digests(self, rows: dict[str, Row], *, scanned: bool = True) -> Integers:
        """Hash each row, so that a scan can tell which records have changed.

        A record indexed on save (`scanned=False`) gets another hash, so the next scan compares it.
        """
        salt = f"{self.config.keys_digest[:16]}{scanned:d}".encode()
        if self.config.reads_encrypted:
            salt += encrypted_fields.hashing_key()
        keyed, hashes = blake2b(salt + b"\0", digest_size=8), bytearray()
        parents = self._parents.get
        for key, row in rows.items():
            # Nearly every value is text, and quoting it would take longer than the hash.
            texts = [v if type(v) is str else f"\1{v!r}" for v in (*row, *parents(key, ()))]
            hasher = keyed.copy()
            hasher.update("\0".join([key, *texts]).encode("utf-8", "surrogatepass"))
            hashes += hasher.digest()
        return np.frombuffer(hashes, "<i8")
