"""Pairing the columns of two models that mean the same, by name and then by role."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from crm_merge.libraries.choices import choices_of
from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Layout
from crm_merge.schema.roles.consent import consent_words
from crm_merge.schema.roles.words import letters_of

#: Two fields of one of these kinds can hold different things: a tax number and a member number.
_VAGUE_KINDS = ("", "text", "value", "identifier")
_WIDER_TYPES = {("choice", "text"), ("integer", "decimal"), ("integer", "float")}
#: The words of a refusal's name that do not say what is refused.
_REFUSING_WORDS = re.compile(
    r"\b(is|has|of|to|from|do ?not|don ?t|no|never|opt(ed|s)? ?(out|in)|allows?|accepts?|ok|can)\b"
)


def pair_columns(source: Layout, target: Layout, given: Mapping[str, str | None]) -> dict[str, str]:
    """Return the target column of each source column that has one. `given` is paired first."""
    ours = {n: c for n, c in source.columns.items() if c.is_stored}
    theirs = {n: c for n, c in target.columns.items() if c.is_stored and not c.read_only}
    pairs = {}

    def pair(name: str, other: str) -> None:
        pairs[name] = other
        del ours[name], theirs[other]

    for name, other in given.items():
        if name in ours and other in theirs:
            pair(name, str(other))
        ours.pop(name, None)
    for meaning in _MEANINGS:
        waiting: dict[Hashable, list[Column]] = {}
        for column in theirs.values():
            waiting.setdefault(meaning(column, target), []).append(column)
        waiting.pop(None, None)
        for column in list(ours.values()):
            alike = waiting.get(meaning(column, source), ())
            if found := next((c for c in alike if c.name in theirs and _is_like(column, c)), None):
                pair(column.name, found.name)
    return {name: pairs[name] for name in source.columns if name in pairs}


def can_hold(source: Column, target: Column) -> bool:
    """Whether the target column's type can take the source column's values."""
    ours: Any = source.field
    theirs: Any = target.field
    if "link" in (source.kind, target.kind):
        return source.kind == target.kind and ours.target_field == theirs.target_field
    if any(column.origin == "custom" and column.kind == "any" for column in (source, target)):
        return source.origin == target.origin
    if source.kind == target.kind == "other":
        return bool(ours.get_internal_type() == theirs.get_internal_type())
    kinds = source.kind, target.kind
    return source.kind == target.kind or kinds in _WIDER_TYPES or kinds == ("text", "choice")


def _is_like(source: Column, target: Column) -> bool:
    """Whether two columns of the same name or role can be paired without being told to."""
    if {source.role.match_kind, target.role.match_kind} == {"company", "full_name"}:
        return False
    if source.role.encrypted and not target.role.encrypted:
        return False
    # A lead's status is not a contact's, though both fields are called that.
    if (allowed := _choices(target)) and not (_choices(source) and _choices(source) <= allowed):
        return False
    return can_hold(source, target)


def _choices(column: Column) -> set[Any]:
    field = column.field
    if field is None or field.is_relation or not field.choices:
        return set()
    return {code for code, _label in choices_of(field)}


def _name(column: Column, _layout: Layout) -> Hashable:
    return column.name


def _spelling(column: Column, _layout: Layout) -> Hashable:
    return letters_of(column.name) or None


def _address_part(column: Column, layout: Layout) -> Hashable:
    """The parts of each model's first address go together, and so do those of its second."""
    part = column.role.part
    if not (part and part.part and "address" in part.group):
        return None
    groups = dict.fromkeys(c.role.group for c in layout.columns.values())
    return [group for group in groups if "address" in group].index(part.group), part.part


def _match_kind(column: Column, _layout: Layout) -> Hashable:
    return None if column.role.match_kind in _VAGUE_KINDS else column.role.match_kind


def _refusal(column: Column, _layout: Layout) -> Hashable:
    """`has_opted_out_of_email`, `email_opt_out` and `do_not_email` refuse the same thing."""
    consent = column.role.consent
    if not consent or consent.sense == "status":
        return None
    subject = _REFUSING_WORDS.sub(" ", consent_words(column.name)).replace("unsubscribed", "email")
    return consent.sense, frozenset(word.removesuffix("s") for word in subject.split())


def _employer(column: Column, _layout: Layout) -> Hashable:
    return "employer" if column.kind == "link" and column.role.job == "employer" else None


_MEANINGS: list[Callable[[Column, Layout], Hashable]] = [
    _name,
    _spelling,
    _address_part,
    _match_kind,
    _refusal,
    _employer,
]
