"""A model's columns, as the editor offers and names them."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from django.utils.translation import gettext as _

from crm_merge.schema.columns import Column
from crm_merge.schema.schema import Schema
from crm_merge.schema.types import kind_of

#: With more columns than this, a drop-down list gives way to a box that suggests as you type.
WIDE = 200


class FieldChoices:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.layout = schema.layout()
        key_fields = schema.table.pk_fields
        counted = len(key_fields) == 1 and kind_of(key_fields[0]) == "integer"
        key = Column(
            name="id",
            label=_("Record id"),
            kind="integer" if counted else "any",
            origin="computed",
            read_only=True,
        )
        self.columns = {**self.layout.columns, "id": key}
        #: Secret and bookkeeping fields. They are never offered, but a stored rule may name one.
        self.withheld = self.layout.withheld
        self.mergeable = [name for name, column in self.columns.items() if not column.read_only]

    @property
    def is_wide(self) -> bool:
        return len(self.columns) > WIDE

    @cached_property
    def labels(self) -> dict[str, str]:
        """A unique label for each column."""
        uses = Counter(column.label.casefold() for column in self.columns.values())
        return {
            name: c.label if uses[c.label.casefold()] == 1 else f"{c.label} ({name})"
            for name, c in self.columns.items()
        }

    @cached_property
    def _by_label(self) -> dict[str, str]:
        return {label.strip().casefold(): name for name, label in self.labels.items()}

    def label(self, name: str) -> str:
        if name in self.withheld:
            return self.withheld[name].label
        return self.labels.get(name, name)

    def exists(self, name: str) -> bool:
        return name in self.columns or name in self.withheld

    def kind(self, name: str) -> str:
        return self.columns[name].kind if name in self.columns else "any"

    def named(self, label: str) -> str:
        """Return the name of the column with this label, or else the text, which may be a name."""
        return self._by_label.get(label.strip().casefold(), label)

    def matching(self, names: Iterable[str], search: str) -> list[str]:
        """Return the names whose label or name has every search word, an exact label first."""
        words = search.casefold().split()
        found = [
            name
            for name in names
            if all(word in f"{self.label(name)} {name}".casefold() for word in words)
        ]
        exact = self.named(search)
        return sorted(found, key=lambda name: name != exact)
