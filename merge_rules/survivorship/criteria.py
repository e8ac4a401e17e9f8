"""The criteria of `priority` and `survivor`, which put records in order."""

from collections.abc import Callable, Collection, Hashable, Sequence, Set
from dataclasses import dataclass
from math import inf
from typing import Any, Protocol

from .values import Key, Listed, Row, Unusable, sortable

Scores = Sequence[float]
"""A number for each record; the least comes first."""

LAST = inf
_READ_DECIDED_FIELDS = frozenset({"most_populated", "longest", "shortest", "most_common"})


@dataclass(frozen=True, slots=True, eq=False)
class Criterion:
    """One way to rank. `field` is empty for those that take none."""

    by: str
    field: str = ""
    listed: Listed | None = None

    def scores(self, rows: Sequence[Row], fields: Collection[str], key: Key) -> Scores:
        """Score the rows; `fields` are the ones being decided."""
        if self.by in ("highest", "lowest"):
            return _by_size(rows, self.field, -1 if self.by == "highest" else 1)
        if self.listed is not None:
            return [_by_place(row.get(self.field), self.listed) for row in rows]
        if self.by == "filled":
            return [0 if self.field in row else LAST for row in rows]
        if self.by == "most_common":
            return _by_votes(rows, fields, key)
        if self.by in ("longest", "shortest"):
            sign = -1 if self.by == "longest" else 1
            return _by_length(rows, fields, sign)
        return [-sum(map(row.__contains__, fields)) for row in rows]


class Ranking:
    """Records in order, best first, as their positions in the set."""

    __slots__ = ("_criteria", "_scores", "order")

    def __init__(
        self, order: Sequence[int], criteria: Sequence[Criterion], columns: Sequence[Scores]
    ) -> None:
        self._criteria = criteria
        self.order = order
        if columns:
            self._scores = dict(zip(order, zip(*columns, strict=True), strict=False))
            self.order = sorted(order, key=self._scores.__getitem__)

    def decider(self, winner: int, runner_up: int) -> Criterion | None:
        """The criterion that put one record ahead of another, or None if they tied."""
        for place, criterion in enumerate(self._criteria):
            if self._scores[winner][place] != self._scores[runner_up][place]:
                return criterion
        return None


class Records(Protocol):
    """The records of one merge."""

    stored: list[Row]
    rows: list[Row]
    unmerged: set[str]


class Ranker:
    """Ranks some records, working out only once whatever is the same for every field."""

    def __init__(
        self,
        criteria: Sequence[Criterion],
        records: Records,
        tie_order: Sequence[int],
        key: Key,
        skipped: Callable[[str], None],
        survivor: int | None = None,
    ) -> None:
        self.taking_part = tie_order
        #: The ranking, if it is the same for every field.
        self.fixed: Ranking | None
        if not criteria:
            self.fixed = Ranking(tie_order, (), ())
            return
        self._rows = [records.rows[at] for at in tie_order]
        self._key = key
        self._columns: dict[Criterion, Scores | None] = {}
        for criterion in criteria:
            if criterion.by in _READ_DECIDED_FIELDS:
                self._columns[criterion] = None
            elif criterion.by == "surviving":
                self._columns[criterion] = [0 if at == survivor else LAST for at in tie_order]
            elif criterion.by == "most_complete":
                scores = [_by_completeness(row, records.unmerged) for row in self._rows]
                self._columns[criterion] = scores
            elif criterion.listed is not None:
                # A list may well name a placeholder, such as the status "Unknown".
                stored = [records.stored[at] for at in tie_order]
                self._columns[criterion] = criterion.scores(stored, (), key)
            else:
                try:
                    self._columns[criterion] = criterion.scores(self._rows, (), key)
                except Unusable:
                    skipped(criterion.field)
        self._criteria = tuple(self._columns)
        self.fixed = None if None in self._columns.values() else self._rank(())

    def rank(self, fields: Collection[str]) -> Ranking:
        """The order of the records when these fields are being decided."""
        return self.fixed or self._rank(fields)

    def _rank(self, fields: Collection[str]) -> Ranking:
        columns = [
            column or criterion.scores(self._rows, fields, self._key)
            for criterion, column in self._columns.items()
        ]
        return Ranking(self.taking_part, self._criteria, columns)


def _by_size(rows: Sequence[Row], field: str, sign: int) -> Scores:
    holders = [at for at, row in enumerate(rows) if field in row]
    sizes = sortable([rows[at][field] for at in holders])
    places = {size: place for place, size in enumerate(sorted(sizes))}
    scores = [LAST] * len(rows)
    for at, size in zip(holders, sizes, strict=True):
        scores[at] = sign * places[size]
    return scores


def _by_place(value: Any, listed: Listed) -> float:
    if value is None:
        return LAST
    place = listed.place(value)
    return len(listed.values) if place is None else place


def _by_completeness(row: Row, unmerged: Set[str]) -> float:
    return len(row.keys() & unmerged) - len(row)


def _by_votes(rows: Sequence[Row], fields: Collection[str], key: Key) -> Scores:
    columns = [[key(row[field]) if field in row else None for row in rows] for field in fields]
    held = list(zip(*columns, strict=True)) or [()] * len(rows)
    votes: dict[Hashable, float] = {(None,) * len(fields): LAST}
    for values in held:
        votes[values] = votes.get(values, 0) - 1
    return [votes[values] for values in held]


def _by_length(rows: Sequence[Row], fields: Collection[str], sign: int) -> Scores:
    totals: dict[int, int] = {}
    for field in fields:
        for at, row in enumerate(rows):
            if field in row:
                totals[at] = totals.get(at, 0) + sign * _text_length(row[field])
    return [totals.get(at, LAST) for at in range(len(rows))]


def _text_length(value: Any) -> int:
    if isinstance(value, str):
        return len(value.strip())
    return sum(map(_text_length, value)) if isinstance(value, list) else 0
