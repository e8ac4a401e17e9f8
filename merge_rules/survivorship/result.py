"""What a merge gives back."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from .criteria import Criterion
from .rule import Document
from .transform_notes import TransformNotes
from .values import Row, is_empty
from .wording import reasons
from .wording.reasons import Why


class Outcome(StrEnum):
    """What happened to the surviving record's value."""

    KEPT = "kept"
    FILLED = "filled"
    REPLACED = "replaced"
    COMBINED = "combined"
    CLEARED = "cleared"
    CHOSEN = "chosen"
    EMPTY = "empty"
    STANDARDISED = "standardised"


class Decision(NamedTuple):
    """One field's merged value, where it came from and why, and what was lost."""

    value: Any
    sources: list[Any]
    reason: str
    discarded: list[Any]
    outcome: Outcome
    rule: int | None


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that holds a merge for a person. The message quotes no record's values."""

    code: str
    field: str | None
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """The record that a set of duplicates becomes."""

    survivor: Any
    survivor_reason: str
    values: dict[str, Any]
    decisions: "Decisions"
    discarded: dict[str, list[Any]]
    problems: list[Problem]
    #: Each record's non-empty values as the rules saw them, by its id.
    records: dict[Any, Row]
    #: The value of each derived column, by the record's id.
    derived: dict[str, dict[Any, Any]]


Basis = tuple[Why, tuple[int, ...], Criterion | str | None]
"""Why a field has its value, the positions of its sources, and what decided it: the criterion
that ranked the source first, or the field that the value spilled from."""


@dataclass(slots=True, eq=False, repr=False)
class Decisions(Mapping[str, Decision]):
    """Each field's decision, put into words only when someone reads it."""

    _document: Document
    _ids: list[Any]
    _before: Row
    _values: dict[str, Any]
    _bases: dict[str, Basis]
    _discarded: dict[str, list[Any]]
    #: The fields in which the survivor had a placeholder.
    _placeholders: Collection[str]
    _notes: TransformNotes | None

    def __getitem__(self, field: str) -> Decision:
        value = self._values[field]
        why, sources, detail = self._bases[field]
        rule = self._document.deciders.get(field, self._document.default)
        discarded = list(self._discarded.get(field, ()))
        outcome = _outcome(why, self._before.get(field), value, len(sources), bool(discarded))
        if outcome == "empty":
            why = "nobody"
        elif why in ("best", "filled", "filled_over") and is_empty(value):
            why = "best_is_empty"
        elif why == "filled" and field in self._placeholders:
            why = "over_placeholder"
        if not (reason := rule.sentences.get((why, detail))):
            reason = rule.sentences[why, detail] = reasons.reason(rule, why, detail)
        if notes := self._notes:
            standardised = notes.standardised(field)
            if standardised == "only" and outcome != Outcome.CHOSEN:
                outcome = Outcome.STANDARDISED
            reason += notes.sentences(field, standardised)
        ids = [self._ids[at] for at in sources]
        return Decision(value, ids, reason, discarded, outcome, rule.index)

    def derived_columns(self, field: str) -> tuple[str, ...]:
        """The derived columns that had a part in deciding this field."""
        return self._notes.deciding(field) if self._notes else ()

    def grouped(self, fields: Iterable[str]) -> list[list[str]]:
        """Return the fields in groups that each share one outcome, sources and reason."""
        groups: dict[tuple[Any, ...], list[str]] = defaultdict(list)
        bases, deciders, values = self._bases, self._document.deciders, self._values
        for field in fields:
            value, before = values[field], self._before.get(field)
            # The two common cases have one outcome each; any other field stands alone.
            change: Hashable
            if value is before is not None:
                change = "kept"
            elif before is None and not is_empty(value):
                change = "new"
            else:
                change = f"of {field}"
            if notes := self._notes:
                standardised = notes.standardised(field)
                change = (standardised == "only" or change, standardised, notes.deciding(field))
            groups[bases[field], deciders.get(field), change].append(field)
        return list(groups.values())

    def __contains__(self, field: object) -> bool:
        return field in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))


def _outcome(why: Why, before: Any, value: Any, sources: int, loses: bool) -> Outcome:
    if why in ("typed", "chosen"):
        return Outcome.CHOSEN
    if value is before is not None:
        return Outcome.KEPT
    if is_empty(value):
        if before is not None:
            return Outcome.CLEARED
        return Outcome.KEPT if loses else Outcome.EMPTY
    if value == before and isinstance(value, bool) == isinstance(before, bool):
        return Outcome.KEPT
    if sources > 1 and why in (
        "append",
        "merge_all_values",
        "shortened",
        "sum",
        "average",
        "refusal",
    ):
        return Outcome.COMBINED
    return Outcome.FILLED if before is None else Outcome.REPLACED
