"""Applying undo plans. The survivors are locked, and no two plans touch the same row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.errors import UndoRefused
from crm_merge.merge import tree_positions, triggers
from crm_merge.merge.database_objects import is_database_maintained
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import SubclassTable, Table, table_of
from crm_merge.storage import catalog, child_rows, codec, files, model_code, reads, writes
from crm_merge.storage.child_rows import Move
from crm_merge.undo import conversions
from crm_merge.undo import tree_positions as tree_position_undo
from crm_merge.undo.plan import UndoPlan

#: The tables of the members that were merged through their base model, by primary key.
Classes = dict[Any, Table]


def rows_written(table: Table, plan: UndoPlan) -> set[tuple[str, Any]]:
    """The rows that the plan writes."""
    members = [plan.survivor, *plan.losers] if plan.survivor else []
    rows = {name for row in members for name in table.identities(row)}
    if plan.converted:
        rows.update(plan.converted.schema.table.identities(plan.converted.row))
    rows.update(name for drop in plan.drops for name in drop.table.identities(drop.row))
    for move in plan.moves:
        label = move.table.label
        rows.update([(label, pk) for pk in (*move.pks, *move.backwards().pks)])
    return rows


def restore(schema: Schema, plans: Sequence[UndoPlan]) -> None:
    table = schema.table
    catalog.refresh()
    with files.guarded(_files_at_risk(table, plans)), tree_positions.paused(table):
        forest = tree_position_undo.arrange_for_undo(schema, plans)
        _restore(schema, plans)
        if forest:
            forest.sort_restored()
            forest.tell_libraries()
    files.release()


def _files_at_risk(table: Table, plans: Sequence[UndoPlan]) -> set[files.File]:
    """The files of the restored rows, if the host's code will run."""
    drops = [drop for plan in plans for drop in plan.drops]
    rows = [row for plan in plans for row in (plan.survivor, plan.reverts, *plan.losers)]
    found = files.named_in(table, rows).union(*(files.named_in(d.table, [d.row]) for d in drops))
    written = [table, *(m.table for p in plans for m in p.moves), *(d.table for d in drops)]
    for converted in filter(None, (plan.converted for plan in plans)):
        found |= files.named_in(converted.schema.table, [converted.row])
        written += [converted.schema.table, *(added.table for added in converted.added)]
    return found if found and model_code.any_in(written) else set()


def _restore(schema: Schema, plans: Sequence[UndoPlan]) -> None:
    """Reverse the merge's steps. The survivors give up the losers' unique values first."""
    table = schema.table
    moves = [move for plan in plans for move in plan.moves]
    drops = [drop for plan in plans for drop in plan.drops]
    # The deepest of a member's subclass tables is that of its own class.
    classes = {
        d.table.pk_of(row): table_of(d.table.model)
        for d in drops
        if isinstance(d.table, SubclassTable)
        for row in filter(None, (d.row, d.kept))
    }
    following = list(_moves_of_new_children(schema, plans))
    # A record that took a loser's one-to-one link must let go before the loser can return.
    own = [move for move in moves if move.table in table.lineage and move.depth == 0]
    child_rows.move((move.backwards() for move in own), backwards=True, exactly=True)
    _send_pre_save(table, plans, classes)
    child_rows.move(
        (m.backwards() for m in moves if isinstance(m.table, SubclassTable)), backwards=True
    )
    writes.write_exactly(table, [(plan.survivor, plan.reverts) for plan in plans])
    flagged, deleted = [], []
    for plan in plans:
        for row in plan.losers:
            if present := plan.soft_deleted.get(table.pk_of(row)):
                flagged.append((present, row))
            else:
                deleted.append(row)
    writes.send_pre_save(table, flagged)
    writes.write_exactly(table, flagged)
    writes.insert_exactly(table, deleted)
    triggers.remove_new_rows(schema, table, deleted)
    conversions.restore_records(plans)
    for part, rows in child_rows.by_table(
        d for d in drops if isinstance(d.table, SubclassTable)
    ).items():
        there = reads.rows_by_pk(part, map(part.pk_of, rows))
        writes.write_exactly(part, [(there[pk], r) for r in rows if (pk := part.pk_of(r)) in there])
        writes.insert_exactly(part, [row for row in rows if part.pk_of(row) not in there])
    others = [move for move in moves if move.table not in table.lineage or move.depth]
    others = [move for move in others if not isinstance(move.table, SubclassTable)]
    child_rows.revert(others, [drop for drop in drops if not isinstance(drop.table, SubclassTable)])
    child_rows.move(following)
    children = [*(move.table for move in others + following), *(drop.table for drop in drops)]
    if model_code.has_side_effects(children) or catalog.current().has_triggers([table]):
        _cancel_side_effects(table, plans)
        conversions.cancel_side_effects(plans)
    conversions.announce_records(plans)
    _finish_survivors(table, plans, classes)
    _send_post_save(table, [table.pk_of(row) for row in deleted], classes, created=True)
    updated = [table.pk_of(row) for row, _old in flagged] + [pk for move in own for pk in move.pks]
    _send_post_save(table, updated, classes, created=False)


def _by_class(table: Table, pks: Iterable[Any], classes: Classes) -> dict[Table, list[Any]]:
    groups: dict[Table, list[Any]] = defaultdict(list)
    for pk in pks:
        groups[classes.get(pk, table)].append(pk)
    return groups


def _send_post_save(table: Table, pks: Iterable[Any], classes: Classes, *, created: bool) -> None:
    for own, group in _by_class(table, pks, classes).items():
        writes.send_post_save(own, group, created=created)


def _send_pre_save(table: Table, plans: Sequence[UndoPlan], classes: Classes) -> None:
    by_pk = {table.pk_of(plan.survivor): plan for plan in plans}
    for own, pks in _by_class(table, by_pk, classes).items():
        if model_code.is_recorded_before_save(own):
            for pk, row in reads.rows_by_pk(own, pks).items():
                moves = [move for move in by_pk[pk].moves if isinstance(move.table, SubclassTable)]
                back = {move.column: move.old for move in moves if row[move.column] == move.new}
                writes.send_pre_save(own, [(row, by_pk[pk].reverts | back)])


def _cancel_side_effects(table: Table, plans: Sequence[UndoPlan]) -> None:
    """Revert what the host's code wrote to a parent, such as a count, as its children returned."""
    wanted = {table.pk_of(row): row for plan in plans for row in plan.losers}
    for plan in plans:
        untouched = {} if plan.kept_edits else plan.survivor
        wanted[table.pk_of(plan.survivor)] = untouched | plan.reverts
    rows = reads.rows_by_pk(table, wanted).items()
    writes.write_exactly(
        table, [(row, codec.differing(table, row, wanted[pk])) for pk, row in rows]
    )


def _finish_survivors(table: Table, plans: Sequence[UndoPlan], classes: Classes) -> None:
    """Send `post_save` for each survivor, or call `save()` if it was edited after the merge.

    An edited survivor has a new mix of values, from which `save()` may need to derive others.
    """
    hooked = model_code.has_save_hooks(table)
    mixed = {table.pk_of(plan.survivor): plan for plan in plans if hooked and plan.kept_edits}
    exact = [pk for plan in plans if (pk := table.pk_of(plan.survivor)) not in mixed]
    _send_post_save(table, [*exact, *(mixed.keys() & classes.keys())], classes, created=False)
    if rows := reads.rows_by_pk(table, mixed):
        edits = [(row, mixed[pk].reverts) for pk, row in rows.items()]
        merged = [{name: mixed[pk].survivor[name] for name in mixed[pk].reverts} for pk in rows]
        writes.save(table, edits, as_if=merged)


def _moves_of_new_children(schema: Schema, plans: Sequence[UndoPlan]) -> Iterator[Move]:
    """Yield moves for children added since, which point at a value that the survivor gives back."""
    for relation in schema.relations:
        target, column = relation.target, relation.column
        giving = [plan for plan in plans if target in plan.reverts]
        if not giving or schema.stays(relation) or is_database_maintained(relation):
            continue
        children: dict[Any, set[Any]] = defaultdict(set)
        values = {plan.survivor[target] for plan in giving} - {None}
        for old, pk in reads.where_in(relation.query().values_list(column, "pk"), column, values):
            children[old].add(pk)
        for plan in giving:
            old, new = plan.survivor[target], plan.reverts[target]
            pks = children[old] - {
                pk
                for move in plan.moves
                if (move.table, move.column) == (relation.table, column)
                for pk in move.backwards().pks
            }
            if relation.table in schema.table.lineage:
                pks.discard(relation.table.pk_of(plan.survivor))
            if pks and new is None:
                sentence = _(
                    "%s added since point at a value that the survivor would give back, and it "
                    "has none of its own. Move or delete them first."
                )
                raise UndoRefused(sentence % relation.label, code="blocked")
            yield Move(relation.table, column, old, new, list(pks), 0)
