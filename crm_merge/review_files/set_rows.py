"""What a set's rows ask for, and whether the set is still the one that they describe."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.utils.translation import gettext as _

from crm_merge.errors import MergeRefused
from crm_merge.imports.results import quoted, some_of
from crm_merge.models import DuplicateSet
from crm_merge.review_files.reading import (
    KEEP,
    MERGE,
    NOT_A_DUPLICATE,
    OWN_COLUMNS,
    ReviewRow,
    may_be,
)
from crm_merge.review_files.row_checks import CurrentSet, members_hash, record_hash
from crm_merge.schema.cells import cell_text
from crm_merge.schema.layout import Layout, Record
from crm_merge.sets.notes import LONGEST_COMMENT

#: Spreadsheets rewrite dates and yes or no in the user's language, so those are not compared.
_COMPARED_KINDS = ("text", "choice", "link")
#: Text that a spreadsheet takes for one of those.
_REFORMATTED = re.compile(r"\d{1,4}([-/:.]\d{1,4}){1,2}([T ][\d:.+Z]+)?|true|false", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Wanted:
    """A set's decision, with records named by text key."""

    #: The decision and the rows of each current member that is in the file.
    decisions: dict[str, str]
    rows: dict[str, list[ReviewRow]]
    staying: list[str]
    leaving: list[str]
    survivor: str | None
    note: str
    #: The rows whose record is not in the set.
    strangers: list[ReviewRow]

    @property
    def dismisses(self) -> bool:
        return len(self.staying) < 2

    @property
    def approves(self) -> bool:
        return not self.dismisses and not {KEEP, MERGE}.isdisjoint(self.decisions.values())


def unknown_set() -> MergeRefused:
    sentence = _(
        "There is no such set with these records, or you may not see it. "
        "Is the file from another database?"
    )
    return MergeRefused(sentence, code="missing")


def wanted_by(
    rows: Sequence[ReviewRow],
    found: DuplicateSet,
    keys: Collection[str],
    records: dict[str, Record],
) -> Wanted:
    """Work out the decision. Raises MergeRefused if the rows are not clear about it."""
    by_hash = {record_hash(found, key): key for key in keys}
    own: dict[str, list[ReviewRow]] = {}
    strangers = []
    for row in rows:
        key = by_hash.get(row.check.record) if row.check else _member_with_ids(row, keys, records)
        if key is None:
            strangers.append(row)
        else:
            own.setdefault(key, []).append(row)
    if not own:
        raise unknown_set()
    for row in rows:
        _check_word(row)
    decisions = {}
    for key, same in own.items():
        for row in same:
            _check_not_mixed_up(row, key, found.pk, records)
        if len(given := {row.decision for row in same if row.decision}) > 1:
            sentence = _("Rows %s are the same record, with different decisions.")
            raise MergeRefused(sentence % _lines(same), code="contradiction")
        decisions[key] = next(iter(given), "")
    kept = [key for key, decision in decisions.items() if decision == KEEP]
    if len(kept) > 1:
        sentence = _(
            "Rows %s all say “keep”, and only one record survives. "
            "Mark the others “merge” or “not a duplicate”."
        )
        keeps = [row for row in rows if row.decision == KEEP]
        raise MergeRefused(sentence % _lines(keeps), code="contradiction")
    note = "\n".join(sorted({row.note for row in rows} - {""}))
    if len(note) > LONGEST_COMMENT:
        sentence = _("A comment can have at most %d characters.") % LONGEST_COMMENT
        raise MergeRefused(sentence, code="bad_comment")
    return Wanted(
        decisions=decisions,
        rows=own,
        staying=sorted(key for key in keys if decisions.get(key) != NOT_A_DUPLICATE),
        leaving=sorted(key for key in keys if decisions.get(key) == NOT_A_DUPLICATE),
        survivor=next(iter(kept), None),
        note=note,
        strangers=strangers,
    )


def _check_word(row: ReviewRow) -> None:
    if row.decision is None:
        sentence = _("Row %(row)d says %(word)s. Write “keep”, “merge” or “not a duplicate”.")
        facts = {"row": row.line, "word": quoted(row.typed)}
        raise MergeRefused(sentence % facts, code="bad_decision")


def _member_with_ids(
    row: ReviewRow, keys: Collection[str], records: dict[str, Record]
) -> str | None:
    """Return the only member that fits a row without a check."""
    if "id" not in row.cells and "external_id" not in row.cells:
        sentence = _("Row %d has no `row_check`, `id` or `external_id` to say which record it is.")
        raise MergeRefused(sentence % row.line, code="no_record")
    fitting = [key for key in keys if _has_ids(row, key, records.get(key))]
    return fitting[0] if len(fitting) == 1 else None


def _has_ids(row: ReviewRow, key: str, record: Record | None) -> bool:
    """`record` is None if the set is decided, or the record is gone."""
    ids = {"id": cell_text(record["id"]) if record else key}
    if record:
        ids["external_id"] = cell_text(record.get("external_id", key))
    return all(may_be(row.cells[name], text) for name, text in ids.items() if name in row.cells)


def _check_not_mixed_up(row: ReviewRow, key: str, set_id: int, records: dict[str, Record]) -> None:
    """Refuse a row whose first columns are about another set or member than its check is."""
    is_moved = row.set_id is not None and not may_be(row.cells["set_id"], str(set_id))
    cell = row.cells.get("external_id", "")
    named = [k for k, one in records.items() if may_be(cell, cell_text(one.get("external_id", k)))]
    if is_moved or (cell and named and key not in named):
        sentence = _(
            "Row %d has one record's ids and another's `row_check`. Were only some of the "
            "columns sorted? To move a record to another set, use the set's page."
        )
        raise MergeRefused(sentence % row.line, code="mixed_up")


def check_unchanged(
    rows: Sequence[ReviewRow], wanted: Wanted, now: CurrentSet, layout: Layout
) -> None:
    """Raise MergeRefused if the set is not as the file showed it."""
    found, keys = now.duplicate_set, [*wanted.staying, *wanted.leaving]
    versions = {row.check.version for row in rows if row.check}
    if wanted.strangers or any(then.members != members_hash(keys) for then in versions):
        raise _stale(_("The set has other records than it had."))
    if any(then.values != now.version.values for then in versions):
        raise _stale(_("A record of the set has been edited or deleted."))
    for then in versions:
        is_reopened = (
            found.state == DuplicateSet.State.OPEN
            and then.rating == now.version.rating
            and then.changed_at != now.version.changed_at
        )
        if is_reopened or then.decision != now.version.decision:
            raise _stale(_("The set has been decided, or put back in the queue."))
        if wanted.approves and then.plan != now.version.plan:
            raise _stale(_("The merge would have another result, as after a change of rules."))
    for key, same in wanted.rows.items():
        for row in (row for row in same if not row.check):
            _compare_cells(row, now.records.get(key, {}), layout)
    if wanted.approves and (missing := len(keys) - len(wanted.decisions)):
        sentence = _(
            "The file lacks %(missing)d of the set's %(size)d rows, and a record is merged only if "
            "its row is there. To leave a record out, mark it “not a duplicate”."
        )
        raise MergeRefused(sentence % {"missing": missing, "size": len(keys)}, code="missing_rows")


def _compare_cells(row: ReviewRow, record: Record, layout: Layout) -> None:
    """Compare a row that has no check with its record."""
    # A key alone would fit the records of any database.
    is_recognised = False
    for name, column in layout.columns.items():
        header = f"record_{name}" if f"record_{name}" in row.headers else name
        is_compared = column.is_stored and column.kind in _COMPARED_KINDS
        if is_compared and header in row.headers and header not in OWN_COLUMNS:
            cell, text = row.cells.get(header, ""), cell_text(record.get(name))
            if _differs(cell, text):
                sentence = _("In row %(row)d, `%(column)s` is not what the record has.")
                raise _stale(sentence % {"row": row.line, "column": header})
            is_recognised |= bool(text) and column.kind == "text"
    if not is_recognised:
        sentence = _(
            "Row %d has too few columns left to tell whether it is about this database's record. "
            "Keep the `row_check` column."
        )
        raise MergeRefused(sentence % row.line, code="no_record")


def _differs(cell: str, text: str) -> bool:
    return not (may_be(cell, text) or (cell and _REFORMATTED.fullmatch(text)))


def _stale(what: str) -> MergeRefused:
    sentence = _("Changed since the file was made. %s Download the set again.")
    return MergeRefused(sentence % what, code="stale")


def _lines(rows: Sequence[ReviewRow]) -> str:
    return some_of([row.line for row in rows])
