"""Real values of a model's records, as far as the user may see them, for trying transforms on."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from django.db.models import F
from django.db.models.fields.json import KeyTextTransform, KeyTransform

from crm_merge import access
from crm_merge.admin.rules.field_choices import FieldChoices
from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Record
from crm_merge.sets.member_records import MemberRecords
from crm_merge.storage import reads
from merge_rules import is_empty


class Samples:
    """Reads a few columns of a bounded number of records, however large or wide the table is."""

    def __init__(self, field_choices: FieldChoices, user: access.User) -> None:
        self.schema, self.layout, self.user = field_choices.schema, field_choices.layout, user

    def records(self, names: Collection[str], most: int) -> list[Record]:
        """Return the oldest and the newest records, with those of these fields that are stored."""
        keys = access.visible_records(self.schema, self.user).values_list("pk", flat=True)
        pks = {*keys.order_by("pk")[: most // 2], *keys.order_by("-pk")[: most // 2]}
        columns = [c for c in self._columns(names) if c.is_stored]
        query = self.schema.table.query().order_by("pk")
        rows = reads.where_in(query.values_list("pk", *map(self._read, columns)), "pk", sorted(pks))
        return [
            {"id": pk}
            | {
                column.name: column.from_json(value) if column.origin == "custom" else value
                for column, value in zip(columns, values, strict=True)
            }
            for pk, *values in rows
        ]

    def with_computed(self, records: list[Record], names: Collection[str]) -> list[Record]:
        """Add those of these columns that are computed, or that count related rows."""
        if all(column.is_stored for column in self._columns(names)):
            return records
        members = MemberRecords(self.schema, [r["id"] for r in records], user=self.user, lock=False)
        computed = members.derived(self.layout, names)
        return [record | computed[record["id"]] for record in records if record["id"] in computed]

    def _columns(self, names: Iterable[str]) -> list[Column]:
        return [self.layout.columns[name] for name in sorted(names) if name in self.layout.columns]

    def _read(self, column: Column) -> Any:
        if column.origin == "field":
            return F(column.source)
        # On SQLite, KeyTransform would read the text "12345" as a number.
        transform = KeyTextTransform if column.kind == "text" else KeyTransform
        return transform(column.source, self.layout.json_name)


def texts_in(records: Iterable[Any], names: Collection[str]) -> Iterator[str]:
    """Yield the text in these fields, and that in the items of their lists."""
    for value in (record.get(name) for record in records for name in names):
        items = value if isinstance(value, list) else [value]
        yield from (item for item in items if isinstance(item, str) and not is_empty(item))
