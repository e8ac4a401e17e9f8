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


def summary_tables(schema: Schema) -> set[Table]:
    """Return the related tables that triggers maintain, such as a count of each record's rows."""
    if not catalog.current().writes:
        return set()
    tables = {
        r.table for r in schema.relations if database_objects.is_summary(r) and not schema.stays(r)
    }
    return {table for table in tables if set(table.lineage).isdisjoint(schema.table.lineage)}


def without_summaries(plan: Plan, tables: set[Table]) -> Plan:
    """Return the plan without its steps for these tables, which `merge_summaries()` replaces."""
    return plan.with_steps(
        [move for move in plan.related.moves if move.depth or move.table not in tables],
        [drop for drop in plan.related.drops if drop.depth or drop.table not in tables],
    )


def merge_summaries(schema: Schema, plans: Sequence[Plan], tables: set[Table]) -> list[Plan]:
    """Merge these tables' rows as the triggers have left them. Returns the plans with those steps.

    A loser's count is then journalled as zero, and rises again as an undo moves its rows back.
    """
    groups = []
    for plan in plans:
        rows = [plan.rows[pk] for pk in (plan.survivor, *plan.losers)]
        found = RelatedPlan.of(schema.table, rows, plan.related.choices)
        groups.append(RowGroup(rows, rows[0] | plan.changes, found))
    relations = [relation for relation in schema.relations if relation.table in tables]
    RelatedRowPlanner(schema, lock=True).follow(relations, groups)
    done = []
    for plan, found in zip(plans, (group.found for group in groups), strict=True):
        if found.problems:
            raise MergeRefused.because(found.problems)
        child_rows.apply(found.moves, found.drops)
        moves = [move._replace(depth=move.depth - DEEPEST - 1) for move in found.moves]
        drops = [replace(drop, depth=drop.depth - DEEPEST - 1) for drop in found.drops]
        done.append(plan.with_steps(plan.related.moves + moves, plan.related.drops + drops))
    return done


def remove_new_rows(schema: Schema, table: Table, inserted: Sequence[Row]) -> None:
    """Delete the child rows that triggers made for restored rows, to make way for the originals."""
    known = catalog.current()
    for relation in relations_of(table) if inserted and known.writes else ():
        child = relation.table
        filled = "insert" in known.verbs_on(catalog.name_of(child)) and not relation.subclass
        if filled and uniques_on(child, {relation.column}) and not schema.stays(relation):
            values = {relation.value_for(row) for row in inserted} - {None}
            made = reads.read_rows(child, relation.query(), relation.column, values, lock=True)
            writes.delete_exactly(child, made)
