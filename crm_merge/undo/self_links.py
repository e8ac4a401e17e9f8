"""Refusing an undo that would make a restored record its own ancestor."""

from collections.abc import Sequence
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.merge.self_links import on_loops, parent_relations
from crm_merge.schema.relations import Relation
from crm_merge.schema.schema import Schema
from crm_merge.storage import link_chains
from crm_merge.undo.plan import UndoPlan
from merge_rules import Problem

#: By a record's key, its parent's key.
Parents = dict[Any, Any]


def check_loops(schema: Schema, plans: Sequence[UndoPlan], *, lock: bool) -> None:
    """Add a problem to each plan that would close a loop of parent links.

    That takes an edit since the merge, such as putting a loser's parent under one of its children.
    """
    for relation in parent_relations(schema):
        table, column, target = relation.table, relation.column, relation.target
        if target not in table.pk_names:
            continue
        restored = {plan: _restored_links(relation, plan) for plan in plans}
        links = [link for own in restored.values() for link in own.items()]
        # Today's chains too: an undo that is refused leaves its records where they are.
        starts = {key for link in links for key in link}
        chains = link_chains.read(table, column, target, starts, lock=lock)
        today = {key: parent for key, (_pk, parent) in chains.items()}
        moved = {plan: _moved_back(relation, plan, today) for plan in plans}
        links += [link for own in (today, *moved.values()) for link in own.items()]
        looped = on_loops(links)
        for plan, own in restored.items():
            if not looped.isdisjoint(own):
                _check(relation, plan, own, today | moved[plan] | own)


def _restored_links(relation: Relation, plan: UndoPlan) -> Parents:
    rows = (plan.survivor | plan.reverts, *plan.losers)
    return {row[relation.target]: row.get(relation.column) for row in rows}


def _moved_back(relation: Relation, plan: UndoPlan, today: Parents) -> Parents:
    moves = (m for m in plan.moves if (m.table, m.column) == (relation.table, relation.column))
    return {pk: m.old for m in moves for pk in m.pks if pk in today and today[pk] == m.new}


def _check(relation: Relation, plan: UndoPlan, restored: Parents, parents: Parents) -> None:
    """Follow each restored record's chain. No other undo of the batch may change it meanwhile."""
    for start, key in restored.items():
        seen = set()
        while key is not None and key != start and key not in seen:
            seen.add(key)
            key = parents.get(key)
        plan.consulted.update((relation.table.label, pk) for pk in seen)
        if key == start and seen:
            sentence = _(
                "Record %s would be its own ancestor, because records have been moved since. "
                "Move them back first."
            )
            plan.problems.append(Problem("blocked", relation.field.name, sentence % start))
            return
