"""The working state of one merge, which the strategies read and write."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from .criteria import Ranker
from .filters import passing
from .result import Basis, Problem
from .rule import Document, Rule
from .transform_notes import derived_sentence
from .transforming import Derived, Standardise, transform
from .values import Row, alike_key, empty_like, without_empties
from .vocabulary import PICKS
from .wording import problems, reasons


class MergeState:
    """A merge in progress. Records are known by their position in load order."""

    def __init__(
        self,
        document: Document,
        records: Sequence[Mapping[str, Any]],
        survivor_id: Any,
        max_lengths: Mapping[str, int | None],
        read_only: Collection[str],
    ) -> None:
        self.document = document
        self.records = records
        self.max_lengths = max_lengths
        self.ids = _ids(records)
        self.problems: dict[tuple[str, str | None], Problem] = {}
        #: Each record's non-empty values: as given, transformed, and without losing placeholders.
        self.originals = self.stored = list(map(without_empties, records))
        if document.standardise or document.derived:
            self._transform(read_only)
        self.rows = _without_placeholders(self.stored, document)
        self.everyone = range(len(records))
        self.bases: dict[str, Basis] = {}
        # Keys of values that are kept without being the result: a formula's inputs, a spill.
        self.kept: defaultdict[str, set[Hashable]] = defaultdict(set)
        self.unmerged = {"id", *read_only, *document.derived}
        self.values = _blank_values(document, records, self.unmerged)
        self.survivor, self.survivor_reason = self._choose_survivor(survivor_id)
        self.own = self.rows[self.survivor]
        self._active = self._apply_document_filter()
        self._rankers: dict[Rule, Ranker] = {}

    def rule_for(self, field: str) -> Rule:
        return self.document.deciders.get(field, self.document.default)

    def report(self, code: str, field: str | None, message: str) -> None:
        self.problems.setdefault((code, field), Problem(code, field, message))

    def set_value(self, field: str, value: Any, basis: Basis) -> None:
        """Give a field its value. None empties it, leaving the survivor's own blank as it is."""
        if value is None:
            value = self.records[self.survivor].get(field)
            if field in self.own or self._was_emptied(field):
                value = empty_like(value)
            elif basis[1] and basis[0] != "chosen":
                basis = (basis[0], (), basis[2])
        self.values[field] = value
        self.bases[field] = basis

    def _was_emptied(self, field: str) -> bool:
        """Whether standardising left nothing of the survivor's value."""
        return field in self.originals[self.survivor] and field not in self.stored[self.survivor]

    def none_passed(self, rule: Rule, field: str) -> None:
        """Decide a field in which no record that passed the filter has a value."""
        if rule.if_none_pass == "keep" and field in self.stored[self.survivor]:
            self.copy_from(self.survivor, field, ("kept_unpassed", (self.survivor,), None))
        else:
            self.set_value(field, None, ("none_passed", (), None))

    def copy_from(self, at: int, field: str, basis: Basis) -> None:
        """Copy one record's value into a field, even if it is empty or a placeholder."""
        self.set_value(field, self.stored[at].get(field), basis)
        if field not in self.stored[at] and field in self.stored[self.survivor]:
            self.values[field] = empty_like(self.records[self.survivor][field])

    def ranker(self, rule: Rule) -> Ranker:
        """Filter the records for a rule, and get ready to rank those that pass."""
        shared = self.document.ranks_like[rule]
        if (ranker := self._rankers.get(shared)) is None:
            order = self._taking_part(rule)
            if self.survivor and rule.strategy in PICKS and self.survivor in order:
                order.remove(self.survivor)
                order.insert(0, self.survivor)
            skipped = partial(self._skipped, rule)
            ranker = Ranker(rule.priority, self, order, rule.key, skipped, self.survivor)
            self._rankers[shared] = ranker
        return ranker

    def _transform(self, read_only: Collection[str]) -> None:
        document = self.document
        rows = transform(
            document, self.originals, lambda part: partial(self._skipped, part), read_only=read_only
        )
        self.stored = list(rows)
        for name in document.derived:
            if any(name in record for record in self.records):
                self.report("invalid_rule", name, problems.name_taken(name, document.phrases))

    def _taking_part(self, rule: Rule) -> list[int]:
        records = self.everyone if rule in self.document.unfiltered else self._active
        if not rule.where:
            return list(records)
        passed = passing(rule.where, self.stored, partial(self._skipped, rule))
        return [at for at in records if at in passed]

    def _apply_document_filter(self) -> Sequence[int]:
        where = self.document.where
        if not where:
            return self.everyone
        passed = passing(where, self.stored, partial(self._skipped, "where"))
        if not passed:
            message = problems.filtered_out(where, self.document.phrases)
            self.report("filtered_out", where[0].field, message)
        return sorted(passed) or self.everyone

    def _choose_survivor(self, survivor_id: Any) -> tuple[int, str]:
        phrases = self.document.phrases
        if survivor_id is not None:
            if survivor_id not in self.ids:
                raise ValueError(f"The survivor {survivor_id!r} is not one of the records.")
            return self.ids.index(survivor_id), phrases.gettext(reasons.SURVIVOR_CHOSEN)
        criteria = self.document.survivor
        if len(self.ids) == 1:
            return 0, phrases.gettext(reasons.SURVIVOR_ALONE)
        if not criteria:
            return 0, phrases.gettext(reasons.SURVIVOR_FIRST)
        skipped = partial(self._skipped, "survivor")
        ranker = Ranker(criteria, self, self.everyone, alike_key, skipped)
        ranking = ranker.rank(self.values)
        decider = ranking.decider(*ranking.order[:2])
        reason = reasons.survivor_reason(decider, phrases)
        if decider and decider.field in self.document.derived:
            reason += derived_sentence(self, decider.field, ranking.order[0])
        return ranking.order[0], reason

    def _skipped(
        self, reader: Rule | Standardise | Derived | str, field: str, why: str = "type"
    ) -> None:
        message = problems.unreadable(reader, field, why, self.document.phrases)
        self.report(problems.CODES[why], field, message)


def _without_placeholders(rows: list[Row], document: Document) -> list[Row]:
    """Return the rows without placeholders, wherever another record has a real value."""
    tests = document.safeguards.placeholders
    if not tests:
        return rows
    # Outside a group, a value that no other record competes with stays whatever it is.
    contested, seen = set(document.grouped), set[str]()
    for row in rows:
        contested |= seen.intersection(row)
        seen.update(row)
    contested.intersection_update(tests)
    found = [
        (at, field)
        for at, row in enumerate(rows)
        for field in contested
        if field in row and tests[field](row[field])
    ]
    if not found:
        return rows
    cleaned = [dict(row) for row in rows]
    for at, field in found:
        del cleaned[at][field]
    real = set().union(*cleaned)
    for at, field in found:
        rule = document.deciders.get(field)
        if real.isdisjoint(rule.decides if rule and rule.is_group else [field]):
            cleaned[at][field] = rows[at][field]
    return list(cleaned)


def _ids(records: Sequence[Mapping[str, Any]]) -> list[Any]:
    if not records:
        raise ValueError("There are no records to merge.")
    ids = [record.get("id") for record in records]
    if None in ids:
        raise ValueError(f'Record {ids.index(None) + 1} has no "id".')
    try:
        distinct = len(set(ids))
    except TypeError:
        raise ValueError('An "id" must be hashable, such as a number, text or a tuple.') from None
    if distinct < len(ids):
        repeated = next(id_ for id_ in ids if ids.count(id_) > 1)
        raise ValueError(f"The id {repeated!r} is given to more than one record.")
    return ids


def _blank_values(
    document: Document, records: Sequence[Mapping[str, Any]], unmerged: Collection[str]
) -> dict[str, Any]:
    """Return every field to decide, empty: the records' own in order, then the rules'."""
    fields: dict[str, Any] = {}
    for source in (*records, document.written):
        fields.update(source)
    values = dict.fromkeys(fields)
    for field in unmerged:
        values.pop(field, None)
    return values
