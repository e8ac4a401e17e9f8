"""The match-rule document: which field is which kind of thing, and what counts as a match."""

from collections.abc import Collection, Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from merge_rules.translation import gettext_noop as _

MAX_WEIGHT = 5


class InvalidMatchRules(ValueError):
    """A match-rule document that cannot be used. The message names the fix."""


class Confidence(StrEnum):
    POSSIBLE = "possible"
    LIKELY = "likely"
    CERTAIN = "certain"

    @property
    def rank(self) -> int:
        """1 for possible, 2 for likely, 3 for certain."""
        return _BY_RANK.index(self)

    @classmethod
    def of_rank(cls, rank: int) -> "Confidence | None":
        return _BY_RANK[rank]


_BY_RANK = (None, *Confidence)


KINDS = {
    "first_name": _("First name"),
    "middle_name": _("Middle name"),
    "last_name": _("Last name"),
    "full_name": _("Full name"),
    "suffix": _("Name suffix (Jr, Sr, III)"),
    "former_name": _("Former or maiden name"),
    "salutation": _("Salutation (Mr, Mrs)"),
    "gender": _("Gender"),
    "birthdate": _("Date of birth"),
    "email": _("Email address"),
    "phone": _("Phone"),
    "mobile": _("Mobile phone"),
    "company": _("Company name"),
    "job_title": _("Job title"),
    "website": _("Website"),
    "street": _("Street address"),
    "unit": _("Second address line"),
    "city": _("City"),
    "region": _("State or region"),
    "postal_code": _("Postal code"),
    "country": _("Country"),
    "identifier": _("Identifier (tax or customer number)"),
    "text": _("Other text, allowing for typos"),
    "value": _("Other value, compared exactly"),
}
NAME_KINDS = ("first_name", "middle_name", "last_name", "full_name", "suffix", "former_name")
#: These tell people apart, so they are worth reading from any field that has them.
SAFEGUARD_KINDS = ("gender", "salutation", "suffix")
MUSTS = {"agree": _("Must agree"), "not_differ": _("Must not differ")}


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldRule:
    """How one field takes part in matching."""

    field: str
    kind: str
    weight: float = 1
    must: str = ""
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.field, str) or not self.field:
            raise InvalidMatchRules("Each entry of 'fields' needs the name of a 'field'.")
        where = f"Match field {self.field!r}"
        _choose(f"{where}: the kind", self.kind, KINDS)
        if self.must != "":
            _choose(f"{where}: 'must'", self.must, MUSTS)
        if not _is_number(self.weight) or not 0 <= self.weight <= MAX_WEIGHT:
            raise InvalidMatchRules(f"{where}: the weight must be a number, 0 to {MAX_WEIGHT}.")
        _require_texts(f"{where}: 'ignore'", self.ignore)


@dataclass(frozen=True, slots=True, kw_only=True)
class ExactRule:
    """Records that have the same value in each of these fields match, whatever their score."""

    fields: tuple[str, ...]
    name: str = ""
    confidence: str = "certain"

    def __post_init__(self) -> None:
        _require_texts("An exact rule's 'fields'", self.fields)
        if not self.fields or not isinstance(self.name, str):
            raise InvalidMatchRules("An exact rule needs at least one field, and text as its name.")
        _choose(f"Exact rule {self.label!r}: the confidence", self.confidence, list(Confidence))

    @property
    def label(self) -> str:
        return self.name or "Same " + " and ".join(self.fields)


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholds:
    """The least score, from 0 to 100, for each confidence."""

    certain: float = 99
    likely: float = 60
    possible: float = 20

    def __post_init__(self) -> None:
        numbers = all(map(_is_number, (self.possible, self.likely, self.certain)))
        if not numbers or not 1 <= self.possible <= self.likely <= self.certain <= 100:
            raise InvalidMatchRules(
                "Thresholds must be numbers from 1 to 100, rising from possible to likely to "
                "certain."
            )


@dataclass(frozen=True, kw_only=True)
class MatchRules:
    """A checked match-rule document."""

    fields: tuple[FieldRule, ...] = ()
    exact: tuple[ExactRule, ...] = ()
    thresholds: Thresholds = field(default_factory=Thresholds)

    def __post_init__(self) -> None:
        names = [rule.field for rule in self.fields]
        kinds = [rule.kind for rule in self.fields]
        for rule in self.fields:
            if names.count(rule.field) > 1:
                raise InvalidMatchRules(f"Match field {rule.field!r} is listed twice: keep one.")
            if rule.kind in NAME_KINDS and kinds.count(rule.kind) > 1:
                raise InvalidMatchRules(
                    f"Only one field can be the {KINDS[rule.kind].lower()}: give {rule.field!r} "
                    "another kind."
                )

    @classmethod
    def from_dict(cls, document: object) -> Self:
        parts = _options("The match rules", document, cls)
        return cls(
            fields=tuple(_build("A match field", FieldRule, e) for e in _list(parts, "fields")),
            exact=tuple(_build("An exact rule", ExactRule, e) for e in _list(parts, "exact")),
            thresholds=_build("'thresholds'", Thresholds, parts.get("thresholds", {})),
        )

    def to_dict(self) -> dict[str, Any]:
        """The document as JSON types, without the options that have their default."""
        return {
            "fields": [_entry(rule) for rule in self.fields],
            "exact": [_entry(rule) for rule in self.exact],
            "thresholds": asdict(self.thresholds),
        }

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        """Every field that matching reads, in the order that rows give them."""
        exact = [name for rule in self.exact for name in rule.fields]
        return tuple(dict.fromkeys([*(rule.field for rule in self.fields), *exact]))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _choose(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InvalidMatchRules(f"{what} is {value!r}; choose one of {', '.join(choices)}.")


def _require_texts(what: str, values: object) -> None:
    if not isinstance(values, tuple) or not all(isinstance(value, str) for value in values):
        raise InvalidMatchRules(f"{what} must be a list of text values.")


def _options(what: str, entry: object, shape: Any) -> dict[str, Any]:
    known = [option.name for option in fields(shape)]
    if not isinstance(entry, Mapping):
        raise InvalidMatchRules(f"{what} must be an object with the keys {', '.join(known)}.")
    for key in entry:
        _choose(f"{what}: a key", key, known)
    return {key: tuple(v) if isinstance(v, list) else v for key, v in entry.items()}


def _list(parts: Mapping[str, Any], key: str) -> tuple[object, ...]:
    entries = parts.get(key, ())
    if not isinstance(entries, tuple):
        raise InvalidMatchRules(f"The match rules: {key!r} must be a list.")
    return entries


def _build(what: str, shape: Any, entry: object) -> Any:
    # A missing option is given empty, so that the shape's own check names it.
    required = {option.name: "" for option in fields(shape) if option.default is MISSING}
    return shape(**{**required, **_options(what, entry, shape)})


def _entry(rule: FieldRule | ExactRule) -> dict[str, Any]:
    values = ((option, getattr(rule, option.name)) for option in fields(rule))
    return {f.name: list(v) if isinstance(v, tuple) else v for f, v in values if v != f.default}
