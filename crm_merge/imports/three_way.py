"""Deciding what a source's edit does to a record that merges and people have changed here.

Each field has three values: what the source said, what it says now, and what the record has.
Nothing here reads or writes the database.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crm_merge.imports.joined_values import in_joined_text, is_joined, rejoined
from crm_merge.imports.row_values import UNKNOWN, Values
from crm_merge.imports.source_status import describes_record
from crm_merge.imports.target import Target
from crm_merge.rules.documents import CompiledRules
from merge_rules import is_empty
from merge_rules.placeholders import is_placeholder
from merge_rules.survivorship.rule import Rule
from merge_rules.survivorship.vocabulary import JOINS

OTHER_REFUSAL = "An opt-out stays, because it may be that of another record merged into this one."
OWN_REFUSAL = "An opt-out stays, because it did not come from this row."
NOT_NEWER = "An opt-out stays, because nothing shows that this row is newer than the last one."
OTHER_LEADER = "It describes an address or an email that the record does not have."
NOT_ITS_VALUE = "The cell is empty, but the record's value did not come from this row."
HELD_BY_OTHERS = "What the cell has lost stays, because another merged record still has it."
LATER_EDIT = "Another merged record has a later edit of this field."
NOT_AN_EDIT = "The record has another value, and nothing shows that the file's is newer."
OTHERS_DECIDE = "The merge rules work this field out from all the merged records."
REPLACED_EDIT = "It replaces an edit that was made here."
LIFTS_REFUSAL = "It lifts an opt-out."

_EXTREMES = {"max": max, "any_true": max, "min": min, "all_true": min}
_NAME_KINDS = ("first_name", "last_name")


@dataclass(frozen=True, slots=True)
class Member:
    """One of the other records that were merged into this record, or one of their rows."""

    values: Values
    #: Its source still has it.
    is_live: bool = True
    #: When its source edited each field since the merge, as ISO times.
    edited: Mapping[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Edit:
    """A row's change. Values have their columns' types, and a link is the linked record's key."""

    before: Values
    now: Values
    #: The fields that changed, and all the fields that the source has.
    names: set[str]
    known: Collection[str]
    #: Those of `names` that the row has for the first time. They fill only gaps.
    first_seen: Collection[str] = ()
    #: When the source made it, as an ISO time.
    time: str = ""
    #: It is known to be later than `before`, and not from an old file that arrives late.
    is_newer: bool = True
    #: The fields whose earlier edits the record has not taken.
    retried: Collection[str] = ()
    is_merged: bool = False
    #: The row is that of the surviving record itself.
    is_own: bool = True
    others: Sequence[Member] = ()
    #: The other members that can refuse contact, or None if some of them are not known.
    refusers: Sequence[Values] | None = ()


@dataclass(slots=True)
class Outcome:
    changes: Values = field(default_factory=dict)
    #: By field, why the edit was not applied, or not in full.
    not_applied: dict[str, str] = field(default_factory=dict)
    #: By field, what a person may want to check although it was applied.
    overwritten: dict[str, str] = field(default_factory=dict)


def same(first: Any, second: Any) -> bool:
    """Whether two values are alike once a file has carried them."""
    if first is UNKNOWN or second is UNKNOWN:
        return False
    if isinstance(first, str) and isinstance(second, str):
        return first == second or first.strip().splitlines() == second.strip().splitlines()
    return bool(first == second) or (is_empty(first) and is_empty(second))


class ThreeWay:
    def __init__(self, target: Target, rules: CompiledRules) -> None:
        self.target, self.rules, self.columns = target, rules, target.writable
        groups = defaultdict(list)
        for name, column in target.stored.items():
            rule = rules.engine.rule_for(name)
            if rule.is_group and rule.strategy not in ("do_not_merge", *JOINS, *_EXTREMES):
                groups[str(rule.index)].append(name)
            elif column.role.part and name not in rules.named:
                groups[f"{column.origin} {column.role.group}"].append(name)
        self._groups = [names for names in groups.values() if len(names) > 1]
        self._job = [name for name in rules.jobs.whole if name in target.stored]
        self._companions = {
            name: companion
            for name, companion in target.layout.companions.items()
            if name in target.stored and name not in rules.named
        }

    def apply(self, record: Values, edit: Edit) -> Outcome:
        if self.rules.engine.standardise:
            # A value that a merge only standardised is still the row's own.
            rows = [edit.now, edit.before, *(other.values for other in edit.others)]
            record = self.rules.engine.spelt_like(record, rows)
        outcome = Outcome()
        names = {n for n in edit.names if not same(record.get(n), edit.now.get(n))}
        names -= {name for name in names if not edit.is_own and self._is_own_only(name)}
        for name in [name for name in names if self.columns[name].role.consent]:
            if self._decide_consent(name, record, edit, outcome):
                names.remove(name)
        for group in self._wholes(record, edit):
            if not names.isdisjoint(group) and self._move_whole(
                group, names, record, edit, outcome
            ):
                names.difference_update(group)
        for name in sorted(names):
            self._decide(name, record, edit, outcome)
        self._keep_with_leaders(record, edit, outcome)
        outcome.changes = {n: v for n, v in outcome.changes.items() if not same(record.get(n), v)}
        return outcome

    def _is_own_only(self, name: str) -> bool:
        """Whether the field is about one record alone, so that no merge would move it."""
        column = self.columns[name]
        is_kept = self.rules.engine.rule_for(name).strategy == "do_not_merge"
        is_apart = is_kept or column.role.secret or describes_record(column.label)
        return is_apart and not column.role.consent

    def _is_real(self, name: str, value: Any) -> bool:
        if value is UNKNOWN or is_empty(value):
            return False
        return not is_placeholder(value, self.columns[name].role.match_kind)

    def _decide_consent(self, name: str, record: Values, edit: Edit, outcome: Outcome) -> bool:
        """A refusal always arrives, and only a later edit of the row that made it lifts it."""
        refuses, new, old = self.target.refuses, edit.now.get(name), edit.before.get(name)
        if not refuses(name, record.get(name)):
            if refuses(name, new):
                outcome.changes[name] = new
            return name in outcome.changes
        is_its_own = name not in edit.first_seen and same(old, record.get(name))
        is_its_own |= name in edit.retried and not refuses(name, new)
        is_shared = edit.refusers is None or any(refuses(name, v.get(name)) for v in edit.refusers)
        if is_its_own and not (is_shared or edit.is_newer or refuses(name, new)):
            outcome.not_applied[name] = NOT_NEWER
        elif is_its_own and not is_shared:
            outcome.changes[name] = new
            outcome.overwritten |= {} if refuses(name, new) else {name: LIFTS_REFUSAL}
        elif refuses(name, new) and isinstance(new, list) and isinstance(record[name], list):
            outcome.changes[name] = [*record[name], *(v for v in new if v not in record[name])]
        else:
            outcome.not_applied[name] = OTHER_REFUSAL if is_shared else OWN_REFUSAL
        return True

    def _wholes(self, record: Values, edit: Edit) -> Iterable[list[str]]:
        """The groups of fields that must not be mixed from two places."""
        if edit.is_merged and not edit.names.isdisjoint(self._job):
            known = {name: value for name, value in edit.now.items() if value is not UNKNOWN}
            # A title at another employer is not a detail of this job.
            if self.rules.jobs.differ(record, known):
                yield [name for name in self._job if name in edit.known]
        for group in self._groups:
            # A first name that was corrected here suits a new last name.
            is_name = any(self.columns[name].role.match_kind in _NAME_KINDS for name in group)
            if edit.is_merged or not is_name:
                yield group

    def _move_whole(
        self, group: list[str], names: set[str], record: Values, edit: Edit, outcome: Outcome
    ) -> bool:
        """Take a group whole from the row. Returns False if each field can go by itself."""
        changed = sorted(names.intersection(group))
        held = [name for name in group if self._is_real(name, record.get(name))]
        given = [name for name in group if self._is_real(name, edit.now.get(name))]
        is_the_rows = all(same(record.get(name), edit.before.get(name)) for name in held)
        agrees = all(same(record[name], edit.now[name]) for name in given if name in held)
        only_adds = agrees and all(name in given and name not in held for name in changed)
        if is_the_rows or (only_adds and set(given) & set(held)):
            for name in changed if not is_the_rows else ():
                outcome.changes[name] = edit.now.get(name)
            return not is_the_rows
        reason = NOT_ITS_VALUE if not given else self._reason_to_keep(changed, edit)
        if reason:
            outcome.not_applied |= dict.fromkeys(changed, reason)
            return True
        outcome.changes |= {name: edit.now[name] if name in given else None for name in group}
        outcome.overwritten |= {} if edit.is_merged else {changed[0]: REPLACED_EDIT}
        return True

    def _keep_with_leaders(self, record: Values, edit: Edit, outcome: Outcome) -> None:
        """Keep a state's code with its address, and a bounce with its email, as a merge does."""
        for name, companion in self._companions.items():
            result, new = record | outcome.changes, edit.now.get(name)
            if not companion.fits(result, edit.now, name):
                both = [n for n in companion.leaders if result.get(n) and edit.now.get(n)]
                is_another = not replace(companion, leaders=tuple(both)).fits(result, edit.now, "")
                if name in outcome.changes and both and is_another:
                    del outcome.changes[name]
                    outcome.overwritten.pop(name, None)
                    outcome.not_applied[name] = OTHER_LEADER
            elif (edit.is_merged or name in edit.known) and not companion.fits(
                result, record, name
            ):
                outcome.changes[name] = None if new is UNKNOWN else new
                outcome.not_applied.pop(name, None)

    def _reason_to_keep(self, names: Sequence[str], edit: Edit) -> str:
        if all(name in edit.first_seen for name in names):
            return NOT_AN_EDIT
        later = (other.edited.get(name, "") for other in edit.others for name in names)
        return LATER_EDIT if edit.time and max(later, default="") > edit.time else ""

    def _decide(self, name: str, record: Values, edit: Edit, outcome: Outcome) -> None:
        old, new, held = edit.before.get(name), edit.now.get(name), record.get(name)
        rule = self.rules.engine.rule_for(name)
        others = [
            value
            for other in edit.others
            if other.is_live and self._is_real(name, value := other.values.get(name))
        ]
        is_the_rows = same(old, held) or not self._is_real(name, held)
        if edit.is_merged and is_empty(held) and not self._is_real(name, new):
            return  # A merge would not take a placeholder either.
        if is_the_rows and not others:
            outcome.changes[name] = new
        elif is_joined(rule, held, new):
            outcome.changes[name], is_whole = rejoined(rule, held, old, new, others)
            outcome.not_applied |= {} if is_whole else {name: HELD_BY_OTHERS}
        elif edit.is_merged and rule.strategy in ("sum", "average", *_EXTREMES):
            _recalculate(name, rule, held, edit, others, outcome)
        elif edit.is_merged and (joined := in_joined_text(held, old, new, others)) is not None:
            outcome.changes[name] = joined
        elif not self._is_real(name, new) and self._is_real(name, held):
            if not is_the_rows or any(same(held, value) for value in others):
                outcome.not_applied[name] = HELD_BY_OTHERS if is_the_rows else NOT_ITS_VALUE
            else:
                outcome.changes[name] = new
        elif self._is_real(name, held) and (reason := self._reason_to_keep([name], edit)):
            outcome.not_applied[name] = reason
        else:
            outcome.changes[name] = new
            if not is_the_rows and edit.is_merged:
                self._spill(rule, held, record, (old, new, None), outcome)
            elif not is_the_rows and old is not UNKNOWN:
                outcome.overwritten[name] = REPLACED_EDIT

    def _spill(
        self, rule: Rule, value: Any, record: Values, spare: Iterable[Any], outcome: Outcome
    ) -> None:
        """Move another member's replaced email or phone to its second field, as a merge would."""
        name = rule.spill_to or ""
        if name in self.columns and any(same(record.get(name), one) for one in spare):
            outcome.changes.setdefault(name, value)


def _recalculate(
    name: str, rule: Rule, held: Any, edit: Edit, others: list[Any], outcome: Outcome
) -> None:
    """Change a total, a highest or a lowest value by one member's change."""
    old, new = edit.before.get(name), edit.now.get(name)
    try:
        if rule.strategy == "sum":
            value = (held or 0) - (old or 0) + (new or 0)
        elif pick := _EXTREMES.get(rule.strategy):
            rest = others if same(old, held) else [held]
            value = pick((one for one in (new, *rest) if one is not None), default=None)
        else:
            value = held
    except TypeError:  # The old value has expired, or the field's type has changed.
        value = held
    outcome.changes[name] = value
    if same(value, held):
        outcome.not_applied[name] = OTHERS_DECIDE
