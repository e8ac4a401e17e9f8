"""The words of a rule document, as tables that the parser, the checks and rule editors share."""

from dataclasses import dataclass

NUMBERS = frozenset({"integer", "decimal", "float"})
DATES = frozenset({"date", "datetime"})
TEXTS = frozenset({"text", "choice"})
KINDS = NUMBERS | DATES | TEXTS | {"boolean", "list", "link", "other", "any"}


@dataclass(frozen=True, slots=True)
class StrategySpec:
    """A strategy: the optional keys that its rule takes, and the kinds of field it can decide."""

    label: str
    options: tuple[str, ...]
    kinds: frozenset[str] = KINDS
    delimiter: str = ""


@dataclass(frozen=True, slots=True)
class CriterionSpec:
    """A way to rank records, and the kinds of field that it can read."""

    label: str
    takes_field: bool = False
    takes_values: bool = False
    kinds: frozenset[str] = KINDS


@dataclass(frozen=True, slots=True)
class FilterSpec:
    """A test. Its `operand` is "values", "text", "bound", "state" (`CHOICES["is"]`) or "tests"."""

    label: str
    operand: str
    kinds: frozenset[str] = KINDS


_ANY_RULE = ("hold_if_different", "compare")
_RANKING = ("where", "priority", *_ANY_RULE)
_PICKING = (*_RANKING, "together", "spill_to")
_FORMULA = (*_RANKING, "condition")
_JOINING = (*_FORMULA, "delimiter", "overflow")

_JOINABLE = frozenset({"text", "list", "any"})
_ADDABLE = NUMBERS | {"any"}
_MEASURABLE = _ADDABLE | DATES
_ORDERED = _MEASURABLE | TEXTS | {"boolean"}
_LOGICAL = frozenset({"boolean", "any"})
_SEARCHABLE = TEXTS | {"list", "any"}

STRATEGIES = {
    "fill_if_empty": StrategySpec("Fill if empty", _PICKING),
    "always_replace": StrategySpec("Always replace", (*_PICKING, "allow_empty")),
    "do_not_merge": StrategySpec("Do not merge", _ANY_RULE),
    "append": StrategySpec("Append", _JOINING, _JOINABLE, ", "),
    "merge_all_values": StrategySpec(
        "Merge all values", (*_JOINING, "split", "ignore_case"), _JOINABLE, "|"
    ),
    "max": StrategySpec("Maximum", _FORMULA, _MEASURABLE),
    "min": StrategySpec("Minimum", _FORMULA, _MEASURABLE),
    "sum": StrategySpec("Sum", _FORMULA, _ADDABLE),
    "average": StrategySpec("Average", _FORMULA, _ADDABLE),
    "all_true": StrategySpec("True if all are true", _FORMULA, _LOGICAL),
    "any_true": StrategySpec("True if any is true", _FORMULA, _LOGICAL),
}
PICKS = ("fill_if_empty", "always_replace")
JOINS = ("append", "merge_all_values")
DEFAULT_STRATEGIES = (*PICKS, "do_not_merge")

CRITERIA = {
    "highest": CriterionSpec("Highest or latest", takes_field=True, kinds=_ORDERED),
    "lowest": CriterionSpec("Lowest or earliest", takes_field=True, kinds=_ORDERED),
    "ranked": CriterionSpec("In order of preference", takes_field=True, takes_values=True),
    "filled": CriterionSpec("Has a value", takes_field=True),
    "most_populated": CriterionSpec("Most of these fields filled"),
    "most_complete": CriterionSpec("Most complete record"),
    "longest": CriterionSpec("Longest text"),
    "shortest": CriterionSpec("Shortest text"),
    "most_common": CriterionSpec("Most common value"),
    "surviving": CriterionSpec("The survivor"),
}

TESTS = {
    "in": FilterSpec("is one of", "values"),
    "not_in": FilterSpec("is not one of", "values"),
    "contains": FilterSpec("contains", "text", _SEARCHABLE),
    "not_contains": FilterSpec("does not contain", "text", _SEARCHABLE),
    "at_least": FilterSpec("is at least", "bound", _MEASURABLE),
    "at_most": FilterSpec("is at most", "bound", _MEASURABLE),
    "is": FilterSpec("is", "state"),
    "any": FilterSpec("passes any of", "tests"),
}

# Keys that take one of a few words, with a label for each. An option's first word is its default.
CHOICES = {
    "compare": {
        "alike": "Ignore letter case and surrounding space",
        "exact": "Exactly",
        "phone": "As phone numbers",
    },
    "condition": {"always": "Always", "field_is_empty": "Only if the survivor has no value"},
    "overflow": {"hold": "Hold the merge", "drop_values": "Drop values from the end"},
    "is": {
        "filled": "filled",
        "empty": "empty",
        "valid_email": "a valid email address",
        "valid_phone": "a valid phone number",
    },
}
