"""What views, triggers and foreign keys that Django does not know of mean for a merge."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.merge.collisions import uniques_on
from crm_merge.schema.relations import Relation, relations_of
from crm_merge.schema.tables import Row, Table
from crm_merge.storage import catalog, sql
from merge_rules import Problem


def is_database_maintained(relation: Relation) -> bool:
    """Whether the database maintains these rows: a view, or a log or index that triggers fill."""
    known, name = catalog.current(), catalog.name_of(relation.table)
    if name in known.views:
        return True
    if "insert" not in known.verbs_on(name) or uniques_on(relation.table, {relation.column}):
        return False
    target = getattr(relation.field, "target_field", None)
    parent = catalog.place_of(target)[0] if target else ""
    link = (name, relation.field.column)
    keys = [
        key for key in known.keys.get(parent, ()) if (catalog.bare(key.table), key.column) == link
    ]
    if not (relation.constrained or relation.cascades or keys):
        return True
    # The rows cannot outlive the record, so its own triggers must remove them and add them again.
    own = [write for write in known.writes[name] if write.origin == parent]
    removed = any(write.on_delete and "delete" in write.verbs for write in own)
    return removed and any("insert" in write.verbs for write in own)


def is_summary(relation: Relation) -> bool:
    """Whether triggers keep a row for each record up to date, such as a count of its orders.

    Moving the other children changes such rows, so they are dealt with last, and restored first.
    """
    kept = catalog.current().is_kept_by_triggers(catalog.name_of(relation.table))
    return kept and bool(uniques_on(relation.table, {relation.column}))


def made_by_triggers(table: Table, columns: Collection[str]) -> bool:
    """Whether triggers work out all of these columns, so that nobody need choose between rows."""
    known = catalog.current()
    if not known.is_kept_by_triggers(catalog.name_of(table)):
        return False
    words = {word for write in known.writes_to(table) for word in write.words}
    return all(str(table.fields[name].column).lower() in words for name in columns)


def unseen_rows(table: Table, deleted: Sequence[Row]) -> Iterator[tuple[int, Problem]]:
    """Yield the index of each row whose deletion would touch rows that we cannot restore."""
    known = catalog.current()
    if not deleted or not (known.keys or known.writes):
        return
    links = {(catalog.name_of(r.table), r.field.column) for r in relations_of(table)}
    for part in table.lineage:
        name = catalog.name_of(part)
        for key in known.keys.get(name, ()):
            source = catalog.bare(key.table)
            rebuilt = "insert" in known.verbs_on(source) and known.is_kept_by_triggers(source)
            if (source, key.column) in links or _is_parent_link(table, source, key.column):
                continue
            if rebuilt and (key.cascades or "delete" in known.verbs_on(source)):
                continue
            fields = (f for f in part.fields.values() if f.column == key.target_column)
            target = next(fields, None) if key.target_column else part.pk_fields[0]
            if target is None:
                continue
            values = [row[target.attname] for row in deleted]
            sentence = _(
                "Rows of the table “%(table)s” point at a record that would be deleted, and cannot "
                "be moved or restored. Give “%(column)s” a ForeignKey in a model; it can be "
                "unmanaged."
            ) % {"table": source, "column": key.column}
            for at in sql.pointed_at(key.table, key.column, target, values):
                yield at, Problem("not_undoable", None, sentence)
        for other in _emptied_by(name) - {source for source, _column in links}:
            sentence = _(
                "A trigger would delete rows of the table “%s”, which an undo could not restore. "
                "Give that table a model with a ForeignKey; it can be unmanaged."
            )
            problem = Problem("not_undoable", None, sentence % other)
            yield from ((at, problem) for at in range(len(deleted)))


def _is_parent_link(table: Table, source: str, column: str) -> bool:
    links: Any = (link for part in table.lineage for link in part.concrete._meta.parents.values())
    return any(link and catalog.place_of(link) == (source, column) for link in links)


def _emptied_by(name: str) -> set[str]:
    """The tables that lose rows for good when a row of this one is deleted."""
    known = catalog.current()
    return {
        other
        for other, writes in known.writes.items()
        if "insert" not in known.verbs_on(other)
        and any(w.origin == name and w.on_delete and "delete" in w.verbs for w in writes)
    }
