"""Putting restored records back into a library's tree, before an undo's other writes."""

from collections.abc import Sequence
from typing import Any

from crm_merge.errors import MergeRefused, UndoRefused
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table
from crm_merge.storage import journal
from crm_merge.storage.trees import Forest, TreePosition, parent_moves
from crm_merge.undo.plan import UndoPlan


def arrange_for_undo(schema: Schema, plans: Sequence[UndoPlan]) -> Forest | None:
    """Write the restored tree, and put the new positions into the plans' rows."""
    table = schema.table
    if not (tree := table.tree):
        return None
    places = {
        plan: [TreePosition.decode(table, stored) for stored in plan.places] for plan in plans
    }
    members = [row for plan in plans for row in (plan.survivor | plan.reverts, *plan.losers)]
    parents = {place.parent for own in places.values() for place in own}
    parents |= {row.get(tree.parent or "") for row in members}
    forwards = journal.current_keys(schema, parents - {None})
    pks = [*map(table.pk_of, members), *parents, *forwards.values()]
    forest = Forest(tree, pks, lock=True)
    for plan in plans:
        losers = {table.pk_of(row): row for row in plan.losers}
        links = _links(table, forest, plan)
        forest.restore(table.pk_of(plan.survivor), losers, places[plan], links, forwards)
    try:
        positions = forest.write()
    except MergeRefused as refusal:
        raise UndoRefused.because(refusal.problems) from None

    def placed(row: Row) -> Row:
        return row | positions.get(table.pk_of(row), {})

    for plan in plans:
        plan.survivor, plan.losers = placed(plan.survivor), list(map(placed, plan.losers))
        plan.soft_deleted = {pk: placed(row) for pk, row in plan.soft_deleted.items()}
    return forest


def _links(table: Table, forest: Forest, plan: UndoPlan) -> dict[Any, Any]:
    """The parents that the undo writes, if the tree has a link to them."""
    if not (column := forest.tree.parent):
        return {}
    links = {table.pk_of(r): r.get(column) for r in (*plan.losers, plan.survivor | plan.reverts)}
    for move in parent_moves(forest.tree, plan.moves):
        links |= {pk: move.old for pk in move.pks if forest.parents.get(pk) == move.new}
    return links
