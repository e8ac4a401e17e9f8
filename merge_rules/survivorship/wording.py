"""The sentences that people read: reasons, problems, and rules read back.

None of them quotes a record's values or ids, because they outlive the records in logs.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal

from .criteria import Criterion
from .filters import Filter
from .vocabulary import CHOICES, JOINS, TESTS

if TYPE_CHECKING:
    from .rule import Rule

#: A sentence names this many fields, and counts the rest.
MOST_NAMED = 10


class Labels(dict[str, str]):
    """What sentences call each field, and which of the fields hold dates."""

    def __init__(self, labels: Mapping[str, str], dates: Collection[str]) -> None:
        super().__init__(labels)
        self.dates = frozenset(dates)


Why = Literal[
    "own", "filled", "filled_over", "best", "completed", "gap", "not_merged", "not_needed",
    "nobody", "none_passed", "unusable", "append", "merge_all_values", "shortened", "max", "min",
    "sum", "average", "all_true", "any_true", "spilled", "chosen", "typed", "best_is_empty",
]  # fmt: skip

_REASONS: dict[Why, str] = {
    "own": "The surviving record has a value, so it stays",
    "filled": "The surviving record had none, so it comes from {}",
    "filled_over": "The surviving record did not pass the filter, so it comes from {}",
    "best": "It comes from {}",
    "best_is_empty": "It is empty in the record that wins: {}",
    "completed": "The surviving record had a gap here, filled from a record that agrees with it{}",
    "gap": "It stays empty, so that values from records that disagree are not mixed",
    "not_merged": "This field is not merged, so it stays as the surviving record has it",
    "not_needed": "The surviving record has a value, so nothing is combined with it",
    "nobody": "No record has a value",
    "none_passed": "No record that passed the filter has a value",
    "unusable": "The values cannot be combined, so it stays as the surviving record has it",
    "append": "The values are joined, repeats included",
    "merge_all_values": "Every different value is kept",
    "shortened": "The values are joined, and those that did not fit are dropped from the end",
    "max": "It is the highest of the values",
    "min": "It is the lowest of the values",
    "sum": "It is the sum of the values",
    "average": "It is the average of the values",
    "all_true": "It is yes only if every record says yes",
    "any_true": "It is yes if any record says yes",
    "spilled": "This value lost in {}, so it is kept here",
    "chosen": "A person chose which record it comes from",
    "typed": "A person typed this value",
}
_DATE_REASONS = {"max": "It is the latest of the dates", "min": "It is the earliest of the dates"}
_UNRANKED = {
    "only": "the only record with something to offer",
    "survivor": "the surviving record, as no other ranks higher",
    "first": "the first of the records that rank equally",
}
_CRITERIA = {
    "highest": "the highest {}",
    "lowest": "the lowest {}",
    "ranked": "the most preferred {}",
    "filled": "a value in {}",
    "most_populated": "the most of these fields filled",
    "most_complete": "the most fields filled",
    "longest": "the longest text",
    "shortest": "the shortest text",
    "most_common": "the most common value",
    "surviving": "the role of survivor",
}
_DATE_CRITERIA = _CRITERIA | {"highest": "the latest {}", "lowest": "the earliest {}"}

SURVIVOR_CHOSEN = "A person chose this record to survive."
SURVIVOR_ALONE = "It is the only record."
SURVIVOR_FIRST = "It is the first record, and no rule prefers another."
PLACES = {"survivor": "The choice of survivor", "where": "The filter for all rules"}


def survivor_reason(decider: Criterion | None, labels: Labels) -> str:
    if decider is None:
        return "It is the first of the records that rank equally."
    if decider.by == "most_populated":
        decider = Criterion("most_complete")
    return f"It is the record with {_criterion(decider, labels)}."


def reason(rule: Rule, why: Why, detail: Criterion | str | None) -> str:
    if why == "spilled":
        return _REASONS[why].format(_label(str(detail), rule.labels)) + "."
    if why in ("chosen", "typed", "nobody"):
        return _REASONS[why] + "."
    source = ""
    if isinstance(detail, Criterion):
        lead = " and has" if why == "completed" else "the record with"
        source = f"{lead} {_criterion(detail, rule.labels)}"
    elif detail and why != "completed":
        source = _UNRANKED[detail]
    sentence = _REASONS[why].format(source)
    if why in _DATE_REASONS and rule.labels.dates.issuperset(rule.decides):
        sentence = _DATE_REASONS[why]
    if rule.is_group and why in ("filled", "filled_over", "best"):
        sentence += ", together with the rest of its group"
    return f'{sentence} (rule "{rule.name}").' if rule.name else f"{sentence}."


def _label(field: str, labels: Labels) -> str:
    return str(labels.get(field, field))


def _criterion(criterion: Criterion, labels: Labels) -> str:
    phrases = _DATE_CRITERIA if criterion.field in labels.dates else _CRITERIA
    return phrases[criterion.by].format(_label(criterion.field, labels))


def rule_place(index: int | None, name: str) -> str:
    if index is None:
        return "The default rule"
    return f'Rule {index + 1} ("{name}")' if name else f"Rule {index + 1}"


# Problems found while merging

_NEEDS = {
    **dict.fromkeys(JOINS, "all text or all lists"),
    **dict.fromkeys(("max", "min"), "all numbers or all dates"),
    **dict.fromkeys(("sum", "average"), "numbers"),
    **dict.fromkeys(("all_true", "any_true"), "yes or no"),
}
_BAD_OVERRIDES = {
    "not_a_mapping": 'The choices must be given by field, such as {{"email": {{"from": 7}}}}.',
    "not_merged": "{} is not a field that this merge decides. Remove the choice made for it.",
    "malformed": 'The choice for {} needs either "from" (a record) or "value". Give one of them.',
    "outsider": "The record chosen for {} is not in this set. Choose one that is.",
    "two_records": "{} is in a group that comes whole from one record, but different records "
    "were chosen for it. Choose one record for the whole group.",
}


def conflict(rule: Rule, field: str) -> str:
    return (
        f"{rule_place(rule.index, rule.name)}: the records differ in {_label(field, rule.labels)}. "
        "Choose the value to keep, or mark the records as not duplicates."
    )


def unusable(rule: Rule, field: str) -> str:
    return (
        f"{rule_place(rule.index, rule.name)}: the values of {_label(field, rule.labels)} must be "
        f"{_NEEDS[rule.strategy]}. Choose a value, correct the records or change the rule."
    )


def unreadable(reader: Rule | str, field: str, labels: Labels) -> str:
    place = PLACES[reader] if isinstance(reader, str) else rule_place(reader.index, reader.name)
    return (
        f"{place}: the values of {_label(field, labels)} are not of a type that it can rank or "
        "test. Correct the records or change the rule."
    )


def filtered_out(where: Sequence[Filter], labels: Labels) -> str:
    fields = dict.fromkeys(_label(leaf.field, labels) for test in where for leaf in test.leaves())
    return (
        f"No record passes the filter on {_series(list(fields))}. "
        "Correct one of the records so that it passes, or change the filter."
    )


def too_long(rule: Rule, field: str, limit: int) -> str:
    can_drop = rule.strategy in JOINS and rule.overflow == "hold"
    return (
        f"{_label(field, rule.labels)} would be longer than its limit of {limit} characters. "
        f"Choose or type a shorter value{', or let its rule drop values' if can_drop else ''}."
    )


def bad_override(fault: str, field: str, labels: Labels) -> str:
    return _BAD_OVERRIDES[fault].format(_label(field, labels))


# Rules that do not fit the fields

KIND_NAMES = {
    "text": "text",
    "choice": "one of a fixed set of options",
    "integer": "a whole number",
    "decimal": "a decimal number",
    "float": "a floating-point number",
    "boolean": "yes or no",
    "date": "a date",
    "datetime": "a date and time",
    "list": "a list",
    "link": "a link to another record",
    "other": "a value that can only be kept or replaced",
    "any": "any value",
}
EXAMPLES = {
    **dict.fromkeys(("integer", "decimal", "float"), "a number, without quotes"),
    "text": "text, in quotes",
    "boolean": "true or false, without quotes",
    "date": 'a date such as "2024-01-31"',
    "datetime": 'a date and time such as "2024-01-31T09:30:00Z"',
}
_MISFITS = {
    "read_only": "{field} can be read but not merged. Take it out of the rule.",
    "strategy": "{word} cannot decide {field}, which holds {kind}. Use one of: {fitting}.",
    "spill": "{field} holds {kind}, so {source} cannot spill into it. "
    "Choose a field of the same type.",
    "reader": "{word} cannot read {field}, which holds {kind}. Choose another field, or remove it.",
    "operand": "{field} holds {kind}, so it cannot be compared with {value}. Write {example}.",
}


def misfit(place: str, fault: str, field: str, kind: str, details: Mapping[str, str]) -> str:
    return f"{place}: {_MISFITS[fault].format(field=field, kind=KIND_NAMES[kind], **details)}"


def unknown_field(place: str, field: str, known: Collection[str]) -> str:
    return (
        f'{place}: there is no field "{field}". {did_you_mean(field, known)}'
        "Choose a field that exists, or remove this one."
    )


def did_you_mean(word: object, known: Collection[str]) -> str:
    """A suggestion to put before another sentence, or nothing."""
    close = get_close_matches(word[:100].lower(), known, n=1) if isinstance(word, str) else []
    return f'Did you mean "{close[0]}"? ' if close else ""


# Rules read back

_ACTIONS = {
    "fill_if_empty": "keep the surviving record's value, or if it has none take it from {best}",
    "always_replace": "take the value from {best}",
    "do_not_merge": "keep the surviving record's value, even when it is empty",
    "append": "join every value with {delimiter}",
    "merge_all_values": "join every different value with {delimiter}",
    "max": "take the highest value",
    "min": "take the lowest value",
    "sum": "add the values up",
    "average": "take the average of the values",
    "all_true": "say yes only if every record does",
    "any_true": "say yes if any record does",
}
_DATE_ACTIONS = _ACTIONS | {"max": "take the latest date", "min": "take the earliest date"}


def describe(rule: Rule) -> str:
    labels = rule.labels
    if rule.index is None:
        subject = "every other field"
    else:
        subject = _some_of(rule.decides or rule.fields, labels)
        if not rule.decides:
            return f"For {subject}, an earlier rule decides, so this one does nothing."
    order = ", then ".join(_preference(criterion, labels) for criterion in rule.priority)
    best = f"the record with {order}" if order else "the first record that has one"
    if not order and rule.strategy == "always_replace":
        best = "the surviving record" + ("" if rule.allow_empty else f", or else {best}")
    dated = rule.decides and labels.dates.issuperset(rule.decides)
    action = (_DATE_ACTIONS if dated else _ACTIONS)[rule.strategy]
    action = action.format(best=best, delimiter=literal(rule.delimiter))
    spill_to = _label(rule.spill_to or "", labels)
    clauses = [
        (order and rule.strategy in JOINS, f", starting with {best}"),
        (rule.allow_empty, ", even when it is empty"),
        (rule.ignore_case, ", ignoring letter case"),
        (rule.strategy == "merge_all_values" and not rule.split, ", keeping each value whole"),
        (rule.condition == "field_is_empty", ", unless the surviving record has a value"),
        (rule.where, f"; use only records where {_tests(rule.where, 'and', labels)}"),
        (rule.compare == "exact", "; compare values exactly"),
        (rule.compare == "phone", "; compare values as phone numbers"),
        (rule.overflow == "drop_values", "; drop values that do not fit"),
        (rule.spill_to, f"; keep a losing value in {spill_to}"),
        (rule.hold_if_different, "; hold the merge if the values differ"),
    ]
    rest = "".join(clause for applies, clause in clauses if applies)
    return f"For {subject}{' together' if rule.is_group else ''}, {action}{rest}."


def describe_survivor(criteria: Sequence[Criterion], labels: Labels) -> str:
    if not criteria:
        return "The first record survives."
    whole = (Criterion("most_complete") if c.by == "most_populated" else c for c in criteria)
    order = ", then ".join(_preference(criterion, labels) for criterion in whole)
    return f"The survivor is the record with {order}."


def describe_where(where: Sequence[Filter], labels: Labels) -> str:
    if not where:
        return "Every record can give values."
    return f"Take values only from records where {_tests(where, 'and', labels)}."


def _some_of(fields: Sequence[str], labels: Labels) -> str:
    if len(fields) <= MOST_NAMED:
        return _series([_label(field, labels) for field in fields])
    named = [_label(field, labels) for field in fields[: MOST_NAMED - 2]]
    return _series([*named, f"{len(fields) - len(named):,} more fields"])


def _preference(criterion: Criterion, labels: Labels) -> str:
    listed = criterion.listed
    values = f" ({', '.join(map(literal, listed.values))})" if listed else ""
    return _criterion(criterion, labels) + values


def _tests(tests: Sequence[Filter], word: str, labels: Labels) -> str:
    return f" {word} ".join(_test(test, labels) for test in tests)


def _test(test: Filter, labels: Labels) -> str:
    spec = TESTS[test.test]
    match spec.operand:
        case "tests":
            return f"({_tests(test.operand, 'or', labels)})"
        case "values":
            operand = ", ".join(map(literal, test.operand.values))
        case "state":
            operand = CHOICES["is"][test.operand]
        case _:
            operand = literal(test.operand)
    return f"{_label(test.field, labels)} {spec.label} {operand}"


def literal(value: Any) -> str:
    """A value from the rule document, as its author would write it."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return str(value)
    return {"\n": "a line break", "\n\n": "a blank line", " ": "a space"}.get(value, f'"{value}"')


def _series(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
