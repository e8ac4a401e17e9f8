"""What the database knows and Django's metadata does not: views, triggers, keys, column types.

It is read again, in one query, for each piece of work: a migration can change it at any time.
"""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections

from crm_merge.schema.tables import Field, Table

# Each row is a kind, a model's table, and up to four facts.
_POSTGRESQL = """
WITH ours AS MATERIALIZED (
    SELECT name, to_regclass(name)::oid AS id FROM json_array_elements_text(%s::json) name
)
SELECT 'view', name, CASE WHEN relkind = 'v' AND pg_relation_is_updatable(id, true) & 4 > 0
    THEN pg_get_viewdef(id) END, NULL, NULL, NULL
FROM ours JOIN pg_class ON pg_class.oid = id WHERE relkind IN ('v', 'm')
UNION ALL
SELECT 'trigger', name, CASE WHEN tgtype & 8 > 0 THEN 'delete' END, concat_ws(' ', own.prosrc, (
    SELECT string_agg(called.prosrc, ' ') FROM pg_proc called
    WHERE called.oid >= 16384 AND strpos(own.prosrc, called.proname || '(') > 0
)), NULL, NULL
FROM ours JOIN pg_trigger ON tgrelid = id JOIN pg_proc own ON own.oid = tgfoid
WHERE NOT tgisinternal AND tgenabled <> 'D'
UNION ALL
SELECT 'key', name, target.attname::text, conrelid::regclass::text, source.attname::text,
    CASE WHEN confdeltype = 'c' THEN 'CASCADE' END
FROM ours JOIN pg_constraint ON confrelid = id AND contype = 'f' AND conparentid = 0
JOIN pg_attribute source ON source.attrelid = conrelid AND source.attnum = conkey[1]
JOIN pg_attribute target ON target.attrelid = confrelid AND target.attnum = confkey[1]
WHERE cardinality(conkey) = 1
    AND (NOT condeferred OR confdeltype <> 'a' OR conrelid <> ALL (ARRAY(SELECT id FROM ours
        WHERE id IS NOT NULL AND name <> ALL (%s::text[]))))
UNION ALL
SELECT 'column', name, attname::text,
    CASE WHEN attgenerated <> '' THEN 'computed' WHEN attidentity = 'a' THEN 'identity' END,
    CASE WHEN atttypid >= 16384 THEN atttypid::regtype::text END,
    CASE WHEN attcollation = ANY (ARRAY(SELECT oid FROM pg_collation WHERE NOT collisdeterministic))
        THEN 'loose' END
FROM ours JOIN pg_attribute ON attrelid = id AND attnum > 0 AND NOT attisdropped
WHERE attgenerated <> '' OR attidentity = 'a' OR atttypid >= 16384 OR attcollation > 1000
"""
_SQLITE = """
SELECT 'view', name, NULL, NULL, NULL, NULL FROM sqlite_master WHERE type = 'view'
UNION ALL
SELECT 'trigger', tbl_name, CASE WHEN sql LIKE '%%DELETE ON%%' THEN 'delete' END,
    substr(sql, instr(upper(sql), 'BEGIN')), NULL, NULL
FROM sqlite_master WHERE type = 'trigger'
UNION ALL
SELECT 'key', link."table", link."to", '"' || name || '"', link."from", link.on_delete
FROM sqlite_master, pragma_foreign_key_list(name) link
WHERE type = 'table' AND (
    sql LIKE '%%ON DELETE%%' OR '"' || name || '"' NOT IN (SELECT value FROM json_each(%s))
    OR '"' || name || '"' IN (SELECT value FROM json_each(%s))
)
"""

_WRITE = re.compile(
    r"\b(insert|replace|update|delete|merge)\s+(?:or\s+\w+\s+)?(?:into\s+|from\s+)?(?:only\s+)?"
    r'((?:"[^"]+"|[\w.])+)',
    re.IGNORECASE,
)
_UPSERT = re.compile(r"\bdo\s+update\b|\breplace\s+into\b|\bmerge\s+into\b", re.IGNORECASE)


@lru_cache(maxsize=4096)
def bare(name: str) -> str:
    """A table's name without its schema, quotes or capitals."""
    return name.replace('"', "").rpartition(".")[2].lower()


def name_of(table: Table) -> str:
    return bare(table.concrete._meta.db_table)


@dataclass(frozen=True, slots=True, kw_only=True)
class Write:
    """What a trigger does to another table, as far as its source shows."""

    #: The table that the trigger is on, and whether deleting a row of it fires the trigger.
    origin: str
    on_delete: bool
    #: Of "insert", "update" and "delete".
    verbs: frozenset[str]
    words: frozenset[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class ForeignKey:
    #: Quoted for SQL.
    table: str
    column: str
    #: None stands for the primary key.
    target_column: str | None
    cascades: bool


@dataclass(kw_only=True)
class Catalog:
    """Tables are known by their `bare` names, and columns by table and column."""

    shared_until: float = 0
    #: The views that show other tables' rows, and so follow a merge by themselves.
    views: set[str] = field(default_factory=set)
    triggered: set[str] = field(default_factory=set)
    #: By the table that is written.
    writes: dict[str, list[Write]] = field(default_factory=lambda: defaultdict(list))
    #: By the table that they point at: the foreign keys that Django did not make.
    keys: dict[str, list[ForeignKey]] = field(default_factory=lambda: defaultdict(list))
    #: Columns that no UPDATE may set, and those of them that no INSERT may either.
    fixed: set[tuple[str, str]] = field(default_factory=set)
    computed: set[tuple[str, str]] = field(default_factory=set)
    #: Columns of an enum, a domain or an extension's type, whatever their fields say.
    own_type: set[tuple[str, str]] = field(default_factory=set)
    collated: set[tuple[str, str]] = field(default_factory=set)

    def has_triggers(self, tables: Iterable[Table]) -> bool:
        parts = (part for table in tables for part in table.lineage)
        return bool(self.triggered) and any(name_of(part) in self.triggered for part in parts)

    def writes_to(self, table: Table) -> list[Write]:
        return self.writes.get(name_of(table), [])

    def verbs_on(self, name: str) -> set[str]:
        return {verb for write in self.writes.get(name, ()) for verb in write.verbs}

    def is_kept_by_triggers(self, name: str) -> bool:
        """Whether triggers do more to the table than add rows."""
        return bool(self.verbs_on(name) - {"insert"})

    def compares_loosely(self, column: Field) -> bool:
        """Whether the database may take different texts for equal, such as "Ann" and "ANN"."""
        return bool(getattr(column, "db_collation", None)) or place_of(column) in self.collated


def place_of(column: Field) -> tuple[str, str]:
    return bare(column.model._meta.db_table), str(column.column)


_NOTHING = Catalog()


def current() -> Catalog:
    """What `refresh` last read on this thread's connection."""
    return getattr(connections[DEFAULT_DB_ALIAS], "crm_merge_catalog", _NOTHING)


def refresh(*, in_bulk: bool = False) -> Catalog:
    """Read the catalog. The batches of bulk work share one reading for a second."""
    connection: Any = connections[DEFAULT_DB_ALIAS]
    if in_bulk and time.monotonic() < current().shared_until:
        return current()
    catalog = Catalog(shared_until=time.monotonic() + 1 if in_bulk else 0)
    if statement := {"postgresql": _POSTGRESQL, "sqlite": _SQLITE}.get(connection.vendor):
        with connection.cursor() as cursor:
            cursor.execute(statement, _parameters(connection.vendor))
            for kind, table, *facts in cursor.fetchall():
                _READERS[kind](catalog, bare(table), *facts)
    connection.crm_merge_catalog = catalog
    return catalog


@cache
def _models() -> list[Any]:
    return [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]


@cache
def model_tables() -> dict[str, Any]:
    return {bare(model._meta.db_table): model for model in _models()}


@cache
def _parameters(vendor: str) -> list[Any]:
    """The tables of all models, and those of the unmanaged ones."""
    quote = connections[DEFAULT_DB_ALIAS].ops.quote_name
    names = sorted({quote(model._meta.db_table) for model in _models()})
    unmanaged = [quote(model._meta.db_table) for model in _models() if not model._meta.managed]
    return [json.dumps(names), unmanaged if vendor == "postgresql" else json.dumps(unmanaged)]


def _words(source: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", source.lower()))


def _read_view(catalog: Catalog, table: str, updatable_source: str | None, *_rest: Any) -> None:
    # An updatable view of a table without a model is the only way to that table's rows.
    if updatable_source is None or not _words(updatable_source).isdisjoint(model_tables()):
        catalog.views.add(table)


def _read_trigger(catalog: Catalog, table: str, event: Any, source: str, *_rest: Any) -> None:
    catalog.triggered.add(table)
    verbs: dict[str, set[str]] = defaultdict(set)
    for statement in source.split(";"):
        for verb, name in _WRITE.findall(statement):
            adds = verb.lower() not in ("update", "delete")
            verbs[bare(name)].add("insert" if adds else verb.lower())
            if adds and _UPSERT.search(statement):
                verbs[bare(name)].add("update")
    for name in verbs.keys() - {table}:
        write = Write(
            origin=table, on_delete=bool(event), verbs=frozenset(verbs[name]), words=_words(source)
        )
        catalog.writes[name].append(write)


def _read_key(
    catalog: Catalog, table: str, target: str | None, source: str, column: str, action: str | None
) -> None:
    catalog.keys[table].append(
        ForeignKey(table=source, column=column, target_column=target, cascades=action == "CASCADE")
    )


def _read_column(
    catalog: Catalog, table: str, column: str, made: Any, own_type: Any, loose: Any
) -> None:
    for holds, columns in (
        (made, catalog.fixed),
        (made == "computed", catalog.computed),
        (own_type, catalog.own_type),
        (loose or "citext" in (own_type or ""), catalog.collated),
    ):
        if holds:
            columns.add((table, column))


_READERS: dict[str, Any] = {
    "view": _read_view,
    "trigger": _read_trigger,
    "key": _read_key,
    "column": _read_column,
}
