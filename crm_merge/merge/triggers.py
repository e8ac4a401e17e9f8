"""Working with the rows that a database's triggers write during a merge or an undo."""

from collections.abc import Sequence
from dataclasses import replace

from crm_merge.errors import MergeRefused
from crm_merge.merge import database_objects
from crm_merge.merge.collisions import uniques_on
from crm_merge.merge.plan import Plan
from crm_merge.merge.related_plan import RelatedPlan, RowGroup
from crm_merge.merge.related_rows import DEEPEST, RelatedRowPlanner
from crm_merge.schema.relations import relations_of
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table
from crm_merge.storage import catalog, child_rows, reads, writes


def put_off_summaries(schema: Schema, plans: Sequence[Plan]) -> set[Table]:
    """Take the steps of the tables that triggers keep out of the plans. Returns those tables."""
    if not catalog.current().writes:
        return set()
    tables = {
        r.table for r in schema.relations if database_objects.is_summary(r) and not schema.stays(r)
    }
    tables = {table for table in tables if set(table.lineage).isdisjoint(schema.table.lineage)}
    for found in (plan.related for plan in plans):
        found.moves = [move for move in found.moves if move.depth or move.table not in tables]
        found.drops = [drop for drop in found.drops if drop.depth or drop.table not in tables]
    return tables


def merge_summaries(schema: Schema, plans: Sequence[Plan], tables: set[Table]) -> None:
    """Plan these tables again, as the triggers have left them, and add the steps to the plans.

    A loser's count is then journalled as zero, and rises again as an undo moves its rows back.
    """
    unions = []
    for plan in plans:
        rows = [plan.rows[pk] for pk in (plan.survivor, *plan.losers)]
        found = RelatedPlan.of(schema.table, rows, plan.related.choices)
        unions.append(RowGroup(rows, rows[0] | plan.changes, found))
    RelatedRowPlanner(schema, lock=True).follow(
        [r for r in schema.relations if r.table in tables], unions
    )
    for plan, found in zip(plans, (union.found for union in unions), strict=True):
        if found.problems:
            raise MergeRefused.because(found.problems)
        child_rows.apply(found.moves, found.drops)
        plan.related.moves += [replace(m, depth=m.depth - DEEPEST - 1) for m in found.moves]
        plan.related.drops += [replace(d, depth=d.depth - DEEPEST - 1) for d in found.drops]


def remove_new_rows(schema: Schema, table: Table, inserted: Sequence[Row]) -> None:
    """Delete the rows that triggers have just made for restored ones, whose own are on the way."""
    known = catalog.current()
    for relation in relations_of(table) if inserted and known.writes else ():
        child = relation.table
        filled = "insert" in known.verbs_on(catalog.name_of(child)) and not relation.subclass
        if filled and uniques_on(child, {relation.column}) and not schema.stays(relation):
            values = {relation.value_for(row) for row in inserted} - {None}
            made = reads.read_rows(child, relation.query(), relation.column, values, lock=True)
            writes.delete_exactly(child, made)
