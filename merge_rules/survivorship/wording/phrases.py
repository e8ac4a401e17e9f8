"""The phrases that reasons, problems and descriptions of rules share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

from ...translation import gettext_noop as _
from ..criteria import Criterion

_CRITERIA = {
    "highest": _("the highest {}"),
    "lowest": _("the lowest {}"),
    "ranked": _("the most preferred {}"),
    "filled": _("a value in {}"),
    "most_populated": _("the most of these fields filled"),
    "most_complete": _("the most fields filled"),
    "longest": _("the longest text"),
    "shortest": _("the shortest text"),
    "most_common": _("the most common value"),
    "surviving": _("the role of survivor"),
}
_DATE_CRITERIA = _CRITERIA | {"highest": _("the latest {}"), "lowest": _("the earliest {}")}
_SPACES = {"\n": _("a line break"), "\n\n": _("a blank line"), " ": _("a space")}


class Phrases:
    """One document's wording: its fields' labels, which of them hold dates, and its language."""

    def __init__(
        self,
        labels: Mapping[str, str] | None = None,
        dates: Collection[str] = (),
        gettext: Callable[[str], str] = str,
    ) -> None:
        self.labels = dict(labels or {})
        self.dates = frozenset(dates)
        self.gettext = cache(gettext)

    def label(self, field: str) -> str:
        return str(self.labels.get(field, field))

    def criterion(self, criterion: Criterion) -> str:
        phrases = _DATE_CRITERIA if criterion.field in self.dates else _CRITERIA
        return self.gettext(phrases[criterion.by]).format(self.label(criterion.field))

    def rule_place(self, index: int | None, name: str) -> str:
        if index is None:
            return self.gettext("The default rule")
        place = _('Rule {number} ("{name}")') if name else _("Rule {number}")
        return self.gettext(place).format(number=index + 1, name=name)

    def literal(self, value: Any) -> str:
        """A value from the rule document, as its author would write it."""
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str):
            return str(value)
        return self.gettext(_SPACES[value]) if value in _SPACES else f'"{value}"'

    def series(self, words: Sequence[str]) -> str:
        if len(words) == 1:
            return words[0]
        return self.gettext("{} and {}").format(", ".join(words[:-1]), words[-1])
