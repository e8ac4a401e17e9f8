"""Moving and deleting related rows for many merges at once, and reverting that."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from django.db import DEFAULT_DB_ALIAS
from django.db.models import signals

from crm_merge.schema.relations import Relation, relations_of
from crm_merge.schema.tables import Row, SubclassTable, Table, is_automatic_time, table_of
from crm_merge.storage import codec, model_code, reads, sql, writes


class ColumnChange(NamedTuple):
    column: str
    old: Any
    new: Any


class Move(NamedTuple):
    """Rows whose `column` changes from `old` to `new`."""

    table: Table
    column: str
    old: Any
    new: Any
    pks: list[Any]
    #: 0 for the records' own children, 1 for the children of a child that is dropped, and so on.
    #: Below 0 for a summary table that triggers maintain, which comes after all of those.
    depth: int
    #: In a conversion, the column that changes with it: the key to the converted record, which is
    #: cleared, or a generic key's content type.
    also: ColumnChange | None = None

    def backwards(self) -> "Move":
        table, pks = self.table, self.pks
        if self.column in table.pk_names:
            at = table.pk_names.index(self.column)
            pks = [
                (*pk[:at], self.new, *pk[at + 1 :]) if table.composite else self.new for pk in pks
            ]
        also = self.also and self.also._replace(old=self.also.new, new=self.also.old)
        return self._replace(old=self.new, new=self.old, pks=pks, also=also)


class Added(NamedTuple):
    """A row that a conversion inserts, in place of one in the converted model's own table."""

    table: Table
    #: Its key to the survivor.
    column: str
    row: Row


@dataclass(frozen=True, slots=True, kw_only=True)
class Drop:
    """A row that is deleted because the survivor cannot have it as well as the row `kept`."""

    table: Table
    relation: str
    row: Row
    kept: Row | None
    #: "identical" to the kept row, lost a "collision", an "inner_link" between two members, a
    #: loser's row in a "subclass", or its entry in an "index" or a summary. In a conversion, a
    #: row may also have been "copied" to the survivor's table.
    why: Literal["identical", "collision", "inner_link", "subclass", "index", "copied"]
    depth: int


def apply(moves: Sequence[Move], drops: Sequence[Drop]) -> None:
    """Apply the steps deepest first, so that a row's children move before it is deleted."""
    for depth in sorted({move.depth for move in moves} | {d.depth for d in drops}, reverse=True):
        for table, rows in by_table(drop for drop in drops if drop.depth == depth).items():
            _delete(table, rows, _replaced(table, rows, moves))
        move(step for step in moves if step.depth == depth)


def _replaced(table: Table, rows: Sequence[Row], moves: Sequence[Move]) -> set[Any]:
    """Return the keys of the rows whose key, and so whose children, a moving row takes over."""
    if not model_code.has_delete_hooks(table):
        return set()
    rekeying = [step for step in moves if step.table is table and step.column in table.pk_names]
    taken = {pk for step in rekeying for pk in step.backwards().pks}
    handed_on = [row for row in rows if table.pk_of(row) in taken]
    return {table.pk_of(row) for row in handed_on if left_behind(relations_of(table), [row])}


def revert(moves: Sequence[Move], drops: Sequence[Drop]) -> None:
    for depth in sorted({move.depth for move in moves} | {d.depth for d in drops}):
        move((step.backwards() for step in moves if step.depth == depth), backwards=True)
        for table, rows in by_table(drop for drop in drops if drop.depth == depth).items():
            _send_m2m_changed(table, rows, "pre_add")
            writes.insert_exactly(table, rows)
            writes.send_post_save(table, [table.pk_of(row) for row in rows], created=True)
            _send_m2m_changed(table, rows, "post_add")


def add(added: Sequence[Added]) -> list[Added]:
    """Insert rows, and return them with their keys."""
    added = [step._replace(row=dict(step.row)) for step in added]
    for table, rows in by_table(added).items():
        _send_m2m_changed(table, rows, "pre_add")
        if table.pk_of(rows[0]) is None:
            fields = [field for field in table.own_fields if not field.primary_key]
            values = [[row[field.attname] for field in fields] for row in rows]
            for row, pk in zip(rows, sql.insert_numbered(table, fields, values), strict=True):
                row[table.pk_names[0]] = pk
        else:
            writes.insert_exactly(table, rows)
        writes.send_post_save(table, [table.pk_of(row) for row in rows], created=True)
        _send_m2m_changed(table, rows, "post_add")
    return added


def remove(added: Sequence[Added]) -> None:
    """Delete the rows that `add()` inserted."""
    for table, rows in by_table(added).items():
        _delete(table, rows, set())


def _delete(table: Table, rows: Sequence[Row], replaced: set[Any]) -> None:
    _send_m2m_changed(table, rows, "pre_remove")
    flagged = writes.delete(table, rows, replaced=replaced)
    # A row that was only flagged would still collide. The journal holds it.
    writes.delete_exactly(table, [row for row in rows if table.pk_of(row) in flagged])
    _send_m2m_changed(table, rows, "post_remove")


def by_table(drops: Iterable[Drop | Added]) -> dict[Table, list[Row]]:
    rows: dict[Table, list[Row]] = defaultdict(list)
    for drop in drops:
        rows[drop.table].append(drop.row)
    return rows


def move(moves: Iterable[Move], *, backwards: bool = False, exactly: bool = False) -> None:
    """Move the rows that still have the old value. One whose parent has changed since stays."""
    groups: dict[tuple[Table, str], list[Move]] = defaultdict(list)
    for step in moves:
        if step.old != step.new or step.also:
            groups[step.table, step.column].append(step)
    # A composite key can change twice, and each move names the key that it finds.
    order = sorted(groups, key=lambda group: (group[0].label, group[1]), reverse=backwards)
    for table, column in order:
        group = groups[table, column]
        if isinstance(table, SubclassTable):
            # Any value of a subclass, which SQL may be unable to compare.
            writes.write_exactly(table, _edits(table, column, group))
        elif any(step.also for step in group):
            _move_across_models(table, column, group, exactly=exactly)
        elif exactly or column in table.pk_names:
            if exactly and model_code.is_recorded_before_save(table):
                writes.send_pre_save(table, _edits(table, column, group))
            _move_in_bulk(table, column, group)
        elif table.model._meta.auto_created:
            _move_links(table, column, group)
        elif model_code.has_save_hooks(table):
            _save_links(table, _edits(table, column, group))
        else:
            _move_in_bulk(table, column, group)


def _move_in_bulk(table: Table, column: str, moves: Sequence[Move]) -> None:
    field = table.fields[column]
    rows = [
        (step.new, *pk, step.old) if table.composite else (step.new, pk, step.old)
        for step in moves
        if step.old is not None
        for pk in step.pks
    ]
    sql.update(table, [field], [*table.pk_fields, field], rows)
    # Nothing equals NULL in SQL, so the links that are still cleared must be read first.
    if cleared := [step for step in moves if step.old is None]:
        writes.write_exactly(table, _edits(table, column, cleared))


def _edits(table: Table, column: str, moves: Sequence[Move]) -> list[writes.Edit]:
    steps = {pk: step for step in moves for pk in step.pks}
    rows = reads.rows_by_pk(table, steps, lock=True)
    return [
        (row, {column: steps[pk].new})
        for pk, row in rows.items()
        if codec.same(table.fields[column], row[column], steps[pk].old)
    ]


def _move_across_models(table: Table, column: str, moves: Sequence[Move], *, exactly: bool) -> None:
    """Change both columns in one statement, since a constraint may want exactly one of them set."""
    steps = {pk: step for step in moves for pk in step.pks}
    edits = []
    for pk, row in reads.rows_by_pk(table, steps, lock=True).items():
        step = steps[pk]
        changes = [ColumnChange(column, step.old, step.new), *filter(None, [step.also])]
        if all(codec.same(table.fields[c.column], row[c.column], c.old) for c in changes):
            edits.append((row, {change.column: change.new for change in changes}))
    if model_code.has_save_hooks(table) and not exactly:
        _save_links(table, edits)
    else:
        writes.write_exactly(table, edits)


def _save_links(table: Table, edits: Sequence[writes.Edit]) -> None:
    """Save only the link, so that the row's dates and authors stay as they are."""
    writes.save_each(table, edits, only_changes=True)
    # Many save() methods write the modified time whatever update_fields says.
    times = [name for name, field in table.fields.items() if is_automatic_time(field)]
    writes.write_exactly(table, [(row, {name: row[name] for name in times}) for row, _ in edits])


def _move_links(table: Table, column: str, moves: Sequence[Move]) -> None:
    listened = signals.m2m_changed.has_listeners(table.model)
    edits = _edits(table, column, moves) if listened else []
    before, after = [row for row, _ in edits], [row | changes for row, changes in edits]
    _send_m2m_changed(table, before, "pre_remove")
    _send_m2m_changed(table, after, "pre_add")
    _move_in_bulk(table, column, moves)
    _send_m2m_changed(table, before, "post_remove")
    _send_m2m_changed(table, after, "post_add")


def _send_m2m_changed(table: Table, rows: Sequence[Row], action: str) -> None:
    """Send `m2m_changed` for rows of an automatic through table, which has no other signal."""
    owner: Any = table.model._meta.auto_created
    if not (rows and owner and signals.m2m_changed.has_listeners(table.model)):
        return
    many = next(f for f in owner._meta.local_many_to_many if f.remote_field.through is table.model)
    source, target = f"{many.m2m_field_name()}_id", f"{many.m2m_reverse_field_name()}_id"
    targets: dict[Any, set[Any]] = defaultdict(set)
    for row in rows:
        targets[row[source]].add(row[target])
    for pk, row in reads.rows_by_pk(table_of(owner), targets).items():
        signals.m2m_changed.send(
            table.model,
            action=action,
            instance=table_of(owner).instance(row),
            reverse=False,
            model=many.related_model,
            pk_set=targets[pk],
            using=DEFAULT_DB_ALIAS,
        )


def left_behind(relations: Iterable[Relation], parents: Sequence[Row]) -> Relation | None:
    """Return the first relation with a row that still points at one of these parents."""
    for relation in relations:
        values = {relation.value_for(parent) for parent in parents} - {None}
        found = relation.query().values_list(relation.column)
        if any(True for _ in reads.where_in(found, relation.column, values)):
            return relation
    return None
