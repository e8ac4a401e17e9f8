"""Running ANALYZE during a long run, so that PostgreSQL's planner has statistics.

For a table that it has no statistics on, as after an import, it answers each batch's list of keys
by reading the whole table. Autovacuum fixes that, but may take a while to start.
"""

from django.db import OperationalError, connection
from django.db.models import Model

from crm_merge.models import DuplicateSet, Member, Merge, MergedRecord, RunEntry
from crm_merge.schema.schema import Schema
from crm_merge.storage.transactions import is_contention

# With IN instead of an array, PostgreSQL measures every table of the database before it joins.
_OUTGROWN = """
    SELECT oid::regclass::text FROM pg_class
    WHERE oid = ANY(ARRAY(SELECT to_regclass(name)::oid FROM unnest(%s::text[]) name))
    AND pg_has_role(relowner, 'USAGE')
    AND pg_relation_size(oid) / current_setting('block_size')::int > 2 * relpages + 32
"""
#: Tables that the host's `statement_timeout` leaves too little time for. Autovacuum will do them.
_too_slow: set[str] = set()


def analyze_grown_tables(schema: Schema) -> None:
    """Analyse the tables that have doubled since they last were. It blocks no read or write."""
    if connection.vendor != "postgresql" or connection.in_atomic_block:
        return
    models: list[type[Model]] = [
        *(part.concrete for part in schema.table.lineage),
        *(relation.table.concrete for relation in schema.relations),
        *(DuplicateSet, Member, Merge, MergedRecord, RunEntry),
    ]
    with connection.cursor() as cursor:
        cursor.execute(_OUTGROWN, [[connection.ops.quote_name(m._meta.db_table) for m in models]])
        for name in sorted({name for (name,) in cursor.fetchall()} - _too_slow):
            try:
                cursor.execute(f"ANALYZE (SKIP_LOCKED) {name}")
            except OperationalError as error:
                if not is_contention(error):
                    raise
                _too_slow.add(name)
