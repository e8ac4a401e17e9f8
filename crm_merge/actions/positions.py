"""Rearranging a library's tree for a batch of merges or undos, before their other writes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from crm_merge.errors import MergeRefused, UndoRefused
from crm_merge.planning.plan import Plan
from crm_merge.planning.undo import UndoPlan
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table
from crm_merge.storage import journal
from crm_merge.storage.trees import Forest, Place, parent_moves


def paused(table: Table) -> AbstractContextManager[Any]:
    return table.tree.paused() if table.tree else nullcontext()


def read_forest(table: Table, plans: Sequence[Plan]) -> Forest | None:
    """Lock the trees of the members, and of any parent that a survivor is given."""
    if not (tree := table.tree):
        return None
    parents = [plan.changes.get(tree.parent or "") for plan in plans]
    return Forest(tree, [*(pk for plan in plans for pk in plan.rows), *parents], lock=True)


def arrange(forest: Forest, plans: Sequence[Plan], rows: dict[Any, Row]) -> dict[Any, list[Any]]:
    """Write the merged tree, in which the losers are leaves. Returns each survivor's places.

    `rows` are the members without their links to each other, and get their new positions.
    """
    tree, places = forest.tree, {}
    for plan in plans:
        if tree.parent:
            links = {pk: m.new for m in parent_moves(tree, plan.related.moves) for pk in m.pks}
            links |= {pk: rows[pk][tree.parent] for pk in plan.losers}
            links[plan.survivor] = (plan.rows[plan.survivor] | plan.changes)[tree.parent]
        else:
            links = forest.links_for_merge(plan.survivor, plan.losers)
        found = forest.merge(plan.survivor, plan.losers, links, plan.changes)
        places[plan.survivor] = [place.encode(forest.table) for place in found]
    positions = forest.write()
    rows |= {pk: row | positions.get(pk, {}) for pk, row in rows.items()}
    return places


def arrange_for_undo(schema: Schema, plans: Sequence[UndoPlan]) -> Forest | None:
    """Write the restored tree, and put the new positions into the plans' rows."""
    table = schema.table
    if not (tree := table.tree):
        return None
    places = {plan: [Place.decode(table, stored) for stored in plan.places] for plan in plans}
    members = [row for plan in plans for row in (plan.survivor | plan.reverts, *plan.losers)]
    parents = {place.parent for own in places.values() for place in own}
    parents |= {row.get(tree.parent or "") for row in members}
    forwards = journal.forwards(schema, parents - {None})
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
        plan.lingering = {pk: placed(row) for pk, row in plan.lingering.items()}
    return forest


def _links(table: Table, forest: Forest, plan: UndoPlan) -> dict[Any, Any]:
    """The parents that the undo writes, if the tree has a link to them."""
    if not (column := forest.tree.parent):
        return {}
    links = {table.pk_of(r): r.get(column) for r in (*plan.losers, plan.survivor | plan.reverts)}
    for move in parent_moves(forest.tree, plan.moves):
        links |= {pk: move.old for pk in move.pks if forest.parents.get(pk) == move.new}
    return links
