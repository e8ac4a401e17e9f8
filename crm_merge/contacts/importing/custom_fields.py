"""Finding a header's custom field by name or label, or making up a new one."""

import re
from itertools import chain, count

from anyascii import anyascii

from crm_merge.contacts.models import CustomField, reserved_names


class CustomFields:
    """The existing custom fields, and the unsaved ones that a file would add."""

    def __init__(self) -> None:
        fields = list(CustomField.objects.all())
        self._by_name = {field.name: field for field in fields}
        self._by_label = {field.label.casefold(): field for field in fields}
        self._by_letters = {_joined(field.name): field for field in reversed(fields)}
        self._taken = reserved_names() | self._by_name.keys()
        self._claimed: set[str] = set()
        self._extras: dict[str, CustomField] = {}

    def named(self, name: str) -> CustomField | None:
        return self._by_name.get(name)

    def known(self, label: str) -> list[CustomField]:
        """The existing fields that a header could mean, the likeliest first."""
        named = self._by_name.get(label), self._by_label.get(label[:255].casefold())
        name = _as_name(label)
        found = [*named, self._by_name.get(name), self._by_letters.get(_joined(name))]
        return [field for field in found if field]

    def for_column(self, label: str) -> CustomField:
        """Return a custom field that no other column uses. A new one has no type yet."""
        found = next((f for f in self.known(label) if f.name not in self._claimed), None)
        return self.claim(found or self._new(label, ""))

    def claim(self, field: CustomField) -> CustomField:
        self._claimed.add(field.name)
        return field

    def extra(self, label: str, type_: str = "text") -> CustomField:
        """Return a field for a value without a column. It is saved only if a row uses it."""
        if label not in self._extras:
            found = self._by_label.get(label[:255].casefold())
            is_free = found and found.type == type_ and found.name not in self._claimed
            self._extras[label] = found if found and is_free else self._new(label, type_)
        return self._extras[label]

    @property
    def extras(self) -> list[CustomField]:
        return list(self._extras.values())

    def _new(self, label: str, type_: str) -> CustomField:
        stem = _as_name(label)
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(free for free in names if free not in self._taken)
        self._taken.add(name)
        return CustomField(name=name, label=label[:255], type=type_)


def _joined(name: str) -> str:
    """Remove underscores beside letters: `account_id` is `accountid`, but `q1_1` stays."""
    return re.sub(r"(?<=[a-z])_+|_+(?=[a-z])", "", name)


def _as_name(label: str) -> str:
    name = re.sub(r"[^a-z0-9_]+", "_", anyascii(label[:255]).lower()).strip("_")
    return (name if name[:1].isalpha() else f"field_{name}")[:90]
