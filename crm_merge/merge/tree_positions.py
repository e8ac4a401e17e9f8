"""Rearranging a library's tree for a batch of merges or undos, before their other writes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from crm_merge.merge.plan import Plan
from crm_merge.schema.tables import Row, Table
from crm_merge.storage.trees import Forest, parent_moves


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
