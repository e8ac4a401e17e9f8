"""Removing from stored data what release 0.1.0 kept and should not have. It runs after `migrate`.

A data migration cannot do this, because it needs the host's real fields and registrations.
"""

import json
import logging
from hashlib import sha256
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.migrations.executor import MigrationExecutor

from crm_merge.errors import log_failure
from crm_merge.models import DuplicateSet, Merge
from crm_merge.registry import schemas
from crm_merge.retention import erasure
from crm_merge.schema.relations import relations_of
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Table
from crm_merge.storage import codec, encryption, snapshots
from crm_merge.storage.chunking import chunks

logger = logging.getLogger(__name__)

_ROWS_PER_TRANSACTION = 200


def upgrade_stored_data(using: str = DEFAULT_DB_ALIAS, **_signal: Any) -> None:
    """A `post_migrate` receiver. It waits until every migration is applied, and can be repeated."""
    connection = connections[using]
    if using != DEFAULT_DB_ALIAS:
        return
    if Merge._meta.db_table not in connection.introspection.table_names():
        return
    if not (Merge.objects.exists() or DuplicateSet.objects.exists()):
        return
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return
    for schema in schemas():
        tables = _tables_by_relation(schema)
        reached = {schema.table, *(table for found in tables.values() for table in found)}
        if any(encryption.encrypted_names(t) or encryption.secret_names(t) for t in reached):
            _protect_snapshots(schema)
            _protect_approvals(schema, tables)
    erasure.expire(Merge.objects.filter(snapshot="").exclude(fingerprint=""))


def _tables_by_relation(schema: Schema) -> dict[str, set[Table]]:
    """The tables whose rows a merge may remove, at any depth."""
    found: dict[str, set[Table]] = {}
    waiting, seen = [schema.table], {schema.table}
    while waiting:
        for relation in relations_of(waiting.pop()):
            found.setdefault(relation.name, set()).add(relation.table)
            if relation.table not in seen:
                seen.add(relation.table)
                waiting.append(relation.table)
    return found


def _protect_snapshots(schema: Schema) -> None:
    old = Merge.objects.filter(
        content_type=schema.content_type, snapshot__startswith='{"format":1,'
    )
    for ids in chunks(list(old.values_list("pk", flat=True)), _ROWS_PER_TRANSACTION):
        with transaction.atomic():
            locked = old.filter(pk__in=ids).select_for_update().order_by("pk")
            for pk, text in list(locked.values_list("pk", "snapshot")):
                try:
                    upgraded = snapshots.upgraded(schema.table, text)
                except Exception as error:
                    log_failure(logger, f"The snapshot of merge {pk} stays as it was", error)
                else:
                    Merge.objects.filter(pk=pk).update(snapshot=upgraded)


def _protect_approvals(schema: Schema, tables: dict[str, set[Table]]) -> None:
    """Mask secret and encrypted values in approvals, and update their fingerprints to match."""
    approved = DuplicateSet.objects.filter(content_type=schema.content_type).exclude(outline="")
    secret = encryption.secret_names(schema.table)
    for pk, outline, choices in list(approved.values_list("pk", "outline", "choices")):
        parts = json.loads(outline)
        for kind in ("value", "dropped"):
            merged = {name: value for name, value in parts[kind].items() if name not in secret}
            parts[kind] = merged | encryption.masked(schema.table, merged)
        for relation, *rows in parts["collisions"]:
            for table in tables.get(relation, ()):
                for _key, values in rows:
                    values |= encryption.masked(table, values)
        parts["collisions"].sort(key=codec.canonical)
        if (masked := codec.canonical(parts)) != outline:
            chosen = encryption.encrypt_choices(schema.table, json.loads(choices or "{}"))
            for name in secret:
                chosen.get("overrides", {}).pop(name, None)
            approved.filter(pk=pk, outline=outline).update(
                outline=masked,
                fingerprint=sha256(masked.encode()).hexdigest(),
                choices=codec.dumps(chosen),
            )
